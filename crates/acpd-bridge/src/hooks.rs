//! The parts of an inspection that an embedder can replace.

use crate::{AgentSpec, Result};
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use std::path::Path;
use std::sync::Arc;

/// Each that is `None` has acpd's own behaviour.
#[derive(Clone, Default)]
pub struct Hooks {
    /// In place of acpd's own checks.
    pub preflight: Option<Arc<dyn Preflight>>,
    /// In place of acpd's own writer, which knows only Qwen Code's settings.
    pub settings_writer: Option<Arc<dyn SettingsWriter>>,
}

/// Checks that this machine has what an agent needs in a directory.
pub trait Preflight: Send + Sync + 'static {
    /// Runs every check.
    fn check<'a>(&'a self, agent: &'a AgentSpec, cwd: &'a Path) -> BoxFuture<'a, Vec<Check>>;
}

/// The result of one preflight check.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// What was checked.
    pub kind: String,
    /// How it went.
    pub status: Status,
    /// What was found.
    pub detail: Value,
}

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Nothing is amiss.
    Ok,
    /// The agent will run, but may lack something.
    Warning,
    /// The agent will not work.
    Error,
}

/// Stores a setting where the agent finds it when it next starts in a directory.
pub trait SettingsWriter: Send + Sync + 'static {
    /// Returns once it is stored.
    fn write<'a>(&'a self, agent: &'a str, cwd: &'a Path, setting: Setting) -> BoxFuture<'a, Result<()>>;
}

/// One of an agent's own settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The mode that sessions begin in.
    Mode(String),
    /// Whether the agent may use a tool.
    Tool {
        /// The agent's name for the tool.
        name: String,
        /// Whether it may be used.
        enabled: bool,
    },
}
