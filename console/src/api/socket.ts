// JSON-RPC over one WebSocket, for as long as it lives.
import { signal } from '@preact/signals';
import { Offline, DaemonError } from './http.ts';
import type { Method, ParamsOf, ResultOf } from './protocol.ts';

const LOOK_MS = 2500;
/**
 * In looks that found nothing moving. A browser cannot see pings, so the console asks something. A large frame on a
 * slow network is silent too, so the socket is doubted well before it is given up.
 */
const SILENCE = { ask: 2, doubt: 4, giveUp: 12 };
const ANSWER_MS = 15_000;
const CANCELLED = -32800;

interface Frame {
  id?: number | string;
  method?: string;
  params?: { requestId?: string };
  result?: unknown;
  error?: {
    code: number;
    message: string;
    data?: { errorKind?: string; details?: string; message?: string; promptId?: string };
  };
}

export type Listener = (method: string, params: unknown) => void;

const encode = (frame: object): string => JSON.stringify({ jsonrpc: '2.0', ...frame });

function base64url(text: string): string {
  const bytes = String.fromCodePoint(...new TextEncoder().encode(text));
  return btoa(bytes).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
}

export class Socket {
  readonly opened: Promise<void>;
  readonly closed: Promise<void>;
  /** The daemon drops a socket that sends more, and the same message would then be sent again. */
  maxMessageBytes = Infinity;
  /** Nothing comes back, though it still looks open. */
  readonly doubted = signal(false);
  readonly #socket: WebSocket;
  readonly #calls = new Map<Frame['id'], { resolve(result: unknown): void; reject(error: Error): void }>();
  readonly #watchdog = setInterval(() => this.#look(), LOOK_MS);
  readonly #connectTimer = setTimeout(
    () => this.#socket.readyState === WebSocket.CONNECTING && this.close(),
    ANSWER_MS,
  );
  #onClosed = (): void => {};
  #nextId = 1;
  #frames = 0;
  #silentLooks = 0;
  #unsentAtLastLook = 0;

  constructor(path: string, token: string | undefined, listener: Listener) {
    const url = new URL(path, location.href);
    url.protocol = url.protocol.replace('http', 'ws');
    this.#socket = new WebSocket(url, token ? ['qwen-ws', `qwen-bearer.${base64url(token)}`] : ['qwen-ws']);
    this.closed = new Promise((resolve) => (this.#onClosed = resolve));
    this.opened = new Promise((resolve, reject) => {
      this.#socket.addEventListener('open', () => resolve());
      void this.closed.then(() => reject(new Offline()));
    });
    this.#socket.addEventListener('close', () => this.close());
    this.#socket.addEventListener('message', ({ data }) => this.#receive(JSON.parse(data as string), listener));
  }

  call<M extends Method>(method: M, params: ParamsOf<M>): Promise<ResultOf<M>> {
    if (this.#socket.readyState !== WebSocket.OPEN) return Promise.reject(new Offline());
    const id = this.#nextId++;
    const text = encode({ id, method, params });
    if (new TextEncoder().encode(text).length > this.maxMessageBytes) {
      return Promise.reject(
        new DaemonError(
          `It is over the daemon’s limit of ${this.maxMessageBytes} bytes (--max-body-bytes).`,
          'too_large',
        ),
      );
    }
    this.#socket.send(text);
    return new Promise<ResultOf<M>>((resolve, reject) => this.#calls.set(id, { resolve, reject }));
  }

  /** Gives the socket up unless something moves within `patience`. After sleep, a dead one still looks open. */
  probe(patience: number): void {
    const frames = this.#frames;
    this.call('_acpd/status', {}).catch(() => {});
    const unsent = this.#socket.bufferedAmount;
    setTimeout(() => {
      const uploading = this.#socket.bufferedAmount > 0 && this.#socket.bufferedAmount < unsent;
      if (this.#frames === frames && !uploading) this.close();
    }, patience);
  }

  /** Ends it at once, without waiting for a peer that may be gone. */
  close(): void {
    clearInterval(this.#watchdog);
    clearTimeout(this.#connectTimer);
    this.#socket.close();
    for (const call of this.#calls.values()) call.reject(new Offline());
    this.#calls.clear();
    this.#onClosed();
  }

  #look(): void {
    const unsent = this.#socket.bufferedAmount;
    const uploading = unsent < this.#unsentAtLastLook;
    this.#unsentAtLastLook = unsent;
    this.#silentLooks = uploading ? 0 : this.#silentLooks + 1;
    if (this.#silentLooks === SILENCE.ask) this.call('_acpd/status', {}).catch(() => {});
    this.doubted.value = this.#silentLooks >= SILENCE.doubt;
    if (this.#silentLooks >= SILENCE.giveUp) this.close();
  }

  #receive({ id, method, params, result, error }: Frame, listener: Listener): void {
    if (this.#socket.readyState !== WebSocket.OPEN) return;
    this.#frames++;
    this.#silentLooks = 0;
    this.doubted.value = false;
    // The console votes with `session/permission`, so a request stays unanswered until it is withdrawn.
    if (method === '$/cancel_request') {
      return this.#socket.send(
        encode({ id: params?.requestId, error: { code: CANCELLED, message: 'Request cancelled' } }),
      );
    }
    if (method) return listener(method, params);
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    if (!error) return call?.resolve(result);
    // The socket is about to close, and the next daemon may well take the call.
    if (error.data?.errorKind === 'daemon_shutdown') return call?.reject(new Offline());
    const { errorKind, details, message, promptId } = error.data ?? {};
    const refusal = new DaemonError([error.message, details ?? message].filter(Boolean).join(': '), errorKind);
    call?.reject(Object.assign(refusal, { number: error.code, promptId }));
  }
}
