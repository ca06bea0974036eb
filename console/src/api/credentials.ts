// A browser holds one credential for the whole daemon, or else one for each session that was shared with it. On a hub
// it can hold both, since its own need not reach every host.
import { type Address, hostIn, keyOf } from './address.ts';
import { browserStorage } from './storage.ts';

/** One more drops the oldest. */
const MAX_GUEST_PASSES = 50;

export const CREDENTIAL_KEYS = ['token', 'guest'];

interface GuestPass {
  session: string;
  token: string;
  /** It was taken while the browser had a credential of its own, which does not reach this session. */
  isExtra?: boolean;
}

export const passes = (): GuestPass[] => browserStorage.read<GuestPass[]>('guest') ?? [];
export const addressOf = ({ session, token }: GuestPass): Address => ({ sessionId: session, host: hostIn(token) });

const opens = (pass: GuestPass, address: Address): boolean => keyOf(addressOf(pass)) === keyOf(address);
const passesBesides = (address: Address): GuestPass[] => passes().filter((pass) => !opens(pass, address));
export const passFor = (address: Address): GuestPass | undefined => passes().find((pass) => opens(pass, address));

export const ownToken = (): string | undefined => browserStorage.read<string>('token');

/** The one for the session in the tab's address. */
export function namedPass(): GuestPass | undefined {
  const named = new URLSearchParams(location.hash.slice(1));
  return passFor({ sessionId: named.get('session') ?? '', host: named.get('host') });
}

/** The one that this tab uses. A browser with no credential of its own falls back on the latest. */
export function guestPass(): GuestPass | undefined {
  const named = namedPass();
  if (ownToken()) return named?.isExtra ? named : undefined;
  return named ?? passes().at(-1);
}

export const storedToken = (): string | undefined => guestPass()?.token ?? ownToken();

export const forgetOwnToken = (): boolean => browserStorage.write('token', undefined);
export const forgetPass = (pass: GuestPass): boolean => browserStorage.write('guest', passesBesides(addressOf(pass)));

/** Says whether it was kept. */
export function keepToken(token: string, session?: string): boolean {
  if (!session) {
    // The new credential may reach their sessions, with more rights.
    const others = passes().map((pass) => ({ ...pass, isExtra: undefined }));
    return (others.length === 0 || browserStorage.write('guest', others)) && browserStorage.write('token', token);
  }
  const pass = { session, token, isExtra: !!ownToken() && !!hostIn(token) };
  const kept = [...passesBesides(addressOf(pass)), pass].slice(-MAX_GUEST_PASSES);
  return browserStorage.write('guest', kept) && (pass.isExtra || forgetOwnToken());
}
