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
    pub preflight: Option<Arc<dyn Preflight>>,
    pub settings_writer: Option<Arc<dyn SettingsWriter>>,
}

/// Checks that this machine has what an agent needs in a directory.
pub trait Preflight: Send + Sync + 'static {
    fn check<'a>(&'a self, agent: &'a AgentSpec, cwd: &'a Path) -> BoxFuture<'a, Vec<Check>>;
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub kind: String,
    pub status: Status,
    pub detail: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Warning,
    Error,
}

/// Stores a setting where the agent finds it when it next starts in a directory.
pub trait SettingsWriter: Send + Sync + 'static {
    fn write<'a>(&'a self, agent: &'a str, cwd: &'a Path, setting: Setting) -> BoxFuture<'a, Result<()>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The mode that sessions begin in.
    Mode(String),
    Tool {
        name: String,
        enabled: bool,
    },
}
