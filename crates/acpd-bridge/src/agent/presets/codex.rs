//! Codex, through its ACP adapter.

use super::AgentSpec;
use super::known::Preset;
use super::needs::Needs;
use acpd_wire::Object;
use acpd_wire::plain::notice;
use std::path::Path;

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
    needs,
    idle_hosts: "ab.chatgpt.com",
};

pub(super) const FULL_ACCESS: &str = "agent-full-access";

fn needs(spec: &AgentSpec, _: &Path, needs: &mut Needs) {
    let home = needs.state(spec, "CODEX_HOME", "~/.codex");
    needs.settings(&home, "config.toml hooks.json AGENTS.md AGENTS.override.md agents prompts rules skills");
    needs.settings(&spec.expanded("~"), ".agents/skills");
    needs.follow(&home.join("config.toml"));
    needs.logins.push(home.join("auth.json"));
    needs.records(home.join("sessions"));
    needs.nests = true;
    needs.inherit("CODEX_* OPENAI_* INITIAL_AGENT_MODE NO_BROWSER");
    needs.reach("api.openai.com auth.openai.com chatgpt.com");
}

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
