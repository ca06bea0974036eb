import { render } from 'preact';
import { namedPass, storedToken } from './api/credentials.ts';
import { keepGuestInSession, me, signInWithLink } from './state/account.ts';
import { raiseAlerts } from './state/alerts.ts';
import { home, reconnect, stayConnected } from './state/connection.ts';
import { heldLink, needsHomeScreen } from './state/home-screen.ts';
import { followHosts } from './state/hosts.ts';
import { deliverPrompts } from './state/outbox.ts';
import { keepSubscribed } from './state/push.ts';
import { followRights } from './state/rights.ts';
import { takeCode } from './state/route.ts';
import { watchSessions } from './state/sessions.ts';
import { complain, dismissStaleToasts } from './state/toast.ts';
import './styles/app.css';
import { App } from './ui/app.tsx';
import { guardAnswers } from './ui/double-taps.ts';

/** Says whether the address held a sign-in link. */
async function followLink(): Promise<boolean> {
  const [url, code] = [location.href, takeCode()];
  if (code !== null && needsHomeScreen && !namedPass()) {
    heldLink.value = { url, useHere: () => signIn(code).then(reconnect) };
    return false;
  }
  await signIn(code);
  return code !== null;
}

async function signIn(code: string | null): Promise<void> {
  if (code !== null) {
    await signInWithLink(code).catch(complain);
    heldLink.value = undefined;
  }
  keepGuestInSession();
}

render(<App />, document.body);
guardAnswers();
dismissStaleToasts();
await followLink();
addEventListener('hashchange', async () => {
  // Each session that was shared with this browser has a credential of its own.
  if ((await followLink()) || home.token !== storedToken()) reconnect();
});
// Another tab may have signed in.
addEventListener('storage', () => me.value === null && reconnect());
watchSessions();
followHosts();
followRights();
deliverPrompts();
raiseAlerts();
keepSubscribed();
stayConnected();
