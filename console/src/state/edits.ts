// The new text of a queued prompt, while it is being written. A session has one at a time.
import type { PromptId } from '../api/wire.ts';
import { keep, kept } from './kept.ts';

export interface Edit {
  promptId: PromptId;
  text: string;
}

export const editIn = (sessionKey: string): Edit | undefined => kept<Edit>(`edit:${sessionKey}`);

/** `undefined` ends it. */
export const keepEdit = (sessionKey: string, edit: Edit | undefined): void => keep(`edit:${sessionKey}`, edit);
