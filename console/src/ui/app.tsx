import { guestPass, ownToken } from '../api/credentials.ts';
import { isGuest, mayOperate, me, signInWithPasted } from '../state/account.ts';
import { announcement } from '../state/alerts.ts';
import { doubted, link, reconnect, status } from '../state/connection.ts';
import { heldLink, isOnHomeScreen } from '../state/home-screen.ts';
import { route } from '../state/route.ts';
import { dismiss, toast } from '../state/toast.ts';
import { Guarded } from './content.tsx';
import { useSubmit } from './dialog.tsx';
import { HomeScreen } from './home-screen.tsx';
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
  const starting = route.value.has('new') && mayOperate();
  return (
    <div class={id || starting ? 'shell' : 'shell at-list'}>
      {!isGuest() && <Sidebar />}
      <main>
        {id ? (
          <Guarded key={id}>
            <Session id={id} />
          </Guarded>
        ) : starting ? (
          status.value && <NewSession status={status.value} />
        ) : (
          <h1 class="blank">{mayOperate() ? 'Choose a session, or start a new one.' : 'Choose a session.'}</h1>
        )}
      </main>
    </div>
  );
}

const TROUBLES = new Map([
  ['offline', 'Offline. Reconnecting…'],
  ['blocked', 'acpd answers, but its WebSocket does not connect. Check the proxy, and --no-acp-http.'],
]);

export function App() {
  return (
    <>
      <div class="trouble" role="status">
        {TROUBLES.get(doubted.value ? 'offline' : link.value)}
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
