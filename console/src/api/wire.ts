// Generated from crates/acpd-wire by `UPDATE_TYPES=1 cargo test -p acpd-wire --lib typescript`. Do not edit.
import type * as acp from './acp.ts';

export interface Methods {
  '_acpd/status': { params: GetStatus; result: Status };
  '_acpd/agent/start': { params: StartAgent; result: Record<string, unknown> };
  '_acpd/agent/sessions': { params: ListAgentSessions; result: AgentSessions };
  '_acpd/session/list': { params: ListSessions; result: SessionList };
  '_acpd/session/watch': { params: WatchSessions; result: Empty };
  '_acpd/session/get': { params: GetSession; result: SessionDetails };
  '_acpd/session/history': { params: GetHistory; result: HistoryPage };
  '_acpd/session/cancel': { params: CancelPrompt; result: CancelResult };
  '_acpd/session/end': { params: EndSession; result: Empty };
  '_acpd/network/allow': { params: AllowNetwork; result: Empty };
  '_acpd/sandbox/status': { params: GetSandboxStatus; result: SandboxStatus };
  '_acpd/search': { params: Search; result: Found };
  '_acpd/queue/get': { params: GetQueued; result: QueuedText };
  '_acpd/queue/edit': { params: EditQueued; result: Empty };
  '_acpd/queue/first': { params: MoveQueuedFirst; result: Empty };
  '_acpd/queue/remove': { params: RemoveQueued; result: Empty };
  '_acpd/changes/list': { params: ListChanges; result: ChangeList };
  '_acpd/changes/diff': { params: GetDiff; result: Patch };
  '_acpd/changes/undo': { params: UndoChanges; result: FilesRestored };
  '_acpd/changes/redo': { params: RedoChanges; result: FilesRestored };
  '_acpd/changes/commit': { params: CommitChanges; result: Committed };
  '_acpd/changes/merge': { params: MergeChanges; result: Committed };
  '_acpd/worktree/list': { params: ListWorktrees; result: WorktreeList };
  '_acpd/worktree/prune': { params: PruneWorktrees; result: WorktreeList };
  '_acpd/share/create': { params: CreateShare; result: NewShare };
  '_acpd/share/list': { params: ListShares; result: ShareList };
  '_acpd/share/revoke': { params: RevokeShare; result: Empty };
  'session/permission': { params: Vote; result: VoteResult };
}

export interface Notifications {
  '_acpd/session/created': SessionCreated;
  '_acpd/session/changed': SessionChanged;
  '_acpd/session/deleted': SessionDeleted;
  '_acpd/session/missed': ChangesMissed;
  '_qwen/notify': Notify;
}

export interface Events {
  'turn_complete': TurnComplete;
  'turn_error': TurnError;
  'prompt_cancelled': PromptCancelled;
  'pending_prompt_added': PromptQueued;
  'pending_prompt_started': QueuedPromptStarted;
  'pending_prompt_completed': QueuedPromptDone;
  'pending_prompt_changed': QueuedPromptChanged;
  'mid_turn_message_injected': Steered;
  'recap_sent': RecapSent;
  'turn_changes': TurnChanges;
  'files_restored': FilesRestored;
  'permission_resolved': PermissionResolved;
  'permission_already_resolved': VoteTooLate;
  'permission_partial_vote': Standing;
  'permission_forbidden': VoteForbidden;
  'elicitation_resolved': QuestionResolved;
  'approval_mode_changed': ModeChanged;
  'model_switched': ModelSwitched;
  'model_switch_failed': ModelSwitchFailed;
  'session_metadata_updated': TitleChanged;
  'user_shell_command': ShellCommand;
  'user_shell_output': ShellOutput;
  'user_shell_result': ShellEnded;
  'terminal_output': TerminalOutput;
  'terminal_exit': TerminalExit;
  'agent_notification': AgentNotification;
  'session_warning': Warning;
  'session_closed': SessionClosed;
  'session_died': SessionDied;
  'state_resync_required': ResyncRequired;
  'slow_client_warning': SlowClient;
  'vote_refused': VoteRefused;
}

export const DECISION_WORDS = {
  "byVoter": "by",
  "byRule": "by the rule",
  "timeout": "nobody answered in time",
  "accept": "answered",
  "decline": "declined",
  "cancel": "cancelled"
};

/**
 * In the order in which a list shows them.
 */
