//! `acpd wait`.

use super::exit::{self, Exit};
use super::remote;
use super::screen::Screen;
use super::time::clock;
use crate::locate::Target;
use crate::text::{note, print, safe_json, safe_line};
use acpd_client::{Client, Incoming};
use acpd_wire::event::{OwnEvent, kind};
use acpd_wire::extension::{
    ChangesMissed, GetHistory, HistoryEntry, Notification, SessionChanged, SessionDeleted, WatchSessions,
};
use acpd_wire::{Activity, Failure, Message, SessionId, Summary, update_kind};
use serde_json::json;
use std::collections::{HashSet, VecDeque};
use std::time::Duration;

/// Wait until sessions have no prompt left, then print the last reply of each
///
/// It exits as `acpd prompt` would have for that turn, or for the first of them that failed. It cancels nothing, and
/// does not wait for a prompt that was sent for later.
#[derive(clap::Args)]
#[command(after_help = format!("Examples:\n  id=$(acpd prompt --detach \"fix the tests\") && acpd wait \"$id\"\n  \
                                acpd wait --any --json 3f2a 91c0\n\n{}", exit::HELP))]
pub struct Wait {
    /// The sessions; the start of each id is enough
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// Return as soon as one of them is done
    #[arg(long)]
    any: bool,
    /// Print a line of JSON for each session
    #[arg(long)]
    json: bool,
    /// Give up after this long, and leave the turns running
    #[arg(long, value_name = "SECONDS", value_parser = exit::seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    target: Target,
}

/// A session that is not done, and what was last said about why.
struct Awaited {
    session: SessionId,
    obstacle: Option<String>,
    /// It has only prompts that are held for a usage limit.
    is_held: bool,
}

impl Wait {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let mut left = Vec::new();
        let waited = tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), self.wait(&mut left)).await;
        waited.unwrap_or_else(|_| {
            let are_held = !left.is_empty() && left.iter().all(|awaited| awaited.is_held);
            let rest = if are_held { "the prompts stay held until the limit resets" } else { "the turn goes on" };
            note(format_args!("acpd: the time ran out; {rest}"));
            Ok(Exit::Timeout)
        })
    }

    async fn wait(&self, left: &mut Vec<Awaited>) -> anyhow::Result<Exit> {
        let mut client = remote::connect(&self.target, &self.ids).await?;
        let sessions = remote::find_each(&mut client, &self.ids).await?.into_iter();
        left.extend(sessions.map(|it| Awaited { session: it.session_id, obstacle: None, is_held: false }));
        let mut first_failure = None;
        while !left.is_empty() {
            let session = next_done(&mut client, left).await?;
            let turn = last_turn(&mut client, &session).await?;
            let exit = self.report(&session, &turn)?;
            first_failure = first_failure.or(Some(exit).filter(|exit| *exit != Exit::Finished));
            if self.any {
                break;
            }
        }
        Ok(first_failure.unwrap_or(Exit::Finished))
    }

    /// Prints the turn's reply, and gives the exit code of its end.
    fn report(&self, session: &SessionId, turn: &VecDeque<HistoryEntry>) -> anyhow::Result<Exit> {
        let mut screen = if self.json { Screen::keeping_reply() } else { Screen::for_reply() }.of(session);
        if !self.json && self.ids.len() > 1 {
            print(format_args!("==> {} <==", safe_line(session)))?;
        }
        let end = show(turn, &mut screen)?;
        let (exit, stop_reason, error) = match &end {
            Some(OwnEvent::TurnComplete(end)) => (Exit::of_stop_reason(&end.stop_reason), Some(&end.stop_reason), None),
            Some(OwnEvent::TurnError(end)) => {
                match end.usage_limit {
                    Some(limit) => screen.limit(&end.message, limit)?,
                    None => note(format_args!("acpd: {}", end.message)),
                }
                let failure =
                    Failure { message: end.message.clone(), code: end.code.clone(), usage_limit: end.usage_limit };
                (Exit::of_failure(&end.code), None, Some(failure))
            }
            _ => (Exit::Finished, None, None),
        };
        if self.json {
            let reply = screen.kept_reply();
            let line = json!({"sessionId": session, "exitCode": exit as u8, "stopReason": stop_reason, "error": error, "reply": reply.trim_end_matches('\n')});
            print(safe_json(&line))?;
        }
        Ok(exit)
    }
}

