//! `acpd wait`.

use super::exit::{self, Exit};
use super::remote;
use super::screen::Screen;
use crate::locate::Target;
use crate::text::note;
use acpd_client::{Client, Incoming};
use acpd_wire::event::{OwnEvent, kind};
use acpd_wire::extension::{
    ChangesMissed, GetHistory, HistoryEntry, Notification, SessionChanged, SessionDeleted, WatchSessions,
};
use acpd_wire::{Activity, Message, SessionId, update_kind};
use std::collections::VecDeque;
use std::time::Duration;

/// Wait until a session has no prompt left, then print its last reply
///
/// It exits as `acpd prompt` would have for that turn. It cancels nothing.
#[derive(clap::Args)]
#[command(after_help = format!("Example:\n  id=$(acpd prompt --detach \"fix the tests\") && acpd wait \"$id\"\n\n{}", exit::HELP))]
pub struct Wait {
    /// The session; the start of its id is enough
    id: String,
    /// Give up after this long, and leave the turn running
    #[arg(long, value_name = "SECONDS", value_parser = exit::seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    target: Target,
}

impl Wait {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let waiting = async {
            let mut client = remote::connect(&self.target).await?;
            let session = remote::find(&mut client, &self.id).await?.session_id;
            until_idle(&mut client, &session).await?;
            report(&last_turn(&mut client, &session).await?)
        };
        tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), waiting).await.unwrap_or_else(|_| {
            note("acpd: the time ran out; the turn goes on");
            Ok(Exit::Timeout)
        })
    }
}

/// Watches the list rather than the session, so that it reads no flood and counts as no voter.
async fn until_idle(client: &mut Client, session: &SessionId) -> anyhow::Result<()> {
    let mut was_waiting = false;
    loop {
        client.call_typed(&WatchSessions {}).await?;
        let summary = remote::find(client, session).await?;
        if summary.pending_prompts == 0 {
            return Ok(());
        }
        let is_waiting = summary.state == Activity::Waiting;
        if !std::mem::replace(&mut was_waiting, is_waiting) && is_waiting {
            note(format_args!("Waiting for someone to answer: `acpd attach {session}` shows the request"));
        }
        while !concerns(&client.next().await?, session) {}
    }
}

/// Whether the session's summary may have changed.
fn concerns(next: &Incoming, session: &SessionId) -> bool {
    match next {
        Incoming::Online => true,
        Incoming::Message(message @ Message::Notification { method, .. }) => match method.as_str() {
            SessionChanged::NAME => {
                SessionChanged::from_message(message).is_some_and(|changed| changed.session.session_id == *session)
            }
            other => matches!(other, SessionDeleted::NAME | ChangesMissed::NAME),
        },
        _ => false,
    }
}

/// Reads the history backwards, as far as the prompt that began the last turn. Gives its entries, oldest first.
async fn last_turn(client: &mut Client, session: &SessionId) -> anyhow::Result<VecDeque<HistoryEntry>> {
    let (mut turn, mut query) = (VecDeque::new(), GetHistory { session_id: session.clone(), ..GetHistory::default() });
    while query.until != Some(0) {
        let page = client.call_typed(&query).await?;
        for entry in remote::own_entries(&page).rev() {
            turn.push_front(entry.clone());
            if update_kind(entry.data.text()) == "user_message_chunk" {
                return Ok(turn);
            }
        }
        query.until = Some(page.after);
    }
    Ok(turn)
}

/// Prints the turn's reply, and gives the exit code of its end.
fn report(turn: &VecDeque<HistoryEntry>) -> anyhow::Result<Exit> {
    let (mut screen, prompt) = (Screen::for_reply(), turn.front().and_then(|echo| echo.prompt_id.as_ref()));
    for entry in turn {
        if entry.kind == kind::UPDATE {
            match &*update_kind(entry.data.text()) {
                "agent_message_chunk" => screen.update(&entry.data.parse().unwrap_or_default(), None)?,
                "tool_call" => screen.end_line()?,
                _ => {}
            }
        }
        match OwnEvent::parse(&entry.kind, entry.data.text()) {
            Some(OwnEvent::TurnComplete(end)) if prompt == Some(&end.prompt_id) => {
                screen.end_line()?;
                return Ok(Exit::of_stop_reason(&end.stop_reason));
            }
            Some(OwnEvent::TurnError(end)) if prompt == Some(&end.prompt_id) => {
                screen.end_line()?;
                note(format_args!("acpd: {}", end.message));
                return Ok(Exit::of_failure(&end.code));
            }
            _ => {}
        }
    }
    screen.end_line()?;
    Ok(Exit::Finished)
}