export type Activity = "waiting" | "running" | "idle" | "asleep" | "closed";

/**
 * A notification from the agent that acpd does not know.
 */
export type AgentNotification = { method: string, params: unknown, };

export type AgentSessions = { sessions: Array<acp.SessionInfo>, nextCursor: string | null, };

/**
 * How an agent is doing.
 */
export type AgentStatus = {
/**
 * The name that clients choose it by.
 */
name: string,
/**
 * How many are running, starting or stopping.
 */
processes: number,
/**
 * Why it last failed, unless it has finished a turn since.
 */
failure: string | null,
/**
 * Every way in which it may write unasked.
 */
notes: Array<string>,
/**
 * Nobody chose it: it is served beside the default agent because it is installed.
 */
isSpare?: boolean, };

/**
 * Those who chose one option with the same values. The values may be secrets, and are never shown.
 */
export type Agreement = {
/**
 * For an elicitation, it is `accept` or `decline`.
 */
optionId: string,
/**
 * What to call each of them.
 */
voters: Array<string>,
/**
 * Whether the caller is among them.
 */
isOwn: boolean, };

export type AllowNetwork = { sessionId: SessionId, host: string, };

/**
 * Whose prompt it is. It lets a client that reconnected know its own.
 */
export type Authorship = { promptId: PromptId, idempotencyKey?: string | null,
/**
 * The client id that they acted under.
 */
clientId?: ClientId | null,
/**
 * The name of the token.
 */
name?: string | null, };

/**
 * Names a request that people answer. The wire calls it `requestId`; it is no JSON-RPC id.
 */
export type BallotId = string;

/**
 * With neither an id nor a key, it cancels the running turn.
 */
export type CancelPrompt = { sessionId: SessionId, promptId?: PromptId | null, idempotencyKey?: string | null, };

export type CancelResult = { cancelled: boolean, };

export type ChangeList = { files: Array<ChangedFile>, leftOut: Array<string>, turns: Array<RecordedTurn>, canRedo: boolean,
/**
 * A turn is under way, and is not among `turns` yet.
 */
inTurn: boolean,
/**
 * It is there when `files` is what a merge would bring in.
 */
merge?: MergePreview | null, };

export type ChangedFile = { path: string, oldPath?: string | null, status: FileStatus, added: number, removed: number, binary: boolean, };

export type ChangesMissed = Record<symbol, never>;

/**
 * Names a connection, or a client that has attached without one.
 */
export type ClientId = string;

export type CloseReason = "client_close" | "archived" | "deleted";

export type CommitChanges = { sessionId: SessionId, message: string, };

export type Committed = {
/**
 * The branch's new commit, unless there was nothing to do.
 */
commit: string | null, branch: string, };

export type CreateShare = { sessionId: SessionId, role?: Role | null, expiresInMs?: number | null, };

/**
 * How a request was settled: by a voter, by a rule, or for another reason.
 */
export type Decision = { rule?: string | null, reason?: Unanswered | null, requestId: BallotId, outcome: Outcome, voterClientId?: ClientId | null, voterName?: string | null,
/**
 * What to call each of those whose votes decided it.
 */
voters?: Array<string>,
/**
 * The start of the request's title.
 */
subject?: string | null,
/**
 * The start of the chosen option's name.
 */
optionName?: string | null, };

/**
 * In the `_meta.acpd` of the result of `session/delete`.
 */
export type DeletionMeta = { kept: Array<Kept>, };

/**
 * What a prompt does if a turn is running.
 */
export type Delivery = "queue" | "steer" | "interrupt";

export type EditQueued = { sessionId: SessionId, promptId: PromptId, text: string, };

export type Empty = Record<symbol, never>;

export type EndSession = { sessionId: SessionId, };

/**
 * How a turn failed.
 */
export type Failure = {
/**
 * For people; the start of it, if it is very long.
 */
message: string,
/**
 * One of acpd's error codes, or the number of the agent's own error.
 */
code: string,
/**
 * It is there if a usage limit was the cause.
 */
usageLimit?: UsageLimit | null, };

export type FileStatus = "added" | "modified" | "deleted" | "renamed";

/**
 * What an undo or a redo did. It is its result, and its event.
 */
export type FilesRestored = { redo: boolean, turns: Array<number>, fileCount: number,
/**
 * The first of them.
 */
files: Array<string>, kept?: string | null,
/**
 * The turns changed these too, and they are not restored.
 */
leftOut: Array<string>, };

