import { storedToken } from './credentials.ts';

/** The daemon answered, and said no. */
export class DaemonError extends Error {
  readonly code: string | undefined;
  /** JSON-RPC's code. */
  number?: number;
  /** The prompt that was admitted, and that this ends. */
  promptId?: string;

  constructor(message: string, code?: string) {
    super(message);
    this.code = code;
  }
}

/** The connection was lost, so the call may or may not have arrived. */
export class Offline extends Error {
  constructor() {
    super('acpd cannot be reached.');
  }
}

let clockOffset = 0;

/** The time by the daemon's clock, which stamps every session and which the browser's may not match. */
export const daemonNow = (): number => Date.now() + clockOffset;

interface Call {
  method?: 'GET' | 'POST' | 'PUT' | 'DELETE';
  body?: object;
  token?: string;
  signal?: AbortSignal;
}

export async function http(
  path: string,
  { method, body, token = storedToken(), signal }: Call = {},
): Promise<Response> {
  const headers = new Headers(body && { 'Content-Type': 'application/json' });
  if (token) headers.set('Authorization', `Bearer ${token}`);
  const request: RequestInit = { method, headers, signal, body: body && JSON.stringify(body), cache: 'no-store' };
  const response = await fetch(path, request).catch(() => {
    throw new Offline();
  });
  const date = Date.parse(response.headers.get('Date') ?? '');
  if (date) clockOffset = date - Date.now();
  if (response.ok) return response;
  const problem = (await response.json().catch(() => ({}))) as { error?: string; code?: string };
  // Anything but the daemon's own form comes from a proxy that cannot reach it.
  if (!problem.error) throw new Offline();
  throw new DaemonError(problem.error, response.status === 401 ? 'unauthorized' : problem.code);
}

/** `crypto.randomUUID` is missing on plain HTTP. */
export const newKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join('-');
