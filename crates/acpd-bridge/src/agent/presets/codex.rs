//! Codex, through its ACP adapter.

use super::known::Preset;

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
