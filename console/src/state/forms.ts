// Half-filled forms. Each is kept until its request is settled.
import { effect, untracked } from '@preact/signals';
import { guestPass } from '../api/credentials.ts';
import { me } from './account.ts';
import { keep, kept, keptIn } from './kept.ts';

/** What each field's control holds. */
export type Entries = Record<string, string[]>;

interface KeptForm {
  session: string;
  request: string;
  entries: Entries;
}

export const keptForm = (request: string): Entries | undefined =>
  untracked(() => kept<KeptForm>(`form:${request}`)?.entries);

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
