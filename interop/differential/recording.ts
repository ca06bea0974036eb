// What one case leaves behind on one side. It is plain JSON, which `--dump` writes out as it is.

/** The suite compares whatever is on the wire, so it assumes no schema. */
// oxlint-disable-next-line typescript/no-explicit-any
export type Json = any;

export const WAYS = ['awake', 'sleep', 'kill', 'direct'] as const;
/** Through acpd with no interruption, with a sleep or with a killed agent between steps; or with no acpd. */
export type Way = (typeof WAYS)[number];

export interface Entry {
  at?: number;
  step: number;
  /** A response has the `method` of its request. `script` is something that the script itself noticed. */
  from: 'client' | 'agent' | 'script';
  message: Json;
}

export interface ModelRequest {
  step: number;
  /** It offers no tools, as a request for a summary does. */
  aside: boolean;
  chore?: string;
  /** It holds none of the person's prompts. */
  isSubagent: boolean;
  body: Json;
}

export interface Recording {
  traffic: Entry[];
  model: ModelRequest[];
  disk: Record<string, string>;
  /** Through acpd only: what a new client got from `session/load` afterwards, and the export as Markdown. */
  loaded?: Entry[];
  exported?: string;
}

/** The case that holds whatever belongs to no session. */
export const SHARED = 'shared';

export const emptyRecording = (): Recording => ({ traffic: [], model: [], disk: {} });
