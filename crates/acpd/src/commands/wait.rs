//! `acpd wait`.

use super::exit::{self, Exit};
use super::remote::{self, id_of};
use super::screen::Screen;
use crate::locate::Target;
use crate::text::{note, str_of};
use acpd_client::{Client, Incoming};
use acpd_wire::Message;
use serde_json::{Value, json};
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
            let session = id_of(&remote::find(&mut client, &self.id).await?).to_owned();
            until_idle(&mut client, &session).await?;
            last_turn(&mut client, &session).await
        };
        tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), waiting).await.unwrap_or_else(|_| {
            note("acpd: the time ran out; the turn goes on");
            Ok(Exit::Timeout)
        })
    }
}

/// Watches the list rather than the session, so that it reads no flood and counts as no voter.
async fn until_idle(client: &mut Client, session: &str) -> anyhow::Result<()> {
    let mut was_waiting = false;
    loop {
        client.call("_acpd/session/watch", json!({})).await?;
        let summary = remote::find(client, session).await?;
        if summary["pendingPrompts"] == 0 {
            return Ok(());
        }
        let is_waiting = summary["state"] == "waiting";
        if !std::mem::replace(&mut was_waiting, is_waiting) && is_waiting {
            note(format_args!("Waiting for someone to answer: `acpd attach {session}` shows the request"));
        }
        while !concerns(&client.next().await?, session) {}
    }
}

fn concerns(next: &Incoming, session: &str) -> bool {
    match next {
        Incoming::Online => true,
        Incoming::Message(Message::Notification { method, params }) => match method.as_str() {
            "_acpd/session/changed" => params.fields().child("session").string("sessionId").as_deref() == Some(session),
            other => matches!(other, "_acpd/session/deleted" | "_acpd/session/missed"),
        },
        _ => false,
    }
}

/// Reads the history backwards, as far as the prompt that began the last turn.
async fn last_turn(client: &mut Client, session: &str) -> anyhow::Result<Exit> {
    let (mut turn, mut until) = (Vec::new(), Value::Null);
    'pages: while until != 0 {
        let mut page = client.call("_acpd/session/history", json!({"sessionId": session, "until": until})).await?;
        for entry in remote::own_entries(&page).rev() {
            turn.push(entry.clone());
            if entry["data"]["sessionUpdate"] == "user_message_chunk" {
                break 'pages;
            }
        }
        until = page["after"].take();
    }
    let (mut screen, prompt) = (Screen::for_reply(), turn.last().map(|echo| &echo["promptId"]));
    for entry in turn.iter().rev() {
        let (data, is_its_own) = (&entry["data"], Some(&entry["promptId"]) == prompt);
        match str_of(&entry["kind"]) {
            "session_update" if data["sessionUpdate"] == "agent_message_chunk" => screen.reply(&data["content"])?,
            "session_update" if data["sessionUpdate"] == "tool_call" => screen.end_line()?,
            "turn_complete" if is_its_own => {
                screen.end_line()?;
                return Ok(Exit::of_stop_reason(str_of(&data["stopReason"])));
            }
            "turn_error" if is_its_own => {
                screen.end_line()?;
                note(format_args!("acpd: {}", str_of(&data["message"])));
                return Ok(Exit::of_failure(str_of(&data["code"])));
            }
            _ => {}
        }
    }
    screen.end_line()?;
    Ok(Exit::Finished)
}
