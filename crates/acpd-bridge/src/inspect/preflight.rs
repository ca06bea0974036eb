//! What an agent finds on this machine.

use super::{Check, Inspector, Status};
use crate::{Action, AgentSpec, Result};
use serde_json::json;
use std::path::Path;

const PROXIES: &[&str] = &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
const MODEL_ACCESS: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    "DASHSCOPE_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "OPENROUTER_API_KEY",
];

/// A variable of the agent's environment. Its value may be a secret, and is never given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Such as `HTTPS_PROXY`.
    pub name: &'static str,
    /// It names a proxy, and not a key or a model's address.
    pub is_proxy: bool,
    /// The agent gets a value that is not empty.
    pub is_set: bool,
}

impl Inspector {
    /// The variables that decide how the agent reaches its model.
    pub fn environment(&self) -> Result<Vec<Variable>> {
        self.authorize(Action::ReadFiles)?;
        let is_set = |name: &str| self.spec.variable(name).is_some();
        let variable = |&name: &&'static str| {
            let is_proxy = PROXIES.contains(&name);
            Variable { name, is_proxy, is_set: is_set(name) || is_proxy && is_set(&name.to_lowercase()) }
        };
        Ok(PROXIES.iter().chain(MODEL_ACCESS).map(variable).collect())
    }

    /// Whether the agent could start here. Runs nothing.
    pub async fn preflight(&self) -> Result<Vec<Check>> {
        self.authorize(Action::ReadFiles)?;
        let (spec, cwd) = (self.spec.clone(), self.agent.cwd().to_owned());
        match &self.bridge.hooks().preflight {
            Some(preflight) => Ok(preflight.check(&spec, &cwd).await),
            None => {
                self.bridge.resources().workspaces.off_thread(self.agent.cwd(), move || usual_checks(&spec, &cwd)).await
            }
        }
    }
}

fn usual_checks(spec: &AgentSpec, cwd: &Path) -> Vec<Check> {
    let program = |kind: &str, name: &str, if_missing| {
        let (status, detail) = match which::which_in(name, spec.variable("PATH"), cwd) {
            Ok(path) => (Status::Ok, json!({"path": path})),
            Err(_) => (if_missing, json!({"error": format!("{name} is not on the agent's PATH")})),
        };
        Check { kind: kind.into(), status, detail }
    };
    let (status, detail) = match std::fs::read_dir(cwd) {
        Ok(_) => (Status::Ok, json!({"path": cwd})),
        Err(error) => (Status::Error, json!({"path": cwd, "error": error.to_string()})),
    };
    vec![
        program("cli_entry", spec.command.first().map_or("", String::as_str), Status::Error),
        Check { kind: "workspace_dir".into(), status, detail },
        program("git", "git", Status::Warning),
    ]
}