/**
 * What a search found.
 */
export type Found = {
/**
 * The best first.
 */
hits: Array<Hit>,
/**
 * How many sessions are still being indexed, so that their hits may be missing.
 */
indexing: number,
/**
 * The search gave up before it had looked at the oldest messages.
 */
timedOut: boolean,
/**
 * The hosts that gave no answer, if a hub was asked.
 */
unsearched?: Array<Unsearched>, };

export type GetDiff = { sessionId: SessionId, turn?: number | null, path?: string | null, };

export type GetHistory = { sessionId: SessionId, until?: number | null, limit?: number | null, };

export type GetQueued = { sessionId: SessionId, promptId: PromptId, };

export type GetSandboxStatus = Record<symbol, never>;

export type GetSession = { sessionId: SessionId, };

export type GetStatus = Record<symbol, never>;

export type HistoryEntry = { id: number, at: number, kind: string, data: unknown, promptId?: PromptId | null, originatorClientId?: ClientId | null, extra?: Record<string, unknown> | null, };

export type HistoryPage = { entries: Array<HistoryEntry>, after: number, until: number, epoch: string, };

/**
 * One message, tool call or title that has all the words.
 */
export type Hit = {
/**
 * Its session.
 */
sessionId: SessionId,
/**
 * The last event of its message or tool call. For a title, the session's last.
 */
eventId: number,
/**
 * Where the words are.
 */
kind: HitKind,
/**
 * Milliseconds since 1970.
 */
at: number,
/**
 * The words in their context, on one line.
 */
snippet: string,
/**
 * The snippet in pieces. The second, the fourth and so on are what matched.
 */
pieces: Array<string>,
/**
 * A higher one is better. Those of different daemons can be compared.
 */
score: number,
/**
 * The session's title.
 */
title: string | null,
/**
 * The session's agent.
 */
agent: string,
/**
 * The session's directory.
 */
cwd: string,
/**
 * The host that has the session, if a hub was asked.
 */
host?: string | null, };

/**
 * What a hit is in.
 */
export type HitKind = "title" | "prompt" | "reply" | "tool";

/**
 * A daemon that has joined a hub.
 */
export type Host = {
/**
 * Its API is at `/hosts/NAME`.
 */
name: string,
/**
 * The most that the hub's people may do there.
 */
role: Role,
/**
 * It has a tunnel.
 */
online: boolean,
/**
 * When it last connected or went away, in milliseconds since 1970.
 */
lastSeenAt: number, };

/**
 * The answer of `GET /acpd/hosts`.
 */
export type HostList = {
/**
 * In the order of their names.
 */
hosts: Array<Host>, };

/**
 * In `initialize`.
 */
export type InitializeMeta = { waitForAgent?: boolean | null, echoPrompts?: boolean | null, leanCommands?: boolean | null, };

/**
 * In the result of `initialize`.
 */
export type InitializeResultMeta = { version: string, clientId: ClientId | null, role: Role, policy: Policy, name: string | null, maxMessageBytes: number | null, };

/**
 * A directory that stays, because it holds the only copy of something.
 */
export type Kept = { path: string, why: string, };

export type ListAgentSessions = { agent?: string | null, cwd?: string | null, cursor?: string | null, };

export type ListChanges = { sessionId: SessionId, turn?: number | null, };

export type ListSessions = { agent?: string | null, cwd?: string | null, title?: string | null, idPrefix?: string | null, archived?: boolean | null, cursor?: string | null, limit?: number | null, };

export type ListShares = { sessionId: SessionId, };

export type ListWorktrees = Record<symbol, never>;

export type ListedWorktree = {
/**
 * A session that is in it.
 */
sessionId: SessionId | null,
/**
 * What would be lost with it.
 */
work: string | null,
/**
 * Someone has deleted its directory.
 */
missing: boolean, removed: boolean, path: string, branch: string, base: string, repository: string, };

export type MergeChanges = { sessionId: SessionId, message?: string | null,
/**
 * The `id` of a preview. If the changes are now others, nothing is merged.
 */
reviewed?: string | null, };

export type MergePreview = { base: string,
/**
 * Stands for these very changes.
 */
id: string,
/**
 * What would stop the merge.
 */
obstacle?: string | null, };

