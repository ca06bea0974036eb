import { signal } from '@preact/signals';
import { forgetOwnToken, forgetPass, guestPass, isGuestOf, keepToken, ownToken, passes } from '../api/credentials.ts';
import { http, DaemonError } from '../api/http.ts';
import type { Person } from '../api/protocol.ts';
import type { Role } from '../api/wire.ts';
import { browserStorage } from '../api/storage.ts';
import { forgetKept } from './kept.ts';
import { route, sessionLink } from './route.ts';

/** The code of a link that shares a session begins with this. */
const SHARE_PREFIX = 'share_';

const lastSeen = browserStorage.read<Person>('me');

/** Who is signed in: `null` for nobody, `undefined` until the daemon has said. */
export const me = signal<Person | null | undefined>(lastSeen?.session === guestPass()?.session ? lastSeen : undefined);

const ROLES: Role[] = ['viewer', 'approver', 'operator', 'admin'];
const atLeast = (role: Role): boolean => ROLES.indexOf(me.value?.role ?? 'viewer') >= ROLES.indexOf(role);
export const mayOperate = (): boolean => atLeast('operator');
export const mayReview = (): boolean => atLeast('approver');
export const isGuest = (): boolean => !!me.value?.session;

const isUnauthorized = (error: unknown): boolean => error instanceof DaemonError && error.code === 'unauthorized';

export function remember(person: Person | null): void {
  me.value = person && { name: person.name, role: person.role, session: person.session };
  browserStorage.write('me', me.value ?? undefined);
}

/** The daemon no longer takes this browser's credential, so what was typed under it goes too. */
export function loseAccess(): void {
  if (me.value !== null && !guestPass()) void forgetKept();
  remember(null);
}

/** Whether the browser's present way in still works, and is that person's. */
async function isAlready({ name }: Person): Promise<boolean> {
  const response = await http('acpd/me', { token: ownToken() ?? '' }).catch(() => undefined);
  return !!response && ((await response.json()) as Person).name === name;
}

async function endCredential(token: string | undefined): Promise<void> {
  await http('acpd/sign-out', { method: 'POST', token }).catch((error: unknown) => {
    if (!isUnauthorized(error)) throw error;
  });
}

/** Trades the code of a sign-in link for this browser's own credential, and ends the one that it replaces. */
async function signInWithCode(code: string): Promise<void> {
  const response = await http('acpd/sign-in', { method: 'POST', body: { code }, token: '' });
  const { token, ...person } = (await response.json()) as Person & { token: string };
  const replaced = person.session ? passes().find(({ session }) => session === person.session)?.token : ownToken();
  if (person.session ? replaced : !(await isAlready(person))) await forgetKept();
  if (!keepToken(token, person.session)) throw new Error('Allow this site to store data, then sign in again.');
  if (replaced) await endCredential(replaced).catch(() => {});
  if (person.session) location.replace(sessionLink(person.session));
  remember(person);
}

/** Whether this browser sees every session already. A credential that has ended is dropped. */
async function hasOwnWayIn(): Promise<boolean> {
  try {
    await http('acpd/me', { token: ownToken() ?? '' });
    return true;
  } catch (error) {
    if (!isUnauthorized(error)) throw error;
    forgetOwnToken();
    return false;
  }
}

/** Takes the code of a link that was opened. */
export async function signInWithLink(code: string): Promise<void> {
  if (!code.startsWith(SHARE_PREFIX)) return signInWithCode(code);
  const session = route.value.get('session');
  // Whoever made the link may try it, and must then neither use it up nor become their own guest.
  if (await hasOwnWayIn()) throw new Error('You are signed in already, so this link was left unused.');
  await signInWithCode(code).catch((error: unknown) => {
    // A guest comes back by the same link.
    if (!isUnauthorized(error) || !isGuestOf(session)) throw error;
  });
}

/** A guest has no other page than their session's. */
export function keepGuestInSession(): void {
  const own = guestPass()?.session;
  if (own && route.value.get('session') !== own) location.replace(sessionLink(own));
}

/** Takes a token or a whole link. A token is never kept: it only asks for a code. */
export async function signInWithPasted(text: string): Promise<void> {
  const linked = new URLSearchParams(text.split('#')[1]);
  const [code, session] = [linked.get('code'), linked.get('session')];
  if (code) {
    await signInWithCode(code);
    if (session) location.replace(sessionLink(session));
    return;
  }
  const wrong = new Error('That token is not valid here.');
  if (!/^[ -~]+$/.test(text)) throw wrong;
  const response = await http('acpd/sign-in-codes', { method: 'POST', token: text }).catch((error: unknown) => {
    throw isUnauthorized(error) ? wrong : error;
  });
  await signInWithCode(((await response.json()) as { code: string }).code);
}

export async function signOut(): Promise<void> {
  const guestOf = me.value?.session;
  if (!guestOf) await Promise.all(passes().map(({ token }) => endCredential(token)));
  await endCredential(guestOf ? guestPass()?.token : ownToken());
  if (guestOf) forgetPass(guestOf);
  else browserStorage.clear();
  await forgetKept();
  location.replace('.');
}
