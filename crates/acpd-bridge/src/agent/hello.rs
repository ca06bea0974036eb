//! The `initialize` exchange with an agent.

use super::presets::{AgentSpec, Known};
use crate::{ServedBy, Settings};
use acpd_wire::{Json, Object};
use serde_json::json;

/// What an agent said of itself when it started.
#[derive(Clone, Debug, Default)]
pub struct Hello {
    /// Its `initialize` result.
    pub result: Object,
    /// Which well-known agent it is, by its command or by its own word.
    pub known: Option<Known>,
}

impl Hello {
    pub(crate) fn new(spec: &AgentSpec, result: Object) -> Self {
        let named = || Known::from_agent_info(&result.child("agentInfo").string("name")?);
        Hello { known: spec.known().or_else(named), result }
    }

    /// Whether it advertises this entry of `sessionCapabilities`, or `load`.
    pub fn can(&self, session_capability: &str) -> bool {
        let capabilities = self.result.child("agentCapabilities");
        match session_capability {
            "load" => capabilities.get("loadSession") == Some(true),
            other => capabilities.child("sessionCapabilities").raw(other).is_some_and(|value| value.text() != "false"),
        }
    }

    pub(crate) fn can_restore(&self) -> bool {
        self.can("resume") || self.can("load")
    }

    pub(crate) fn close_method(&self) -> Option<&'static str> {
        self.can("close").then_some(acpd_wire::method::CLOSE).or_else(|| self.known?.close_method())
    }

    /// The call that tells the agent a session's new title.
    pub(crate) fn title_call(&self, session_id: &str, title: &str) -> Option<(&'static str, Json)> {
        let standard = || (acpd_wire::method::SET_TITLE, json!({"sessionId": session_id, "title": title}).into());
        self.can("title").then(standard).or_else(|| self.known?.title_call(session_id, title))
    }

    pub(crate) fn sign_in_hint(&self) -> String {
        if let Some(known) = self.known {
            return known.sign_in_hint().into();
        }
        let methods: Vec<Object> = self.result.get("authMethods").unwrap_or_default();
        let names: Vec<_> =
            methods.iter().filter_map(|method| method.string("name").or_else(|| method.string("id"))).collect();
        match names.is_empty() {
            true => "Sign in with the agent's own command on the daemon's machine.".into(),
            false => format!(
                "Sign in on the daemon's machine, or call authenticate. The agent offers: {}.",
                names.join(", ")
            ),
        }
    }
}

/// The agent is initialized once for all clients, so it is offered only what acpd can serve itself, or can
/// translate for each client that did not ask for it. Prompt suggestions would cost everyone a model request a turn.
pub(crate) fn initialize_params(settings: &Settings) -> Json {
    let files = settings.fs != ServedBy::Agent;
    json!({
        "protocolVersion": 1,
        "clientInfo": {"name": "acpd", "version": env!("CARGO_PKG_VERSION")},
        "clientCapabilities": {
            "fs": {"readTextFile": files, "writeTextFile": files},
            "terminal": settings.terminal != ServedBy::Agent,
            "elicitation": {"form": {}, "url": {}},
            "plan": {},
            "subagents": {},
            "session": {"configOptions": {"boolean": {}}, "compaction": {}, "notices": {}},
            "_meta": {"terminal_output": true},
        },
    })
    .into()
}
