//! `acpd restart`: the daemon becomes the binary now on disk, keeping its pid, its listening socket and its agents.

mod lineage;

pub use lineage::Lineage;

use crate::locate::Target;
use crate::text::{print, safe_line, str_of};
use anyhow::{Context, bail};
use reqwest::Method;
use std::process::ExitCode;
use std::time::Duration;

/// Covers the old daemon's last requests and the new one's start.
const RETURN_TIMEOUT: Duration = Duration::from_secs(120);
/// The socket stays open through a restart, so calls that keep failing mean that the daemon has died.
const TOLERATED_FAILURES: u32 = 10;

/// Replace the daemon with the binary now on disk, without interrupting a turn
#[derive(clap::Args)]
pub struct Restart {
    #[command(flatten)]
    target: Target,
}

impl Restart {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let daemon = self.target.locate()?;
        let status = || daemon.call(Method::GET, "/acpd/status", None);
        let before = status().await?;
        daemon.call(Method::POST, "/acpd/restart", None).await?;
        let successor = async {
            let mut failures = 0;
            loop {
                match status().await {
                    Ok(now) if now["startedAt"] != before["startedAt"] => return Ok(now),
                    Ok(_) => {}
                    Err(cause) if failures == TOLERATED_FAILURES => return Err(cause),
                    Err(_) => failures += 1,
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let after = tokio::time::timeout(RETURN_TIMEOUT, successor).await.unwrap_or_else(|late| Err(late.into()));
        let after = after.context("the daemon has not come back, and its agents wait for the next `acpd serve`")?;
        if let Some(cause) = after["restartError"].as_str() {
            bail!("the new acpd could not start, so the old one is serving again: {cause}");
        }
        print(safe_line(&format!("acpd {} is serving {}", str_of(&after["version"]), daemon.url)))?;
        Ok(ExitCode::SUCCESS)
    }
}
