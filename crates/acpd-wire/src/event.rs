//! The data of acpd's own events, as it is logged and sent. `docs/extensions.md` says when each one happens.

#![allow(missing_docs, reason = "docs/extensions.md describes each field")]

use crate::changes::{FilesRestored, TurnChanges};
use crate::{BallotId, ClientId, Json, PromptId, RpcError, RpcResult, Sender, TitleSource, UsageLimit};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The data of one kind of event.
pub trait EventData: Serialize + DeserializeOwned {
    /// The event's `kind`.
    const KIND: &'static str;
}

macro_rules! events {
    ($($constant:ident = $kind:literal $(, $data:ident)?;)*) => {
        /// The kinds of event. Those with no type here carry what the agent said.
        pub mod kind {
            $(pub const $constant: &str = $kind;)*
        }

        $($(impl EventData for $data {
            const KIND: &'static str = kind::$constant;
        })?)*

        /// The data of any event that has a type here.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum OwnEvent {
            $($($data($data),)?)*
        }

        impl OwnEvent {
            /// Gives `None` for a kind that has no type here, without a look at `data`, and for data that does not fit.
            pub fn parse(kind: &str, data: &str) -> Option<Self> {
                match kind {
                    $($($data::KIND => serde_json::from_str(data).ok().map(OwnEvent::$data),)?)*
                    _ => None,
                }
            }
        }

        #[cfg(test)]
        pub(crate) fn describe_events(types: &mut crate::declarations::Types) -> Vec<(&'static str, String)> {
            vec![$($(($data::KIND, types.add::<$data>()),)?)*]
        }
    };
}

events! {
    UPDATE = "session_update";
    PERMISSION_REQUEST = "permission_request";
    QUESTION = "elicitation_request";
    TURN_COMPLETE = "turn_complete", TurnComplete;
    TURN_ERROR = "turn_error", TurnError;
    PROMPT_CANCELLED = "prompt_cancelled", PromptCancelled;
    PROMPT_QUEUED = "pending_prompt_added", PromptQueued;
    QUEUED_PROMPT_STARTED = "pending_prompt_started", QueuedPromptStarted;
    QUEUED_PROMPT_DONE = "pending_prompt_completed", QueuedPromptDone;
    QUEUED_PROMPT_CHANGED = "pending_prompt_changed", QueuedPromptChanged;
    STEERED = "mid_turn_message_injected", Steered;
    RECAP_SENT = "recap_sent", RecapSent;
    TURN_CHANGES = "turn_changes", TurnChanges;
    FILES_RESTORED = "files_restored", FilesRestored;
    PERMISSION_RESOLVED = "permission_resolved", PermissionResolved;
    PERMISSION_ALREADY_RESOLVED = "permission_already_resolved", VoteTooLate;
    PERMISSION_PARTIAL_VOTE = "permission_partial_vote", Standing;
    PERMISSION_FORBIDDEN = "permission_forbidden", VoteForbidden;
    QUESTION_RESOLVED = "elicitation_resolved", QuestionResolved;
    MODE_CHANGED = "approval_mode_changed", ModeChanged;
    MODEL_SWITCHED = "model_switched", ModelSwitched;
    MODEL_SWITCH_FAILED = "model_switch_failed", ModelSwitchFailed;
    TITLE_CHANGED = "session_metadata_updated", TitleChanged;
    SHELL_COMMAND = "user_shell_command", ShellCommand;
    SHELL_OUTPUT = "user_shell_output", ShellOutput;
    SHELL_RESULT = "user_shell_result", ShellEnded;
    TERMINAL_OUTPUT = "terminal_output", TerminalOutput;
    TERMINAL_EXIT = "terminal_exit", TerminalExit;
    AGENT_NOTIFICATION = "agent_notification", AgentNotification;
    WARNING = "session_warning", Warning;
    CLOSED = "session_closed", SessionClosed;
    DIED = "session_died", SessionDied;
    // These three go to one reader, and are never logged.
    RESYNC_REQUIRED = "state_resync_required", ResyncRequired;
    SLOW_CLIENT = "slow_client_warning", SlowClient;
    VOTE_REFUSED = "vote_refused", VoteRefused;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct TurnComplete {
    pub prompt_id: PromptId,
    pub stop_reason: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub steered: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    pub prompt_id: PromptId,
    pub message: String,
    pub code: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage_limit: Option<UsageLimit>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub steered: bool,
}

/// The `extra` of a turn's end: the answer to its `session/prompt`, and what lets its sender recognise it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptAnswer {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<RpcError>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl PromptAnswer {
    /// The response to the prompt. `end` is the event's data, unless the turn failed.
    pub fn into_outcome(self, end: Option<TurnComplete>) -> RpcResult {
        let result = self.result.unwrap_or_default().fields().with("stopReason", end.map(|end| end.stop_reason));
        self.error.map_or_else(|| Ok(result.into()), Err)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PromptCancelled {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A `_meta` that holds acpd's own fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Meta<T> {
    pub acpd: T,
}

/// Whose prompt it is. It lets a client that reconnected know its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Authorship {
    #[serde(flatten)]
    pub sender: Sender,
    pub prompt_id: PromptId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
}

/// The `extra` of a prompt's echo.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EchoExtra {
    #[serde(rename = "_meta")]
    pub meta: Meta<Authorship>,
}