/// Takes the next session that has nothing left to do out of `left`. It watches the list rather than the sessions, so
/// that it reads no flood and counts as no voter.
async fn next_done(client: &mut Client, left: &mut Vec<Awaited>) -> anyhow::Result<SessionId> {
    loop {
        client.call_typed(&WatchSessions {}).await?;
        for at in 0..left.len() {
            let summary = remote::find(client, &left[at].session).await?;
            if summary.pending_prompts == 0 {
                return Ok(left.remove(at).session);
            }
            left[at].is_held =
                summary.held_until.is_some() && !matches!(summary.state, Activity::Running | Activity::Waiting);
            let obstacle = obstacle(&summary);
            if obstacle != left[at].obstacle {
                obstacle.iter().for_each(note);
                left[at].obstacle = obstacle;
            }
        }
        while !concerns(&client.next().await?, left) {}
    }
}

fn obstacle(summary: &Summary) -> Option<String> {
    let session = &summary.session_id;
    match (summary.state, summary.held_until) {
        (Activity::Waiting, _) => {
            Some(format!("Waiting for someone to answer: `acpd attach {session}` shows the request"))
        }
        (_, Some(time)) => {
            Some(format!("Session {session} is held until {}, when its agent's usage limit resets", clock(time)))
        }
        _ => None,
    }
}

/// Whether the summary of one of these sessions may have changed.
fn concerns(next: &Incoming, left: &[Awaited]) -> bool {
    match next {
        Incoming::Online => true,
        Incoming::Message(message @ Message::Notification { method, .. }) => match method.as_str() {
            SessionChanged::NAME => SessionChanged::from_message(message)
                .is_some_and(|changed| left.iter().any(|awaited| awaited.session == changed.session.session_id)),
            other => matches!(other, SessionDeleted::NAME | ChangesMissed::NAME),
        },
        _ => false,
    }
}

/// Reads the history backwards, as far as the prompt that began the last turn. Gives its entries, oldest first.
async fn last_turn(client: &mut Client, session: &SessionId) -> anyhow::Result<VecDeque<HistoryEntry>> {
    let (mut turn, mut query) = (VecDeque::new(), GetHistory { session_id: session.clone(), ..GetHistory::default() });
    let details = remote::details(client, session).await?;
    // The turns in a new fork's history are its origin's.
    if details.prompt_count == 0 && details.session.forked_from.is_some() {
        return Ok(turn);
    }
    let mut steers = HashSet::new();
    while query.until != Some(0) {
        let page = client.call_typed(&query).await?;
        for entry in remote::own_entries(&page).rev() {
            turn.push_front(entry.clone());
            match OwnEvent::parse(&entry.kind, entry.data.text()) {
                Some(OwnEvent::TurnComplete(end)) if end.steered => _ = steers.insert(end.prompt_id),
                Some(OwnEvent::TurnError(end)) if end.steered => _ = steers.insert(end.prompt_id),
                _ => {}
            }
            let is_steer = entry.prompt_id.as_ref().is_some_and(|prompt| steers.contains(prompt));
            if update_kind(entry.data.text()) == "user_message_chunk" && !is_steer {
                return Ok(turn);
            }
        }
        query.until = Some(page.after);
    }
    Ok(turn)
}

/// Shows the turn's reply, and gives the event that ended it.
fn show(turn: &VecDeque<HistoryEntry>, screen: &mut Screen) -> anyhow::Result<Option<OwnEvent>> {
    let (prompt, mut end) = (turn.front().and_then(|echo| echo.prompt_id.as_ref()), None);
    for entry in turn {
        if entry.kind == kind::UPDATE {
            match &*update_kind(entry.data.text()) {
                "agent_message_chunk" => screen.update(&entry.data.parse().unwrap_or_default(), None)?,
                "tool_call" => screen.end_line()?,
                _ => {}
            }
        }
        end = OwnEvent::parse(&entry.kind, entry.data.text()).filter(|event| match event {
            OwnEvent::TurnComplete(end) => prompt == Some(&end.prompt_id),
            OwnEvent::TurnError(end) => prompt == Some(&end.prompt_id),
            _ => false,
        });
        if end.is_some() {
            break;
        }
    }
    screen.end_line()?;
    Ok(end)
}
