//! `acpd restart`: the daemon becomes the binary now on disk, keeping its pid, its listening socket and its agents.

mod handover;
mod panics;

pub use handover::Restarter;
pub use panics::restart_on_panic;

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
        let before = daemon.call(Method::GET, "/acpd/status", None).await?;
        daemon.call(Method::POST, "/acpd/restart", None).await?;
        // One on this machine may come back at another address.
        let local = daemon.data_dir.clone().map(|dir| Target { url: None, data_dir: Some(dir), ..self.target.clone() });
        let status = async || {
            let locate = || local.as_ref().map_or(Ok(daemon.clone()), Target::locate);
            // The socket stays where it is, so the address is read again once the daemon has answered.
            anyhow::Ok((locate()?.call(Method::GET, "/acpd/status", None).await?, locate()?.url))
        };
        let is_moving = |cause: &anyhow::Error| {
            matches!(cause.downcast_ref(), Some(acpd_client::Error::Unreachable(_)))
                && local.as_ref().is_some_and(|local| local.locate().is_ok())
        };
        let successor = async {
            let mut failures = 0;
            loop {
                match status().await {
                    Ok((now, url)) if now["startedAt"] != before["startedAt"] => return Ok((now, url)),
                    Ok(_) => {}
                    Err(cause) if is_moving(&cause) => {}
                    Err(cause) if failures == TOLERATED_FAILURES => return Err(cause),
                    Err(_) => failures += 1,
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let after = tokio::time::timeout(RETURN_TIMEOUT, successor).await.unwrap_or_else(|late| Err(late.into()));
        let (after, url) =
            after.context("the daemon has not come back, and its agents wait for the next `acpd serve`")?;
        if let Some(cause) = after["restartError"].as_str() {
            bail!("the new acpd could not start, so the old one is serving again: {cause}");
        }
        print(safe_line(&format!("acpd {} is serving {url}", str_of(&after["version"]))))?;
        Ok(ExitCode::SUCCESS)
    }
}
