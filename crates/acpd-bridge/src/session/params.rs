//! A client's params on their way to the agent.

use super::Context;
use crate::{Action, Caller, Error, Result};
use acpd_wire::{Json, Object};
use std::path::{Path, PathBuf};

/// A set-up is in memory, and in each checkpoint.
const MAX_SETUP_BYTES: usize = 1024 * 1024;
/// Each is looked up on the disk.
const MAX_DIRECTORIES: usize = 256;

pub(super) fn size_of_params(params: &Object) -> usize {
    params.iter().map(|(key, value)| key.len() + value.text().len()).sum()
}

/// Without what only acpd knows: its id for the session, and its extensions.
pub(super) fn for_the_agent(mut params: Object) -> Object {
    params.remove("sessionId");
    let mut meta = params.child("_meta");
    if meta.remove("acpd").is_some() {
        params.set("_meta", meta);
    }
    params
}

/// Gives the params of a set-up as they are stored.
pub(super) fn check_setup(context: &Context, caller: &Caller, params: Object) -> Result<Object> {
    let invalid = |what: &str| Error::Invalid(format!("`{what}` has the wrong type"));
    if size_of_params(&params) > MAX_SETUP_BYTES {
        return Err(Error::Invalid(format!("The params of a session's set-up have at most {MAX_SETUP_BYTES} bytes")));
    }
    let mut params = for_the_agent(params);
    params.remove("cwd");
    if let Some(directories) = params.raw("additionalDirectories") {
        let directories: Vec<PathBuf> = directories.parse().map_err(|_| invalid("additionalDirectories"))?;
        if directories.len() > MAX_DIRECTORIES {
            return Err(Error::Invalid(format!("A session has at most {MAX_DIRECTORIES} `additionalDirectories`")));
        }
        let directories = directories
            .iter()
            .map(|directory| context.workspaces.resolve_dir(directory))
            .collect::<Result<Vec<_>>>()?;
        params.set("additionalDirectories", directories);
    }
    let servers: Vec<Object> =
        params.raw("mcpServers").map_or(Ok(Vec::new()), Json::parse).map_err(|_| invalid("mcpServers"))?;
    if servers.iter().any(|server| server.string("type").as_deref() == Some("acp")) {
        return Err(Error::Invalid(
            "An MCP server of type acp is not supported: it would die with its client's connection".into(),
        ));
    }
    // A stdio server is a command, and first options or an agent's own `_meta` can switch the asking off.
    let runs_unasked = servers.iter().any(|server| server.raw("command").is_some())
        || params.get::<Vec<Json>>("configOptions").is_some_and(|options| !options.is_empty())
        || params.child("_meta").iter().any(|(_, value)| value.text().starts_with(['{', '[']));
    if runs_unasked && context.guards_the_vote() {
        context.authorize(caller, Action::BypassVote, None)?;
    }
    Ok(params)
}

/// The params of new, load, resume and fork.
pub(super) fn setup_params(setup: &Object, cwd: &Path) -> Object {
    let params = setup.clone().with("cwd", cwd);
    if params.raw("mcpServers").is_some() { params } else { params.with("mcpServers", [(); 0]) }
}
