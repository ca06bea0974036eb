// Changes the text of a queued prompt. If the prompt leaves the queue first, the text can become a new message.
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Conversation } from '../state/conversation.ts';
import { type Edit, keepEdit } from '../state/edits.ts';
import { useSubmit } from './dialog.tsx';
import { useFocusFallback, useSteady } from './hooks.ts';

interface Props {
  conversation: Conversation;
  edit: Edit;
  isWaiting: boolean;
}

export function QueueEditor({ conversation, edit, isWaiting }: Props) {
  const { key, draft } = conversation;
  const box = useRef<HTMLTextAreaElement>(null);
  const steady = useSteady(String(isWaiting));
  const end = (): void => keepEdit(key, undefined);
  const { busy, failure, onSubmit } = useSubmit(() => conversation.command('_acpd/queue/edit', edit).then(end));
  const moveToDraft = (): void => {
    draft.text = [draft.text, edit.text].filter(Boolean).join('\n\n');
    end();
  };
  useLayoutEffect(() => box.current?.focus(), []);
  // Save may have had the focus.
  useFocusFallback(String(isWaiting), '.queue-editor textarea');
  return (
    <form class="queue-editor" onSubmit={onSubmit}>
      <textarea
        ref={box}
        rows={3}
        aria-label="Queued message"
        value={edit.text}
        readOnly={busy}
        onInput={(event) => keepEdit(key, { ...edit, text: event.currentTarget.value })}
      />
      {isWaiting ? (
        failure
      ) : (
        <p class="caution" role="alert">
          That message has started or was removed, so it can no longer be changed.
        </p>
      )}
      <div class="buttons">
        {isWaiting && <span class="hint">Editing the queue</span>}
        <button type="button" class="button" {...steady(end)}>
          {isWaiting ? 'Cancel' : 'Discard'}
        </button>
        {isWaiting ? (
          <button key="save" type="submit" class="button primary" disabled={busy}>
            Save
          </button>
        ) : (
          <button key="move" type="button" class="button primary" {...steady(moveToDraft)}>
            Use as a new message
          </button>
        )}
      </div>
    </form>
  );
}
