// What follows the last row: a turn at work, a way to repeat one that failed, and messages on their way.
import { useState } from 'preact/hooks';
import type { SessionDetails } from '../api/wire.ts';
import { link } from '../state/connection.ts';
import type { Conversation } from '../state/conversation.ts';
import { discard, post, retry, type Terms, type Unsent } from '../state/outbox.ts';
import { complain } from '../state/toast.ts';
import { age, clock, textOf } from './format.ts';
import { useNow, useSteady } from './hooks.ts';
import { PlainText } from './markdown.tsx';
import { Words } from './words.tsx';

const SILENCE_MS = 60_000;
const TICK_MS = 5000;

export function Working({ conversation }: { conversation: Conversation }) {
  const now = useNow(TICK_MS);
  const items = conversation.items.value ?? [];
  const latest = items.findLast(
    (item) => (item.kind === 'prompt' && !item.steered) || (item.kind === 'tool' && item.call.status === 'in_progress'),
  );
  const reason = latest?.kind === 'tool' ? `, while “${latest.call.title ?? 'a tool'}” runs` : '';
  const { heardAt } = conversation;
  return (
    <p class="row working">
      <span class="dot running" /> Working…
      {now - heardAt >= SILENCE_MS && ` No output for ${age(heardAt, now)}${reason}.`}
    </p>
  );
}

interface AgainProps {
  conversation: Conversation;
  view: SessionDetails;
  promptId: string;
}

export function SendAgain({ conversation, view, promptId }: AgainProps) {
  const [asked, setAsked] = useState(false);
  const onClick = (): void => {
    setAsked(true);
    conversation.readPrompt(promptId).then(
      (blocks) => post(view, blocks),
      (error: unknown) => {
        setAsked(false);
        complain(error);
      },
    );
  };
  return (
    <button type="button" class="button again" disabled={asked} onClick={onClick}>
      Send again
    </button>
  );
}

function purposeOf({ delivery, notBefore }: Terms = {}): string {
  if (notBefore) return `For ${clock(notBefore)} · `;
  return delivery && delivery !== 'queue' ? `To ${delivery} · ` : '';
}

export function UnsentPrompts({ prompts, view }: { prompts: Unsent[]; view: SessionDetails }) {
  const steady = useSteady(prompts.map(({ key }) => key).join());
  const progress = link.value === 'online' ? 'Sending…' : 'Will be sent when the connection returns';
  return (
    <>
      {prompts.map(({ key, blocks, terms, refusal, sentAt }) => (
        <article key={key} class="row prompt unsent">
          <div class="bubble">
            <PlainText text={textOf(blocks)} />
          </div>
          <div class="byline">
            {refusal ? (
              <span role="alert">
                Not sent: <Words text={refusal} />
              </span>
            ) : (
              purposeOf(terms) + progress
            )}
            {refusal && (
              <button type="button" class="link" {...steady(() => retry(view, key))}>
                Retry
              </button>
            )}
            {(refusal || sentAt === undefined) && (
              <button type="button" class="link" {...steady(() => discard(key))}>
                Discard
              </button>
            )}
          </div>
        </article>
      ))}
    </>
  );
}
