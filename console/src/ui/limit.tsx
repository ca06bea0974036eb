// A usage limit: what to say of it, and the ways to go on.
import { keyOf } from '../api/address.ts';
import type { SessionDetails, Summary, UsageLimit } from '../api/wire.ts';
import { outbox, post } from '../state/outbox.ts';
import { known } from '../state/sessions.ts';
import { CARRY_ON, limitOf } from '../state/turns.ts';
import { otherAgents } from './fork.tsx';
import { clock } from './format.ts';
import { useNow, useSteady } from './hooks.ts';

/** The provider's clock may be a little behind the daemon's. */
const RESET_MARGIN_MS = 5000;
const TICK_MS = 5000;

export const limitInWords = ({ resetsAt }: UsageLimit): string =>
  `The usage limit was reached. ${resetsAt ? `Reset: ${clock(resetsAt)}.` : 'The agent did not say when it is reset.'}`;

/** For a session's line in the list. */
export function limitInShort(session: Summary, now: number): string | undefined {
  const limit = limitOf(session);
  const until = session.heldUntil ?? limit?.resetsAt;
  if (!until) return limit && 'Usage limit';
  return until > now ? `Usage limit until ${clock(until)}` : `Usage limit, reset at ${clock(until)}`;
}

export function AfterLimit({ view, onHandOver }: { view: SessionDetails; onHandOver(): void }) {
  const now = useNow(TICK_MS);
  const [key, { failure }] = [keyOf(view.session), view.session];
  const resetsAt = failure?.usageLimit?.resetsAt;
  // The list hears of a new prompt before the view does.
  const accounts = [view.session, known.value?.get(key) ?? view.session];
  const isPlanned =
    accounts.some(({ pendingPrompts, laterPrompts }) => pendingPrompts + laterPrompts > 0) ||
    outbox.value.some((prompt) => keyOf(prompt) === key);
  const steady = useSteady(String(isPlanned));
  const time = resetsAt && resetsAt + RESET_MARGIN_MS;
  const notBefore = time && time > now ? time : undefined;
  const carryOn = (): void => post(view, [{ type: 'text', text: CARRY_ON }], { notBefore });
  return (
    <div class="buttons again">
      {!!resetsAt && !isPlanned && (
        <button type="button" class="button primary" {...steady(carryOn)}>
          {notBefore ? `Continue at ${clock(resetsAt)}` : 'Continue now'}
        </button>
      )}
      {otherAgents(view.session).length > 0 && (
        <button type="button" class="button" {...steady(onHandOver)}>
          Continue with another agent
        </button>
      )}
    </div>
  );
}
