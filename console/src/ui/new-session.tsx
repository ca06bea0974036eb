import { useEffect, useMemo, useState } from 'preact/hooks';
import { newKey, Offline } from '../api/http.ts';
import type { SandboxStatus, Status } from '../api/wire.ts';
import { browserStorage } from '../api/storage.ts';
import { hostOnScreen, isHub, mayOperate } from '../state/account.ts';
import { causeOf } from '../state/cause.ts';
import { type Connection, connectionTo } from '../state/connection.ts';
import { route, sessionLink } from '../state/route.ts';
import { isPrimary, type Setting, settingsOf } from '../state/settings.ts';
import { complainUnlessOffline, messageOf } from '../state/toast.ts';
import { useSubmit } from './dialog.tsx';
import { useFreshStatus } from './hooks.ts';
import { HostSelect, NoHosts, usualHost } from './host.tsx';
import { TopBar } from './top-bar.tsx';

/** An agent names its modes and models only in a session, so these are from its latest. */
async function offeredBy(connection: Connection, agent: string): Promise<Setting[]> {
  const { sessions } = await connection.call('_acpd/session/list', { agent, limit: 1 });
  const sessionId = sessions[0]?.sessionId;
  return sessionId ? settingsOf(await connection.call('_acpd/session/get', { sessionId })).filter(isPrimary) : [];
}

/** Says which choice was refused and why, if one was. */
async function choose(
  connection: Connection,
  sessionId: string,
  settings: Setting[],
  data: FormData,
): Promise<string | undefined> {
  for (const setting of settings) {
    const chosen = setting.values.find(({ value }) => value === data.get(setting.id));
    if (!chosen) continue;
    const [method, choice] = setting.request(chosen.value);
    try {
      await connection.call(method, { sessionId, ...choice });
    } catch (error) {
      if (error instanceof Offline) throw error;
      const what = `The ${setting.label.toLowerCase()} “${chosen.name}”`;
      return `${what} was refused, so no session was started. The reason given: ${causeOf(messageOf(error))}`;
    }
  }
  return undefined;
}

interface SelectProps {
  label: string;
  values: string[];
  value: string;
  onPick(value: string): void;
}

function Select({ label, values, value, onPick }: SelectProps) {
  return (
    <label class="field">
      {label}
      <select value={value} onChange={(event) => onPick(event.currentTarget.value)}>
        {values.map((each) => (
          <option>{each}</option>
        ))}
      </select>
    </label>
  );
}

function useLastChoice(key: string, values: string[]) {
  const [chosen, setChosen] = useState(() => browserStorage.read<string>(key));
  return [values.find((value) => value === chosen) ?? values[0] ?? '', setChosen] as const;
}

const WAYS = {
  worktree: 'Work on a new branch, in a git worktree',
  sandbox: 'Confine the agent in a sandbox',
  unattended: 'Unattended: both of these, and no questions',
};
type Way = keyof typeof WAYS;

function useSandboxStatus(connection: Connection, online: boolean): SandboxStatus | undefined {
  const [status, setStatus] = useState<SandboxStatus>();
  useEffect(() => {
    if (online) connection.call('_acpd/sandbox/status', {}).then(setStatus, complainUnlessOffline);
  }, [connection, online]);
  return status;
}

