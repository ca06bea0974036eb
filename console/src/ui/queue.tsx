// The prompts that wait: for the running turn, for a time, or for a usage limit to be reset.
import type { PendingPrompt } from '../api/wire.ts';
import { mayOperate } from '../state/account.ts';
import { editIn, keepEdit } from '../state/edits.ts';
import { complain } from '../state/toast.ts';
import { clock } from './format.ts';
import { useSteady } from './hooks.ts';
import { IconButton } from './icon.tsx';
import { QueueEditor } from './queue-editor.tsx';
import type { SessionProps } from './session-menu.tsx';

function standingOf({ steers, notBefore, heldUntil, name }: PendingPrompt): string {
  const by = name ? ` by ${name}` : '';
  if (heldUntil) return `Held until ${clock(Math.max(heldUntil, notBefore ?? 0))}${name ? `, from ${name}` : ''}`;
  if (notBefore) return `Planned for ${clock(notBefore)}${by}`;
  return `${steers ? 'Sent to steer' : 'Queued'}${by}`;
}

export function Queue({ conversation, view }: SessionProps) {
  const waiting = view.prompts.filter(({ running }) => !running);
  const edit = editIn(conversation.key);
  const steady = useSteady(edit ? '' : waiting.map(({ promptId }) => promptId).join());
  if (edit && view.session.state !== 'closed') {
    const isWaiting = waiting.some(({ promptId }) => promptId === edit.promptId);
    return <QueueEditor conversation={conversation} edit={edit} isWaiting={isWaiting} />;
  }
  if (waiting.length === 0) return null;

  const amend = (method: '_acpd/queue/first' | '_acpd/queue/remove', promptId: string) =>
    steady(() => void conversation.command(method, { promptId }).catch(complain));
  // The list has only the start of a text.
  const beginEdit = async (promptId: string): Promise<void> => {
    const { text } = await conversation.call('_acpd/queue/get', { promptId });
    if (!editIn(conversation.key)) keepEdit(conversation.key, { promptId, text });
  };
  return (
    <>
      {waiting.length > 1 && <p class="hint queue-count">{waiting.length} messages are queued</p>}
      <ol class="queue" aria-label="Queue" tabindex={0}>
        {waiting.map((prompt, place) => {
          const { promptId, text, notBefore, heldUntil, mayEdit } = prompt;
          const isNext = place === 0 && !notBefore && !heldUntil;
          return (
            <li key={promptId}>
              <div>
                <p class="hint">{standingOf(prompt)}</p>
                <p class="queue-text">{text}</p>
              </div>
              {mayOperate() && (
                <>
                  {!isNext && <IconButton icon="first" label="Run next" {...amend('_acpd/queue/first', promptId)} />}
                  {mayEdit && (
                    <IconButton icon="edit" label="Edit" {...steady(() => void beginEdit(promptId).catch(complain))} />
                  )}
                  <IconButton icon="close" label="Remove from the queue" {...amend('_acpd/queue/remove', promptId)} />
                </>
              )}
            </li>
          );
        })}
      </ol>
    </>
  );
}
