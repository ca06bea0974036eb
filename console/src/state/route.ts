// Routes live in the fragment, so the console works under any base path: `#session=ID`, `#new`, or nothing.
// `&request=ID` shows that request of the session first. On a hub, `&host=NAME` says where.
import { signal } from '@preact/signals';
import { type Address, hostIn } from '../api/address.ts';

export const route = signal(new URLSearchParams(location.hash.slice(1)));
addEventListener('hashchange', () => (route.value = new URLSearchParams(location.hash.slice(1))));

export const sessionLink = ({ sessionId, host }: Address): string =>
  `#session=${encodeURIComponent(sessionId)}${host ? `&host=${encodeURIComponent(host)}` : ''}`;

/** Takes the code of a sign-in link out of the address, and so out of the browser's history. */
export function takeCode(): string | null {
  const rest = new URLSearchParams(location.hash.slice(1));
  const code = rest.get('code');
  if (code !== null) {
    rest.delete('code');
    const host = hostIn(code);
    if (host && rest.has('session')) rest.set('host', host);
    history.replaceState(null, '', `#${rest.toString()}`);
    route.value = rest;
  }
  return code;
}
