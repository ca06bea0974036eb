// What a session is doing. Pending prompts do not say: they may be held, planned for later, or part of another's turn.
import type { PromptId, SessionDetails, Summary, UsageLimit } from '../api/wire.ts';

/** The prompt whose turn is running. It comes before those that have joined it. */
export const turnOf = ({ prompts }: SessionDetails): PromptId | undefined =>
  prompts.find(({ running }) => running)?.promptId;

export const isAtWork = ({ state, pendingPrompts }: Summary): boolean =>
  state === 'running' || (state === 'waiting' && pendingPrompts > 0);

/** The usage limit that ended the last turn, until another begins. */
export const limitOf = (session: Summary): UsageLimit | undefined =>
  (session.state !== 'closed' && !isAtWork(session) && session.failure?.usageLimit) || undefined;

/** What is sent to an agent that a usage limit had stopped. */
export const CARRY_ON = 'Carry on with what you were asked to do.';
