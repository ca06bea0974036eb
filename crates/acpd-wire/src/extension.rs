//! acpd's own methods and notifications. `docs/extensions.md` says what each one does.
//!
//! A method is the type of its params, and [`Method`] ties its name and its result to that type. A reader ignores the
//! fields that it does not know.

#![allow(missing_docs, reason = "docs/extensions.md describes each field")]

use crate::changes::{
    ChangeList, CommitChanges, Committed, FilesRestored, GetDiff, ListChanges, ListWorktrees, MergeChanges, Patch,
    PruneWorktrees, RedoChanges, UndoChanges, WorktreeList,
};
use crate::event::EventData;
use crate::search::{Found, Search};
use crate::{AgentStatus, BallotId, ClientId, Json, Message, Object, OpenRequest, PendingPrompt, Policy, PromptId};
use crate::{Role, SessionId, Summary, TitleSource};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

/// Every method and notification of acpd's own namespace begins with this.
pub const PREFIX: &str = "_acpd/";

/// The params of a request.
pub trait Method: Serialize + DeserializeOwned {
    const NAME: &'static str;
    type Result: Serialize + DeserializeOwned;
}

/// The params of a notification.
pub trait Notification: Serialize + DeserializeOwned {
    const NAME: &'static str;

    fn to_message(&self) -> Message {
        Message::notification(Self::NAME, Json::of(self))
    }

    /// Gives `None` for any other message.
    fn from_message(message: &Message) -> Option<Self> {
        match message {
            Message::Notification { method, params } if method == Self::NAME => params.parse().ok(),
            _ => None,
        }
    }
}

macro_rules! methods {
    ($($name:literal, $params:ident -> $result:ty;)*) => {
        $(impl Method for $params {
            const NAME: &'static str = $name;
            type Result = $result;
        })*

        /// The name of each method.
        pub const METHODS: &[&str] = &[$($name),*];

        #[cfg(test)]
        pub(crate) fn describe_methods(types: &mut crate::declarations::Types) -> Vec<(&'static str, String)> {
            vec![$(($name, format!("{{ params: {}; result: {} }}", types.add::<$params>(), types.add::<$result>())),)*]
        }
    };
}

macro_rules! notifications {
    ($($name:expr, $params:ident;)*) => {
        $(impl Notification for $params {
            const NAME: &'static str = $name;
        })*

        #[cfg(test)]
        pub(crate) fn describe_notifications(types: &mut crate::declarations::Types) -> Vec<(&'static str, String)> {
            vec![$(($name, types.add::<$params>()),)*]
        }
    };
}

methods! {
    "_acpd/status", GetStatus -> Status;
    "_acpd/agent/start", StartAgent -> Object;
    "_acpd/agent/sessions", ListAgentSessions -> AgentSessions;
    "_acpd/session/list", ListSessions -> SessionList;
    "_acpd/session/watch", WatchSessions -> Empty;
    "_acpd/session/get", GetSession -> SessionDetails;
    "_acpd/session/history", GetHistory -> HistoryPage;
    "_acpd/session/cancel", CancelPrompt -> CancelResult;
    "_acpd/session/end", EndSession -> Empty;
    "_acpd/network/allow", AllowNetwork -> Empty;
    "_acpd/sandbox/status", GetSandboxStatus -> SandboxStatus;
    "_acpd/search", Search -> Found;
    "_acpd/queue/get", GetQueued -> QueuedText;
    "_acpd/queue/edit", EditQueued -> Empty;
    "_acpd/queue/first", MoveQueuedFirst -> Empty;
    "_acpd/queue/remove", RemoveQueued -> Empty;
    "_acpd/changes/list", ListChanges -> ChangeList;
    "_acpd/changes/diff", GetDiff -> Patch;
    "_acpd/changes/undo", UndoChanges -> FilesRestored;
    "_acpd/changes/redo", RedoChanges -> FilesRestored;
    "_acpd/changes/commit", CommitChanges -> Committed;
    "_acpd/changes/merge", MergeChanges -> Committed;
    "_acpd/worktree/list", ListWorktrees -> WorktreeList;
    "_acpd/worktree/prune", PruneWorktrees -> WorktreeList;
    "_acpd/share/create", CreateShare -> NewShare;
    "_acpd/share/list", ListShares -> ShareList;
    "_acpd/share/revoke", RevokeShare -> Empty;
    "session/permission", Vote -> VoteResult;
}

