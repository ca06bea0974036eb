// A browser holds one credential for the whole daemon, or else one for each session that was shared with it.
import { browserStorage } from './storage.ts';

/** One more drops the oldest. */
const MAX_GUEST_PASSES = 50;

export const CREDENTIAL_KEYS = ['token', 'guest'];

interface GuestPass {
  session: string;
  token: string;
}

export const passes = (): GuestPass[] => browserStorage.read<GuestPass[]>('guest') ?? [];
const passesBesides = (session: string): GuestPass[] => passes().filter((pass) => pass.session !== session);

export const ownToken = (): string | undefined => browserStorage.read<string>('token');
export const isGuestOf = (session: string | null): boolean => passes().some((pass) => pass.session === session);

/** The one for the session in the tab's address, or else the latest. */
export function guestPass(): GuestPass | undefined {
  const named = new URLSearchParams(location.hash.slice(1)).get('session');
  return ownToken() ? undefined : (passes().find(({ session }) => session === named) ?? passes().at(-1));
}

export const storedToken = (): string | undefined => ownToken() ?? guestPass()?.token;

export const forgetOwnToken = (): boolean => browserStorage.write('token', undefined);
export const forgetPass = (session: string): boolean => browserStorage.write('guest', passesBesides(session));

/** Says whether it was kept. */
export function keepToken(token: string, session?: string): boolean {
  if (!session) return browserStorage.write('token', token);
  const kept = [...passesBesides(session), { session, token }].slice(-MAX_GUEST_PASSES);
  return browserStorage.write('guest', kept) && forgetOwnToken();
}
