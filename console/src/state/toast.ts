import { signal } from '@preact/signals';
import { Offline } from '../api/http.ts';

/** The last thing that failed, until it is dismissed. */
export const toast = signal('');

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export function complain(error: unknown): void {
  toast.value = messageOf(error);
}

/** For work that is done again when the connection returns. */
export function complainUnlessOffline(error: unknown): void {
  if (!(error instanceof Offline)) complain(error);
}
