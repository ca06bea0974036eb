//! Codex, through its ACP adapter.

use super::known::Preset;
use acpd_wire::Object;
use acpd_wire::plain::notice;

pub(super) const PRESET: Preset = Preset {
    name: "codex",
    program: "codex-acp",
    arguments: &[],
    packages: &["@agentclientprotocol/codex-acp", "@zed-industries/codex-acp"],
    agent_info: None,
    asking_modes: &["read-only"],
    sign_in_hint: "On the daemon's machine, run `codex login`.",
    env: |_, _| Vec::new(),
    own_mode: |spec| spec.variable("INITIAL_AGENT_MODE"),
};

/// When its model fails, it says so only in its thread's status, and then ends the turn normally.
pub(super) fn reports_failure(update: &Object) -> Option<bool> {
    Some(update.child("_meta").child("codex").child("threadStatus").string("type")? == "systemError")
}

/// It tells of a retry only in metadata, which no client shows.
pub(super) fn retry_notice(update: &Object) -> Option<Object> {
    let error = update.child("_meta").child("codex").child("error");
    let notice = notice("warning", &error.string("message").filter(|_| error.get("willRetry") == Some(true))?);
    Some(error.string("additionalDetails").into_iter().fold(notice, |notice, cause| notice.with("description", cause)))
}