notifications! {
    "_acpd/session/created", SessionCreated;
    "_acpd/session/changed", SessionChanged;
    "_acpd/session/deleted", SessionDeleted;
    "_acpd/session/missed", ChangesMissed;
    crate::method::NOTIFY, Notify;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Empty {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct GetStatus {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct GetSandboxStatus {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SandboxStatus {
    /// Every session is confined.
    pub imposed: bool,
    /// Why no session can be confined, and the remedy.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct AllowNetwork {
    pub session_id: SessionId,
    pub host: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Status {
    pub version: String,
    pub workspaces: Vec<PathBuf>,
    pub policy: Policy,
    pub agents: Vec<AgentStatus>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct StartAgent {
    pub agent: Option<String>,
    pub cwd: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct ListAgentSessions {
    pub agent: Option<String>,
    pub cwd: Option<PathBuf>,
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct AgentSessions {
    #[cfg_attr(test, ts(type = "Array<acp.SessionInfo>"))]
    pub sessions: Vec<Object>,
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct ListSessions {
    pub agent: Option<String>,
    pub cwd: Option<PathBuf>,
    pub title: Option<String>,
    pub id_prefix: Option<String>,
    pub archived: Option<bool>,
    pub cursor: Option<String>,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct SessionList {
    pub sessions: Vec<Summary>,
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct WatchSessions {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct GetSession {
    pub session_id: SessionId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct SessionDetails {
    pub session: Summary,
    pub title_source: Option<TitleSource>,
    pub prompt_count: u64,
    pub prompts: Vec<PendingPrompt>,
    pub requests: Vec<OpenRequest>,
    pub epoch: String,
    pub last_event_id: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional, type = "acp.Modes"))]
    pub modes: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional, type = "acp.Models"))]
    pub models: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional, type = "Array<acp.ConfigOption>"))]
    pub config_options: Option<Json>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct GetHistory {
    pub session_id: SessionId,
    pub until: Option<u64>,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HistoryPage {
    pub entries: Vec<HistoryEntry>,
    pub after: u64,
    pub until: u64,
    pub epoch: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    pub id: u64,
    pub at: u64,
    pub kind: String,
    pub data: Json,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt_id: Option<PromptId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub originator_client_id: Option<ClientId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra: Option<Object>,
}

/// With neither an id nor a key, it cancels the running turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct CancelPrompt {
    pub session_id: SessionId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt_id: Option<PromptId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CancelResult {
    pub cancelled: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct EndSession {
    pub session_id: SessionId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct GetQueued {
    pub session_id: SessionId,
    pub prompt_id: PromptId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct QueuedText {
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct EditQueued {
    pub session_id: SessionId,
    pub prompt_id: PromptId,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct MoveQueuedFirst {
    pub session_id: SessionId,
    pub prompt_id: PromptId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct RemoveQueued {
    pub session_id: SessionId,
    pub prompt_id: PromptId,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct CreateShare {
    pub session_id: SessionId,
    pub role: Option<Role>,
    pub expires_in_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct NewShare {
    pub share: Share,
    pub url: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Share {
    pub share_id: String,
    pub name: String,
    pub role: Role,
    pub shared_by: Option<String>,
    pub created_at: u64,
    pub expires_at: u64,
    pub device: Option<String>,
    pub last_used_at: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ListShares {
    pub session_id: SessionId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ShareList {
    pub shares: Vec<Share>,
    pub roles: Vec<Role>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct RevokeShare {
    pub session_id: SessionId,
    pub share_id: String,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Vote {
    pub session_id: SessionId,
    pub request_id: BallotId,
    /// All other params are the result that the agent gets.
    #[serde(flatten)]
    pub answer: Object,
}

// Serde cannot read raw JSON under `flatten`.
impl<'de> Deserialize<'de> for Vote {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut answer = Object::deserialize(deserializer)?;
        let mut take = |key| {
            let id = answer.remove(key).ok_or_else(|| D::Error::missing_field(key))?;
            id.parse::<String>().map_err(|cause| D::Error::custom(format_args!("`{key}` is wrong: {cause}")))
        };
        Ok(Vote { session_id: take("sessionId")?.into(), request_id: take("requestId")?.into(), answer })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct VoteResult {
    pub decided: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SessionCreated {
    pub session: Arc<Summary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SessionChanged {
    pub session: Arc<Summary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SessionDeleted {
    pub id: SessionId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ChangesMissed {}

/// Carries an event that ACP has no message for, or a notice to one reader.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Notify {
    pub session_id: SessionId,
    pub kind: String,
    pub data: Json,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt_id: Option<PromptId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub originator_client_id: Option<ClientId>,
    #[serde(rename = "_meta", default, skip_serializing_if = "Object::is_empty")]
    pub meta: Object,
}

impl Notify {
    /// The data gets the session's id too, because Qwen's clients look for it there.
    pub fn new(session_id: &SessionId, kind: &str, data: Object) -> Self {
        Notify {
            session_id: session_id.clone(),
            kind: kind.into(),
            data: data.with("sessionId", session_id).into(),
            prompt_id: None,
            originator_client_id: None,
            meta: Object::default(),
        }
    }

    /// Makes one that is not from the log.
    pub fn of<T: EventData>(session_id: &SessionId, data: &T) -> Self {
        Notify::new(session_id, T::KIND, Json::of(data).fields())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vote_keeps_its_answer_as_it_was_written() {
        let text = r#"{"sessionId":"s","requestId":"r","action":"accept","content":{"n":1.50},"new":[]}"#;
        let vote: Vote = serde_json::from_str(text).unwrap();
        assert_eq!(vote.answer.to_string(), r#"{"action":"accept","content":{"n":1.50},"new":[]}"#);
        assert_eq!(Json::of(&vote).text(), text);
    }

    #[test]
    fn a_page_of_history_may_have_unknown_events_and_fields() {
        let entry = r#"{"id":1,"at":2,"kind":"new_kind","data":{"n":1.50},"newField":0}"#;
        let text = format!(r#"{{"entries":[{entry}],"after":0,"until":1,"epoch":"e","newField":0}}"#);
        assert_eq!(serde_json::from_str::<HistoryPage>(&text).unwrap().entries[0].data.text(), r#"{"n":1.50}"#);
    }
}
