// Prompts that the daemon is not yet known to have. Each keeps one idempotency key, so any tab may send it again.
import { computed, effect } from '@preact/signals';
import { type Address, keyOf } from '../api/address.ts';
import { DaemonError, daemonNow, newKey, Offline } from '../api/http.ts';
import type { PromptId, PromptMeta, SessionDetails } from '../api/wire.ts';
import { tabStorage } from '../api/storage.ts';
import { isGuest } from './account.ts';
import { connectionTo, greeters, holdAll } from './connection.ts';
import { blockOf, keep, kept, keptIn, type Part, release } from './kept.ts';
import { messageOf } from './toast.ts';
import { turnOf } from './turns.ts';

/** How many keys a session remembers. */
const KEYS_KEPT = 512;
/** The daemon refuses a time that has passed, and its clock is known only to a second or so. */
const LEAD_MS = 3000;

/** How a prompt is to be taken in. An interrupt names the `turn` that it is meant to stop. */
export type Terms = Omit<PromptMeta, 'idempotencyKey'> & { turn?: PromptId };

export interface Unsent extends Address {
  key: string;
  blocks: Part[];
  terms?: Terms;
  /** Its place among the others. */
  order: number;
  /** How many prompts the session had admitted when this one was first sent. */
  sentAt?: number;
  /** Why it will not be sent again. */
  refusal?: string;
}

export const outbox = computed(() => keptIn<Unsent>('unsent').toSorted((a, b) => a.order - b.order));
/** The keys of the sessions whose prompts this tab is sending. */
const flushing = new Set<string>();

const find = (key: string): Unsent | undefined => kept<Unsent>(`unsent:${key}`);

function add(prompt: Omit<Unsent, 'order'>): void {
  keep(`unsent:${prompt.key}`, { ...prompt, order: (outbox.value.at(-1)?.order ?? 0) + 1 });
}

function change(key: string, fields: Partial<Unsent>): void {
  const prompt = find(key);
  if (prompt) keep(`unsent:${key}`, { ...prompt, ...fields });
}

function failed(key: string, error: unknown): void {
  if (!(error instanceof Offline)) change(key, { refusal: messageOf(error) });
}

/** Says whether it was there. */
export function discard(key: string): boolean {
  const prompt = find(key);
  if (!prompt) return false;
  keep(`unsent:${key}`, undefined);
  release(prompt.blocks);
  return true;
}

/** Whether this answer to a prompt is the failure of its turn, as opposed to a refusal to run it. */
function endedTurn(error: unknown, { session }: SessionDetails): boolean {
  if (!(error instanceof DaemonError)) return false;
  // The agent's own errors pass unchanged, and may have a kind of their own.
  return !!error.promptId || !error.code || session.failure?.code === String(error.number);
}

/** A prompt may leave long after it was written, when its turn has ended or its time has come. */
function termsNow({ turn, ...terms }: Terms, view: SessionDetails): PromptMeta {
  const isStale = terms.delivery === 'interrupt' && turn !== turnOf(view);
  const notBefore = terms.notBefore && Math.max(terms.notBefore, daemonNow() + LEAD_MS);
  return { ...terms, delivery: isStale ? 'queue' : terms.delivery, notBefore };
}

/** Resolves, with the session as it then is, when the prompt has left the outbox or has been refused. */
async function deliver(
  { key, sessionId, host, blocks, ...earlier }: Unsent,
  view: SessionDetails,
): Promise<SessionDetails> {
  const sentAt = earlier.sentAt ?? view.promptCount;
  if (view.promptCount - sentAt >= KEYS_KEPT) throw new Error('It is too late to tell whether this arrived.');
  const prompt = await Promise.all(blocks.map(blockOf));
  const connection = connectionTo(host);
  if (connection.link.value !== 'online') throw new Offline();
  if (!find(key)) return view;
  change(key, { sentAt });

  // The answer comes only when the turn ends. A session's calls are taken in order, so the next one is the receipt.
  let error: unknown;
  const acpd = { ...termsNow(earlier.terms ?? {}, view), idempotencyKey: key };
  const answered = connection
    .call('session/prompt', { sessionId, prompt, _meta: { acpd } })
    .catch((thrown: unknown) => (error = thrown));
  const after = await connection.call('_acpd/session/get', { sessionId });
  const admitted = after.promptCount > sentAt;
  if (!admitted) await answered;
  if (error && !(admitted && endedTurn(error, after))) throw error;
  discard(key);
  return after;
}

/** Sends a session's prompts, in order. */
async function flush(view: SessionDetails): Promise<void> {
  const id = keyOf(view.session);
  if (flushing.has(id)) return;
  flushing.add(id);
  const next = () => outbox.value.find((prompt) => keyOf(prompt) === id && !prompt.refusal);
  for (let prompt = next(); prompt; prompt = next()) {
    try {
      view = await deliver(prompt, view);
    } catch (error) {
      if (error instanceof Offline) break;
      failed(prompt.key, error);
    }
  }
  flushing.delete(id);
}

export function post(view: SessionDetails, blocks: Part[], terms?: Terms): void {
  add({ key: newKey(), sessionId: view.session.sessionId, host: view.session.host, blocks, terms });
  void flush(view);
}

export function retry(view: SessionDetails, key: string): void {
  change(key, { refusal: undefined, sentAt: undefined });
  void flush(view);
}

/** Sends the outbox whenever a connection returns, whatever is on screen. */
export function deliverPrompts(): void {
  // Earlier versions kept it in the tab.
  tabStorage.read<Unsent[]>('outbox')?.forEach(add);
  tabStorage.write('outbox', undefined);
  effect(() => holdAll(outbox.value.flatMap(({ host, refusal }) => (host && !refusal ? host : []))));
  greeters.add((connection) => {
    // On a hub, a browser can be a guest of one host and have prompts for another.
    if (isGuest()) return;
    for (const { sessionId, key } of outbox.value.filter(({ host }) => connectionTo(host) === connection)) {
      connection.call('_acpd/session/get', { sessionId }).then(flush, (error: unknown) => failed(key, error));
    }
  });
}
