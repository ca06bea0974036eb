// What a hub's console says of hosts. A name comes from the hub, so no host can write another's.
import { useEffect, useState } from 'preact/hooks';
import { browserStorage } from '../api/storage.ts';
import type { Summary } from '../api/wire.ts';
import { hosts, isHub } from '../state/account.ts';
import { home } from '../state/connection.ts';
import { workplaces } from '../state/hosts.ts';
import { sessionLink } from '../state/route.ts';
import { MAX_PAGE, titleOf } from '../state/sessions.ts';
import { complainUnlessOffline } from '../state/toast.ts';
import { clock } from './format.ts';
import { TopBar } from './top-bar.tsx';

export function HostTag({ host, offline }: Pick<Summary, 'host' | 'offline'>) {
  if (!host || !isHub.value) return null;
  return (
    <>
      <span class={offline ? 'host offline' : 'host'}>{offline ? `${host} · offline` : host}</span>{' '}
    </>
  );
}

/** Why the hub has no way to this host, if it has none. */
export function absenceOf(name: Summary['host']): string | undefined {
  if (!name || !hosts.value) return undefined;
  const host = hosts.value.get(name);
  if (!host) return `You have no host named “${name}”. It may have left the hub.`;
  return host.online ? undefined : `${name} is offline, last seen ${clock(host.lastSeenAt)}.`;
}

/** The host of the last new session, unless only others are online. */
export function usualHost(): string | undefined {
  const online = workplaces.value.filter((host) => host.online);
  const choices = online.length > 0 ? online : workplaces.value;
  return (choices.find(({ name }) => name === browserStorage.read<string>('host')) ?? choices[0])?.name;
}

export function HostSelect({ value, onPick }: { value: string | undefined; onPick(name: string): void }) {
  return (
    <label class="field">
      Host
      <select value={value} onChange={(event) => onPick(event.currentTarget.value)}>
        {workplaces.value.map(({ name, online }) => (
          <option key={name} value={name}>
            {online ? name : `${name} (offline)`}
          </option>
        ))}
      </select>
    </label>
  );
}

export function NoHosts() {
  if (hosts.value?.size !== 0) return null;
  return (
    <p class="hint">
      You have no host yet. To add a machine, run <code>acpd hub invite NAME</code> on the hub’s server.
    </p>
  );
}

/** For a link that names a session but not its host. */
export function FindHost({ id }: { id: string }) {
  const [found, setFound] = useState<Summary[]>();
  const online = home.link.value === 'online';
  useEffect(() => {
    let wanted = true;
    const read = async (): Promise<void> => {
      const { sessions } = await home.call('_acpd/session/list', { idPrefix: id, limit: MAX_PAGE });
      const claims = sessions.filter(({ sessionId }) => sessionId === id);
      if (!wanted) return;
      if (claims.length > 1 || !claims[0]) setFound(claims);
      else location.replace(`${location.hash}&host=${claims[0].host}`);
    };
    if (online) read().catch(complainUnlessOffline);
    return () => void (wanted = false);
  }, [id, online]);
  return (
    <>
      <TopBar title="Session" />
      {found?.length === 0 && (
        <p class="blank" role="alert">
          None of your hosts has this session.
        </p>
      )}
      {!!found?.length && (
        <div class="page stack">
          <p>Several hosts have a session with this id. Which do you mean?</p>
          {found.map((session) => (
            <a class="entry" key={session.host} href={sessionLink(session)}>
              <span class="entry-title">
                <HostTag {...session} />
                {titleOf(session)}
              </span>
            </a>
          ))}
        </div>
      )}
    </>
  );
}
