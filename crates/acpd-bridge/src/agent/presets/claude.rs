//! Claude Code, through its ACP adapter.

use super::known::Preset;

pub(super) const PRESET: Preset = Preset {
    name: "claude",
    program: "claude-agent-acp",
    arguments: &[],
    packages: &[
        "@agentclientprotocol/claude-agent-acp",
        "@zed-industries/claude-agent-acp",
        "@zed-industries/claude-code-acp",
    ],
    agent_info: None,
    asking_modes: &["default", "plan", "dontAsk"],
    sign_in_hint: "On the daemon's machine, run `claude` and then `/login`, or start acpd with ANTHROPIC_API_KEY set.",
    env: |_, _| Vec::new(),
    own_mode: |_| None,
};
