// The new text of a queued prompt, while it is being written. A session has one at a time.
import type { PromptId, SessionId } from '../api/wire.ts';
import { keep, kept } from './kept.ts';

export interface Edit {
  promptId: PromptId;
  text: string;
}

export const editIn = (session: SessionId): Edit | undefined => kept<Edit>(`edit:${session}`);

/** `undefined` ends it. */
export const keepEdit = (session: SessionId, edit: Edit | undefined): void => keep(`edit:${session}`, edit);
