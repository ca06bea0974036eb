//! The commands that manage a daemon rather than its sessions.

mod audit;
mod token;
mod workspace;

use crate::data_dir::DataDir;
use crate::locate::Target;
use crate::text::{note, print, safe_line};
use anyhow::Context;
use reqwest::Method;
use std::time::Duration;

/// Well past the time that an agent has to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Change the directories that sessions may work in; the change outlasts a restart
    #[command(after_help = "Example:\n  acpd workspace add ~/src/other")]
    Workspace(Aimed<workspace::Action>),
    /// Give people tokens of their own, and take them back
    #[command(after_help = "Examples:\n  acpd token create ann --role operator --expires 30d\n  acpd token revoke ann")]
    Token(Aimed<token::Action>),
    Audit(audit::Audit),
    /// Stop the daemon and its agents; running turns end
    #[command(after_help = "Example:\n  acpd stop")]
    Stop(Target),
}

#[derive(clap::Args)]
pub struct Aimed<A: clap::Subcommand> {
    #[command(subcommand)]
    action: A,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Command::Workspace(Aimed { action, target }) => action.run(target).await,
            Command::Token(Aimed { action, target }) => action.run(target).await,
            Command::Audit(audit) => audit.run().await,
            Command::Stop(target) => stop(target).await,
        }
    }
}

/// Returns once the daemon is gone, so that another can be started.
async fn stop(target: Target) -> anyhow::Result<()> {
    let daemon = target.locate()?;
    let address = daemon.data_dir.clone().and_then(|path| DataDir(path).address());
    let sessions = daemon.call(Method::GET, "/acpd/status", None).await?["stats"]["sessions"].take();
    daemon.call(Method::POST, "/acpd/stop", None).await?;
    let turns: u64 = ["running", "waiting"].iter().filter_map(|state| sessions[state].as_u64()).sum();
    if turns > 0 {
        note(format_args!("This ends the turns of {turns} session(s); `acpd restart` would have kept them."));
    }
    let is_running = async || match daemon.data_dir.clone() {
        Some(path) => DataDir(path).address().is_some(),
        None => daemon.call(Method::GET, "/acpd/me", None).await.is_ok(),
    };
    let gone = async {
        while is_running().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(STOP_TIMEOUT, gone).await.ok().context("the daemon was told to stop, but is still running")?;
    let name = address.map_or(daemon.url.clone(), |address| address.to_string());
    Ok(print(format_args!("Stopped {}", safe_line(&name)))?)
}
