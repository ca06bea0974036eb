// Routes live in the fragment, so the console works under any base path: `#session=ID`, `#new`, or nothing.
// `&request=ID` shows that request of the session first.
import { signal } from '@preact/signals';

export const route = signal(new URLSearchParams(location.hash.slice(1)));
addEventListener('hashchange', () => (route.value = new URLSearchParams(location.hash.slice(1))));

export const sessionLink = (id: string): string => `#session=${encodeURIComponent(id)}`;

/** Takes the code of a sign-in link out of the address, and so out of the browser's history. */
export function takeCode(): string | null {
  const rest = new URLSearchParams(location.hash.slice(1));
  const code = rest.get('code');
  if (code !== null) {
    rest.delete('code');
    history.replaceState(null, '', `#${rest.toString()}`);
    route.value = rest;
  }
  return code;
}
