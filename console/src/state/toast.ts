import { computed, effect, signal } from '@preact/signals';
import { Offline } from '../api/http.ts';
import { me } from './account.ts';
import { link } from './connection.ts';

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

const failure = signal<unknown>(undefined);

/** The last thing that failed, until it is dismissed or its cause has gone. */
export const toast = computed(() => (failure.value ? messageOf(failure.value) : ''));

export function complain(error: unknown): void {
  failure.value = error;
}

export const dismiss = (): void => complain(undefined);

/** For work that is done again when the connection returns. */
export function complainUnlessOffline(error: unknown): void {
  if (!(error instanceof Offline)) complain(error);
}

export function dismissStaleToasts(): void {
  effect(() => {
    if (link.value === 'online' && failure.peek() instanceof Offline) dismiss();
  });
  // What went wrong for one person is not for the next to read.
  let before = me.peek();
  effect(() => {
    if (before !== undefined && (before === null) !== (me.value === null)) dismiss();
    before = me.value;
  });
}
