// The live list of sessions. Only the daemon decides which of them match a search.
import { batch, computed, effect, signal, untracked } from '@preact/signals';
import { keyOf } from '../api/address.ts';
import type { ListSessions, SessionList, Summary } from '../api/wire.ts';
import { me } from './account.ts';
import { home } from './connection.ts';
import { complainUnlessOffline } from './toast.ts';

const PAGE = 50;
/** The daemon's largest page. */
export const MAX_PAGE = 1000;
const SEARCH_PAUSE_MS = 150;

/** What the daemon has said about one search, by the sessions' keys. */
interface Query {
  title: string;
  matches: Set<string>;
  /** For each session that the daemon has judged, the fields that its verdict rests on. */
  judged: Map<string, string>;
}

/** Every session that this tab has heard of, by its key; `undefined` until the first page has come. */
export const known = signal<ReadonlyMap<string, Summary> | undefined>(undefined);
export const search = signal('');
/** Where the list, under the present search, goes on. */
export const nextCursor = signal<string | null>(null);

const newQuery = (title: string): Query => ({ title: title.trim(), matches: new Set(), judged: new Map() });
const basisOf = ({ title, archived }: Summary): string => JSON.stringify([title, archived]);

let query = newQuery('');
const shown = signal<string[]>([]);
const answered = signal('');

/** Whether the list is the answer to what is in the search box. */
export const isAnswered = computed(() => answered.value === search.value.trim());

export const titleOf = (session: Summary): string => session.title || 'Untitled session';

export const shortId = ({ sessionId }: Summary): string => sessionId.slice(0, 8);

const latestFirst = (a: Summary, b: Summary): number => b.updatedAt - a.updatedAt;

export const listed = computed(() => shown.value.flatMap((id) => known.value?.get(id) ?? []).toSorted(latestFirst));

/** No search hides these. Nobody can answer while a host is offline. */
export const waiting = computed(() =>
  [...(known.value?.values() ?? [])]
    .filter(({ state, offline }) => state === 'waiting' && !offline)
    .toSorted(latestFirst),
);

/** A session in a worktree is listed under the directory that this was made from. */
export const projectOf = ({ cwd, worktree }: Summary): string =>
  worktree ? worktree.repository + cwd.slice(worktree.path.length) : cwd;

/** By host. */
const directories = computed(() => {
  const all = new Map([['', new Set(home.status.value?.workspaces)]]);
  for (const session of known.value?.values() ?? []) {
    const host = session.host ?? '';
    all.set(host, (all.get(host) ?? new Set<string>()).add(projectOf(session)));
  }
  return all;
});

/** The shortest end of a path that tells it from the other directories of its host. */
export function placeOf(cwd: string, host: Summary['host']): string {
  const [names, others] = [cwd.split('/'), [...(directories.value.get(host ?? '') ?? [])]];
  for (let start = names.length - 1; start > 0; start--) {
    const end = names.slice(start).join('/');
    if (end && !others.some((other) => other !== cwd && other.endsWith(`/${end}`))) return end;
  }
  return cwd;
}

function learn(sessions: Summary[], base = known.value): void {
  known.value = new Map([...(base ?? []), ...sessions.map((session) => [keyOf(session), session] as const)]);
}

function list(title: string, more: ListSessions = {}): Promise<SessionList> {
  return home.call('_acpd/session/list', { title: title || undefined, archived: false, limit: PAGE, ...more });
}

function takePage(asked: Query, page: SessionList): void {
  for (const session of page.sessions) {
    asked.matches.add(keyOf(session));
    asked.judged.set(keyOf(session), basisOf(session));
  }
  if (asked !== query) return;
  batch(() => {
    learn(page.sessions);
    shown.value = [...asked.matches];
    nextCursor.value = page.nextCursor;
    answered.value = asked.title;
  });
}

export function readMore(cursor = nextCursor.value): void {
  const asked = query;
  list(asked.title, { cursor }).then((page) => takePage(asked, page), complainUnlessOffline);
}

/** Asks whether a session belongs in the list, if it is new, or has been renamed or archived. */
async function judge(session: Summary): Promise<void> {
  const [asked, id, basis] = [query, keyOf(session), basisOf(session)];
  if (asked.judged.get(id) === basis) return;
  asked.judged.set(id, basis);
  const { sessions } = await list(asked.title, { idPrefix: session.sessionId, limit: MAX_PAGE });
  if (asked.judged.get(id) !== basis) return;
  if (sessions.some((found) => keyOf(found) === id)) asked.matches.add(id);
  else asked.matches.delete(id);
  if (asked === query) shown.value = [...asked.matches];
}

/** The start of a list, in as many pages as `count` takes. */
async function listFirst(title: string, count: number): Promise<SessionList> {
  const sessions: Summary[] = [];
  let cursor: string | null = null;
  do {
    const page: SessionList = await list(title, { cursor, limit: Math.min(count - sessions.length, MAX_PAGE) });
    sessions.push(...page.sessions);
    cursor = page.nextCursor;
  } while (cursor && sessions.length < count);
  return { sessions, nextCursor: cursor };
}

/** Starts over, since sessions may have been deleted unheard. The list stays as long as it was. */
async function readAgain(): Promise<void> {
  const asked = (query = newQuery(search.value));
  const [, page, unsearched] = await Promise.all([
    home.call('_acpd/session/watch', {}),
    listFirst(asked.title, Math.max(PAGE, shown.value.length)),
    asked.title ? list('') : undefined,
  ]);
  const all = unsearched ?? page;
  batch(() => {
    learn([...all.sessions, ...page.sessions], asked === query ? new Map() : known.value);
    takePage(asked, page);
  });
}

let searchTimer: number | undefined;

export function searchFor(text: string): void {
  search.value = text;
  nextCursor.value = null;
  clearTimeout(searchTimer);
  searchTimer = setTimeout(() => {
    query = newQuery(text);
    readMore(null);
  }, SEARCH_PAUSE_MS);
}

export function watchSessions(): void {
  effect(() => {
    if (home.link.value === 'online') untracked(readAgain).catch(complainUnlessOffline);
  });
  effect(() => {
    if (me.value !== null) return;
    known.value = undefined;
    shown.value = [];
    search.value = '';
  });
  home.listenFor('_acpd/session/changed', ({ session }) => {
    learn([session]);
    judge(session).catch(complainUnlessOffline);
  });
  home.listenFor('_acpd/session/missed', () => void readAgain().catch(complainUnlessOffline));
  home.listenFor('_acpd/session/deleted', ({ id, host }) => {
    known.value = new Map([...(known.value ?? [])].filter(([other]) => other !== keyOf({ sessionId: id, host })));
  });
}
