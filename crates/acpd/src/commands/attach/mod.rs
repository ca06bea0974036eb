//! `acpd attach`.

mod chat;
mod input;
mod slash;
mod typed;

use super::remote::{self, Finder};
use crate::locate::Target;
use acpd_wire::extension::{GetHistory, ListSessions};
use acpd_wire::meta::{self, ResumeMeta};
use acpd_wire::method;
use anyhow::Context;
use serde_json::json;

/// Join a session: see its recent history, follow it live, and take part
///
/// Type a line to send it as a prompt, or to answer the request on the screen. /help lists what else you can do.
/// Ctrl-D or /detach leaves, and the turn goes on.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd attach\n  acpd attach 3f2a --history 200")]
pub struct Attach {
    /// The session; the start of its id is enough [default: the first that `acpd ls` shows]
    id: Option<String>,
    /// How many entries of its history to show
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=5000))]
    history: u16,
    #[command(flatten)]
    target: Target,
}

impl Attach {
    pub async fn run(self) -> anyhow::Result<()> {
        let abilities = json!({"elicitation": {"form": {}, "url": {}}});
        let mut client = Finder::new(&self.target, None)?.connect_to(self.id.as_slice(), abilities).await?;
        let session = match &self.id {
            Some(id) => remote::find_or_import(&mut client, id).await?,
            None => {
                let first = ListSessions { archived: Some(false), limit: Some(1), ..ListSessions::default() };
                let first = remote::list(&mut client, first).await?.into_iter().next();
                first.context("there is no session yet; start one with `acpd prompt`")?.into()
            }
        };
        let last_page = GetHistory { session_id: session.id.clone(), until: None, limit: Some(self.history.into()) };
        let history = client.call_typed(&last_page).await?;
        let mut params = remote::resume_params(&session.id, &session.cwd);
        let cursor =
            ResumeMeta { after_event_id: Some(history.until), epoch: Some(history.epoch.clone()), reopen: None };
        meta::write(&mut params, &cursor);
        client.call(method::RESUME, params).await?;
        let details = remote::details(&mut client, &session.id).await?;
        chat::Chat::begin(client, &history, &details)?.follow().await
    }
}
