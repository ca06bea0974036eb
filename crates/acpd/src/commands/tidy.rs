//! `acpd rename`, `acpd close`, `acpd archive` and `acpd rm`.

use super::question::yes_or_no;
use super::{in_time, keyboard, queue, remote};
use crate::locate::Target;
use crate::text::{clip, note, print, safe_line};
use acpd_client::Client;
use acpd_wire::extension::{EndSession, GetQueued, Method};
use acpd_wire::{SessionId, Summary, method};
use anyhow::ensure;
use serde_json::json;
use std::io::{self, IsTerminal, Write};

const TITLE_COLUMNS: usize = 60;

#[derive(clap::Args)]
pub struct Sessions {
    /// The sessions; the start of each id is enough
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    target: Target,
}

impl Sessions {
    /// One wrong id changes nothing.
    async fn find(&self) -> anyhow::Result<(Client, Vec<Summary>)> {
        let mut client = remote::connect(&self.target, &self.ids).await?;
        let sessions = remote::find_each(&mut client, &self.ids).await?;
        Ok((client, sessions))
    }
}

async fn call_for_each(found: (Client, Vec<Summary>), method: &str, done: &str) -> anyhow::Result<()> {
    let (mut client, sessions) = found;
    // A reader that has left is no reason to stop half way.
    let mut printed = Ok(());
    for Summary { session_id, .. } in sessions {
        let closes = [EndSession::NAME, method::ARCHIVE].contains(&method);
        let discarded = if closes { waiting_texts(&mut client, &session_id).await } else { Vec::new() };
        super::changes::name_what_stays(&client.call(method, json!({"sessionId": session_id})).await?);
        for text in discarded {
            note(format_args!("Discarded a waiting prompt of {session_id}:\n{text}"));
        }
        printed = printed.and_then(|()| print(format_args!("{done} {}", safe_line(&session_id))));
    }
    Ok(printed?)
}

/// A session that cannot be read must still be closed, so this does not fail.
async fn waiting_texts(client: &mut Client, session: &SessionId) -> Vec<String> {
    let Ok(details) = remote::details(client, session).await else { return Vec::new() };
    let mut texts = Vec::new();
    for prompt in queue::waiting(&details) {
        let whole =
            client.call_typed(&GetQueued { session_id: session.clone(), prompt_id: prompt.prompt_id.clone() }).await;
        texts.push(whole.map_or_else(|_| prompt.text.clone(), |whole| whole.text));
    }
    texts
}

/// Give a session a title
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd rename 3f2a \"Fix the login\"")]
pub struct Rename {
    /// The session; the start of its id is enough
    id: String,
    /// Its new title
    #[arg(required = true)]
    title: Vec<String>,
    #[command(flatten)]
    target: Target,
}

impl Rename {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut client = remote::connect(&self.target, &[&self.id]).await?;
        let session = remote::find(&mut client, &self.id).await?.session_id;
        client.call(method::SET_TITLE, json!({"sessionId": session, "title": self.title.join(" ")})).await?;
        Ok(print(format_args!("Renamed {}", safe_line(&session)))?)
    }
}

/// End sessions and their turns for everyone, and keep their history
///
/// Their waiting prompts are discarded, and printed on stderr.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd close 3f2a 91c0")]
pub struct Close {
    #[command(flatten)]
    sessions: Sessions,
}

impl Close {
    pub async fn run(self) -> anyhow::Result<()> {
        call_for_each(self.sessions.find().await?, EndSession::NAME, "Closed").await
    }
}

/// Close sessions, and leave them out of the list
///
/// Their waiting prompts are discarded, and printed on stderr.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd archive 3f2a 91c0\n  acpd archive --undo 3f2a")]
pub struct Archive {
    /// List them again
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    sessions: Sessions,
}

impl Archive {
    pub async fn run(self) -> anyhow::Result<()> {
        let (method, done) = if self.undo { (method::UNARCHIVE, "Unarchived") } else { (method::ARCHIVE, "Archived") };
        call_for_each(self.sessions.find().await?, method, done).await
    }
}

/// Delete sessions and their history, for everyone
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd rm 3f2a 91c0")]
pub struct Rm {
    /// Do not ask first, as it does on a terminal
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    sessions: Sessions,
}

impl Rm {
    pub async fn run(self) -> anyhow::Result<()> {
        let found = in_time(self.sessions.find()).await?;
        if !self.yes && io::stdin().is_terminal() && io::stderr().is_terminal() {
            ensure!(is_confirmed(&found.1).await?, "nothing was deleted");
        }
        in_time(call_for_each(found, method::DELETE, "Deleted")).await
    }
}

async fn is_confirmed(sessions: &[Summary]) -> io::Result<bool> {
    for session in sessions {
        let title = clip(&safe_line(session.title.as_deref().unwrap_or_default()), TITLE_COLUMNS);
        note(format_args!("  {}  {title}", session.session_id));
    }
    let which = if sessions.len() == 1 { "this session and its" } else { "these sessions and their" };
    write!(io::stderr(), "Delete {which} history, for everyone? [y/N] ")?;
    Ok(keyboard::listen(io::stdin()).recv().await.is_some_and(|line| yes_or_no(&line) == Some(true)))
}
