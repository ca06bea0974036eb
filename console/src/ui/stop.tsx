import { complain } from '../state/toast.ts';
import { isAtWork, turnOf } from '../state/turns.ts';
import { useSteady } from './hooks.ts';
import { IconButton } from './icon.tsx';
import type { SessionProps } from './session-menu.tsx';

/** It names the turn, so a second tap cannot stop the one that follows, even after a pause between them. */
export function Stop({ conversation, view }: SessionProps) {
  // A prompt that is due may have to wait for the agent to let go of the turn before.
  const due = view.prompts.find(({ notBefore, heldUntil }) => !notBefore && !heldUntil);
  const promptId = turnOf(view) ?? due?.promptId;
  const steady = useSteady(promptId ?? '');
  if (!isAtWork(view.session) && view.session.openRequests === 0) return null;
  const stop = (): void => void conversation.command('_acpd/session/cancel', { promptId }).catch(complain);
  return <IconButton class="stop" icon="stop" label="Stop" {...steady(stop)} />;
}
