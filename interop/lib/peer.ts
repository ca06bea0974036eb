// One connection of the official TypeScript client, which remembers what it has received.
import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import * as acp from '@agentclientprotocol/sdk';
import { createHttpStream } from '@agentclientprotocol/sdk/experimental/http-client';
import { createWebSocketStream } from '@agentclientprotocol/sdk/experimental/ws-client';
// Node's own WebSocket would drop the Authorization header.
import { WebSocket } from 'ws';

export const TRANSPORTS = ['http', 'ws'] as const;
export type Transport = (typeof TRANSPORTS)[number];

export const acpUrl = (daemonUrl: string, transport: Transport): string =>
  `${daemonUrl.replace('http', transport)}/acp`;

export interface Question {
  request: acp.RequestPermissionRequest;
  /** Aborted when the daemon withdraws the question. */
  signal: AbortSignal;
  answer(kind: acp.PermissionOptionKind): void;
}

export class Peer {
  /** The text of each chunk that the agent has said, in the order of arrival. */
  readonly chunks: string[] = [];
  /** How many of them had arrived before the latest response. */
  chunksBeforeResponse = 0;
  /** The `fs/*` requests that it has served. */
  readonly fileRequests: string[] = [];
  /** Each mode that an update has announced. */
  readonly modes: string[] = [];
  /** acpd's own events. */
  readonly events: { kind: string; data: Record<string, unknown> }[] = [];
  readonly agent: acp.ClientConnection['agent'];
  offered?: acp.InitializeResponse;
  readonly #connection: acp.ClientConnection;
  readonly #questions: Question[] = [];
  readonly #changes = new EventEmitter();

  private constructor(url: string, token: string) {
    const headers = { Authorization: `Bearer ${token}` };
    const { readable, writable } = url.startsWith('ws')
      ? createWebSocketStream(url, { WebSocket, headers })
      : createHttpStream(url, { headers });
    // Watching the wire keeps checks of order apart from when the client schedules its handlers.
    const tap = new TransformStream<acp.AnyMessage, acp.AnyMessage>({
      transform: (message, next) => {
        this.#observe(message);
        next.enqueue(message);
      },
    });
    this.#connection = acp
      .client({ name: 'acpd-interop' })
      .onNotification('session/update', () => {})
      .onRequest('session/request_permission', ({ params, signal }) => this.#ask(params, signal))
      .onRequest('fs/read_text_file', async ({ params }) => {
        this.fileRequests.push('read');
        return { content: await readFile(params.path, 'utf8') };
      })
      .onRequest('fs/write_text_file', async ({ params }) => {
        this.fileRequests.push('write');
        await writeFile(params.path, params.content);
        return {};
      })
      .connect({ readable: readable.pipeThrough(tap), writable });
    this.agent = this.#connection.agent;
  }

  static async connect(url: string, token: string): Promise<Peer> {
    const peer = new Peer(url, token);
    const clientCapabilities = { fs: { readTextFile: true, writeTextFile: true } };
    peer.offered = await peer.agent.request('initialize', { protocolVersion: 1, clientCapabilities });
    return peer;
  }

  get text(): string {
    return this.chunks.join('');
  }

  /** Whether a permission request waits that `question` has not given out. */
  get isAsked(): boolean {
    return this.#questions.length > 0;
  }

  async create(cwd: string): Promise<string> {
    return (await this.agent.request('session/new', { cwd, mcpServers: [] })).sessionId;
  }

  async load(sessionId: string, cwd: string): Promise<void> {
    await this.agent.request('session/load', { sessionId, cwd, mcpServers: [] });
  }

  /** `acpd` is the prompt's `_meta.acpd`. */
  async prompt(sessionId: string, text: string, acpd?: object): Promise<acp.StopReason> {
    const params: acp.PromptRequest = { sessionId, prompt: [{ type: 'text', text }], _meta: acpd && { acpd } };
    return (await this.agent.request('session/prompt', params)).stopReason;
  }

  /** Runs a turn to its ordinary end, and returns what the agent said before that. */
  async say(sessionId: string, text: string): Promise<string> {
    const from = this.chunks.length;
    assert.equal(await this.prompt(sessionId, text), 'end_turn');
    return this.chunks.slice(from, this.chunksBeforeResponse).join('');
  }

  /** Waits until `look` finds something. */
  async until<T>(look: () => T | undefined | false): Promise<T> {
    for (;;) {
      const found = look();
      if (found) return found;
      await once(this.#changes, 'change', { signal: this.#connection.signal });
    }
  }

  async hears(ending: string): Promise<void> {
    await this.until(() => this.text.endsWith(ending));
  }

  /** The next permission request. It is a failure if `turn` ends first. */
  question(turn?: Promise<unknown>): Promise<Question> {
    const asked = this.until(() => this.#questions.shift());
    return turn
      ? Promise.race([asked, turn.then(() => assert.fail(`the agent did not ask, and said: ${this.text}`))])
      : asked;
  }

  close(): void {
    this.#connection.close();
  }

  #observe(message: acp.AnyMessage): void {
    if (!('method' in message)) {
      this.chunksBeforeResponse = this.chunks.length;
    } else if (message.method === '_qwen/notify') {
      this.events.push(message.params as Peer['events'][number]);
    } else if (message.method === 'session/update') {
      const { update } = message.params as acp.SessionNotification;
      if (update.sessionUpdate === 'current_mode_update') this.modes.push(update.currentModeId);
      if (update.sessionUpdate === 'agent_message_chunk' && update.content.type === 'text')
        this.chunks.push(update.content.text);
    }
    this.#changes.emit('change');
  }

  #ask(request: acp.RequestPermissionRequest, signal: AbortSignal): Promise<acp.RequestPermissionResponse> {
    return new Promise((respond) => {
      const answer = (kind: acp.PermissionOptionKind) => {
        const option = request.options.find((offered) => offered.kind === kind);
        assert.ok(option, `no ${kind} option`);
        respond({ outcome: { outcome: 'selected', optionId: option.optionId } });
      };
      signal.addEventListener('abort', () => respond({ outcome: { outcome: 'cancelled' } }));
      this.#questions.push({ request, signal, answer });
      this.#changes.emit('change');
    });
  }
}
