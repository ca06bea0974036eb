import { signal } from '@preact/signals';
import { http, DaemonError } from '../api/http.ts';
import type { Person } from '../api/protocol.ts';
import type { Role } from '../api/wire.ts';
import { browserStorage, tabStorage } from '../api/storage.ts';

/** Who is signed in: `null` for nobody, `undefined` until the daemon has said. */
export const me = signal<Person | null | undefined>(browserStorage.read<Person>('me'));

const ROLES: Role[] = ['viewer', 'approver', 'operator', 'admin'];
const atLeast = (role: Role): boolean => ROLES.indexOf(me.value?.role ?? 'viewer') >= ROLES.indexOf(role);
export const mayVote = (): boolean => atLeast('approver');
export const mayOperate = (): boolean => atLeast('operator');

export function remember(person: Person | null): void {
  me.value = person && { name: person.name, role: person.role };
  browserStorage.write('me', me.value ?? undefined);
}

/** Trades the code of a sign-in link for this browser's own credential. */
export async function signInWithCode(code: string): Promise<void> {
  const response = await http('acpd/sign-in', { method: 'POST', body: { code }, token: '' });
  const { token, ...person } = (await response.json()) as Person & { token: string };
  if (!browserStorage.write('token', token)) throw new Error('Allow this site to store data, then sign in again.');
  remember(person);
}

/** Takes a token or a whole link. A token is never kept: it only asks for a code. */
export async function signInWithPasted(text: string): Promise<void> {
  const linked = /#code=(\w+)/.exec(text)?.[1];
  if (linked) return signInWithCode(linked);
  const wrong = new Error('That token is not valid here.');
  if (!/^[ -~]+$/.test(text)) throw wrong;
  const response = await http('acpd/sign-in-codes', { method: 'POST', token: text }).catch((error: unknown) => {
    throw error instanceof DaemonError && error.code === 'unauthorized' ? wrong : error;
  });
  await signInWithCode(((await response.json()) as { code: string }).code);
}

export async function signOut(): Promise<void> {
  await http('acpd/sign-out', { method: 'POST' });
  browserStorage.clear();
  tabStorage.clear();
  location.replace('.');
}
