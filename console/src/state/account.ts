import { computed, signal } from '@preact/signals';
import { hostIn, keyOf } from '../api/address.ts';
import {
  addressOf,
  forgetOwnToken,
  forgetPass,
  guestPass,
  keepToken,
  namedPass,
  ownToken,
  passes,
  passFor,
  storedToken,
} from '../api/credentials.ts';
import { http, DaemonError } from '../api/http.ts';
import type { Person } from '../api/protocol.ts';
import type { Host, HostList, Role } from '../api/wire.ts';
import { browserStorage } from '../api/storage.ts';
import { forgetKept } from './kept.ts';
import { route, sessionLink } from './route.ts';

/** The code of a link that shares a session begins with this. */
const SHARE_PREFIX = 'share_';

const lastSeen = browserStorage.read<Person>('me');

/** Who is signed in: `null` for nobody, `undefined` until the daemon has said. */
export const me = signal<Person | null | undefined>(lastSeen?.session === guestPass()?.session ? lastSeen : undefined);

/** Whether this person sees a hub's list, and reaches each session through its host. */
export const isHub = computed(() => !!me.value?.isHub);
/** There, the hosts that they may use, by name. */
export const hosts = signal<ReadonlyMap<string, Host> | undefined>(undefined);
export const hostOnScreen = computed(() => (isHub.value && route.value.get('host')) || undefined);
/** The key of the session on screen. */
export const openKey = computed(() => {
  const sessionId = route.value.get('session');
  return sessionId && keyOf({ sessionId, host: hostOnScreen.value });
});

const ROLES: Role[] = ['viewer', 'approver', 'operator', 'admin'];

/** A host may allow less than the hub does. */
export function roleOn(host = hostOnScreen.value): Role {
  const [own, most] = [me.value?.role ?? 'viewer', hosts.value?.get(host ?? '')?.role];
  return ROLES.find((role) => role === own || role === most) ?? 'viewer';
}

const atLeast = (role: Role, host?: string): boolean => ROLES.indexOf(roleOn(host)) >= ROLES.indexOf(role);
export const mayOperate = (host?: string): boolean => atLeast('operator', host);
export const mayReview = (): boolean => atLeast('approver');
export const isGuest = (): boolean => !!me.value?.session;

const isUnauthorized = (error: unknown): boolean => error instanceof DaemonError && error.code === 'unauthorized';

export function remember(person: Person | null): void {
  // To the browser of a host's link it is the host that answers, and that may claim to be the hub.
  const atHub = person?.isHub && !hostIn(storedToken());
  me.value = person && { name: person.name, role: person.role, session: person.session, isHub: atHub };
  browserStorage.write('me', me.value ?? undefined);
}

/** The daemon no longer takes this browser's credential, so what was typed under it goes too. */
export function loseAccess(): void {
  if (me.value !== null && !guestPass()) void forgetKept();
  remember(null);
}

/** Whether the browser's present way in still works, and is that person's. */
async function isAlready({ name }: Person, host: string | undefined): Promise<boolean> {
  if (host !== hostIn(ownToken())) return false;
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
  const shared = person.session ? addressOf({ session: person.session, token }) : undefined;
  const replaced = shared ? passFor(shared)?.token : ownToken();
  if (shared ? replaced && !ownToken() : !(await isAlready(person, hostIn(token)))) await forgetKept();
  if (!keepToken(token, person.session)) throw new Error('Allow this site to store data, then sign in again.');
  if (replaced) await endCredential(replaced).catch(() => {});
  if (shared) location.replace(sessionLink(shared));
  remember(person);
}

/** Whether this browser sees every session of that host already. A credential that has ended is dropped. */
async function hasOwnWayIn(host: string | undefined): Promise<boolean> {
  const token = ownToken() ?? '';
  try {
    await http('acpd/me', { token });
    if (!host || hostIn(token)) return !host || host === hostIn(token);
    const own = (await (await http('acpd/hosts', { token })).json()) as HostList;
    return own.hosts.some(({ name }) => name === host);
  } catch (error) {
    if (!isUnauthorized(error)) throw error;
    forgetOwnToken();
    return false;
  }
}

/** Takes the code of a link that was opened. */
export async function signInWithLink(code: string): Promise<void> {
  if (!code.startsWith(SHARE_PREFIX)) return signInWithCode(code);
  // Whoever made the link may try it, and must then neither use it up nor become their own guest.
  if (await hasOwnWayIn(hostIn(code))) throw new Error('You are signed in already, so this link was left unused.');
  await signInWithCode(code).catch((error: unknown) => {
    // A guest comes back by the same link.
    if (!isUnauthorized(error) || !namedPass()) throw error;
  });
}

/** A guest has no other page than their session's. */
export function keepGuestInSession(): void {
  const own = guestPass();
  if (own && !namedPass()) location.replace(sessionLink(addressOf(own)));
}

/** Takes a token or a whole link. A token is never kept: it only asks for a code. */
export async function signInWithPasted(text: string): Promise<void> {
  const linked = new URLSearchParams(text.split('#')[1]);
  const [code, session] = [linked.get('code'), linked.get('session')];
  if (code) {
    await signInWithCode(code);
    if (session) location.replace(sessionLink({ sessionId: session, host: hostIn(code) ?? linked.get('host') }));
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
  const pass = guestPass();
  if (!pass) await Promise.all(passes().map(({ token }) => endCredential(token)));
  await endCredential(storedToken());
  if (pass) forgetPass(pass);
  else browserStorage.clear();
  if (!ownToken()) await forgetKept();
  location.replace('.');
}
