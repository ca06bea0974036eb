// Joins acpd's generated types with the parts of ACP that the console reads.
import type { RequestParams, Update } from './acp.ts';
import type * as wire from './wire.ts';

/** A guest has a `session`, which is the only one that they may see. */
export type Person = Pick<wire.Participant, 'name' | 'role'> & { session?: wire.SessionId; isHub?: boolean };

/** The `_meta` of an update or a request. */
export interface FrameMeta {
  acpd?: wire.Authorship;
  qwen?: { eventId?: number; requestId?: wire.BallotId };
}

interface AllEvents extends wire.Events {
  session_update: Update;
  permission_request: wire.RequestRef & RequestParams;
  elicitation_request: wire.RequestRef & RequestParams;
}

/** An entry of history, or a live event. A later daemon may send other kinds, so a switch needs a default. */
export type Entry = { [Kind in keyof AllEvents]: { kind: Kind; data: AllEvents[Kind] } }[keyof AllEvents] & {
  id: number;
  /** When it happened; only history says. */
  at?: number;
  /** `sessionId` is a subagent's. */
  extra?: { sessionId?: string; _meta?: FrameMeta };
};

export type HistoryPage = Omit<wire.HistoryPage, 'entries'> & { entries: Entry[] };

type WithMeta<T> = { _meta?: { acpd?: T } };
type AcpMethod<Meta = never, Result = unknown> = { params: Record<string, unknown> & WithMeta<Meta>; result: Result };
type SetupResult = WithMeta<wire.SetupResultMeta>;

export type SettingMethod = 'session/set_mode' | 'session/set_model' | 'session/set_config_option';

interface Methods
  extends
    Omit<wire.Methods, '_acpd/session/history' | 'session/permission'>,
    Record<SettingMethod | 'session/set_title' | 'session/close' | 'session/delete', AcpMethod> {
  '_acpd/session/history': { params: wire.GetHistory; result: HistoryPage };
  initialize: AcpMethod<wire.InitializeMeta, { _meta: { acpd: wire.InitializeResultMeta } }>;
  'session/new': AcpMethod<wire.SetupMeta, SetupResult & { sessionId: wire.SessionId }>;
  'session/fork': AcpMethod<wire.SetupMeta, SetupResult & { sessionId: wire.SessionId }>;
  'session/resume': AcpMethod<wire.SetupMeta & wire.ResumeMeta, SetupResult>;
  'session/permission': AcpMethod<wire.VoteMeta, wire.VoteResult>;
  'session/prompt': AcpMethod<wire.PromptMeta>;
}

export type Method = keyof Methods;
export type ParamsOf<M extends Method> = Methods[M]['params'];
export type ResultOf<M extends Method> = Methods[M]['result'];
