import { computed } from '@preact/signals';
import { storedToken } from '../api/credentials.ts';
import type { Summary } from '../api/wire.ts';
import { mayOperate, me, signOut } from '../state/account.ts';
import { finished } from '../state/alerts.ts';
import { link, status } from '../state/connection.ts';
import { outbox } from '../state/outbox.ts';
import { mayAnswer } from '../state/rights.ts';
import { route, sessionLink } from '../state/route.ts';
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
import { Icon, IconButton } from './icon.tsx';
import { limitInShort } from './limit.tsx';
import { NotifyMe } from './notify-me.tsx';
import { PickUp } from './pick-up.tsx';
import { confinementOf } from './sandbox.tsx';

const MINUTE_MS = 60_000;

const lookOf = (session: Summary): string => JSON.stringify([titleOf(session), session.agent, session.cwd]);

/** The looks that several sessions share. Those show their ids. */
const twins = computed(() => {
  const [seen, again] = [new Set<string>(), new Set<string>()];
  for (const look of listed.value.map(lookOf)) (seen.has(look) ? again : seen).add(look);
  return again;
});

const isForOthers = ({ sessionId }: Summary): boolean => mayAnswer.value.get(sessionId) === false;

function markOf({ state, failure, sessionId }: Summary): string | undefined {
  if (state === 'waiting' || state === 'running') return state;
  if (failure || outbox.value.some((prompt) => prompt.refusal && prompt.sessionId === sessionId)) return 'failed';
  return finished.value.has(sessionId) ? 'finished' : undefined;
}

function Group({ name, sessions }: { name: string; sessions: Summary[] }) {
  const now = useNow(MINUTE_MS);
  if (sessions.length === 0) return null;
  return (
    <>
      <h2>{name}</h2>
      <ul aria-label={name}>
        {sessions.map((session) => {
          const { sessionId, agent, worktree, state, updatedAt, laterPrompts } = session;
          const waits = [limitInShort(session, now), laterPrompts > 0 && `${laterPrompts} for later`].filter(Boolean);
          const mark = markOf(session);
          const place = placeOf(projectOf(session));
          const id = twins.value.has(lookOf(session)) && shortId(session);
          return (
            <li key={sessionId}>
              <a
                class="entry"
                href={sessionLink(sessionId)}
                aria-current={route.value.get('session') === sessionId && 'page'}
              >
                <span class="entry-title">{titleOf(session)}</span>
                {mark && <span class={`dot ${mark}`} role="img" aria-label={mark} title={mark} />}
                <span class="entry-facts">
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
    listed.value.filter(({ state }) => states.includes(state));
  return (
    <nav class="sidebar" aria-label="Sessions">
      <div class="sidebar-head">
        <img src="icon.svg" alt="" width={24} height={24} />
        <strong>acpd</strong>
        {mayOperate() && (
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
        {mayOperate() && status.value && <PickUp status={status.value} />}
        <Group name="Waiting for an answer" sessions={waiting.value.filter((session) => !isForOthers(session))} />
        <Group name="Waiting for someone else" sessions={waiting.value.filter(isForOthers)} />
        <Group name="Working" sessions={among('running')} />
        <Group name="Recent" sessions={among('idle', 'asleep', 'closed')} />
        {!isAnswered.value && link.value !== 'online' && <p class="hint">The search waits for the connection.</p>}
        {known.value && isAnswered.value && listed.value.length === 0 && (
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
        <span class="hint">{[me.value?.name, me.value?.role].filter(Boolean).join(' · ')}</span>
        <NotifyMe />
        {storedToken() && <IconButton icon="leave" label="Sign out" onClick={() => void signOut().catch(complain)} />}
      </div>
    </nav>
  );
}
