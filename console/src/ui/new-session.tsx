import { useEffect, useMemo, useState } from 'preact/hooks';
import { newKey } from '../api/http.ts';
import type { Status } from '../api/wire.ts';
import { browserStorage } from '../api/storage.ts';
import { call, link } from '../state/connection.ts';
import { route, sessionLink } from '../state/route.ts';
import { isPrimary, type Setting, settingsOf } from '../state/settings.ts';
import { complain, complainUnlessOffline } from '../state/toast.ts';
import { useSubmit } from './dialog.tsx';
import { useFreshStatus } from './hooks.ts';
import { TopBar } from './top-bar.tsx';

/** An agent names its modes and models only in a session, so these are from its latest. */
async function offeredBy(agent: string): Promise<Setting[]> {
  const { sessions } = await call('_acpd/session/list', { agent, limit: 1 });
  const sessionId = sessions[0]?.sessionId;
  return sessionId ? settingsOf(await call('_acpd/session/get', { sessionId })).filter(isPrimary) : [];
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
  const [chosen, choose] = useState(() => browserStorage.read<string>(key));
  return [values.find((value) => value === chosen) ?? values[0] ?? '', choose] as const;
}

export function NewSession({ status }: { status: Status }) {
  const agents = status.agents.map(({ name }) => name);
  const [agent, setAgent] = useLastChoice('agent', agents);
  const [workspace, setWorkspace] = useLastChoice('workspace', status.workspaces);
  const [subdirectory, setSubdirectory] = useState('');
  const cwd = [workspace, ...subdirectory.trim().split('/').filter(Boolean)].join('/');
  const online = link.value === 'online';
  useFreshStatus();
  const [offered, setOffered] = useState<{ agent: string; settings: Setting[] }>();
  const settings = offered?.agent === agent ? offered.settings : undefined;
  // Trying again after a lost connection finds the session that the first try made.
  const attempt = useMemo(() => ({ agent, cwd, idempotencyKey: newKey() }), [agent, cwd]);
  useEffect(() => {
    if (online) offeredBy(agent).then((found) => setOffered({ agent, settings: found }), complainUnlessOffline);
  }, [agent, online]);

  const { busy, failure, onSubmit } = useSubmit(async (data) => {
    const params = { cwd, mcpServers: [], _meta: { acpd: { agent, idempotencyKey: attempt.idempotencyKey } } };
    const { sessionId } = await call('session/new', params);
    browserStorage.write('agent', agent);
    browserStorage.write('workspace', workspace);
    for (const setting of settings ?? []) {
      const value = data.get(setting.id) as string;
      const [method, choice] = setting.request(value);
      if (value) await call(method, { sessionId, ...choice }).catch(complain);
    }
    await call('session/close', { sessionId });
    if (route.value.has('new')) location.replace(sessionLink(sessionId));
  });
  return (
    <>
      <TopBar title="New session" />
      <form class="page stack" onSubmit={onSubmit}>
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
        <button type="submit" class="button primary" disabled={busy}>
          {busy ? `Starting ${agent}…` : 'Start session'}
        </button>
      </form>
    </>
  );
}