/// The update that shows one block of a prompt to the session's other clients.
pub fn prompt_echo(block: &Json, at_ms: u64) -> Json {
    let echo = crate::Object::default().with("sessionUpdate", "user_message_chunk").with("content", block);
    echo.with("_meta", serde_json::json!({"serverTimestamp": at_ms, "source": "bridge-echo"})).into()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct PromptQueued {
    pub prompt_id: PromptId,
    pub text: String,
    pub queued_at: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<u64>,
    #[serde(rename = "_meta")]
    pub meta: Meta<Authorship>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct QueuedPromptStarted {
    pub prompt_id: PromptId,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct QueuedPromptDone {
    pub prompt_id: PromptId,
    pub state: QueueExit,
}

/// A waiting prompt has another text, place or time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct QueuedPromptChanged {
    pub prompt_id: PromptId,
    pub text: String,
}

/// The agent has taken a prompt into its running turn. Each list has one item, in the shape that Qwen's SDK reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Steered {
    pub prompt_id: PromptId,
    pub message_ids: Vec<String>,
    pub messages: Vec<String>,
}

/// What the agent was told of the history that it does not remember.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RecapSent {
    pub text: String,
}

/// How a prompt left the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum QueueExit {
    /// It ran, and its turn has ended.
    Completed,
    /// It never ran.
    Removed,
}

/// What was chosen. The content of a form may be a secret, so it is never part of this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(untagged)]
pub enum Outcome {
    Permission(PermissionOutcome),
    Elicitation { action: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "outcome", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum PermissionOutcome {
    Selected { option_id: String },
    Cancelled,
}

/// How a request was settled: by a voter, by a rule, or for another reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Unanswered>,
    pub request_id: BallotId,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub voter_client_id: Option<ClientId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub voter_name: Option<String>,
    /// What to call each of those whose votes decided it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(optional, as = "Option<Vec<String>>"))]
    pub voters: Vec<String>,
    /// The start of the request's title.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The start of the chosen option's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub option_name: Option<String>,
}

/// Why a request ended with no choice made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Unanswered {
    Aborted,
    Withdrawn,
    Timeout,
    TurnEnded,
    AgentGone,
    /// A later version gave a reason that this one does not know. It is never written.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PermissionResolved(pub Decision);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct QuestionResolved(pub Decision);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct VoteTooLate {
    pub request_id: BallotId,
    pub outcome: Outcome,
}

/// The count so far, under consensus.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub request_id: BallotId,
    pub votes_received: usize,
    pub votes_needed: usize,
    pub quorum: usize,
    pub option_tallies: BTreeMap<String, usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct VoteForbidden {
    #[serde(flatten)]
    pub voter: Sender,
    pub request_id: BallotId,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ModeChanged {
    pub previous: String,
    pub next: String,
    pub persisted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ModelSwitched {
    pub model_id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ModelSwitchFailed {
    pub requested_model_id: String,
    pub error: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct TitleChanged {
    pub display_name: String,
    pub title_source: TitleSource,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ShellCommand {
    pub command: String,
    pub cwd: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ShellOutput {
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ShellEnded {
    pub exit_code: Option<i32>,
    pub signal: Option<String>,
    pub aborted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct TerminalOutput {
    pub terminal_id: String,
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct TerminalExit {
    pub terminal_id: String,
    pub exit_code: Option<i32>,
    pub signal: Option<String>,
}

/// A notification from the agent that acpd does not know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct AgentNotification {
    pub method: String,
    pub params: Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Warning {
    pub code: String,
    pub message: String,
}

impl Warning {
    /// The code of the warning that marks damage to a log.
    pub const LOG_DAMAGED: &str = "log_damaged";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct SessionClosed {
    pub reason: CloseReason,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed_by: Option<ClientId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum CloseReason {
    ClientClose,
    Archived,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SessionDied {
    pub reason: String,
}

/// The field that every event about a prompt has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptRef {
    pub prompt_id: PromptId,
}

/// The field that every event about a request has. In `permission_request` and `elicitation_request`, the others are
/// the agent's params.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct RequestRef {
    pub request_id: BallotId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ResyncRequired {
    pub reason: String,
    pub last_delivered_id: u64,
    pub earliest_available_id: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct SlowClient {
    pub queue_size: u64,
    pub max_queued: u64,
    pub last_event_id: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct VoteRefused {
    pub request_id: BallotId,
    pub message: String,
    pub code: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_field_is_ignored_and_an_unknown_kind_is_no_error() {
        let data = r#"{"promptId":"p","stopReason":"end_turn","newField":{}}"#;
        let end = TurnComplete { prompt_id: "p".into(), stop_reason: "end_turn".into(), steered: false };
        assert_eq!(OwnEvent::parse(kind::TURN_COMPLETE, data), Some(OwnEvent::TurnComplete(end)));
        assert_eq!(OwnEvent::parse("new_kind", data), None);
    }
}
