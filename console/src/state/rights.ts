// Whether a session that waits is waiting for this person. Only its daemon knows, so that is asked.
import { computed, effect, signal, untracked } from '@preact/signals';
import { keyOf } from '../api/address.ts';
import type { Summary } from '../api/wire.ts';
import { connectionTo, holdAll } from './connection.ts';
import { waiting } from './sessions.ts';

/** A browser allows only so many sockets. The hosts whose sessions have waited longest are asked last. */
const MAX_HOSTS = 16;

/** By the key of each session that waits, whether this person may answer any of its requests, once that is known. */
export const mayAnswer = signal<ReadonlyMap<string, boolean>>(new Map());

export const waitingForMe = computed(() => waiting.value.filter((session) => mayAnswer.value.get(keyOf(session))));

const asking = new Set<string>();
const latest = (key: string): Summary | undefined => waiting.value.find((session) => keyOf(session) === key);

/** Asks until the answer is about the session as it now is, one call at a time. */
async function ask({ sessionId, host }: Summary): Promise<void> {
  const [key, connection] = [keyOf({ sessionId, host }), connectionTo(host)];
  if (asking.has(key)) return;
  asking.add(key);
  for (let asked: Summary | undefined; latest(key) && asked !== latest(key);) {
    asked = latest(key);
    const view = await connection.call('_acpd/session/get', { sessionId }).catch(() => undefined);
    if (!view?.requests.length || !latest(key)) continue;
    const may = view.requests.some(({ voting }) => voting?.mayVote);
    if (mayAnswer.value.get(key) !== may) mayAnswer.value = new Map([...mayAnswer.value, [key, may]]);
  }
  asking.delete(key);
}

export function followRights(): void {
  effect(() => holdAll([...new Set(waiting.value.flatMap(({ host }) => host ?? []))].slice(0, MAX_HOSTS)));
  let earlier = new Set<Summary>();
  effect(() => {
    const reachable = waiting.value.filter(({ host }) => connectionTo(host).link.value === 'online');
    untracked(() => {
      const still = [...mayAnswer.value].filter(([key]) => latest(key));
      if (still.length < mayAnswer.value.size) mayAnswer.value = new Map(still);
      for (const session of reachable) if (!earlier.has(session)) void ask(session);
    });
    earlier = new Set(reachable);
  });
}
