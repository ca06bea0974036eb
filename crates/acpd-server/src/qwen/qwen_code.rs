//! Calls the `qwen/status/*` and `qwen/control/*` methods that Qwen Code has beyond ACP. The bridge checks each right.

use acpd_bridge::agent::presets::Known;
use acpd_bridge::inspect::Inspector;
use acpd_bridge::{Action, Error, Result, Session};
use acpd_wire::{Json, Object};
use std::time::Duration;

/// How long a call that asks the model may take.
const MODEL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a call may take that generates at length, or starts an MCP server, which may have to be downloaded.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(300);

/// An agent that is known to be Qwen Code.
#[derive(Clone, Copy)]
pub struct QwenCode<'a>(&'a Inspector);

impl<'a> QwenCode<'a> {
    pub fn of(inspector: &'a Inspector) -> Result<Self> {
        match inspector.known() {
            Some(Known::Qwen) => Ok(QwenCode(inspector)),
            _ => Err(Error::Unsupported("This call, which takes Qwen Code's own methods,".into())),
        }
    }

    pub fn inspector(self) -> &'a Inspector {
        self.0
    }

    /// The version is known once the agent has started.
    pub fn version(self) -> Option<String> {
        self.0.agent().last_hello()?.result.child("agentInfo").string("version")
    }

    pub fn usual_timeout(self) -> Duration {
        self.0.bridge().settings().initialize_timeout
    }

    /// Wakes the session, and asks for `qwen/status/session/TOPIC`.
    pub async fn session_status(self, session: &Session, topic: &str, params: Object) -> Result<Json> {
        let method = format!("qwen/status/session/{topic}");
        session.call(self.0.caller(), Action::Watch, &method, params, self.usual_timeout()).await
    }

    /// Has the model answer `qwen/control/session/VERB`, which takes the right to prompt.
    pub async fn ask_model(self, session: &Session, verb: &str, params: Object) -> Result<Json> {
        let method = format!("qwen/control/session/{verb}");
        session.call(self.0.caller(), Action::Prompt, &method, params, MODEL_TIMEOUT).await
    }

    /// Asks for `qwen/status/workspace/TOPIC`, and gives `None` rather than start the agent. The answers show what
    /// its settings files hold, so they take the right to read files.
    pub async fn workspace_status(self, topic: &str, params: Object) -> Result<Option<Object>> {
        let agent = self.0.agent();
        if !agent.is_running() {
            return Ok(None);
        }
        let params = params.with("cwd", agent.cwd());
        let ask = async |method: &str| {
            let answer = agent.call(Action::ReadFiles, method, params.clone(), self.usual_timeout()).await;
            answer.map(|answer| answer.fields())
        };
        let method = format!("qwen/status/workspace/{topic}");
        let status = ask(&method).await?;
        if status.string("discoveryState").as_deref() != Some("not_started") {
            return Ok(Some(status));
        }
        ask("qwen/control/workspace/mcp/initialize").await?;
        ask(&method).await.map(Some)
    }
}
