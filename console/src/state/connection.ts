// The tab's WebSockets, each opened again whenever it is lost. One leads to the page's own server. If that is a hub, it
// carries only the list, and each host that is in use has another.
import { computed, signal } from '@preact/signals';
import { type Address, rootOf } from '../api/address.ts';
import { storedToken } from '../api/credentials.ts';
import { http, Offline, DaemonError } from '../api/http.ts';
import type { Method, ParamsOf, Person, ResultOf } from '../api/protocol.ts';
import type { Notifications, SessionId, Status, Summary } from '../api/wire.ts';
import { type Listener, Socket } from '../api/socket.ts';
import { hostOnScreen, hosts, loseAccess, me, remember } from './account.ts';

const RETRY_MS = { first: 250, longest: 8000 };
const CHECK_MS = 10_000;
/** How long a socket has to prove itself when the tab or the network comes back. */
const WAKE_MS = 4000;
/** How long a host's socket stays after its last use. */
const LINGER_MS = 10_000;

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

/** What a hub says to the browser of a host's link while that host is away. */
export const hostAway = signal<string | undefined>(undefined);

/** Each is called whenever a connection has come online. */
export const greeters = new Set<(connection: Connection) => void>();

export class Connection {
  readonly host: string | undefined;
  /** `blocked`: the daemon answers requests, but the WebSocket does not get through. */
  readonly link = signal<'connecting' | 'online' | 'offline' | 'blocked'>('connecting');
  /** The socket has gone silent, and is not yet given up. */
  readonly doubted = signal(false);
  readonly status = signal<Status | undefined>(undefined);
  readonly listeners = new Set<Listener>();
  /** The sessions that its calls have named or made. A hub's list may hear of them later. */
  readonly sessions = new Set<SessionId>();

  /** The one that its latest socket was opened with. */
  token?: ReturnType<typeof storedToken>;

  #socket?: Socket;
  #retryNow = (): void => {};
  #holders = 0;
  #lingering?: number;
  #isWanted = false;
  #isRunning = false;

  constructor(host?: string) {
    this.host = host;
  }

