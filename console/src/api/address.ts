// Where a session is. On a hub an id alone is not enough, since two hosts may claim the same one.

export interface Address {
  sessionId: string;
  host?: string | null;
}

/** No host's name has a slash. A push's tag is made in the same way. */
export const keyOf = ({ sessionId, host }: Address): string => (host ? `${host}/${sessionId}` : sessionId);

/** A hub puts the host's name at the end of each code and credential that comes from a host's own link. */
export const hostIn = (secret: string | undefined): string | undefined => /@([a-z\d-]+)$/.exec(secret ?? '')?.[1];

/** What the paths of a host's routes begin with. */
export const rootOf = (host: Address['host']): string => (host ? `hosts/${host}/` : '');
