// Prompts that the daemon is not yet known to have. Each keeps one idempotency key, so sending it again is safe.
import { signal } from '@preact/signals';
import { newKey, Offline } from '../api/http.ts';
import type { Block } from '../api/protocol.ts';
import { tabStorage } from '../api/storage.ts';
import { call } from './connection.ts';
import { messageOf } from './toast.ts';

/** How many keys a session remembers. */
const KEYS_KEPT = 512;

export interface Unsent {
  key: string;
  blocks: Block[];
  /** How many prompts the session had admitted when this one was first sent. */
  sentAt?: number;
  /** Why it will not be sent again. */
  refusal?: string;
}

export class Outbox {
  readonly unsent = signal<Unsent[]>([]);
  readonly #sessionId: string;
  readonly #inFlight = new Set<string>();

  constructor(sessionId: string) {
    this.#sessionId = sessionId;
    this.unsent.value = tabStorage.read(`outbox:${sessionId}`) ?? [];
  }

  add(blocks: Block[]): void {
    this.#keep([...this.unsent.value, { key: newKey(), blocks }]);
  }

  remove(key: string): void {
    if (this.unsent.value.some((prompt) => prompt.key === key)) {
      this.#keep(this.unsent.value.filter((prompt) => prompt.key !== key));
    }
  }

  /** Lets one that was refused be sent again. */
  renew(key: string): void {
    this.#change(key, { refusal: undefined, sentAt: undefined });
  }

  /** Sends, in order, all that is not on its way. `promptCount` is the session's. */
  flush(promptCount: number): void {
    for (const { key, blocks, refusal, sentAt = promptCount } of this.unsent.value) {
      if (refusal || this.#inFlight.has(key)) continue;
      if (promptCount - sentAt >= KEYS_KEPT) {
        this.#change(key, { refusal: 'It is too late to tell whether this arrived.' });
        continue;
      }
      this.#change(key, { sentAt });
      this.#inFlight.add(key);
      const params = { sessionId: this.#sessionId, prompt: blocks, _meta: { acpd: { idempotencyKey: key } } };
      call('session/prompt', params)
        .then(
          () => this.remove(key),
          (error: unknown) => error instanceof Offline || this.#change(key, { refusal: messageOf(error) }),
        )
        .finally(() => this.#inFlight.delete(key));
    }
  }

  #change(key: string, change: Partial<Unsent>): void {
    this.#keep(this.unsent.value.map((prompt) => (prompt.key === key ? { ...prompt, ...change } : prompt)));
  }

  #keep(unsent: Unsent[]): void {
    this.unsent.value = unsent;
    tabStorage.write(`outbox:${this.#sessionId}`, unsent.length > 0 ? unsent : undefined);
  }
}

const outboxes = new Map<string, Outbox>();

/** One for each session, since an answer may come after the session has been left and opened again. */
export function outboxOf(sessionId: string): Outbox {
  const outbox = outboxes.get(sessionId) ?? new Outbox(sessionId);
  outboxes.set(sessionId, outbox);
  return outbox;
}
