// A new session with this one's history, on the same agent or another, and the way back from it.
import { useEffect, useState } from 'preact/hooks';
import { type Address, keyOf } from '../api/address.ts';
import { DaemonError, newKey } from '../api/http.ts';
import type { Summary } from '../api/wire.ts';
import { connectionTo, link } from '../state/connection.ts';
import { Draft } from '../state/draft.ts';
import { sessionLink } from '../state/route.ts';
import { known, titleOf } from '../state/sessions.ts';
import { CARRY_ON, limitOf } from '../state/turns.ts';
import { Dialog } from './dialog.tsx';
import type { DialogProps } from './session-menu.tsx';

export const otherAgents = (session: Summary): string[] =>
  connectionTo(session.host)
    .status.value?.agents.map(({ name }) => name)
    .filter((name) => name !== session.agent) ?? [];

/** A dialog's action. Trying again for the same agent makes no second fork. */
function useFork({ conversation, view: { session } }: DialogProps) {
  const [key] = useState(newKey);
  return async (data: FormData, wanted: () => boolean): Promise<void> => {
    const agent = (data.get('agent') as string | null) ?? session.agent;
    const acpd = { agent, idempotencyKey: `${key}-${agent}` };
    const { sessionId } = await conversation.call('session/fork', { cwd: session.cwd, _meta: { acpd } });
    const [{ connection }, fork] = [conversation, { sessionId, host: session.host }];
    // Forking attaches this tab, which may never open the fork.
    await connection.call('session/close', { sessionId });
    await connection.call('session/set_title', { sessionId, title: `Fork of ${titleOf(session)}` }).catch(() => {});
    if (agent !== session.agent && limitOf(session)) new Draft(keyOf(fork)).text ||= CARRY_ON;
    if (wanted()) location.hash = sessionLink(fork);
  };
}

export function Fork(props: DialogProps) {
  return (
    <Dialog title="Fork session" action={{ label: 'Fork', run: useFork(props) }} onClose={props.onClose}>
      <p>The new session begins with this one’s history. Both work in the same directory.</p>
    </Dialog>
  );
}

export function HandOver(props: DialogProps) {
  const { session } = props.view;
  return (
    <Dialog title="Hand over" action={{ label: 'Hand over', run: useFork(props) }} onClose={props.onClose}>
      <fieldset>
        <legend>To which agent?</legend>
        {otherAgents(session).map((name, n) => (
          <label class="choice" key={name}>
            <input type="radio" name="agent" value={name} defaultChecked={n === 0} /> {name}
          </label>
        ))}
      </fieldset>
      <p class="hint">
        It gets a new session in the same directory. When you first write there, it is sent a recap of this one.
        {session.pendingPrompts + session.laterPrompts > 0 && ' What is running or queued here stays, and still runs.'}
      </p>
    </Dialog>
  );
}

/** Names and links the session that a fork came from, which the list may not have reached. */
export function Origin({ sessionId, host }: Address) {
  const [read, setRead] = useState<Summary | 'deleted'>();
  const listed = known.value?.get(keyOf({ sessionId, host }));
  const asks = !listed && link.value === 'online';
  useEffect(() => {
    if (!asks) return;
    connectionTo(host)
      .call('_acpd/session/get', { sessionId })
      .then(
        ({ session }) => setRead(session),
        (error: unknown) => error instanceof DaemonError && error.code === 'session_not_found' && setRead('deleted'),
      );
  }, [sessionId, host, asks]);
  const origin = listed ?? read;
  if (origin === 'deleted') return <>a deleted session</>;
  return (
    <a href={sessionLink({ sessionId, host })}>{origin ? `${titleOf(origin)} (${origin.agent})` : 'another session'}</a>
  );
}
