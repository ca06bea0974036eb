//! `acpd workspace`.

use crate::data_dir::DataDir;
use crate::locate::Target;
use crate::text::{items, print, safe_json, safe_line, str_of};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Add a directory of the daemon's machine
    Add { dir: PathBuf },
    /// List them
    #[command(alias = "list")]
    Ls {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Remove one that was added; no file is deleted
    #[command(alias = "remove")]
    Rm { dir: PathBuf },
}

impl Action {
    pub async fn run(self, target: Target) -> anyhow::Result<()> {
        let body = |dir| anyhow::Ok(Some(json!({"path": serde_json::to_value(std::path::absolute(dir)?)?})));
        let (method, body) = match &self {
            Action::Add { dir } => (Method::POST, body(dir)?),
            Action::Rm { dir } => (Method::DELETE, body(dir)?),
            Action::Ls { .. } => (Method::GET, None),
        };
        let daemon = target.locate()?;
        let answer = daemon.call(method, "/acpd/workspaces", body).await?;
        match (&self, daemon.data_dir.map(DataDir)) {
            (Action::Add { dir }, Some(data)) => data.note_added(&dir.canonicalize()?)?,
            (Action::Rm { .. }, Some(data)) => data.note_removed(&Vec::deserialize(&answer["workspaces"])?)?,
            _ => {}
        }
        if let Action::Ls { json: true } = self {
            return Ok(print(safe_json(&answer["workspaces"]))?);
        }
        Ok(items(&answer["workspaces"]).iter().try_for_each(|path| print(safe_line(str_of(path))))?)
    }
}