/**
 * A `_meta` that holds acpd's own fields.
 */
export type Meta<T> = { acpd: T, };

export type ModeChanged = { previous: string, next: string, persisted: boolean, };

export type ModelSwitchFailed = { requestedModelId: string, error: string, };

export type ModelSwitched = { modelId: string, };

export type MoveQueuedFirst = { sessionId: SessionId, promptId: PromptId, };

export type NewShare = { share: Share, url: string, };

/**
 * Carries an event that ACP has no message for, or a notice to one reader.
 */
export type Notify = { sessionId: SessionId, kind: string, data: unknown, promptId?: PromptId | null, originatorClientId?: ClientId | null, _meta?: Record<string, unknown>, };

/**
 * A request from the agent that waits for a person.
 */
export type OpenRequest = {
/**
 * A vote names the request by this.
 */
requestId: BallotId,
/**
 * The event that announced it.
 */
eventId: number,
/**
 * What is asked.
 */
kind: Question,
/**
 * The agent's params, with `sessionId` only if a subagent asks.
 */
params: acp.RequestParams,
/**
 * The prompt whose turn raised it.
 */
promptId: PromptId | null,
/**
 * Milliseconds since 1970.
 */
createdAt: number,
/**
 * Under consensus, the data of a `permission_partial_vote` event.
 */
standing: Standing | null,
/**
 * How it stands for the caller who asked. A view that is made for nobody has none.
 */
voting?: Voting | null, };

/**
 * What was chosen. The content of a form may be a secret, so it is never part of this.
 */
export type Outcome = PermissionOutcome | { action: string, };

/**
 * A client that is reading the session, or holds an id in it.
 */
export type Participant = {
/**
 * The client id that they act under.
 */
clientId: ClientId | null,
/**
 * The name of their token.
 */
name: string | null,
/**
 * What to call them: their name, or else how they were let in, such as `the owner`.
 */
label: string,
/**
 * The role of their token.
 */
role: Role, };

export type Patch = { patch: string,
/**
 * The exact bytes, if they are not UTF-8. `patch` is then only for reading.
 */
base64?: string | null, };

/**
 * A prompt that has not ended.
 */
export type PendingPrompt = {
/**
 * Each event of its turn names it.
 */
promptId: PromptId,
/**
 * The start of its text.
 */
text: string,
/**
 * Milliseconds since 1970.
 */
queuedAt: number,
/**
 * Its turn has begun, or it has joined the running one.
 */
running: boolean,
/**
 * It has joined the running turn, or waits for the agent to take it in.
 */
steers: boolean,
/**
 * The caller may change its text.
 */
mayEdit: boolean,
/**
 * The time that its sender chose, until that comes.
 */
notBefore?: number | null,
/**
 * When it goes on, if it is held for a usage limit.
 */
heldUntil?: number | null,
/**
 * The client id that they acted under.
 */
clientId?: ClientId | null,
/**
 * The name of the token.
 */
name?: string | null, };

export type PermissionOutcome = { "outcome": "selected", optionId: string, } | { "outcome": "cancelled" };

export type PermissionResolved = Decision;

/**
 * Who decides a permission request.
 */
export type Policy = "first-responder" | "designated" | "consensus" | "local-only";

export type PromptCancelled = { reason?: string | null, };

/**
 * Names a prompt, and so its turn.
 */
export type PromptId = string;

/**
 * In `session/prompt`.
 */
export type PromptMeta = { idempotencyKey?: string | null, delivery?: Delivery | null, notBefore?: number | null, resumeAfterLimit?: boolean | null, };

export type PromptQueued = { promptId: PromptId, text: string, queuedAt: number, notBefore?: number | null, _meta: Meta<Authorship>, };

export type PruneWorktrees = Record<symbol, never>;

/**
 * What the agent asks a person.
 */
export type Question = "permission" | "elicitation";

export type QuestionResolved = Decision;

/**
 * How a prompt left the queue.
 */
export type QueueExit = "completed" | "removed";

/**
 * A waiting prompt has another text, place or time.
 */
export type QueuedPromptChanged = { promptId: PromptId, text: string, };

export type QueuedPromptDone = { promptId: PromptId, state: QueueExit, };

export type QueuedPromptStarted = { promptId: PromptId, text: string, };

export type QueuedText = { text: string, };

/**
 * What the agent was told of the history that it does not remember.
 */
