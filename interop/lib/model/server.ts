// A scripted model on loopback, so that real agents run offline. `script.ts` lists its prompts.
import { EventEmitter, once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Body, FORMATS, strings } from './formats.ts';
import { type Conversation, decide, type Reply } from './script.ts';

/** How each agent tells the model where it works. */
const CWD = /(?:<cwd>|[Ww]orking directory: |working in the directory: |Workspace Directories:\*\*\s+- )(\/[^\s<]+)/;

const ERROR_TYPES: Record<number, string> = {
  401: 'authentication_error',
  403: 'permission_error',
  429: 'rate_limit_error',
  500: 'api_error',
};

function sendJson(response: ServerResponse, status: number, value: object): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(value));
}

function sendError(response: ServerResponse, code: number, message: string): void {
  const type = ERROR_TYPES[code] ?? 'invalid_request_error';
  // An agent that tries again need not wait long.
  response.setHeader('retry-after-ms', '10');
  sendJson(response, code, { type: 'error', error: { type, code, message } });
}

/** Each provider says this in its own way, and an agent reads only its own. */
function sendLimit(response: ServerResponse, resetsAt: number, path: string): void {
  const isClaude = path.endsWith('/messages');
  response.setHeaders(
    new Map<string, string | number>([
      ['x-should-retry', 'false'],
      ['retry-after-ms', 10],
      ['anthropic-ratelimit-unified-status', 'rejected'],
      ['anthropic-ratelimit-unified-reset', resetsAt],
      ['anthropic-ratelimit-unified-representative-claim', 'five_hour'],
      ['x-codex-rate-limit-reached-type', 'rate_limit_reached'],
      ['x-codex-primary-used-percent', 100],
      ['x-codex-primary-window-minutes', 300],
      ['x-codex-primary-reset-at', resetsAt],
    ]),
  );
  const type = isClaude
    ? 'rate_limit_error'
    : path.endsWith('/responses')
      ? 'usage_limit_reached'
      : 'insufficient_quota';
  const message = 'You have exhausted your daily quota on this model. It will reset tomorrow.';
  const details = [{ '@type': 'type.googleapis.com/google.rpc.QuotaFailure', violations: [{ quotaId: 'PerDay' }] }];
  const code = path.includes('/models/') ? 429 : type;
  sendJson(response, 429, { type: 'error', error: { type, code, message, details, resets_at: resetsAt } });
}

export class MockModel {
  /** Hears of each request for a reply. */
  onRequest?: (body: Body, conversation: Conversation, path: string) => void;
  /** If set, a line is a command only when the next one matches. An agent's own prose may begin with "run". */
  signature?: RegExp;
  /** While this time in seconds since 1970 lies ahead, every request is refused as over a subscription's limit. */
  limitedUntil = 0;
  readonly #refused = new Set<string>();
  readonly #gate = new EventEmitter().setMaxListeners(0);
  readonly #server = createServer((request, response) =>
    this.#answer(request, response).catch((error) =>
      response.headersSent ? response.destroy() : sendError(response, 400, String(error)),
    ),
  );

  static async start(): Promise<MockModel> {
    const model = new MockModel();
    await once(model.#server.listen(0, '127.0.0.1'), 'listening');
    return model;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** Lets every `hold` reply that has begun go on. */
  release(): void {
    this.#gate.emit('open');
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }

  async *#paced({ chunks = [], pace }: Reply): AsyncIterable<string> {
    const released = pace === 'hold' && once(this.#gate, 'open');
    for (const [index, chunk] of chunks.entries()) {
      if (index === chunks.length / 2) await released;
      yield chunk;
      if (pace === 'slow') await sleep(100);
    }
  }

  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [path] = (request.url ?? '').split('?');
    // It stands in for a package registry that is out of order.
    if (path.startsWith('/down/')) return sendError(response, 503, 'down');
    if (/count_?tokens$/i.test(path)) return sendJson(response, 200, { input_tokens: 10, totalTokens: 10 });
    const format = FORMATS.find((candidate) => candidate.path.test(path));
    if (request.method !== 'POST' || !format) return sendError(response, 404, 'not mocked');

    const body = (await json(request)) as Body;
    const conversation = format.parse(body);
    this.onRequest?.(body, conversation, path);
    if (Date.now() < this.limitedUntil * 1000) return sendLimit(response, this.limitedUntil, path);
    const reply = decide(conversation, strings(body).join('\n').match(CWD)?.[1], this.signature);
    const attempt = JSON.stringify(conversation.history);
    if (reply.status && !this.#refused.has(attempt)) {
      if (reply.flaky) this.#refused.add(attempt);
      return sendError(response, reply.status, 'mock failure');
    }
    if (!body.stream && !path.includes(':stream')) {
      return sendJson(response, 200, format.whole(reply.chunks?.join('') ?? '', reply.call, body.model));
    }
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    for await (const event of format.stream(this.#paced(reply), reply.call, body.model, reply.tokens)) {
      if (response.destroyed) return;
      if (typeof event === 'string') response.write(`data: ${event}\n\n`);
      else response.write(`${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  }
}
