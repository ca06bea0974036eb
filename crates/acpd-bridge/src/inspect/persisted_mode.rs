//! Which mode an admin persisted for an agent in a directory.
//!
//! Sessions begin in the agent's asking mode whatever its settings say, since a repository or the agent itself can
//! write those. An agent that begins by itself in the mode recorded here is the one exception.

use crate::data_dir::digest;
use crate::session::Context;
use crate::{Error, Result};
use acpd_wire::Json;
use std::path::{Path, PathBuf};

const FOLDER: &str = "modes";

fn file(context: &Context, agent: &str, cwd: &Path) -> PathBuf {
    context.data.path().join(FOLDER).join(digest(Json::of(&(agent, cwd.to_string_lossy())).text()))
}

pub(super) async fn record(context: &Context, agent: &str, cwd: &Path, mode: &str) -> Result<()> {
    tokio::fs::create_dir_all(context.data.path().join(FOLDER)).await.map_err(Error::storage)?;
    tokio::fs::write(file(context, agent, cwd), mode).await.map_err(Error::storage)
}

pub(crate) async fn persisted_mode(context: &Context, agent: &str, cwd: &Path) -> Option<String> {
    tokio::fs::read_to_string(file(context, agent, cwd)).await.ok()
}
