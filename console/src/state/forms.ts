// Half-filled forms. Each is kept until its request is settled.
import { effect, untracked } from '@preact/signals';
import { guestPass } from '../api/credentials.ts';
import { me } from './account.ts';
import { keep, kept, keptIn } from './kept.ts';

/** What each field's control holds. */
export type Entries = Record<string, string[]>;

interface KeptForm {
  /** Its key. */
  session: string;
  request: string;
  entries: Entries;
}

export function keptForm(session: string, request: string): Entries | undefined {
  const form = untracked(() => kept<KeptForm>(`form:${request}`));
  return form?.session === session ? form.entries : undefined;
}

export const keepForm = (session: string, request: string, entries: Entries): void =>
  keep(`form:${request}`, { session, request, entries });

export function forgetSettledForms(session: string, open: string[]): void {
  for (const form of keptIn<KeptForm>('form')) {
    if (form.session === session && !open.includes(form.request)) keep(`form:${form.request}`, undefined);
  }
}

// The end of a guest's link clears nothing else, since their links to other sessions may still work.
effect(() => {
  const session = me.value === null && guestPass()?.session;
  if (session) untracked(() => forgetSettledForms(session, []));
});
