//! `acpd share`.

use super::remote::{self, Finder};
use super::web::{is_local, print_qr_code};
use crate::config::values;
use crate::locate::Target;
use crate::text::{note, print, print_columns, safe_json, safe_line, time};
use acpd_wire::extension::{self, CreateShare, ListShares, NewShare, RevokeShare};
use acpd_wire::{Json, Role};
use std::io::IsTerminal;
use std::time::Duration;

const ONLY_HERE: &str = "Only this machine can open this link. For others, serve the daemon over HTTPS, and give \
                         that address as --public-url. `acpd web` lists the ways.";

/// Print a link that shows one session, and nothing else, in the console
///
/// The link signs in the first browser that opens it. It ends when it expires or is revoked, and with your own token.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  acpd share 3f2a\n  acpd share 3f2a --role approver --expires 2h\n  acpd share 3f2a --list"
)]
pub struct Share {
    /// The session; the start of its id is enough
    id: String,
    /// A viewer watches, and an approver also answers the agent's requests [default: viewer]
    #[arg(long, value_parser = values::choice::<Role>(&["viewer", "approver"]))]
    role: Option<Role>,
    /// How long it lasts, such as 2h or 7d [default: 1d]
    #[arg(long, value_name = "TIME", value_parser = values::period)]
    expires: Option<Duration>,
    /// Print no QR code; there is none anyway unless the output is a terminal
    #[arg(long)]
    no_qr: bool,
    /// List the session's links instead
    #[arg(long, conflicts_with_all = ["role", "expires", "revoke"])]
    list: bool,
    /// End the link with this id instead
    #[arg(long, value_name = "LINK_ID", conflicts_with_all = ["role", "expires", "json"])]
    revoke: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Share {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut finder = Finder::new(&self.target, None)?;
        let mut client = finder.connect_to(&[&self.id], serde_json::json!({})).await?;
        let session_id = remote::find(&mut client, &self.id).await?.session_id;
        if let Some(share_id) = self.revoke {
            client.call_typed(&RevokeShare { session_id, share_id }).await?;
            return Ok(());
        }
        if self.list {
            let shares = client.call_typed(&ListShares { session_id }).await?.shares;
            return Ok(if self.json { print(safe_json(&Json::of(&shares))) } else { print_table(&shares) }?);
        }
        let expires_in_ms = self.expires.map(|life| life.as_millis() as u64);
        let mut made = client.call_typed(&CreateShare { session_id, role: self.role, expires_in_ms }).await?;
        // A daemon without --public-url does not know the tunnel or the name by which it was reached. A code
        // with a host's name is for the hub.
        if let Some((_, fragment)) =
            made.url.split_once('#').filter(|(_, fragment)| is_local(&made.url) && !fragment.contains('@'))
        {
            made.url = format!("{}/#{fragment}", finder.endpoint()?.base());
        }
        self.show(&made)?;
        super::web::warn_unless_connected(&finder, &made.url).await;
        Ok(())
    }

    fn show(&self, made: &NewShare) -> anyhow::Result<()> {
        let link = safe_line(&made.url);
        print(if self.json { safe_json(&Json::of(made)) } else { link.clone() })?;
        if !self.json && !self.no_qr && std::io::stdout().is_terminal() {
            print_qr_code(&link)?;
        }
        let extension::Share { role, expires_at, share_id, .. } = &made.share;
        let until = time(&(*expires_at).into()).unwrap_or("it is revoked".into());
        note(format_args!("The first browser that opens this link becomes the session's {role}, until {until}."));
        note(format_args!("`acpd share {} --revoke {share_id}` ends it sooner.", self.id));
        if is_local(&link) {
            note(ONLY_HERE);
        }
        Ok(())
    }
}

fn print_table(shares: &[extension::Share]) -> std::io::Result<()> {
    let row = |share: &extension::Share| {
        [
            safe_line(&share.share_id),
            share.role.to_string(),
            safe_line(share.shared_by.as_deref().unwrap_or("-")),
            time(&share.expires_at.into()).unwrap_or("never".into()),
            time(&share.last_used_at.into()).unwrap_or("-".into()),
            safe_line(share.device.as_deref().unwrap_or("(not opened)")),
        ]
    };
    print_columns(["ID", "ROLE", "SHARED BY", "EXPIRES", "LAST USED", "DEVICE"], shares.iter().map(row))
}
