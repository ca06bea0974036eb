// Sessions that were begun in an agent's own terminal. Asking for them starts the agent, so it waits for a click.
import { useEffect, useState } from 'preact/hooks';
import type { SessionInfo } from '../api/acp.ts';
import { keyOf } from '../api/address.ts';
import { daemonNow } from '../api/http.ts';
import { isHub } from '../state/account.ts';
import { type Connection, connectionTo } from '../state/connection.ts';
import { sessionLink } from '../state/route.ts';
import { known, placeOf } from '../state/sessions.ts';
import { complain } from '../state/toast.ts';
import { Fold, Guarded } from './content.tsx';
import { age } from './format.ts';
import { useFreshStatus, useProblem } from './hooks.ts';
import { absenceOf, HostSelect, usualHost } from './host.tsx';
import { Icon } from './icon.tsx';
import { Words } from './words.tsx';

const timeOf = ({ updatedAt }: SessionInfo): number => Date.parse(updatedAt ?? '') || 0;

/** The first pages of an agent's list, for one directory or for all. */
async function listIn(connection: Connection, agent: string, cwd: string | undefined, pages: number) {
  const sessions: SessionInfo[] = [];
  let cursor: string | null = null;
  do {
    const page: { sessions: SessionInfo[]; nextCursor: string | null } = await connection.call('_acpd/agent/sessions', {
      agent,
      cwd,
      cursor,
    });
    sessions.push(...page.sessions);
    cursor = page.nextCursor;
  } while (cursor && --pages > 0);
  return { sessions, more: !!cursor };
}

/** Asking for all finds those in subdirectories, but some agents answer only for a directory that is named. */
async function findSessions(connection: Connection, agent: string, workspaces: string[], pages: number) {
  const answers = await Promise.allSettled(
    [...workspaces, undefined].map((cwd) => listIn(connection, agent, cwd, pages)),
  );
  const lists = answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : []));
  const byId = new Map(lists.flatMap(({ sessions }) => sessions).map((found) => [found.sessionId, found]));
  return {
    sessions: [...byId.values()].toSorted((a, b) => timeOf(b) - timeOf(a)),
    more: lists.some(({ more }) => more),
    error: answers.slice(0, -1).find((answer) => answer.status === 'rejected')?.reason as unknown,
  };
}

async function pickUp(connection: Connection, agent: string, { sessionId, cwd, title }: SessionInfo): Promise<void> {
  const from = location.hash;
  await connection.call('session/resume', { sessionId, cwd, mcpServers: [], _meta: { acpd: { agent } } });
  const { session } = await connection.call('_acpd/session/get', { sessionId });
  if (title && title !== session.title)
    await connection.call('session/set_title', { sessionId, title }).catch(complain);
  await connection.call('session/close', { sessionId });
  if (location.hash === from) location.hash = sessionLink({ sessionId, host: connection.host });
}

interface AgentProps {
  connection: Connection;
  agent: string;
  workspaces: string[];
}

function AgentSessions({ connection, agent, workspaces }: AgentProps) {
  const [found, setFound] = useState<{ sessions: SessionInfo[]; more: boolean }>();
  const [pages, setPages] = useState(1);
  const [problem, setProblem] = useProblem();
  const [importing, setImporting] = useState<string>();
  const online = connection.link.value === 'online';
  useEffect(() => {
    let wanted = true;
    const read = async (): Promise<void> => {
      const { error, ...answer } = await findSessions(connection, agent, workspaces, pages);
      if (!wanted) return;
      setFound(answer);
      setProblem(error);
    };
    if (online) void read();
    return () => void (wanted = false);
  }, [connection, agent, workspaces, pages, online, setProblem]);

  const choose = (session: SessionInfo): void => {
    setImporting(session.sessionId);
    void pickUp(connection, agent, session)
      .catch(complain)
      .finally(() => setImporting(undefined));
  };
  const sessions =
    found?.sessions.filter(({ sessionId }) => !known.value?.has(keyOf({ sessionId, host: connection.host }))) ?? [];
  return (
    <>
      {sessions.map((session) => (
        <button
          type="button"
          class="entry"
          key={session.sessionId}
          disabled={importing !== undefined}
          onClick={() => choose(session)}
        >
          <span class="entry-title">{session.title || 'Untitled session'}</span>
          <span class="entry-facts">
            {importing === session.sessionId ? 'Picking up…' : `${agent} · ${placeOf(session.cwd, connection.host)}`}
          </span>
          {timeOf(session) > 0 && <span class="entry-age">{age(timeOf(session), daemonNow())}</span>}
        </button>
      ))}
      {(problem || sessions.length === 0) && (
        <p class="hint">
          <Words text={`${agent}: ${problem || (found ? 'none' : 'looking…')}`} />
        </p>
      )}
      {found?.more && (
        <button type="button" class="link" onClick={() => setPages(pages + 1)}>
          Show more
        </button>
      )}
    </>
  );
}

function Agents() {
  const [host, setHost] = useState(usualHost);
  const connection = connectionTo(host);
  const [status, absence] = [connection.status.value, absenceOf(host)];
  useFreshStatus(connection);
  return (
    <>
      {isHub.value && <HostSelect value={host} onPick={setHost} />}
      {absence && <p class="hint">{absence}</p>}
      {!absence &&
        status?.agents.map(({ name }) => (
          <AgentSessions key={`${host} ${name}`} connection={connection} agent={name} workspaces={status.workspaces} />
        ))}
    </>
  );
}

export function PickUp() {
  const summary = (
    <>
      <Icon name="terminal" />
      <span class="fold-title">Pick up from a terminal</span>
    </>
  );
  return (
    <Fold class="pick-up" summary={summary}>
      {() => (
        <Guarded>
          <Agents />
        </Guarded>
      )}
    </Fold>
  );
}
