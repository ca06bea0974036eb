// The tab's one WebSocket, opened again whenever it is lost.
import { signal } from '@preact/signals';
import { storedToken } from '../api/credentials.ts';
import { http, Offline, DaemonError } from '../api/http.ts';
import type { Method, ParamsOf, Person, ResultOf } from '../api/protocol.ts';
import type { Notifications, Status } from '../api/wire.ts';
import { type Listener, Socket } from '../api/socket.ts';
import { loseAccess, me, remember } from './account.ts';

const RETRY_MS = { first: 250, longest: 8000 };
const CHECK_MS = 10_000;
/** How long a socket has to prove itself when the tab or the network comes back. */
const WAKE_MS = 4000;

const INITIALIZE: ParamsOf<'initialize'> = {
  protocolVersion: 1,
  clientInfo: { name: 'acpd-console', version: '1' },
  clientCapabilities: {
    elicitation: { form: {}, url: {} },
    plan: {},
    subagents: {},
    session: { compaction: {}, notices: {}, configOptions: { boolean: {} } },
    _meta: { terminal_output: true },
  },
  _meta: { acpd: { waitForAgent: false, echoPrompts: true, leanCommands: true } },
};

/** `blocked`: the daemon answers requests, but the WebSocket does not get through. */
export const link = signal<'connecting' | 'online' | 'offline' | 'blocked'>('connecting');
/** The socket has gone silent, and is not yet given up. */
export const doubted = signal(false);
export const status = signal<Status | undefined>(undefined);
export const listeners = new Set<Listener>();

let socket: Socket | undefined;
let retryNow = (): void => {};

export function call<M extends Method>(method: M, params: ParamsOf<M>): Promise<ResultOf<M>> {
  return socket && link.peek() === 'online' ? socket.call(method, params) : Promise.reject(new Offline());
}

/** Calls `hear` with each such notification, until the returned function is called. */
export function listenFor<N extends keyof Notifications>(
  name: N,
  hear: (params: Notifications[N]) => void,
): () => void {
  const listener: Listener = (method, params) => method === name && hear(params as Notifications[N]);
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function readStatus(): void {
  const take = (about: Status): void => {
    // Views ask the agents again when the workspaces change, so an equal list stays the same list.
    const workspaces = status.value?.workspaces ?? [];
    status.value = workspaces.join('\0') === about.workspaces.join('\0') ? { ...about, workspaces } : about;
  };
  call('_acpd/status', {}).then(take, () => {});
}

/** Drops the socket, if there is one, and tries again at once. */
export function reconnect(): void {
  socket?.close();
  retryNow();
}

/** Asks over HTTP, since a browser does not say why a WebSocket was refused. Says whether the daemon let us in. */
async function checkSignIn(): Promise<boolean> {
  const token = storedToken();
  try {
    remember((await (await http('acpd/me', { signal: AbortSignal.timeout(CHECK_MS) })).json()) as Person);
    return true;
  } catch (error) {
    if (error instanceof DaemonError && error.code === 'unauthorized' && token === storedToken()) loseAccess();
    return false;
  }
}

/** Resolves when the socket has closed, and says whether it ever worked. */
async function runSocket(): Promise<boolean> {
  const current = new Socket(storedToken(), (method, params) => listeners.forEach((hear) => hear(method, params)));
  socket = current;
  const stopDoubting = current.doubted.subscribe((silent) => (doubted.value = silent));
  try {
    await current.opened;
    const [hello, about] = await Promise.all([
      current.call('initialize', INITIALIZE),
      current.call('_acpd/status', {}),
    ]);
    current.maxMessageBytes = hello._meta.acpd.maxMessageBytes ?? Infinity;
    status.value = about;
    link.value = 'online';
    await current.closed;
    return true;
  } catch {
    return false;
  } finally {
    current.close();
    socket = undefined;
    stopDoubting();
    doubted.value = false;
  }
}

export async function stayConnected(): Promise<never> {
  const wake = (): void => (socket && link.value === 'online' ? socket.probe(WAKE_MS) : retryNow());
  addEventListener('online', wake);
  addEventListener('offline', reconnect);
  document.addEventListener('visibilitychange', () => document.hidden || wake());

  for (let failures = 0; ; failures++) {
    const admitted = await checkSignIn();
    if (admitted && (await runSocket())) failures = 0;
    link.value = me.value === null ? 'connecting' : admitted && failures > 2 ? 'blocked' : 'offline';
    const pause = Math.min(RETRY_MS.first * 2 ** failures, RETRY_MS.longest) * (0.5 + Math.random() / 2);
    await new Promise<void>((resolve) => {
      retryNow = resolve;
      if (me.value !== null) setTimeout(resolve, pause);
    });
  }
}
