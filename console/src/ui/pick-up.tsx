// Sessions that were begun in an agent's own terminal. Asking for them starts the agent, so it waits for a click.
import { useCallback, useEffect, useState } from 'preact/hooks';
import type { SessionInfo } from '../api/acp.ts';
import type { AgentSessions, Status } from '../api/wire.ts';
import { call } from '../state/connection.ts';
import { sessionLink } from '../state/route.ts';
import { known } from '../state/sessions.ts';
import { complain, messageOf } from '../state/toast.ts';
import { Fold } from './content.tsx';
import { baseName } from './format.ts';
import { Icon } from './icon.tsx';

function AgentWorkspace({ agent, cwd }: { agent: string; cwd: string }) {
  const [page, setPage] = useState<AgentSessions>();
  const [problem, setProblem] = useState('');
  const [importing, setImporting] = useState<string>();
  const read = useCallback(
    (cursor?: string | null): void =>
      void call('_acpd/agent/sessions', { agent, cwd, cursor }).then(
        (next) => setPage((earlier) => ({ ...next, sessions: [...(earlier?.sessions ?? []), ...next.sessions] })),
        (error: unknown) => setProblem(messageOf(error)),
      ),
    [agent, cwd],
  );
  useEffect(read, [read]);

  const pickUp = async ({ sessionId, cwd: directory }: SessionInfo): Promise<void> => {
    setImporting(sessionId);
    await call('session/resume', { sessionId, cwd: directory, mcpServers: [], _meta: { acpd: { agent } } });
    await call('session/close', { sessionId });
    location.hash = sessionLink(sessionId);
  };
  const place = `${agent} · ${baseName(cwd)}`;
  const sessions = page?.sessions.filter(({ sessionId }) => !known.value?.has(sessionId)) ?? [];
  return (
    <>
      {sessions.map((found) => (
        <button
          type="button"
          class="entry"
          key={found.sessionId}
          disabled={importing !== undefined}
          onClick={() =>
            void pickUp(found)
              .catch(complain)
              .finally(() => setImporting(undefined))
          }
        >
          <span class="entry-title">{found.title || 'Untitled session'}</span>
          <span class="entry-facts">{importing === found.sessionId ? 'Picking up…' : place}</span>
        </button>
      ))}
      {(problem || sessions.length === 0) && (
        <p class="hint">{`${place}: ${problem || (page ? 'none' : 'looking…')}`}</p>
      )}
      {page?.nextCursor && (
        <button type="button" class="link" onClick={() => read(page.nextCursor)}>
          Show more
        </button>
      )}
    </>
  );
}

export function PickUp({ status }: { status: Status }) {
  const summary = (
    <>
      <Icon name="terminal" />
      <span class="fold-title">Pick up from a terminal</span>
    </>
  );
  return (
    <Fold class="pick-up" summary={summary}>
      {() =>
        status.agents.flatMap(({ name }) =>
          status.workspaces.map((cwd) => <AgentWorkspace key={name + cwd} agent={name} cwd={cwd} />),
        )
      }
    </Fold>
  );
}
