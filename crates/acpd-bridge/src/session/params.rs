//! A client's params on their way to the agent.

use crate::{Error, Result};
use acpd_wire::Object;
use std::path::Path;

/// Removes what only acpd knows: its id for the session, and its extensions.
pub fn for_the_agent(mut params: Object) -> Object {
    params.remove("sessionId");
    acpd_wire::meta::without_own(params)
}

/// The params of new, load, resume and fork.
pub fn setup_params(setup: &Object, cwd: &Path) -> Object {
    let params = setup.clone().with("cwd", cwd);
    if params.raw("mcpServers").is_some() { params } else { params.with("mcpServers", [(); 0]) }
}

/// An idempotency key is any short text.
pub fn check_key(key: Option<&str>) -> Result<()> {
    match key.is_some_and(|key| !(1..=256).contains(&key.len())) {
        true => Err(Error::Invalid("An idempotency key has 1 to 256 bytes".into())),
        false => Ok(()),
    }
}
