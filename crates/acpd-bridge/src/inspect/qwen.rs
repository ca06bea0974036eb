//! Qwen Code's `qwen/status/*` and `qwen/control/*` methods. Their results pass on as they come.

use super::Inspector;
use crate::agent::AgentNotice;
use crate::{Action, Error, Result, Session};
use acpd_wire::{Json, Object, RpcError};
use futures_util::{Stream, StreamExt};
use serde_json::json;
use std::time::Duration;
use tokio::sync::broadcast::error::RecvError;

/// For a call that asks the model.
const MODEL_TIMEOUT: Duration = Duration::from_secs(60);
/// For a call that starts an MCP server, which may first have to be downloaded, or that generates at length.
const LONG_TIMEOUT: Duration = Duration::from_secs(300);

/// An agent that is known to be Qwen Code.
#[derive(Clone)]
pub struct Qwen(pub(super) Inspector);

impl Qwen {
    /// Known once it has started.
    pub fn version(&self) -> Option<String> {
        self.0.agent.last_hello()?.result.child("agentInfo").string("version")
    }

    fn usual_timeout(&self) -> Duration {
        self.0.bridge.settings().initialize_timeout
    }

    /// `topic` is `context`, `context_usage`, `supported_commands`, `tasks` or `stats`. Wakes the session.
    pub async fn session_status(&self, session: &Session, topic: &str, params: Object) -> Result<Json> {
        let method = format!("qwen/status/session/{topic}");
        session.call(&self.0.caller, Action::Watch, &method, params, self.usual_timeout()).await
    }

    /// Has the model sum the session up.
    pub async fn recap(&self, session: &Session) -> Result<Json> {
        let method = "qwen/control/session/recap";
        session.call(&self.0.caller, Action::Prompt, method, Object::default(), MODEL_TIMEOUT).await
    }

    /// Asks the model a question on the side, which leaves no trace in the session.
    pub async fn btw(&self, session: &Session, question: &str) -> Result<Json> {
        let params = Object::default().with("question", question);
        session.call(&self.0.caller, Action::Prompt, "qwen/control/session/btw", params, MODEL_TIMEOUT).await
    }

