import { useEffect, useState } from 'preact/hooks';
import { storedToken } from '../api/credentials.ts';
import { daemonNow } from '../api/http.ts';
import type { Summary } from '../api/wire.ts';
import { mayOperate, mayVote, me, signOut } from '../state/account.ts';
import { finished } from '../state/alerts.ts';
import { status } from '../state/connection.ts';
import { outbox } from '../state/outbox.ts';
import { route, sessionLink } from '../state/route.ts';
import { known, listed, nextCursor, readMore, search, searchFor, titleOf } from '../state/sessions.ts';
import { complain } from '../state/toast.ts';
import { age, baseName } from './format.ts';
import { Icon, IconButton } from './icon.tsx';
import { NotifyMe } from './notify-me.tsx';
import { PickUp } from './pick-up.tsx';

const MINUTE_MS = 60_000;

function markOf({ state, failure, sessionId }: Summary): string | undefined {
  if (state === 'waiting' || state === 'running') return state;
  if (failure || outbox.value.some((prompt) => prompt.refusal && prompt.sessionId === sessionId)) return 'failed';
  return finished.value.has(sessionId) ? 'finished' : undefined;
}

function Group({ name, sessions }: { name: string; sessions: Summary[] }) {
  if (sessions.length === 0) return null;
  return (
    <>
      <h2>{name}</h2>
      <ul aria-label={name}>
        {sessions.map((session) => {
          const { sessionId, agent, cwd, state, updatedAt } = session;
          const mark = markOf(session);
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
                  {[agent, baseName(cwd), state === 'closed' && state].filter(Boolean).join(' · ')}
                </span>
                <span class="entry-age">{age(updatedAt, daemonNow())}</span>
              </a>
            </li>
          );
        })}
      </ul>
    </>
  );
}

export function Sidebar() {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick((count) => count + 1), MINUTE_MS);
    return () => clearInterval(timer);
  }, []);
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
        <Group name={mayVote() ? 'Waiting for you' : 'Waiting'} sessions={among('waiting')} />
        <Group name="Working" sessions={among('running')} />
        <Group name="Recent" sessions={among('idle', 'asleep', 'closed')} />
        {known.value && listed.value.length === 0 && (
          <p class="hint">{search.value ? 'No title matches.' : 'No sessions yet.'}</p>
        )}
        {nextCursor.value && (
          <button type="button" class="link" onClick={() => readMore()}>
            Show more
          </button>
        )}
        {mayOperate() && status.value && <PickUp status={status.value} />}
      </div>
      <div class="sidebar-foot">
        <span class="hint">{[me.value?.name, me.value?.role].filter(Boolean).join(' · ')}</span>
        <NotifyMe />
        {storedToken() && <IconButton icon="leave" label="Sign out" onClick={() => void signOut().catch(complain)} />}
      </div>
    </nav>
  );
}
