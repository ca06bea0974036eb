//! Qwen Code, and the methods that it has beyond ACP.

mod policy;
pub(super) mod projects;
pub(super) mod settings;

pub use policy::QwenPolicy;

use super::AgentSpec;
use super::known::Preset;
use super::needs::{Needs, project_name};
use acpd_wire::{Json, Object};
use std::path::{Path, PathBuf};

pub(super) const PRESET: Preset = Preset {
    name: "qwen",
    program: "qwen",
    arguments: &["--acp"],
    packages: &["@qwen-code/qwen-code"],
    agent_info: Some("qwen-code"),
    asking_modes: &["default", "plan"],
    sign_in_hint: "On the daemon's machine, run `qwen` and then `/auth`.",
    // Otherwise it starts one more copy of itself, at about 190 MB.
    env: |_, _| vec![("QWEN_CODE_NO_RELAUNCH", "true".into())],
    own_mode: |spec| spec.approval_mode_flag().map(|mode| mode.replace('_', "-")),
    needs,
    idle_hosts: "*.rum.aliyuncs.com",
};

fn needs(spec: &AgentSpec, cwd: &Path, needs: &mut Needs) {
    let home = needs.state(spec, "QWEN_HOME", "~/.qwen");
    needs.settings(&home, "settings.json .env QWEN.md output-language.md installation_id trustedFolders.json");
    needs.settings(&home, "agents commands extensions rules skills");
    ["settings.json", ".env"].iter().for_each(|name| needs.follow(&home.join(name)));
    needs.logins.push(home.join("oauth_creds.json"));
    let runtime = needs.state(spec, "QWEN_RUNTIME_DIR", &home.to_string_lossy());
    needs.records(runtime.join("projects").join(project_name(cwd)).join("chats"));
    needs.inherit("QWEN_* OPENAI_* DASHSCOPE_API_KEY BAILIAN_* NO_BROWSER");
    // Its own sandbox is a container, whose engine is out of reach.
    needs.set("QWEN_SANDBOX", "false");
    needs.set("QWEN_CODE_DISABLE_PRECONNECT", "1");
    needs.reach(
        "chat.qwen.ai portal.qwen.ai dashscope.aliyuncs.com dashscope-intl.aliyuncs.com *.dashscope.aliyuncs.com",
    );
}

pub(super) fn has_questions(request: &Object) -> bool {
    request.child("toolCall").child("_meta").raw("qwenQuestions").is_some()
}

pub(super) const CLOSE: &str = "qwen/control/session/close";
pub(super) const SESSION_RESOURCES: &str = "qwen/status/session/resources";

fn user_directory(spec: &AgentSpec) -> PathBuf {
    spec.expanded(spec.variable("QWEN_HOME").as_deref().unwrap_or("~/.qwen"))
}

pub(super) fn is_discovering(resources: &Json) -> bool {
    resources.fields().child("mcp").get("discoveryState") == Some("in_progress")
}

/// These belong to a handshake between `qwen serve` and its own child. Inherited, they make `initialize` fail.
pub(crate) fn is_private(variable: &str) -> bool {
    variable.starts_with("QWEN_CODE_PRIVATE_")
}

pub(super) fn title_call(session_id: &str, title: &str) -> (&'static str, Json) {
    let params = serde_json::json!({ "sessionId": session_id, "displayName": title, "titleSource": "manual" });
    ("qwen/control/session/title", params.into())
}

pub(super) fn shell_history_call(
    session_id: &str,
    command: &str,
    output: &str,
    exit_code: Option<i32>,
) -> (&'static str, Json) {
    let params =
        serde_json::json!({"sessionId": session_id, "command": command, "output": output, "exitCode": exit_code});
    ("qwen/control/session/shell_history", params.into())
}

/// Otherwise it writes a change of model to its settings, and later sessions start with that model.
pub(super) fn for_one_session(set_model: &Json) -> Json {
    let mut params = set_model.fields();
    params.set_path(&["_meta", "qwen.session.modelPersistDefault"], false);
    params.into()
}

/// Whether the methods under this first name are those by which `qwen serve` controls its child.
pub fn is_control_family(family: &str) -> bool {
    matches!(family, "qwen" | "craft")
}

/// It turns a file's line ends into LF, and leaves it to the writer to restore those that `_meta` names.
pub(super) fn with_line_ends(write: Object) -> Object {
    match write.string("content") {
        Some(content) if write.child("_meta").get("lineEnding") == Some("crlf") => {
            write.with("content", content.replace("\r\n", "\n").replace('\n', "\r\n"))
        }
        _ => write,
    }
}

/// What one of Qwen's own notifications says about its session.
#[derive(Clone, Debug, PartialEq)]
pub enum Translated {
    Mode(String),
    Model(String),
    Title(String),
    /// An event for clients. `data` lacks `sessionId`, since the agent's id need not be the session's.
    Event {
        kind: &'static str,
        data: Object,
    },
}

/// Reads a `qwen/notify/session/*` notification; `None` for any other, or one that lacks its content.
pub fn translate_notification(method: &str, params: &Json) -> Option<Translated> {
    let name = method.strip_prefix("qwen/notify/session/")?;
    let mut data = params.fields();
    let kind = match name {
        "mode-update" => return data.string("currentModeId").map(Translated::Mode),
        "model-update" => return data.string("currentModelId").map(Translated::Model),
        "title-update" => return data.string("title").map(Translated::Title),
        "prompt-suggestion" => "followup_suggestion",
        "recording-degraded" => "session_recording_degraded",
        "mcp-budget-event" => match data.remove("kind")?.parse().ok()? {
            "budget_warning" => "mcp_budget_warning",
            "refused_batch" => "mcp_child_refused_batch",
            _ => return None,
        },
        _ => return None,
    };
    data.remove("v");
    data.remove("sessionId");
    Some(Translated::Event { kind, data })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_write_gets_the_line_ends_that_it_names() {
        for (line_ending, written) in [("crlf", "a\r\nb\r\nc"), ("lf", "a\nb\r\nc")] {
            let write = Json::from(json!({"content": "a\nb\r\nc", "_meta": {"lineEnding": line_ending}}));
            assert_eq!(with_line_ends(write.fields()).string("content").unwrap(), written);
        }
    }

    #[test]
    fn notifications_lose_their_envelope() {
        let translate = |name, params: serde_json::Value| {
            translate_notification(&format!("qwen/notify/session/{name}"), &params.into())
        };
        assert_eq!(translate("mode-update", json!({"currentModeId": "plan"})), Some(Translated::Mode("plan".into())));
        assert_eq!(
            translate("mcp-budget-event", json!({"v": 1, "sessionId": "s", "kind": "budget_warning", "budget": 4})),
            Some(Translated::Event { kind: "mcp_budget_warning", data: Object::default().with("budget", 4) })
        );
        assert_eq!(translate("mcp-budget-event", json!({"kind": "other"})), None);
        assert_eq!(translate("title-update", json!({"title": 7})), None);
    }
}
