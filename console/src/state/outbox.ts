// Prompts that the daemon is not yet known to have. Each keeps one idempotency key, so sending it again is safe.
import { effect, signal, untracked } from '@preact/signals';
import { newKey, Offline } from '../api/http.ts';
import type { Block } from '../api/acp.ts';
import type { SessionDetails } from '../api/wire.ts';
import { tabStorage } from '../api/storage.ts';
import { call, link } from './connection.ts';
import { messageOf } from './toast.ts';

/** How many keys a session remembers. */
const KEYS_KEPT = 512;

export interface Unsent {
  key: string;
  sessionId: string;
  blocks: Block[];
  /** How many prompts the session had admitted when this one was first sent. */
  sentAt?: number;
  /** Why it will not be sent again. */
  refusal?: string;
}

export const outbox = signal(tabStorage.read<Unsent[]>('outbox') ?? []);
const inFlight = new Set<string>();

function change(key: string, fields: Partial<Unsent>): void {
  outbox.value = outbox.value.map((prompt) => (prompt.key === key ? { ...prompt, ...fields } : prompt));
}

function failed(key: string, error: unknown): void {
  if (!(error instanceof Offline)) change(key, { refusal: messageOf(error) });
}

/** Says whether it was there. */
export function discard(key: string): boolean {
  const found = outbox.value.some((prompt) => prompt.key === key);
  if (found) outbox.value = outbox.value.filter((prompt) => prompt.key !== key);
  return found;
}

/** Sends, in order, all of a session's that are not on their way. */
function flush({ session, promptCount }: SessionDetails): void {
  for (const { key, sessionId, blocks, refusal, sentAt = promptCount } of outbox.value) {
    if (sessionId !== session.sessionId || refusal || inFlight.has(key) || link.value !== 'online') continue;
    if (promptCount - sentAt >= KEYS_KEPT) {
      change(key, { refusal: 'It is too late to tell whether this arrived.' });
      continue;
    }
    change(key, { sentAt });
    inFlight.add(key);
    call('session/prompt', { sessionId, prompt: blocks, _meta: { acpd: { idempotencyKey: key } } })
      .then(
        () => discard(key),
        (error: unknown) => failed(key, error),
      )
      .finally(() => inFlight.delete(key));
  }
}

export function post(view: SessionDetails, blocks: Block[]): void {
  outbox.value = [...outbox.value, { key: newKey(), sessionId: view.session.sessionId, blocks }];
  flush(view);
}

export function retry(view: SessionDetails, key: string): void {
  change(key, { refusal: undefined, sentAt: undefined });
  flush(view);
}

/** Keeps the outbox across a reload, and sends it whenever the connection returns, whatever is on screen. */
export function deliverPrompts(): void {
  effect(() => void tabStorage.write('outbox', outbox.value));
  effect(() => {
    if (link.value !== 'online') return;
    for (const { sessionId, key } of untracked(() => outbox.value)) {
      call('_acpd/session/get', { sessionId }).then(flush, (error: unknown) => failed(key, error));
    }
  });
  addEventListener('beforeunload', (event) => {
    if (outbox.value.some(({ sentAt }) => sentAt === undefined)) event.preventDefault();
  });
}
