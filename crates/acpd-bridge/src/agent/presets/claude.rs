//! Claude Code, through its ACP adapter.

use super::known::{Aside, Preset};
use acpd_wire::plain::notice;
use acpd_wire::{Json, Object};
use serde_json::json;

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