  /** Keeps it connected until the returned function is called. */
  hold(): () => void {
    this.#holders++;
    this.#isWanted = true;
    clearTimeout(this.#lingering);
    if (!this.#isRunning) queueMicrotask(() => void this.#run());
    this.#isRunning = true;
    return () => {
      if (--this.#holders > 0) return;
      this.#lingering = setTimeout(() => {
        this.#isWanted = false;
        this.reconnect();
      }, LINGER_MS);
    };
  }

  async call<M extends Method>(method: M, params: ParamsOf<M>): Promise<ResultOf<M>> {
    if (!this.#socket || this.link.peek() !== 'online') throw new Offline();
    const result = await this.#socket.call(method, params).finally(this.hold());
    const { session, sessionId = session?.sessionId } = (result ?? {}) as { session?: Summary; sessionId?: SessionId };
    if (sessionId) this.sessions.add(sessionId);
    // A host must not pass its session off as another's.
    if (session) session.host = this.host;
    return result;
  }

  /** Calls `hear` with each such notification, until the returned function is called. */
  listenFor<N extends keyof Notifications>(name: N, hear: (params: Notifications[N]) => void): () => void {
    const listener: Listener = (method, params) => method === name && hear(params as Notifications[N]);
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  readStatus(): void {
    const take = (about: Status): void => {
      // Views ask the agents again when the workspaces change, so an equal list stays the same list.
      const workspaces = this.status.value?.workspaces ?? [];
      this.status.value = workspaces.join('\0') === about.workspaces.join('\0') ? { ...about, workspaces } : about;
    };
    this.call('_acpd/status', {})
      .then(take)
      .catch(() => {});
  }

  /** Drops the socket, if there is one, and tries again at once. */
  reconnect(): void {
    this.#socket?.close();
    this.#retryNow();
  }

  /** Makes sure that the socket still works, or else ends the pause before the next one. */
  wake(): void {
    if (this.#socket && this.link.peek() === 'online') this.#socket.probe(WAKE_MS);
    else this.#retryNow();
  }

  async #run(): Promise<void> {
    for (let failures = 0; this.#isWanted; failures++) {
      // The name of a host comes from the address bar, so only one that the hub has listed goes into a path.
      const admitted = this.host ? !!hosts.value?.get(this.host)?.online : await checkSignIn();
      if (admitted && (await this.#runSocket())) failures = 0;
      const isEarly = me.value === null || (this.host && !hosts.value) || !this.#isWanted;
      this.link.value = isEarly ? 'connecting' : admitted && failures > 2 ? 'blocked' : 'offline';
      const pause = Math.min(RETRY_MS.first * 2 ** failures, RETRY_MS.longest) * (0.5 + Math.random() / 2);
      await new Promise<void>((resolve) => {
        this.#retryNow = resolve;
        if (me.value !== null) setTimeout(resolve, pause);
      });
    }
    this.link.value = 'connecting';
    this.#isRunning = false;
  }

  /** Resolves when the socket has closed, and says whether it ever worked. */
  async #runSocket(): Promise<boolean> {
    const listener: Listener = (method, params) => this.listeners.forEach((hear) => hear(method, params));
    this.token = storedToken();
    const current = new Socket(`${rootOf(this.host)}acp`, this.token, listener);
    this.#socket = current;
    const stopDoubting = current.doubted.subscribe((silent) => (this.doubted.value = silent));
    try {
      await current.opened;
      const [hello, about] = await Promise.all([
        current.call('initialize', INITIALIZE),
        current.call('_acpd/status', {}),
      ]);
      current.maxMessageBytes = hello._meta.acpd.maxMessageBytes ?? Infinity;
      this.status.value = about;
      this.link.value = 'online';
      greeters.forEach((greet) => greet(this));
      await current.closed;
      return true;
    } catch {
      return false;
    } finally {
      current.close();
      this.#socket = undefined;
      stopDoubting();
      this.doubted.value = false;
    }
  }
}

/** To the page's own server, which has the list. */
export const home = new Connection();
const connections = new Map([['', home]]);

/** It connects only while somebody holds it. */
export function connectionTo(host: Address['host']): Connection {
  const name = host ?? '';
  const connection = connections.get(name) ?? new Connection(name);
  connections.set(name, connection);
  return connection;
}

/** Holds the connections to these hosts until the returned function is called. */
export function holdAll(names: Address['host'][]): () => void {
  const releases = names.map((name) => connectionTo(name).hold());
  return () => releases.forEach((release) => release());
}

/** The state of the connection that the page on screen needs. */
export const link = computed(() => connectionTo(hostOnScreen.value).link.value);

export const reconnect = (): void => connections.forEach((connection) => connection.reconnect());

/** Asks over HTTP, since a browser does not say why a WebSocket was refused. Says whether the daemon let us in. */
async function checkSignIn(): Promise<boolean> {
  const token = storedToken();
  try {
    const person = (await (await http('acpd/me', { signal: AbortSignal.timeout(CHECK_MS) })).json()) as Person;
    hostAway.value = undefined;
    if (token === storedToken()) remember(person);
    return token === storedToken();
  } catch (error) {
    const refusal = error instanceof DaemonError ? error : undefined;
    hostAway.value = refusal?.code === 'host_offline' ? refusal.message : undefined;
    if (refusal?.code === 'unauthorized' && token === storedToken()) loseAccess();
    return false;
  }
}

export function stayConnected(): void {
  const wake = (): void => connections.forEach((connection) => connection.wake());
  addEventListener('online', wake);
  addEventListener('offline', reconnect);
  document.addEventListener('visibilitychange', () => document.hidden || wake());
  home.hold();
}
