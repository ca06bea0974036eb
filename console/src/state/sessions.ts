// The live list of sessions.
import { computed, effect, signal, untracked } from '@preact/signals';
import type { Summary } from '../api/protocol.ts';
import { me } from './account.ts';
import { call, link, listeners } from './connection.ts';
import { complainUnlessOffline } from './toast.ts';

const PAGE = 50;
const SEARCH_PAUSE_MS = 150;

/** Every session that this tab has heard of; `undefined` until the first page has come. */
export const known = signal<ReadonlyMap<string, Summary> | undefined>(undefined);
export const search = signal('');
/** Where the list, under the present search, goes on. */
export const nextCursor = signal<string | null>(null);

export const titleOf = (session: Summary): string => session.title || 'Untitled session';

export const listed = computed(() => {
  const wanted = search.value.trim().toLowerCase();
  return [...(known.value?.values() ?? [])]
    .filter((session) => !session.archived && (session.title ?? '').toLowerCase().includes(wanted))
    .toSorted((a, b) => b.updatedAt - a.updatedAt);
});

function learn(sessions: Summary[], base = known.value): void {
  known.value = new Map([...(base ?? []), ...sessions.map((session) => [session.sessionId, session] as const)]);
}

async function readPage(title: string, cursor?: string | null): Promise<Summary[]> {
  const params = { title: title.trim() || undefined, cursor: cursor ?? undefined, limit: PAGE };
  const page = await call<{ sessions: Summary[]; nextCursor?: string | null }>('_acpd/session/list', params);
  if (title.trim() === search.value.trim()) nextCursor.value = page.nextCursor ?? null;
  return page.sessions;
}

export function readMore(cursor = nextCursor.value): void {
  readPage(search.value, cursor).then(learn, complainUnlessOffline);
}

/** Starts over, since sessions may have been deleted unheard. */
async function readAgain(): Promise<void> {
  const [, sessions] = await Promise.all([call('_acpd/session/watch'), readPage('')]);
  learn(sessions, new Map());
  if (search.value) readMore(null);
}

let searchTimer: number | undefined;

export function searchFor(text: string): void {
  search.value = text;
  nextCursor.value = null;
  clearTimeout(searchTimer);
  searchTimer = setTimeout(() => readMore(null), SEARCH_PAUSE_MS);
}

export function watchSessions(): void {
  effect(() => {
    if (link.value === 'online') untracked(readAgain).catch(complainUnlessOffline);
  });
  effect(() => {
    if (me.value === null) known.value = undefined;
  });
  listeners.add((method, params) => {
    if (method === '_acpd/session/changed') learn([(params as { session: Summary }).session]);
    if (method === '_acpd/session/missed') readAgain().catch(complainUnlessOffline);
    if (method === '_acpd/session/deleted') {
      known.value = new Map([...(known.value ?? [])].filter(([id]) => id !== (params as { id: string }).id));
    }
  });
}