function Choices({ connection, status }: { connection: Connection; status: Status }) {
  const agents = status.agents.map(({ name }) => name);
  const [agent, setAgent] = useLastChoice('agent', agents);
  const [workspace, setWorkspace] = useLastChoice('workspace', status.workspaces);
  const [subdirectory, setSubdirectory] = useState('');
  const [ways, setWays] = useState({ worktree: false, sandbox: false, unattended: false });
  const cwd = [workspace, ...subdirectory.trim().split('/').filter(Boolean)].join('/');
  const online = connection.link.value === 'online';
  useFreshStatus(connection);
  const sandbox = useSandboxStatus(connection, online);
  const isImplied = (way: Way): boolean =>
    (way !== 'unattended' && ways.unattended) || (way === 'sandbox' && !!sandbox?.imposed);
  const [offered, setOffered] = useState<{ agent: string; settings: Setting[] }>();
  const settings = offered?.agent === agent ? offered.settings : undefined;
  // Trying again after a lost connection finds the session that the first try made.
  const attempt = useMemo(() => ({ agent, cwd, ways, idempotencyKey: newKey() }), [agent, cwd, ways]);
  useEffect(() => {
    let wanted = true;
    const read = async (): Promise<void> => {
      const found = await offeredBy(connection, agent).catch(complainUnlessOffline);
      if (wanted) setOffered((last) => (!found && last?.agent === agent ? last : { agent, settings: found ?? [] }));
    };
    if (online) void read();
    return () => void (wanted = false);
  }, [connection, agent, online]);

  const { busy, failure, onSubmit } = useSubmit(async (data) => {
    const acpd = {
      agent,
      idempotencyKey: attempt.idempotencyKey,
      worktree: ways.worktree || ways.unattended ? {} : undefined,
      sandbox: ways.sandbox || undefined,
      unattended: ways.unattended || undefined,
    };
    const params = { cwd, mcpServers: [], _meta: { acpd } };
    const { sessionId } = await connection.call('session/new', params);
    browserStorage.write('host', connection.host);
    browserStorage.write('agent', agent);
    browserStorage.write('workspace', workspace);
    const refusal = await choose(connection, sessionId, settings ?? [], data);
    if (refusal) {
      // In another mode than the one chosen, a prompt might do what the person meant to rule out.
      attempt.idempotencyKey = newKey();
      await connection.call('session/delete', { sessionId });
      throw new Error(refusal);
    }
    await connection.call('session/close', { sessionId });
    if (route.value.has('new')) location.replace(sessionLink({ sessionId, host: connection.host }));
  });
  return (
    <form class="stack" onSubmit={onSubmit}>
      <Select label="Agent" values={agents} value={agent} onPick={setAgent} />
      <Select label="Workspace" values={status.workspaces} value={workspace} onPick={setWorkspace} />
      <label class="field">
        Subdirectory (optional)
        <input
          value={subdirectory}
          autocapitalize="off"
          autocomplete="off"
          spellcheck={false}
          onInput={(event) => setSubdirectory(event.currentTarget.value)}
        />
      </label>
      {(Object.keys(WAYS) as Way[]).map((way) => (
        <label class="choice" key={way}>
          <input
            type="checkbox"
            checked={ways[way] || isImplied(way)}
            disabled={isImplied(way)}
            onChange={() => setWays({ ...ways, [way]: !ways[way] })}
          />{' '}
          {WAYS[way]}
        </label>
      ))}
      {sandbox?.failure && (ways.sandbox || isImplied('sandbox')) && (
        <p class="hint">This machine has no sandbox: {sandbox.failure}.</p>
      )}
      {settings?.map(({ id, label, values }) => (
        <label class="field" key={`${agent} ${id}`}>
          {label}
          <select name={id}>
            <option value="">The agent’s default</option>
            {values.map(({ value, name }) => (
              <option value={value}>{name}</option>
            ))}
          </select>
        </label>
      ))}
      {settings?.length === 0 && (
        <p class="hint">Any models and modes that {agent} offers appear by the message box.</p>
      )}
      {failure}
      {/* The choices would come under a tap that was meant for the button. */}
      <button type="submit" class="button primary" disabled={busy || !settings}>
        {busy ? `Starting ${agent}…` : 'Start session'}
      </button>
    </form>
  );
}

const goTo = (host: string): void => location.replace(`#new&host=${host}`);

export function NewSession() {
  const host = hostOnScreen.value;
  const isSettled = !isHub.value || (!!host && mayOperate());
  const usual = isSettled ? undefined : usualHost();
  useEffect(() => void (usual && goTo(usual)), [usual, host]);
  const connection = connectionTo(host);
  const status = isSettled && connection.status.value;
  return (
    <>
      <TopBar title="New session" />
      <div class="page stack">
        {host && <HostSelect value={host} onPick={goTo} />}
        <NoHosts />
        {status && <Choices key={host} connection={connection} status={status} />}
      </div>
    </>
  );
}
