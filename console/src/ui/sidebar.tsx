import { computed } from '@preact/signals';
import { hostIn, keyOf } from '../api/address.ts';
import { storedToken } from '../api/credentials.ts';
import type { Summary } from '../api/wire.ts';
import { hosts, me, openKey, signOut } from '../state/account.ts';
import { finished } from '../state/alerts.ts';
import { home } from '../state/connection.ts';
import { mayStart } from '../state/hosts.ts';
import { outbox } from '../state/outbox.ts';
import { mayAnswer } from '../state/rights.ts';
import { sessionLink } from '../state/route.ts';
import {
  isAnswered,
  known,
  listed,
  nextCursor,
  placeOf,
  projectOf,
  readMore,
  search,
  searchFor,
  shortId,
  titleOf,
  waiting,
} from '../state/sessions.ts';
import { complain } from '../state/toast.ts';
import { age } from './format.ts';
import { Hits } from './hits.tsx';
import { useNow } from './hooks.ts';
import { HostTag, NoHosts } from './host.tsx';
import { Icon, IconButton } from './icon.tsx';
import { limitInShort } from './limit.tsx';
import { NotifyMe } from './notify-me.tsx';
import { PickUp } from './pick-up.tsx';
import { confinementOf } from './sandbox.tsx';

const MINUTE_MS = 60_000;
const LAST_SEEN = new Map([
  ['waiting', 'Last seen waiting for an answer'],
  ['running', 'Last seen working'],
]);

const lookOf = (session: Summary): string =>
  JSON.stringify([titleOf(session), session.agent, session.cwd, session.host]);

/** The looks that several sessions share. Those show their ids. */
const twins = computed(() => {
  const [seen, again] = [new Set<string>(), new Set<string>()];
  for (const look of listed.value.map(lookOf)) (seen.has(look) ? again : seen).add(look);
  return again;
});

const isForOthers = (session: Summary): boolean => mayAnswer.value.get(keyOf(session)) === false;

function markOf(session: Summary): string | undefined {
  const [{ state, failure, offline }, key] = [session, keyOf(session)];
  if (state === 'waiting' || state === 'running') return offline ? undefined : state;
  if (failure || outbox.value.some((prompt) => prompt.refusal && keyOf(prompt) === key)) return 'failed';
  return finished.value.has(key) ? 'finished' : undefined;
}

function Group({ name, sessions }: { name: string; sessions: Summary[] }) {
  const now = useNow(MINUTE_MS);
  if (sessions.length === 0) return null;
  return (
    <>
      <h2>{name}</h2>
      <ul aria-label={name}>
        {sessions.map((session) => {
          const { agent, worktree, state, updatedAt, laterPrompts, offline } = session;
          const last = offline && LAST_SEEN.get(state);
          const waits = [last, limitInShort(session, now), laterPrompts > 0 && `${laterPrompts} for later`].filter(
            Boolean,
          );
          const mark = markOf(session);
          const place = placeOf(projectOf(session), session.host);
          const id = twins.value.has(lookOf(session)) && shortId(session);
          return (
            <li key={keyOf(session)}>
              <a class="entry" href={sessionLink(session)} aria-current={openKey.value === keyOf(session) && 'page'}>
                <span class="entry-title">{titleOf(session)}</span>
                {mark && <span class={`dot ${mark}`} role="img" aria-label={mark} title={mark} />}
                <span class="entry-facts">
                  <HostTag {...session} />
                  {[agent, confinementOf(session), place, worktree?.branch, id, state === 'closed' && state]
                    .filter(Boolean)
                    .join(' · ')}
                </span>
                <span class="entry-age">{age(updatedAt, now)}</span>
                {waits.length > 0 && <span class="entry-waits">{waits.join(' · ')}</span>}
              </a>
            </li>
          );
        })}
      </ul>
    </>
  );
}

export function Sidebar() {
  const among = (...states: Summary['state'][]): Summary[] =>
    listed.value.filter(({ state, offline }) => states.includes(offline ? 'asleep' : state));
  return (
    <nav class="sidebar" aria-label="Sessions">
      <div class="sidebar-head">
        <img src="icon.svg" alt="" width={24} height={24} />
        <strong>acpd</strong>
        {mayStart() && (
          <a class="button" href="#new">
            <Icon name="plus" /> New session
          </a>
        )}
      </div>
      <label class="search">
        <Icon name="search" />
        <input
          type="search"
          aria-label="Search sessions"
          placeholder="Search"
          value={search.value}
          onInput={(event) => searchFor(event.currentTarget.value)}
        />
      </label>
      <div class="entries">
        {mayStart() && home.status.value && hosts.value?.size !== 0 && <PickUp />}
        <NoHosts />
        <Group name="Waiting for an answer" sessions={waiting.value.filter((session) => !isForOthers(session))} />
        <Group name="Waiting for someone else" sessions={waiting.value.filter(isForOthers)} />
        <Group name="Working" sessions={among('running')} />
        <Group name="Recent" sessions={among('idle', 'asleep', 'closed')} />
        {!isAnswered.value && home.link.value !== 'online' && <p class="hint">The search waits for the connection.</p>}
        {known.value && isAnswered.value && listed.value.length === 0 && hosts.value?.size !== 0 && (
          <p class="hint">{search.value ? 'No title matches.' : 'No sessions yet.'}</p>
        )}
        {nextCursor.value && (
          <button type="button" class="link" onClick={() => readMore()}>
            Show more
          </button>
        )}
        <Hits />
      </div>
      <div class="sidebar-foot">
        <span class="hint">{[hostIn(storedToken()), me.value?.name, me.value?.role].filter(Boolean).join(' · ')}</span>
        <NotifyMe />
        {storedToken() && <IconButton icon="leave" label="Sign out" onClick={() => void signOut().catch(complain)} />}
      </div>
    </nav>
  );
}
