//! Gives opencode acpd's plugin, which it can load only from a file.

use crate::agent::presets::AgentSpec;
use crate::agent::presets::known::Defaults;
use std::io::{self, Write};
use std::path::PathBuf;

const SOURCE: &str = include_str!("plugin.js");

/// With any plugin, opencode waits for an `npm install` of its own, which takes minutes to fail without a network.
/// The plugin removes these variables again, so the agent's commands do not inherit them.
pub(super) fn impatient_npm(spec: &AgentSpec) -> Defaults {
    let mut env = vec![("npm_config_fetch_retries", "0".into()), ("npm_config_fetch_timeout", "15000".into())];
    env.retain(|(name, _)| spec.variable(name).is_none());
    let names = Vec::from_iter(env.iter().map(|(name, _)| *name)).join(" ");
    env.push(("OPENCODE_ACPD_UNSET", names));
    env
}

pub(super) fn folder(spec: &AgentSpec) -> Option<PathBuf> {
    let cache = spec.variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(spec.home()?.join(".cache")))?;
    Some(cache.join("acpd"))
}

/// Writes the plugin to the user's cache and gives its path, unless opencode would not load it.
pub(super) fn install(spec: &AgentSpec) -> Option<PathBuf> {
    let is_pure = spec.command.iter().any(|word| word == "--pure") || spec.variable("OPENCODE_PURE").is_some();
    // An unknown command may be another agent, or run on another machine.
    if is_pure || spec.known().is_none() {
        return None;
    }
    let folder = folder(spec)?;
    let write = || -> io::Result<PathBuf> {
        std::fs::create_dir_all(&folder)?;
        let mut staged = tempfile::NamedTempFile::new_in(&folder)?;
        staged.write_all(SOURCE.as_bytes())?;
        let path = folder.join("opencode-plugin.js");
        staged.persist(&path)?;
        Ok(path)
    };
    write().inspect_err(|error| tracing::warn!("opencode gets no subagents: {}: {error}", folder.display())).ok()
}