export type RecapSent = { text: string, };

export type RecordedTurn = { undone: boolean, dropped: boolean, turn: number, files: number, added: number, removed: number, };

export type RedoChanges = { sessionId: SessionId, force?: boolean | null, };

export type RemoveQueued = { sessionId: SessionId, promptId: PromptId, };

/**
 * The field that every event about a request has. In `permission_request` and `elicitation_request`, the others are
 * the agent's params.
 */
export type RequestRef = { requestId: BallotId, };

/**
 * In `session/resume` and `session/load`.
 */
export type ResumeMeta = { afterEventId?: number | null, epoch?: string | null, reopen?: boolean | null, };

export type ResyncRequired = { reason: string, lastDeliveredId: number, earliestAvailableId: number, };

export type RevokeShare = { sessionId: SessionId, shareId: string, };

/**
 * Each role may do all that the roles before it may.
 */
export type Role = "viewer" | "approver" | "operator" | "admin";

export type SandboxStatus = {
/**
 * Every session is confined.
 */
imposed: boolean,
/**
 * Why no session can be confined, and the remedy.
 */
failure: string | null, };

/**
 * The params of `_acpd/search`.
 */
export type Search = {
/**
 * Words in any order, and phrases in quotes.
 */
query: string,
/**
 * Only in this agent's sessions.
 */
agent?: string | null,
/**
 * Only in sessions in this directory or below it.
 */
cwd?: string | null,
/**
 * 20 by default, and 1,000 at most. 0 means the most.
 */
limit?: number | null, };

export type SessionChanged = { session: Summary, };

export type SessionClosed = { reason: CloseReason, closedBy?: ClientId | null, };

export type SessionCreated = { session: Summary, };

export type SessionDeleted = { id: SessionId, host?: string | null, };

export type SessionDetails = { session: Summary, titleSource: TitleSource | null, promptCount: number, prompts: Array<PendingPrompt>, requests: Array<OpenRequest>, epoch: string, lastEventId: number, modes?: acp.Modes, models?: acp.Models, configOptions?: Array<acp.ConfigOption>, };

export type SessionDied = { reason: string, };

/**
 * Names a session to acpd's clients. It never changes.
 */
export type SessionId = string;

export type SessionList = { sessions: Array<Summary>, nextCursor: string | null, };

/**
 * In `session/new` and `session/fork`, and in a load or a resume that imports a session.
 */
export type SetupMeta = { agent?: string | null, idempotencyKey?: string | null, draft?: boolean | null, worktree?: WorktreeRequest | null, sandbox?: boolean | null, unattended?: boolean | null, };

/**
 * In the result of new, load, resume and fork.
 */
export type SetupResultMeta = { resyncRequired?: boolean, epoch: string, lastEventId: number, };

export type Share = { shareId: string, name: string, role: Role, sharedBy: string | null, createdAt: number, expiresAt: number, device: string | null, lastUsedAt: number | null, };

export type ShareList = { shares: Array<Share>, roles: Array<Role>, };

export type ShellCommand = { command: string, cwd: string, };

export type ShellEnded = { exitCode: number | null, signal: string | null, aborted: boolean, };

export type ShellOutput = { output: string, };

export type SlowClient = { queueSize: number, maxQueued: number, lastEventId: number, };

/**
 * The count so far, under consensus.
 */
export type Standing = { requestId: BallotId, votesReceived: number, votesNeeded: number, quorum: number, optionTallies: { [key in string]: number }, };

export type StartAgent = { agent?: string | null, cwd?: string | null, };

export type Status = { version: string, workspaces: Array<string>, policy: Policy, agents: Array<AgentStatus>, };

/**
 * The agent has taken a prompt into its running turn. Each list has one item, in the shape that Qwen's SDK reads.
 */
export type Steered = { promptId: PromptId, messageIds: Array<string>, messages: Array<string>, };

/**
 * A session's line in a list.
 */
