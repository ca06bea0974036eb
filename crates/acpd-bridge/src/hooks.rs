//! The parts of an inspection that an embedder can replace.

use crate::agent::presets::Setting;
use crate::{AgentSpec, Result};
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use std::path::Path;
use std::sync::Arc;

/// A hook that is `None` leaves acpd's own behaviour in place.
#[derive(Clone, Default)]
pub struct Hooks {
    /// In place of acpd's own checks.
    pub preflight: Option<Arc<dyn Preflight>>,
    /// In place of acpd's own writer, which needs the agent's preset to say where its settings are.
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
