//! What can be learnt of an agent and its surroundings, and the settings of an agent that acpd can write.
//!
//! [`Qwen`] asks Qwen Code, through the methods that it has beyond ACP. The rest holds for any agent, and comes from
//! ACP and the log.

#![warn(missing_docs)]

mod facts;
mod machine;
mod mode;
mod qwen;
mod qwen_settings;

pub use crate::hooks::{Check, Hooks, Preflight, Setting, SettingsWriter, Status};
pub use crate::session::Offer;
pub use facts::{ContextUsage, ToolTally};
pub use machine::Variable;
pub use qwen::Qwen;

use crate::agent::presets::Known;
use crate::catalog::AuditKind;
use crate::workspace::FileSystem;
use crate::{Action, Agent, AgentSpec, Bridge, Caller, Error, Result};
use acpd_wire::Json;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::sync::Arc;

/// One caller's view of one agent in one directory.
#[derive(Clone)]
pub struct Inspector {
    bridge: Bridge,
    caller: Caller,
    agent: Agent,
    spec: AgentSpec,
}

impl Bridge {
    /// By default the first agent, in the first workspace. Starts nothing.
    pub async fn inspect(&self, caller: &Caller, agent: Option<&str>, cwd: Option<PathBuf>) -> Result<Inspector> {
        let agent = self.agent(caller, agent)?.in_dir(cwd).await?;
        let spec = self.agents().iter().find(|spec| spec.name == agent.name()).cloned();
        let spec = spec.ok_or_else(|| Error::UnknownAgent { name: agent.name().into(), known: Vec::new() })?;
        Ok(Inspector { bridge: self.clone(), caller: caller.clone(), agent, spec })
    }
}

impl Inspector {
    /// The agent and its directory.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// Whose rights apply.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Fails unless the caller may read files.
    pub fn files(&self) -> Result<&Arc<dyn FileSystem>> {
        self.bridge.files(&self.caller)
    }

    /// Starts the agent, whether or not the future is polled. The future waits until it is ready.
    pub fn preheat(&self) -> Result<impl Future<Output = Result<()>> + use<>> {
        self.bridge.authorize(&self.caller, Action::Create)?;
        let agent = self.agent.clone();
        Ok(crate::session::detached(async move { agent.preheat().await.map(drop) }))
    }

    /// Fails unless the agent is Qwen Code, by its command or by its own word.
    pub fn qwen(&self) -> Result<Qwen> {
        let known = self.spec.known().or_else(|| self.agent.last_hello()?.known);
        match known {
            Some(Known::Qwen) => Ok(Qwen(self.clone())),
            _ => Err(Error::Unsupported("This call, which takes Qwen Code's own methods,".into())),
        }
    }

    /// Whether [`persist`](Self::persist) knows where this agent keeps its settings.
    pub fn can_persist(&self) -> bool {
        self.bridge.hooks().settings_writer.is_some() || self.qwen().is_ok()
    }

    /// Writes a setting for this directory. A running agent is not told.
    pub async fn persist(&self, setting: Setting) -> Result<()> {
        self.bridge.authorize(&self.caller, Action::ManageAgent)?;
        match &self.bridge.hooks().settings_writer {
            Some(writer) => writer.write(self.agent.name(), self.agent.cwd(), setting.clone()).await?,
            None if self.can_persist() => qwen_settings::write(&**self.files()?, self.agent.cwd(), &setting).await?,
            None => return Err(Error::Unsupported("Writing a setting".into())),
        }
        match setting {
            Setting::Mode(mode) => {
                self.audit(json!({"action": "mode_persisted", "mode": mode}));
                self.bridge.0.data.persist_mode(self.agent.name(), self.agent.cwd(), &mode).await?;
            }
            Setting::Tool { name, enabled } => {
                self.audit(json!({"action": "tool_toggled", "tool": name, "enabled": enabled}));
                self.announce("tool_toggled", json!({"toolName": name, "enabled": enabled}));
            }
        }
        Ok(())
    }

    fn audit(&self, mut detail: Value) {
        (detail["agent"], detail["path"]) = (json!(self.agent.name()), json!(self.agent.cwd()));
        self.bridge.audit(&self.caller, AuditKind::Agent, None, detail);
    }

    /// Tells the agent's sessions in this directory.
    fn announce(&self, kind: &'static str, data: impl Into<Json>) {
        let data = data.into();
        self.agent.live_sessions().iter().for_each(|session| session.publish(&self.caller, kind, data.clone()));
    }
}
