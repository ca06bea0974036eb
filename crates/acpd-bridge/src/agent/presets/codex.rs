//! Codex, through its ACP adapter.

use super::known::Preset;
use acpd_wire::Object;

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
