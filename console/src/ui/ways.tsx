// What a message does to the turn that is running.
import type { OpenRequest, SessionDetails } from '../api/wire.ts';
import { rejectionOf } from '../state/answers.ts';
import type { Choice, Draft } from '../state/draft.ts';
import { turnOf } from '../state/turns.ts';
import { useIsSteady } from './hooks.ts';

const QUEUE: Choice = { way: 'queue' };
const WORDS: Record<Choice['way'], [label: string, effect: string]> = {
  queue: ['Queue', 'Runs after this turn'],
  steer: ['Steer', 'Joins this turn, if the agent can take it'],
  interrupt: ['Interrupt', 'Stops this turn, and runs next'],
  reject: ['Reject', 'Rejects the request, and tells the agent why'],
};

/** The choices that there are now. One that was made for another turn or request no longer counts. */
export function choicesFor(draft: Draft, view: SessionDetails, request: OpenRequest | undefined) {
  const turn = turnOf(view);
  const choices = [QUEUE];
  if (turn) choices.push({ way: 'steer' }, { way: 'interrupt', target: turn });
  // A rejection carries only text.
  if (request && rejectionOf(request) && draft.images.length + draft.preparing.value === 0) {
    choices.push({ way: 'reject', target: request.requestId });
  }
  const made = draft.choice;
  return { choices, chosen: choices.find(({ way, target }) => way === made?.way && target === made.target) ?? QUEUE };
}

export function Ways({ draft, choices, chosen }: { draft: Draft; choices: Choice[]; chosen: Choice }) {
  const steady = useIsSteady(choices.map(({ target }) => target).join());
  if (choices.length === 1 || (draft.empty && chosen === QUEUE)) return null;
  return (
    <div class="ways">
      <div role="radiogroup" aria-label="How to send" aria-describedby="way-effect">
        {choices.map((choice) => {
          const ready = steady || !choice.target;
          return (
            <label key={choice.way}>
              <input
                type="radio"
                name="way"
                value={choice.way}
                checked={choice === chosen}
                aria-disabled={!ready}
                // The message box keeps the focus, and so a phone keeps its keyboard.
                onMouseDown={(event) => event.preventDefault()}
                onClick={(event) => (ready ? (draft.choice = choice) : event.preventDefault())}
              />
              {WORDS[choice.way][0]}
            </label>
          );
        })}
      </div>
      <p class="hint" id="way-effect">
        {WORDS[chosen.way][1]}
      </p>
    </div>
  );
}
