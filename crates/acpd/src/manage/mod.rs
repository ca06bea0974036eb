//! The commands that manage a daemon rather than its sessions.

mod audit;
mod token;
mod workspace;

use crate::commands::text::safe_line;
use crate::data_dir::DataDir;
use crate::locate::Target;
use anyhow::Context;
use reqwest::Method;
use serde_json::Value;
use std::io::{self, Write};
use std::time::Duration;

/// Well past the time that an agent has to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Subcommand)]
pub enum Command {
    Workspace(workspace::Workspace),
    Token(token::Token),
    Audit(audit::Audit),
    /// Stop the daemon and its agents; running turns end
    #[command(after_help = "Example:\n  acpd stop")]
    Stop(Target),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Command::Workspace(workspace) => workspace.run().await,
            Command::Token(token) => token.run().await,
            Command::Audit(audit) => audit.run().await,
            Command::Stop(target) => stop(target).await,
        }
    }
}

/// Returns once the daemon is gone, so that another can be started.
async fn stop(target: Target) -> anyhow::Result<()> {
    let daemon = target.locate()?;
    let address = daemon.data_dir.clone().and_then(|path| DataDir(path).address());
    daemon.call(Method::POST, "/acpd/stop", None).await?;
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

fn print(line: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

fn time(ms: &Value) -> Option<String> {
    Some(format!("{:.0}", jiff::Timestamp::from_millisecond(ms.as_i64()?).ok()?))
}

fn encoded(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}