    /// `topic` is `mcp`, `mcp/tools`, `skills`, `tools`, `providers` or `preflight`. `None` unless the agent is
    /// running. These show what its settings files hold, so they take the right to read files.
    pub async fn workspace_status(&self, topic: &str, params: Object) -> Result<Option<Object>> {
        self.0.bridge.authorize(&self.0.caller, Action::ReadFiles)?;
        if !self.0.agent.is_running() {
            return Ok(None);
        }
        let params = params.with("cwd", self.0.agent.cwd());
        let ask = async |method: &str| {
            let answer = self.0.agent.call(Action::ReadFiles, method, params.clone(), self.usual_timeout()).await;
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

    async fn change_mcp(&self, verb: &str, name: &str, mut params: Object) -> Result<Object> {
        self.0.bridge.authorize(&self.0.caller, Action::ManageAgent)?;
        let action = params.string("action").unwrap_or_else(|| verb.into());
        self.0.audit(json!({"action": format!("mcp_{action}"), "server": name}));
        self.0.caller.client.iter().for_each(|client| params.set("originatorClientId", client));
        let method = format!("qwen/control/workspace/mcp/{verb}");
        Ok(self.0.agent.call(Action::ManageAgent, &method, params, LONG_TIMEOUT).await?.fields())
    }

    /// `entry` picks one of the server's pooled processes.
    pub async fn restart_mcp_server(&self, name: &str, entry: Option<u64>) -> Result<Object> {
        let params = Object::default().with("serverName", name);
        let params = entry.iter().fold(params, |params, entry| params.with("entryIndex", entry));
        let result = self.change_mcp("restart", name, params).await?;
        for mut entry in result.get::<Vec<Object>>("entries").unwrap_or_else(|| vec![result.clone()]) {
            entry.remove("skipped");
            let restarted = entry.remove("restarted").is_some_and(|restarted| restarted.text() == "true");
            let kind = if restarted { "mcp_server_restarted" } else { "mcp_server_restart_refused" };
            self.0.announce(kind, entry.with("serverName", name));
        }
        Ok(result)
    }

    /// The server lasts as long as the agent's process.
    pub async fn add_mcp_server(&self, name: &str, config: Object) -> Result<Object> {
        let params = Object::default().with("name", name).with("config", config);
        let result = self.change_mcp("runtime-add", name, params).await?;
        if result.get("skipped") != Some(true) {
            self.0.announce("mcp_server_added", result.clone());
        }
        Ok(result)
    }

    /// Removes a server from the running agent.
    pub async fn remove_mcp_server(&self, name: &str) -> Result<Object> {
        let result = self.change_mcp("runtime-remove", name, Object::default().with("name", name)).await?;
        let mut data = result.clone();
        if data.remove("removed").is_some() {
            self.0.announce("mcp_server_removed", data);
        }
        Ok(result)
    }

    /// `action` is `enable`, `disable`, `approve`, `authenticate` or `clear-auth`.
    pub async fn manage_mcp_server(&self, name: &str, action: &str) -> Result<Object> {
        let mut data = Object::default().with("serverName", name).with("action", action);
        let result = self.change_mcp("manage", name, data.clone()).await?;
        self.0.caller.client.iter().for_each(|client| data.set("originatorClientId", client));
        self.0.announce("mcp_server_changed", data);
        Ok(result)
    }

    /// Has the model draft a subagent. Nothing is saved.
    pub async fn generate_agent(&self, description: &str) -> Result<Json> {
        let (method, params) = ("qwen/control/workspace/agents/generate", json!({"description": description}));
        self.0.agent.call(Action::Prompt, method, params, LONG_TIMEOUT).await
    }

    /// Has the model write a text outside any session. Yields Qwen's events and then its result as the event `done`,
    /// each with its `requestId`. Dropping the stream stops the model.
    pub fn generate_text(&self, prompt: &str) -> Result<impl Stream<Item = Result<Object>> + Send + use<>> {
        self.0.bridge.authorize(&self.0.caller, Action::Prompt)?;
        let (id, agent) = (uuid::Uuid::new_v4().to_string(), self.0.agent.clone());
        let params = json!({"requestId": id, "prompt": prompt, "purpose": "text"});
        let start = async move { agent.call(Action::Prompt, START_GENERATION, params, LONG_TIMEOUT).await };
        let generation = Generation { qwen: self.clone(), id, finished: false };
        let state = (generation, self.0.bridge.watch_agents(), Box::pin(start));
        let events = futures_util::stream::unfold(Some(state), async |state| {
            let (mut generation, mut notices, mut start) = state?;
            let event = loop {
                tokio::select! {
                    biased;
                    notice = notices.recv() => match notice {
                        Ok(notice) if generation.owns(&notice) => break notice.params.fields().child("event"),
                        Ok(_) => {}
                        Err(error) => return Some((Err(missed(&error)), None)),
                    },
                    result = &mut start => {
                        generation.finished = true;
                        let done = result.map(|result| generation.named(result.fields().with("type", "done")));
                        return Some((done, None));
                    }
                }
            };
            Some((Ok(generation.named(event)), Some((generation, notices, start))))
        });
        Ok(events.fuse())
    }
}

const START_GENERATION: &str = "qwen/control/workspace/generation/start";
const GENERATION_EVENT: &str = "qwen/notify/workspace/generation/event";

fn missed(cause: &RecvError) -> Error {
    Error::Agent(RpcError::new(RpcError::INTERNAL, format!("The text came faster than it was read: {cause}")))
}

struct Generation {
    qwen: Qwen,
    id: String,
    finished: bool,
}

impl Generation {
    fn owns(&self, notice: &AgentNotice) -> bool {
        notice.method == GENERATION_EVENT && notice.params.fields().string("requestId").as_ref() == Some(&self.id)
    }

    fn named(&self, event: Object) -> Object {
        event.with("requestId", &self.id)
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        let (agent, timeout) = (self.qwen.0.agent.clone(), self.qwen.usual_timeout());
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !self.finished
            && agent.is_running()
        {
            let (method, params) = ("qwen/control/workspace/generation/cancel", json!({"requestId": self.id}));
            runtime.spawn(async move { agent.call(Action::Prompt, method, params, timeout).await });
        }
    }
}
