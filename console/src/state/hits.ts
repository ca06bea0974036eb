// What was said in sessions that matches the search box.
import { effect, signal } from '@preact/signals';
import type { Found, Hit } from '../api/wire.ts';
import { home } from './connection.ts';
import { route, sessionLink } from './route.ts';
import { search } from './sessions.ts';
import { complainUnlessOffline } from './toast.ts';

const PAUSE_MS = 150;
/** How often the search is asked again while the daemon is indexing. */
const AGAIN_MS = 2000;
const HITS = 30;

/** The last answer. It stays while the next is on its way. */
export const found = signal<Found | undefined>(undefined);

export const hitLink = ({ sessionId, host, kind, eventId }: Hit): string =>
  sessionLink({ sessionId, host }) + (kind === 'title' ? '' : `&${kind}=${eventId}`);

export const isOpen = (hit: Hit): boolean =>
  new URLSearchParams(hitLink(hit).slice(1)).toString() === route.value.toString();

/** Keeps `found` current until the returned function is called. */
export function followSearch(): () => void {
  return effect(() => {
    const query = search.value.trim();
    if (!query) found.value = undefined;
    if (!query || home.link.value !== 'online') return undefined;
    let isCurrent = true;
    const ask = async (): Promise<void> => {
      const answer = await home.call('_acpd/search', { query, limit: HITS });
      if (!isCurrent) return;
      found.value = answer;
      if (answer.indexing > 0) timer = askIn(AGAIN_MS);
    };
    const askIn = (ms: number): number => setTimeout(() => void ask().catch(complainUnlessOffline), ms);
    let timer = askIn(PAUSE_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  });
}
