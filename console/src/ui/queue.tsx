import { mayOperate, me } from '../state/account.ts';
import { complain } from '../state/toast.ts';
import type { PendingPrompt } from '../api/wire.ts';
import type { Conversation } from '../state/conversation.ts';
import { useSteady } from './hooks.ts';
import { IconButton } from './icon.tsx';

/** The prompts that wait for the running turn. */
export function Queue({ conversation, waiting }: { conversation: Conversation; waiting: PendingPrompt[] }) {
  const steady = useSteady(waiting.map(({ promptId }) => promptId).join());
  const remove = (promptId: string): void =>
    void conversation.command('_acpd/session/cancel', { promptId }).catch(complain);
  if (waiting.length === 0) return null;
  return (
    <>
      {waiting.length > 1 && <p class="hint queue-count">{waiting.length} messages are queued</p>}
      <ol class="queue" aria-label="Queue" tabindex={0}>
        {waiting.map(({ promptId, text, name }) => (
          <li key={promptId}>
            <span class="hint">{name ? `Queued by ${name}` : 'Queued'}</span>
            <span class="queue-text">{text}</span>
            {mayOperate() && (name ?? null) === (me.value?.name ?? null) && (
              <IconButton icon="close" label="Remove from the queue" {...steady(() => remove(promptId))} />
            )}
          </li>
        ))}
      </ol>
    </>
  );
}
