// Calls a daemon and notes what it answers as facts, which hold no id, time or path and so can be compared.
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import type { Sandbox } from '../lib/sandbox.ts';
import { type Envelope, type Json, Watch } from './watch.ts';

/** Fields whose values must agree. Of any other string or number, only the type must. */
const COMPARED = new Set(
  `v code errorKind status kind type reason state stopReason outcome optionId conflict field scope limit pendingCount
   mode previous next titleSource terminal clientCount pendingInteractionCount activeWorkState displayName modelId
   exitCode output serverName action toolName votesReceived votesNeeded quorum maxLimit allowed allowedFormats format
   detail role answer text permission currentModelId currentApprovalMode features`.split(/\s+/),
);
/** What lies below these is the agent's own, or not part of the contract. */
const OPAQUE = new Set(['_meta', 'availableCommands', 'configOptions', 'schema', 'rawInput', 'rawOutput']);
const HEADERS = ['retry-after', 'x-accel-buffering'];

export function facts(value: Json, path: string, exact = false): string[] {
  const key = path.replace(/.*\.|\[\]/g, '');
  if (value === null || typeof value !== 'object') {
    const compared = exact
      ? !/^(error|hint|modifiedMs|durationMs|computedAt|nextCursor)$/.test(key)
      : COMPARED.has(key);
    const shown = compared || value === null || typeof value === 'boolean';
    return [shown ? `${path} = ${JSON.stringify(value)}` : `${path} : ${typeof value}`];
  }
  if (OPAQUE.has(key)) return [`${path} : object`];
  if (Array.isArray(value)) return [`${path} : list`, ...value.flatMap((item) => facts(item, `${path}[]`, exact))];
  return Object.entries(value).flatMap(([name, field]) => facts(field, `${path}.${name}`, exact));
}

const nameOf = (event: Envelope): string =>
  event.data?.update?.sessionUpdate ?? event.data?.sessionUpdate ?? event.type;

export interface Options {
  body?: Json;
  /** The body as it is to be sent. */
  raw?: string;
  client?: string;
  headers?: Record<string, string>;
  /** Compare every value. */
  exact?: boolean;
}

export class Probe {
  /** By the name of the step. */
  readonly noted = new Map<string, Set<string>>();
  readonly sandbox: Sandbox;
  readonly #url: string;
  readonly #token: string;

  constructor(daemon: { url: string; token: string; sandbox: Sandbox }) {
    [this.#url, this.#token, this.sandbox] = [daemon.url, daemon.token, daemon.sandbox];
  }

  note(step: string, found: string[]): void {
    const plain = found.map((fact) => fact.replaceAll(this.sandbox.root, '$ROOT'));
    this.noted.set(step, new Set([...(this.noted.get(step) ?? []), ...plain]));
  }

  #fetch(route: string, { body, raw, client, headers }: Options, signal?: AbortSignal): Promise<Response> {
    const [method, path] = route.split(' ');
    const sent = raw ?? (body === undefined ? undefined : JSON.stringify(body));
    const all = {
      authorization: `Bearer ${this.#token}`,
      ...(sent !== undefined && { 'content-type': 'application/json' }),
      ...(client && { 'x-qwen-client-id': client }),
      ...headers,
    };
    return fetch(this.#url + path, { method, headers: all, body: sent, signal });
  }

  /** Gives the JSON body, or else the text. An empty `step` notes nothing. */
  async call(step: string, route: string, options: Options = {}): Promise<Json> {
    const response = await this.#fetch(route, options);
    const text = await response.text();
    const type = response.headers.get('content-type')?.split(';')[0];
    const body = type === 'application/json' ? JSON.parse(text) : text;
    const headers = HEADERS.flatMap((name) =>
      response.headers.has(name) ? [`${name} = ${response.headers.get(name)}`] : [],
    );
    const content = typeof body === 'string' ? [] : facts(body, 'body', options.exact);
    if (step) this.note(step, [`status = ${response.status}`, `content-type = ${type}`, ...headers, ...content]);
    return body;
  }

  /** Resolves once the stream is open. */
  async watch(path: string, options: Options = {}): Promise<Watch> {
    const abort = new AbortController();
    const response = await this.#fetch(`GET ${path}`, options, abort.signal);
    if (!response.ok || !response.body) throw new Error(`${path}: ${response.status} ${await response.text()}`);
    const input = Readable.from(response.body);
    return new Watch(async function* (signal) {
      signal.addEventListener('abort', () => abort.abort());
      for await (const line of createInterface({ input })) {
        if (line.startsWith('data:')) yield JSON.parse(line.slice('data:'.length));
      }
    });
  }

  /** Notes the order of events, with runs of one kind as one, and the shape of each kind. */
  events(step: string, events: Envelope[]): void {
    // The agent sends these whenever it likes.
    const orderly = events.filter((event) => !/^(available_commands|usage)_update$/.test(nameOf(event)));
    const order = orderly.map(nameOf).filter((name, place, names) => name !== names[place - 1]);
    this.note(step, [`order = ${order.join(' ')}`]);
    for (const event of orderly) {
      // Chunks of text are cut at no fixed place, and a timestamp tells nothing.
      const found = facts(event, nameOf(event)).filter((fact) => !/\.(text|output) = /.test(fact));
      this.note(step, found);
    }
  }
}
