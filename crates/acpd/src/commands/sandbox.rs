//! `acpd allow-network`, and the check that a session is confined.

use super::remote;
use crate::locate::Target;
use crate::text::{print, safe_line};
use acpd_client::Client;
use acpd_wire::extension;
use acpd_wire::meta::SetupMeta;
use acpd_wire::{SessionId, method};
use serde_json::json;

/// Let a confined session reach a host
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd allow-network 3f2a github.com\n  acpd allow-network 3f2a localhost:5432")]
pub struct AllowNetwork {
    /// The session; the start of its id is enough
    id: String,
    /// HOST, *.DOMAIN, HOST:PORT, or @registries for the usual package hosts
    #[arg(value_name = "HOST")]
    allowed: String,
    #[command(flatten)]
    target: Target,
}

impl AllowNetwork {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut client = remote::connect(&self.target, &[&self.id]).await?;
        let session_id = remote::find(&mut client, &self.id).await?.session_id;
        client.call_typed(&extension::AllowNetwork { session_id, host: self.allowed.clone() }).await?;
        Ok(print(safe_line(&format!("The session can now reach {}", self.allowed)))?)
    }
}

/// Fails unless a new session is as confined as was asked, and then deletes it. An older daemon ignores the request.
pub async fn check_new(client: &mut Client, id: &SessionId, asked: &SetupMeta) -> anyhow::Result<()> {
    if asked.sandbox.or(asked.unattended).is_some() && !remote::details(client, id).await?.session.sandbox {
        client.call(method::DELETE, json!({"sessionId": id})).await?;
        anyhow::bail!("this daemon has no sandbox; update it with `acpd restart`");
    }
    Ok(())
}
