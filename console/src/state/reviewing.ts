// Whether the review of the open session's changes is on screen, and which turn it began with.
import { signal } from '@preact/signals';

export const reviewing = signal<{ turn?: number } | undefined>(undefined);
addEventListener('hashchange', () => (reviewing.value = undefined));
