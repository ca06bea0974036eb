//! `acpd workspace`.

use super::print;
use crate::commands::text::{items, safe_json, safe_line, str_of};
use crate::locate::Target;
use reqwest::Method;
use serde_json::json;
use std::path::PathBuf;

/// Change the directories that sessions may work in; the change outlasts a restart
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd workspace add ~/src/other")]
pub struct Workspace {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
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

impl Workspace {
    pub async fn run(self) -> anyhow::Result<()> {
        let body = |dir| anyhow::Ok(Some(json!({"path": serde_json::to_value(std::path::absolute(dir)?)?})));
        let (method, body) = match &self.action {
            Action::Add { dir } => (Method::POST, body(dir)?),
            Action::Rm { dir } => (Method::DELETE, body(dir)?),
            Action::Ls { .. } => (Method::GET, None),
        };
        let answer = self.target.locate()?.call(method, "/acpd/workspaces", body).await?;
        if let Action::Ls { json: true } = self.action {
            return Ok(print(safe_json(&answer["workspaces"]))?);
        }
        Ok(items(&answer["workspaces"]).iter().try_for_each(|path| print(safe_line(str_of(path))))?)
    }
}
