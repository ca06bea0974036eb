//! Claude Code, through its ACP adapter.

use super::AgentSpec;
use super::known::{Aside, Preset};
use super::needs::{Needs, project_name};
use acpd_process::sandbox::Access;
use acpd_wire::plain::notice;
use acpd_wire::{Json, Object};
use serde_json::{Value, json};
use std::path::Path;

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
    needs,
    idle_hosts: "statsig.anthropic.com *.datadoghq.com *.sentry.io cdn.growthbook.io downloads.claude.ai",
};

fn needs(spec: &AgentSpec, cwd: &Path, needs: &mut Needs) {
    let home = needs.state(spec, "CLAUDE_CONFIG_DIR", "~/.claude");
    needs.settings(
        &home,
        "settings.json CLAUDE.md .claude.json agents commands hooks output-styles plugins rules skills",
    );
    needs.settings(&spec.expanded("~"), ".claude.json");
    let repository = acpd_git::Checkout::find(cwd).map(|checkout| checkout.repository().to_owned());
    let is_own = |project: &str| cwd.starts_with(project) || repository.iter().any(|it| it.starts_with(project));
    for (_, text) in needs.files.iter_mut().filter(|(path, _)| path.ends_with(".claude.json")) {
        // It has every project's history and MCP servers, with their keys.
        let mut state: Value = serde_json::from_str(text).unwrap_or_else(|_| json!({}));
        state
            .get_mut("projects")
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|all| all.retain(|it, _| is_own(it)));
        *text = state.to_string();
    }
    needs.follow(&home.join("settings.json"));
    needs.logins.push(home.join(".credentials.json"));
    let project = home.join("projects").join(project_name(cwd));
    needs.records(project.clone());
    // It writes its notes without asking, so a link among them would lead an unconfined start anywhere.
    needs.places.push((project.join("memory"), Access::Guarded));
    needs
        .inherit("ANTHROPIC_* CLAUDE_* DISABLE_* MAX_THINKING_TOKENS MAX_MCP_OUTPUT_TOKENS MCP_TIMEOUT API_TIMEOUT_MS");
    needs.inherit("BASH_DEFAULT_TIMEOUT_MS BASH_MAX_TIMEOUT_MS");
    needs.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    needs.reach("api.anthropic.com console.anthropic.com platform.claude.com");
    if spec.variable("CLAUDE_CODE_USE_BEDROCK").is_some() {
        let region = spec.variable("AWS_REGION").unwrap_or("us-east-1".into());
        needs.inherit("AWS_REGION AWS_BEARER_TOKEN_BEDROCK");
        needs.reach(&format!("bedrock-runtime.{region}.amazonaws.com bedrock.{region}.amazonaws.com"));
    }
    if spec.variable("CLAUDE_CODE_USE_VERTEX").is_some() {
        needs.inherit("CLOUD_ML_REGION VERTEX_REGION_*");
        super::gemini::reach_vertex(spec.variable("CLOUD_ML_REGION"), needs);
    }
}

const RAW_MESSAGES: &str = "emitRawSDKMessages";

fn asks_for_raw_messages(setup: &Object) -> bool {
    setup.child("_meta").child("claudeCode").raw(RAW_MESSAGES).is_some()
}

/// In ACP's own terms it tells neither of retries nor of a hook that blocks a prompt, so its SDK's messages about
/// those are asked for. A client that asks for such messages itself gets them instead.
pub(super) fn with_asides(setup: Json) -> Json {
    let mut fields = setup.fields();
    if !asks_for_raw_messages(&fields) {
        let wanted = ["api_retry", "informational"].map(|subtype| json!({"type": "system", "subtype": subtype}));
        fields.set_path(&["_meta", "claudeCode", RAW_MESSAGES], wanted);
    }
    fields.into()
}

pub(super) fn aside(method: &str, params: &Json, setup: &Object) -> Option<Aside> {
    if method != "_claude/sdkMessage" || asks_for_raw_messages(setup) {
        return None;
    }
    let message = params.fields().child("message");
    Some(match message.get("subtype") {
        Some("api_retry") => retry_notice(&message).map_or(Aside::Nothing, Aside::Notice),
        _ if message.get("prevent_continuation") == Some(true) => Aside::StoppedByHook,
        _ => Aside::Nothing,
    })
}

fn retry_notice(retry: &Object) -> Option<Object> {
    let (attempt, most): (u32, u32) = (retry.get("attempt")?, retry.get("max_retries")?);
    let title = match retry.get::<u16>("error_status") {
        // It only checks its sign-in once more, and then fails the turn with the cause.
        Some(401 | 403) if attempt == 1 => return None,
        Some(status) => format!("The model answered with status {status}"),
        None => "The model did not answer".into(),
    };
    let seconds = (retry.get::<f64>("retry_delay_ms")? / 1000.0).ceil();
    let next = format!("Claude tries again in {seconds} s (retry {attempt} of {most}).");
    Some(notice("warning", &title).with("description", next))
}
