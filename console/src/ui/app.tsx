import { keyOf } from '../api/address.ts';
import { guestPass, ownToken } from '../api/credentials.ts';
import { hostOnScreen, isGuest, isHub, me, signInWithPasted } from '../state/account.ts';
import { announcement } from '../state/alerts.ts';
import { type Connection, connectionTo, home, hostAway, reconnect } from '../state/connection.ts';
import { heldLink, isOnHomeScreen } from '../state/home-screen.ts';
import { mayStart } from '../state/hosts.ts';
import { route } from '../state/route.ts';
import { dismiss, toast } from '../state/toast.ts';
import { Guarded } from './content.tsx';
import { useSubmit } from './dialog.tsx';
import { HomeScreen } from './home-screen.tsx';
import { absenceOf, FindHost } from './host.tsx';
import { IconButton } from './icon.tsx';
import { NewSession } from './new-session.tsx';
import { Session } from './session.tsx';
import { Sidebar } from './sidebar.tsx';
import { Words } from './words.tsx';

function SignIn() {
  const { busy, failure, onSubmit } = useSubmit(async (data) => {
    dismiss();
    await signInWithPasted((data.get('token') as string).trim());
    reconnect();
  });
  return (
    <main class="sign-in">
      <form class="page stack" onSubmit={onSubmit}>
        <img src="icon.svg" alt="" width={48} height={48} />
        {guestPass() ? (
          <>
            <h1>This link has ended</h1>
            <p>It has expired or was revoked, or its session was deleted. Ask whoever sent it for a new one.</p>
          </>
        ) : (
          <>
            <h1>Sign in to acpd</h1>
            {ownToken() && <p>This browser’s access was revoked, or has expired.</p>}
            <p>
              Run <code>acpd web</code> where the daemon runs, then open its link or scan its QR code.
            </p>
          </>
        )}
        <label class="field">
          {isOnHomeScreen ? 'Paste your sign-in link, or a token' : 'Or paste a token'}
          <input name="token" type="password" required autocomplete="off" />
        </label>
        {failure}
        <button type="submit" class="button primary" disabled={busy}>
          Sign in
        </button>
      </form>
    </main>
  );
}

function Shell() {
  const id = me.value?.session ?? route.value.get('session');
  const host = hostOnScreen.value;
  const starting = route.value.has('new') && mayStart();
  return (
    <div class={id || starting ? 'shell' : 'shell at-list'}>
      {!isGuest() && <Sidebar />}
      <main>
        {id ? (
          <Guarded key={keyOf({ sessionId: id, host })}>
            {isHub.value && !host ? <FindHost id={id} /> : <Session sessionId={id} host={host} />}
          </Guarded>
        ) : starting ? (
          <Guarded>
            <NewSession />
          </Guarded>
        ) : (
          <h1 class="blank">{mayStart() ? 'Choose a session, or start a new one.' : 'Choose a session.'}</h1>
        )}
      </main>
    </div>
  );
}

const TROUBLES = new Map([
  ['offline', 'Offline. Reconnecting…'],
  ['blocked', 'acpd answers, but its WebSocket does not connect. Check the proxy, and --no-acp-http.'],
]);

const stateOf = ({ doubted, link }: Connection): string => (doubted.value ? 'offline' : link.value);

function trouble(): string | undefined {
  const host = hostOnScreen.value;
  const own = hostAway.value ? `${hostAway.value}.` : TROUBLES.get(stateOf(home));
  if (own || !host) return own;
  const isLost = TROUBLES.has(stateOf(connectionTo(host)));
  return absenceOf(host) ?? (isLost ? `${host} does not answer. Reconnecting…` : undefined);
}

export function App() {
  return (
    <>
      <div class="trouble" role="status">
        {trouble()}
      </div>
      {heldLink.value ? <HomeScreen {...heldLink.value} /> : me.value === null ? <SignIn /> : me.value && <Shell />}
      {toast.value && (
        <div class="toast" role="alert">
          <span>
            <Words text={toast.value} />
          </span>
          <IconButton icon="close" label="Dismiss" onClick={dismiss} />
        </div>
      )}
      <div class="sr-only" aria-live="polite">
        {announcement.value}
      </div>
    </>
  );
}
