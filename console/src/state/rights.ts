// Whether a session that waits is waiting for this person. Only the daemon knows, so it is asked.
import { computed, effect, signal, untracked } from '@preact/signals';
import type { SessionId, Summary } from '../api/wire.ts';
import { call, link } from './connection.ts';
import { waiting } from './sessions.ts';

/** For each session that waits, whether this person may answer any of its requests, once the daemon has said. */
export const mayAnswer = signal<ReadonlyMap<SessionId, boolean>>(new Map());

export const waitingForMe = computed(() => waiting.value.filter(({ sessionId }) => mayAnswer.value.get(sessionId)));

const asking = new Set<SessionId>();
const latest = (id: SessionId): Summary | undefined => waiting.value.find(({ sessionId }) => sessionId === id);

/** Asks until the answer is about the session as it now is, one call at a time. */
async function ask(sessionId: SessionId): Promise<void> {
  if (asking.has(sessionId)) return;
  asking.add(sessionId);
  for (let asked: Summary | undefined; latest(sessionId) && asked !== latest(sessionId);) {
    asked = latest(sessionId);
    const view = await call('_acpd/session/get', { sessionId }).catch(() => undefined);
    if (!view?.requests.length || !latest(sessionId)) continue;
    const may = view.requests.some(({ voting }) => voting?.mayVote);
    if (mayAnswer.value.get(sessionId) !== may) mayAnswer.value = new Map([...mayAnswer.value, [sessionId, may]]);
  }
  asking.delete(sessionId);
}

export function followRights(): void {
  let earlier = new Set<Summary>();
  effect(() => {
    const [sessions, online] = [waiting.value, link.value === 'online'];
    untracked(() => {
      const still = [...mayAnswer.value].filter(([id]) => latest(id));
      if (still.length < mayAnswer.value.size) mayAnswer.value = new Map(still);
      for (const session of sessions) if (online && !earlier.has(session)) void ask(session.sessionId);
    });
    earlier = new Set(online ? sessions : []);
  });
}
