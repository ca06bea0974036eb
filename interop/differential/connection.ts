// JSON-RPC to an agent or to acpd. The official client would drop what its schema does not know, so this is raw.
import { EventEmitter, once } from 'node:events';
import { ANSWERS, CAPABILITIES, type ClientName } from './clients.ts';
import type { Entry, Json } from './recording.ts';

export type Listener = (from: Entry['from'], message: Json) => void;

export class Connection {
  isDirect = false;
  readonly #write: (line: string) => void;
  readonly #stray: Listener;
  readonly #sessions = new Map<string, Listener>();
  readonly #responses = new EventEmitter();
  #lastId = 0;

  /** `stray` hears what belongs to no session that anyone follows. */
  constructor(write: (line: string) => void, stray: Listener) {
    this.#write = write;
    this.#stray = stray;
  }

  async initialize(client: ClientName, _meta?: object): Promise<this> {
    const clientInfo = { name: 'acpd-differential', version: '1' };
    const params = { protocolVersion: 1, clientInfo, clientCapabilities: CAPABILITIES[client], _meta };
    const { error } = await this.request('initialize', params, () => {});
    if (error) throw new Error(`initialize failed: ${JSON.stringify(error)}`);
    return this;
  }

  /** Resolves with the whole response. From here on `listener` hears the session that the call names or creates. */
  async request(method: string, params: Json, listener: Listener, signal?: AbortSignal): Promise<Json> {
    const id = ++this.#lastId;
    if (params.sessionId) this.#sessions.set(params.sessionId, listener);
    // This runs before the next line is read, which may already be about the new session.
    this.#responses.once(`${id}`, (response) => {
      if (response.result?.sessionId) this.#sessions.set(response.result.sessionId, listener);
      listener('agent', { ...response, method });
    });
    this.send({ id, method, params }, listener);
    return (await once(this.#responses, `${id}`, { signal }))[0];
  }

  send(message: object, listener: Listener): void {
    listener('client', message);
    this.#write(JSON.stringify({ jsonrpc: '2.0', ...message }));
  }

  receive(line: string): void {
    const message = JSON.parse(line);
    const { id, method, params } = message;
    if (!method) return void this.#responses.emit(`${id}`, message);

    const listener = this.#sessions.get(params?.sessionId) ?? this.#stray;
    if (params?.update?.sessionUpdate === 'subagent_update') this.#sessions.set(params.update.sessionId, listener);
    listener('agent', message);
    if (id === undefined) return;
    const result = ANSWERS[method]?.(params);
    this.send(result ? { id, result } : { id, error: { code: -32601, message: 'Method not found' } }, listener);
  }
}
