//! What can be learnt of any agent from ACP, the log and this machine, and the settings of an agent that acpd can write.

#![warn(missing_docs)]

mod abilities;
mod facts;
mod preflight;
mod settings;

pub use crate::agent::presets::Setting;
pub use crate::hooks::{Check, Hooks, Preflight, SettingsWriter, Status};
pub use crate::session::Offer;
pub use abilities::Abilities;
pub use facts::{ContextUsage, ToolTally};
pub use preflight::Variable;

use crate::agent::presets::Known;
use crate::catalog::AuditKind;
use crate::workspace::FileSystem;
use crate::{Action, Agent, AgentSpec, Bridge, Caller, Error, Result, Session};
use acpd_wire::{Json, Object};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// One caller's view of one agent in one directory.
#[derive(Clone)]
pub struct Inspector {
    bridge: Bridge,
    caller: Caller,
    agent: Agent,
    spec: AgentSpec,
}

impl Bridge {
    /// Looks at an agent, by default the first, in the first workspace. It starts nothing and reads no disk.
    pub fn inspect(&self, caller: &Caller, agent: Option<&str>) -> Result<Inspector> {
        self.inspector(caller, self.agent(caller, agent)?)
    }

    /// Looks at a session's agent, in the session's directory.
    pub fn inspect_session(&self, caller: &Caller, session: &Session) -> Result<Inspector> {
        self.inspector(caller, self.agent_of(caller, session)?)
    }

    fn inspector(&self, caller: &Caller, agent: Agent) -> Result<Inspector> {
        let spec = self.agents().iter().find(|spec| spec.name == agent.name()).cloned();
        let spec = spec.ok_or_else(|| Error::UnknownAgent { name: agent.name().into(), known: Vec::new() })?;
        Ok(Inspector { bridge: self.clone(), caller: caller.clone(), agent, spec })
    }
}

impl Inspector {
    /// Looks at the same agent in another directory under a workspace.
    pub async fn in_dir(self, cwd: PathBuf) -> Result<Inspector> {
        Ok(Inspector { agent: self.agent.in_dir(Some(cwd)).await?, ..self })
    }

    /// The bridge that it looks into.
    pub fn bridge(&self) -> &Bridge {
        &self.bridge
    }

    /// The agent and its directory.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// Whose rights apply.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Which well-known agent this is, by its command or by its own word.
    pub fn known(&self) -> Option<Known> {
        self.spec.known().or_else(|| self.agent.last_hello()?.known)
    }

    /// Checks one of the caller's rights, and audits a refusal.
    pub fn authorize(&self, action: Action) -> Result<()> {
        self.bridge.authorize(&self.caller, action)
    }

    /// Fails if the caller acts under a client id that no live session issued to them.
    pub fn check_client(&self) -> Result<()> {
        let Some(id) = &self.caller.client else { return Ok(()) };
        let is_known = self.bridge.live_sessions(&self.caller).iter().any(|session| session.knows_client(&self.caller));
        is_known.then_some(()).ok_or_else(|| Error::UnknownClient(id.to_string()))
    }

    /// Fails unless the caller may read files.
    pub fn files(&self) -> Result<&Arc<dyn FileSystem>> {
        self.bridge.files(&self.caller)
    }

    /// Starts the agent, whether or not the future is polled. The future waits until it is ready.
    pub fn preheat(&self) -> Result<impl Future<Output = Result<()>> + use<>> {
        self.authorize(Action::Create)?;
        let agent = self.agent.clone();
        Ok(self.bridge.resources().tasks.run_to_end(async move { agent.preheat().await.map(drop) }))
    }

    /// Calls a method that changes the whole agent. It takes [`Action::ManageAgent`], and is audited with `detail`.
    pub async fn manage(&self, detail: Object, method: &str, params: Object, timeout: Duration) -> Result<Json> {
        self.authorize(Action::ManageAgent)?;
        self.audit(json!(detail));
        self.agent.call(Action::ManageAgent, method, params, timeout).await
    }

    /// Adds an event to each of the agent's live sessions in this directory.
    pub fn announce(&self, kind: &'static str, data: impl Into<Json>) {
        let data = data.into();
        self.agent.live_sessions().iter().for_each(|session| session.publish(&self.caller, kind, data.clone()));
    }

    /// `detail` is an object.
    fn audit(&self, mut detail: Value) {
        (detail["agent"], detail["path"]) = (json!(self.agent.name()), json!(self.agent.cwd()));
        self.bridge.audit(&self.caller, AuditKind::Agent, None, detail);
    }
}
