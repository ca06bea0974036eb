//! acpd's fields in the `_meta.acpd` of ACP's own messages. `docs/extensions.md` says what each one means.

#![allow(missing_docs, reason = "docs/extensions.md describes each field")]

use crate::{Activity, BallotId, ClientId, Json, Object, Policy, Role};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The `_meta.acpd` of params or of a result.
pub fn fields(message: &Object) -> Object {
    message.child("_meta").child("acpd")
}

/// The `_meta.acpd` as `T`; `None` if it is absent or does not fit.
pub fn read<T: DeserializeOwned>(message: &Object) -> Option<T> {
    message.child("_meta").get("acpd")
}

/// Adds the fields of `meta` to `_meta.acpd`, and keeps the others.
pub fn write(message: &mut Object, meta: &impl Serialize) {
    let mut merged = fields(message);
    merged.extend(&Json::of(meta).fields());
    message.set_path(&["_meta", "acpd"], merged);
}

/// The message with no `_meta.acpd`, as an agent is to get it.
pub fn without_own(mut message: Object) -> Object {
    let mut meta = message.child("_meta");
    if meta.remove("acpd").is_some() {
        message.set("_meta", meta);
    }
    message
}

/// The open request that a `session/request_permission` or an `elicitation/create` with these params shows.
pub fn ballot(params: &Object) -> Option<BallotId> {
    params.child("_meta").child("qwen").get("requestId")
}

/// Why a turn with this result ended. An agent ends one normally even if a hook has blocked its prompt.
pub fn stop_reason(result: &Object) -> String {
    match result.string("stopReason").filter(|reason| reason != "end_turn") {
        Some(reason) => reason,
        None if read::<PromptResultMeta>(result).is_some_and(|meta| meta.blocked) => "refusal".into(),
        None => "end_turn".into(),
    }
}

/// Begins the text of a piece of the reply that repeats a `session_warning`, for clients that show no warnings.
pub const WARNING_MARK: &str = "[acpd] ";

/// The update that repeats a warning in that way.
pub fn warning_as_reply(code: &str, message: &str) -> crate::Json {
    let content = serde_json::json!({"type": "text", "text": format!("{WARNING_MARK}{message}\n\n")});
    let meta = serde_json::json!({"acpd": {"warning": code}});
    serde_json::json!({"sessionUpdate": "agent_message_chunk", "content": content, "_meta": meta}).into()
}

/// In `initialize`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct InitializeMeta {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_for_agent: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub echo_prompts: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lean_commands: Option<bool>,
}

/// In the result of `initialize`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct InitializeResultMeta {
    pub version: String,
    pub client_id: Option<ClientId>,
    pub role: Role,
    pub policy: Policy,
    #[serde(flatten)]
    pub connection: ConnectionMeta,
}

/// The part of [`InitializeResultMeta`] that a reconnecting client needs. It can be read alone, so that a role or a
/// policy which that client does not know cannot hide it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ConnectionMeta {
    pub name: Option<String>,
    pub max_message_bytes: Option<usize>,
}

/// In `session/prompt`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct PromptMeta {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Delivery>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume_after_limit: Option<bool>,
}

/// What a prompt does if a turn is running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum Delivery {
    /// It waits behind the other prompts.
    #[default]
    Queue,
    /// It joins that turn, or else runs next.
    Steer,
    /// It cancels that turn, and runs next.
    Interrupt,
}

/// In `session/permission`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
pub struct VoteMeta {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// In the result of `session/prompt`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PromptResultMeta {
    pub blocked: bool,
}

/// In `session/new` and `session/fork`, and in a load or a resume that imports a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct SetupMeta {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<crate::changes::WorktreeRequest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unattended: Option<bool>,
}

/// In `session/resume` and `session/load`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct ResumeMeta {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_event_id: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reopen: Option<bool>,
}

/// In the result of new, load, resume and fork.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct SetupResultMeta {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resync_required: bool,
    pub epoch: String,
    pub last_event_id: u64,
}

/// In the result of `session/status`, and with `agent` in each session of `session/list`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct StateMeta {
    pub state: Activity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writing_keeps_the_fields_that_were_there() {
        let mut params: Object = serde_json::from_str(r#"{"_meta":{"other":1.50,"acpd":{"new":true}}}"#).unwrap();
        write(&mut params, &ResumeMeta { reopen: Some(false), ..ResumeMeta::default() });
        assert_eq!(params.to_string(), r#"{"_meta":{"other":1.50,"acpd":{"new":true,"reopen":false}}}"#);
        assert_eq!(read::<ResumeMeta>(&params).unwrap().reopen, Some(false));
    }
}
