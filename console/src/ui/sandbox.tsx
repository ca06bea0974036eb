// A confined session: what to say of it, and the hosts that it was refused.
import { useState } from 'preact/hooks';
import type { Summary } from '../api/wire.ts';
import { mayOperate } from '../state/account.ts';
import { connectionTo } from '../state/connection.ts';
import { complain } from '../state/toast.ts';
import { useSteady } from './hooks.ts';

export function confinementOf({ sandbox, unattended }: Summary): string | undefined {
  if (unattended) return 'unattended, confined';
  return sandbox ? 'confined' : undefined;
}

/** Offers the latest refused host, one at a time, so that an agent cannot fill the screen with them. */
export function RefusedHost({ session }: { session: Summary }) {
  const [ignored, setIgnored] = useState<string[]>([]);
  const host = session.refusedHosts?.findLast((it) => !ignored.includes(it));
  const steady = useSteady(host ?? '');
  if (!host || !mayOperate() || session.state === 'closed') return null;
  const allow = (): void =>
    void connectionTo(session.host).call('_acpd/network/allow', { sessionId: session.sessionId, host }).catch(complain);
  return (
    <div class="foot-note refused-host" role="group" aria-label="Refused host">
      <span>
        The sandbox refused <strong>{host}</strong>
      </span>
      <button type="button" class="button" {...steady(allow)}>
        Allow host
      </button>
      <button type="button" class="button" {...steady(() => setIgnored([...ignored, host]))}>
        Ignore
      </button>
    </div>
  );
}