export type Summary = {
/**
 * Its id.
 */
sessionId: SessionId,
/**
 * The name of its agent.
 */
agent: string,
/**
 * Its directory.
 */
cwd: string,
/**
 * The directories that its agent may use besides that one.
 */
additionalDirectories?: Array<string>,
/**
 * The name of the token that created it.
 */
owner: string | null,
/**
 * From a client, else from the agent, else the start of the first prompt.
 */
title: string | null,
/**
 * What it is doing.
 */
state: Activity,
/**
 * Lists leave it out by default.
 */
archived: boolean,
/**
 * Milliseconds since 1970.
 */
createdAt: number,
/**
 * When a prompt last came or ended, in milliseconds since 1970.
 */
updatedAt: number,
/**
 * Counting the running one and those held for a usage limit, but not those sent for later.
 */
pendingPrompts: number,
/**
 * How many prompts wait for a time that their senders chose.
 */
laterPrompts: number,
/**
 * When the prompts that are held for a usage limit go on, in milliseconds since 1970.
 */
heldUntil?: number | null,
/**
 * The session that it is a fork of.
 */
forkedFrom?: SessionId | null,
/**
 * The worktree that was made for it, and that its directory is in.
 */
worktree?: Worktree | null,
/**
 * Its agent, and all that acts for it, runs in a sandbox.
 */
sandbox?: boolean,
/**
 * acpd answers its requests, except those that a rule leaves to people.
 */
unattended?: boolean,
/**
 * The hosts that its sandbox has refused and nobody has allowed. A list leaves them out for a session that sleeps.
 */
refusedHosts?: Array<string>,
/**
 * How many requests wait for a person.
 */
openRequests: number,
/**
 * Their ids, oldest first.
 */
requestIds?: Array<BallotId>,
/**
 * Each once.
 */
participants: Array<Participant>,
/**
 * How many streams are following it.
 */
readers: number,
/**
 * How the last turn failed, if it did.
 */
failure: Failure | null,
/**
 * In a hub's list, the host that has it.
 */
host?: string | null,
/**
 * In a hub's list, its host is not connected, so this is what was last heard.
 */
offline?: boolean, };

export type TerminalExit = { terminalId: string, exitCode: number | null, signal: string | null, };

export type TerminalOutput = { terminalId: string, output: string, };

export type TitleChanged = { displayName: string, titleSource: TitleSource, };

/**
 * A title replaces only one from the same or an earlier source.
 */
export type TitleSource = "prompt" | "auto" | "manual";

/**
 * The size of what a turn changed.
 */
export type TurnChanges = { turn: number, files: number, added: number, removed: number, };

export type TurnComplete = { promptId: PromptId, stopReason: string, steered?: boolean, };

export type TurnError = { promptId: PromptId, message: string, code: string, usageLimit?: UsageLimit | null, steered?: boolean, };

/**
 * Why a request ended with no choice made.
 */
export type Unanswered = "aborted" | "withdrawn" | "timeout" | "turn_ended" | "agent_gone" | "unknown";

export type UndoChanges = { sessionId: SessionId, turn?: number | null, force?: boolean | null, };

/**
 * A host whose hits are missing.
 */
export type Unsearched = {
/**
 * Its name at the hub.
 */
host: string,
/**
 * It follows the name in a sentence, as `is offline` does.
 */
reason: string, };

/**
 * The agent's account may use its model no more for now.
 */
export type UsageLimit = {
/**
 * Milliseconds since 1970, if the agent has said when.
 */
resetsAt?: number | null, };

export type Vote = { sessionId: SessionId, requestId: BallotId, } & Record<string, unknown>;

export type VoteForbidden = { requestId: BallotId, reason: string,
/**
 * The client id that they acted under.
 */
clientId?: ClientId | null,
/**
 * The name of the token.
 */
name?: string | null, };

/**
 * In `session/permission`.
 */
export type VoteMeta = { message?: string | null, };

export type VoteRefused = { requestId: BallotId, message: string, code: string, };

export type VoteResult = { decided: boolean, };

export type VoteTooLate = { requestId: BallotId, outcome: Outcome, };

/**
 * What one caller may do about an open request, and who has voted.
 */
export type Voting = {
/**
 * Whether a vote from the caller would count now.
 */
mayVote: boolean,
/**
 * A sentence on who decides.
 */
whoDecides: string,
/**
 * The votes so far, under consensus.
 */
tally: Array<Agreement>, };

export type Warning = { code: string, message: string, };

export type WatchSessions = Record<symbol, never>;

export type Worktree = { path: string, branch: string, base: string, repository: string, };

export type WorktreeList = { worktrees: Array<ListedWorktree>, };

/**
 * In the `_meta.acpd` of `session/new` and `session/fork`.
 */
export type WorktreeRequest = { branch?: string | null, };
