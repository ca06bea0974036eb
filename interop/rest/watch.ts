// Collects an event stream in the background.
import { EventEmitter, once } from 'node:events';

// oxlint-disable-next-line no-explicit-any -- tests read JSON whose shape is what they check
export type Json = any;

export interface Envelope {
  id?: number;
  type: string;
  data: Json;
  promptId?: string;
  originatorClientId?: string;
}

export const say = (text: string) => ({ prompt: [{ type: 'text' as const, text }] });
export const isChunk = (event: Envelope) => event.data.update?.sessionUpdate === 'agent_message_chunk';
export const endOf = (promptId: string) => (event: Envelope) =>
  /^turn_(complete|error)$/.test(event.type) && event.data.promptId === promptId;

export class Watch {
  readonly events: Envelope[] = [];
  /** Resolves when the stream ends, with its error if it broke. */
  readonly ended: Promise<unknown>;
  readonly #abort = new AbortController();
  readonly #changes = new EventEmitter();
  #over = false;

  constructor(open: (signal: AbortSignal) => AsyncIterable<Envelope>) {
    this.ended = this.#read(open(this.#abort.signal)).catch((error) => error);
  }

  /** The first match from the position `from`, past or future. */
  async find(match: (event: Envelope) => boolean, from = 0): Promise<Envelope> {
    for (;;) {
      const found = this.events.slice(from).find(match);
      if (found) return found;
      const seen = () => this.events.slice(from).map((event) => event.type);
      if (this.#over) throw new Error(`the stream ended after ${seen()}`);
      await once(this.#changes, 'change', { signal: AbortSignal.timeout(60_000) }).catch(() => {
        throw new Error(`gave up waiting for ${match} after ${seen()}`);
      });
    }
  }

  stop(): void {
    this.#abort.abort();
  }

  async #read(stream: AsyncIterable<Envelope>): Promise<void> {
    try {
      for await (const event of stream) {
        this.events.push(event);
        this.#changes.emit('change');
      }
    } finally {
      this.#over = true;
      this.#changes.emit('change');
    }
  }
}
