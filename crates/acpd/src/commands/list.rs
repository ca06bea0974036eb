//! `acpd ls`.

use super::project::Project;
use super::question::ShownRequest;
use super::remote::{self, ExternalSession, Finder};
use super::time::{clock, now_ms};
use crate::locate::Target;
use crate::text::{BOLD, DIM, GREEN, Paint, RED, YELLOW, age, clip, lined_up, note, print, safe_json, safe_line};
use acpd_client::{Client, Error};
use acpd_wire::extension::{GetStatus, ListSessions};
use acpd_wire::{Activity, Json, Summary, UsageLimit};
use clap::builder::styling::Style;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

const SHORT_ID_CHARS: usize = 8;
const TITLE_COLUMNS: usize = 40;
const STATES: [&str; 8] = ["waiting", "running", "limited", "failed", "idle", "asleep", "closed", "external"];
const PAGE: usize = 200;
/// How many of the ids that begin alike are fetched at a time.
const ALIKE_IDS: usize = 10;
const ASKED_HOSTS: usize = 32;
const TIME_TO_ASK: std::time::Duration = std::time::Duration::from_secs(2);

/// List sessions: those that wait for a person, then the latest
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  acpd ls\n  acpd ls --cwd . --state waiting,running\n  acpd ls --all --limit 0 --json"
)]
pub struct Ls {
    /// Add archived sessions, and those begun in an agent's own terminal
    #[arg(long, short)]
    all: bool,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only those in this directory or below it
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Only those in these states
    #[arg(long, value_name = "STATE,...", value_delimiter = ',', value_parser = STATES)]
    state: Vec<String>,
    /// Show at most this many; 0 shows all
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Listed {
    Own(Box<Summary>),
    External(ExternalSession),
}

impl Listed {
    fn id(&self) -> &str {
        match self {
            Listed::Own(session) => &session.session_id,
            Listed::External(session) => &session.session_id,
        }
    }

    fn is_waiting(&self) -> bool {
        matches!(self, Listed::Own(own) if own.state == Activity::Waiting)
    }

    fn updated_at(&self) -> Option<i64> {
        match self {
            Listed::Own(session) => session.updated_at.try_into().ok(),
            Listed::External(session) => session.updated_at,
        }
    }

    fn state(&self) -> &'static str {
        match self {
            Listed::Own(session) => state_of(session),
            Listed::External(session) => session.state,
        }
    }

    fn cwd(&self) -> &Path {
        match self {
            Listed::Own(session) => &session.cwd,
            Listed::External(session) => &session.cwd,
        }
    }

    fn host(&self) -> String {
        let Listed::Own(session) = self else { return String::new() };
        safe_line(session.host.as_deref().unwrap_or_default()) + if session.offline { " (offline)" } else { "" }
    }

    fn cells(&self, id_chars: usize) -> [String; 8] {
        let (agent, title, ahead) = match self {
            Listed::Own(session) => (&session.agent, &session.title, ahead_of(session)),
            Listed::External(session) => (&session.agent, &session.title, String::new()),
        };
        let confinement = match self {
            Listed::Own(session) if session.unattended => " (unattended)",
            Listed::Own(session) if session.sandbox => " (sandbox)",
            _ => "",
        };
        [
            safe_line(self.id()).chars().take(id_chars).collect(),
            self.state().into(),
            self.host(),
            safe_line(agent) + confinement,
            clip(&safe_line(title.as_deref().unwrap_or_default()), TITLE_COLUMNS),
            safe_line(&self.cwd().to_string_lossy()),
            self.updated_at().map_or("-".into(), age),
            ahead,
        ]
    }
}

pub fn state_of(session: &Summary) -> &'static str {
    match session.state {
        Activity::Idle | Activity::Asleep if session.held_until.is_some() || limit_of(session).is_some() => "limited",
        Activity::Idle | Activity::Asleep if session.failure.is_some() => "failed",
        Activity::Waiting => "waiting",
        Activity::Running => "running",
        Activity::Idle => "idle",
        Activity::Asleep => "asleep",
        Activity::Closed => "closed",
    }
}

/// What a session has still to do, and what holds it up.
pub fn ahead_of(session: &Summary) -> String {
    let is_busy = matches!(session.state, Activity::Waiting | Activity::Running);
    let queued = session.pending_prompts.saturating_sub(is_busy.into());
    let limit = match limit_of(session).map(|limit| limit.resets_at).or(session.held_until.map(Some)) {
        Some(Some(time)) => Some(format!("usage limit until {}", clock(time))),
        Some(None) => Some("usage limit".into()),
        None => None,
    };
    let counts = [(queued, "queued"), (session.later_prompts, "later")].into_iter().filter(|(count, _)| *count > 0);
    Vec::from_iter(counts.map(|(count, kind)| format!("{count} {kind}")).chain(limit)).join(", ")
}

/// The usage limit that the session's last turn met, unless that has been reset.
fn limit_of(session: &Summary) -> Option<UsageLimit> {
    session.failure.as_ref()?.usage_limit.filter(|limit| limit.resets_at.is_none_or(|time| time > now_ms()))
}

impl Ls {
    pub async fn run(self) -> anyhow::Result<()> {
        let finder = Finder::new(&self.target, None)?;
        let (mut client, is_hub) = finder.greet(serde_json::json!({})).await?;
        let under = match &self.cwd {
            Some(given) => Some(Project::find(&finder, &mut client, Some(given)).await?.directory),
            None => None,
        };
        let is_filtered = under.is_some() || !self.state.is_empty();
        let is_wanted = |session: &Listed| {
            under.as_ref().is_none_or(|under| {
                session.cwd().starts_with(under)
                    || matches!(session, Listed::Own(own) if own.project().starts_with(under))
            }) && (self.state.is_empty() || self.state.iter().any(|state| state == session.state()))
        };
        let limit = if self.limit == 0 { usize::MAX } else { self.limit };
        let mut query = ListSessions {
            agent: self.agent.clone(),
            archived: (!self.all).then_some(false),
            limit: Some(if is_filtered { PAGE } else { limit.min(PAGE) }),
            ..ListSessions::default()
        };
        let mut sessions = Vec::new();
        loop {
            let page = client.call_typed(&query).await?;
            sessions.extend(page.sessions.into_iter().map(|own| Listed::Own(own.into())).filter(is_wanted));
            query.cursor = page.next_cursor;
            if query.cursor.is_none() || sessions.len() >= limit {
                break;
            }
        }
        if self.all || self.state.iter().any(|state| state == "external") {
            let external = remote::external_sessions(&mut client, self.agent.as_deref()).await?;
            sessions.extend(external.into_iter().map(Listed::External).filter(is_wanted));
            sessions.sort_by_key(|session| (!session.is_waiting(), Reverse(session.updated_at())));
        }
        let has_more = query.cursor.is_some() || sessions.len() > limit;
        let unshown = sessions.split_off(limit.min(sessions.len()));
        if let Some(agent) = self.agent.as_ref().filter(|_| sessions.is_empty() && !is_hub) {
            name_unknown_agent(&mut client, agent).await;
        }
        match self.json {
            true => print(safe_json(&Json::of(&sessions)))?,
            false if sessions.is_empty() && (is_filtered || self.agent.is_some()) => note("No session matches."),
            false if sessions.is_empty() => note("There are no sessions. Start one with `acpd prompt`."),
            false => {
                let waiting = sessions.iter_mut().filter_map(|session| match session {
                    Listed::Own(own) if own.state == Activity::Waiting && !own.offline => Some(&mut **own),
                    _ => None,
                });
                name_requests(&finder, &mut client, waiting.collect()).await;
                print_table(&sessions, id_chars(&mut client, &sessions, &unshown).await?)?;
            }
        }
        if has_more {
            note("There are more; --limit 0 shows all.");
        }
        Ok(())
    }
}

/// An agent that is no longer served may still have stored sessions, and is then no slip.
async fn name_unknown_agent(client: &mut Client, agent: &str) {
    let stored = ListSessions { agent: Some(agent.into()), limit: Some(1), ..ListSessions::default() };
    if let Ok(status) = client.call_typed(&GetStatus {}).await
        && status.agents.iter().all(|served| served.name != agent)
        && remote::list(client, stored).await.is_ok_and(|stored| stored.is_empty())
    {
        let names = Vec::from_iter(status.agents.iter().map(|served| served.name.as_str())).join(", ");
        note(format_args!("acpd: this daemon has no agent {agent:?}; it has {names}"));
    }
}

/// At a hub it asks each session's host, and waits only briefly for those.
async fn name_requests(finder: &Finder, client: &mut Client, sessions: Vec<&mut Summary>) {
    let mut by_host = BTreeMap::<_, Vec<_>>::new();
    for session in sessions {
        match session.host.clone() {
            Some(host) => by_host.entry(host).or_default().push(session),
            None => name_request(client, session).await,
        }
    }
    let asking = by_host.into_iter().take(ASKED_HOSTS).map(async |(host, sessions)| {
        let mut client = finder.at(&host).ok()?.connect().await.ok()?;
        for session in sessions {
            name_request(&mut client, session).await;
        }
        Some(())
    });
    let _ = tokio::time::timeout(TIME_TO_ASK, futures_util::future::join_all(asking)).await;
}

/// Puts what a session is waiting for in place of its title.
async fn name_request(client: &mut Client, session: &mut Summary) {
    if let Ok(details) = remote::details(client, &session.session_id).await
        && let Some(request) = details.requests.first()
    {
        session.title = Some(format!("asks: {}", ShownRequest::open(&session.session_id, request).title()));
    }
}

fn print_table(sessions: &[Listed], id_chars: usize) -> io::Result<()> {
    let paint = Paint::of(&io::stdout());
    let mut rows = Vec::from_iter(sessions.iter().map(|session| session.cells(id_chars)));
    let ahead = if rows.iter().any(|[.., ahead]| !ahead.is_empty()) { "AHEAD" } else { "" };
    rows.insert(0, ["ID", "STATE", "HOST", "AGENT", "TITLE", "DIRECTORY", "AGE", ahead].map(String::from));
    let lines = match rows.iter().skip(1).any(|[_, _, host, ..]| !host.is_empty()) {
        true => lined_up(&rows, &mut [0; 8]),
        false => lined_up(
            &Vec::from_iter(rows.iter().cloned().map(|[a, b, _, c, d, e, f, g]| [a, b, c, d, e, f, g])),
            &mut [0; 7],
        ),
    };
    rows.iter().zip(lines).try_for_each(|(row, line)| {
        let style = match row[1].as_str() {
            "STATE" => BOLD,
            "waiting" | "limited" => YELLOW,
            "running" => GREEN,
            "failed" => RED,
            "closed" | "external" => DIM,
            _ => Style::new(),
        };
        print(paint.with(style, line))
    })
}

/// How much of each id tells it from every other, also from those that the table leaves out. Some agents' ids
/// begin with a time or a fixed word.
async fn id_chars(client: &mut Client, shown: &[Listed], unshown: &[Listed]) -> Result<usize, Error> {
    // Whole ids need no questions to the daemon.
    if shown.len() > PAGE {
        return Ok(usize::MAX);
    }
    let mut ids = Vec::from_iter(shown.iter().map(Listed::id));
    let to_tell = |id: &str, other: &str| match id == other {
        true => 0,
        false => id.chars().zip(other.chars()).take_while(|(a, b)| a == b).count() + 1,
    };
    let pairs = ids.iter().flat_map(|id| shown.iter().chain(unshown).map(|other| to_tell(id, other.id())));
    let mut chars = pairs.fold(SHORT_ID_CHARS, usize::max);
    loop {
        ids.retain(|id| id.chars().count() > chars);
        let alike = |id: &&str| ListSessions {
            id_prefix: Some(id.chars().take(chars).collect()),
            limit: Some(ALIKE_IDS),
            ..ListSessions::default()
        };
        let pages = client.call_each(&Vec::from_iter(ids.iter().map(alike))).await?;
        let pairs = ids.iter().zip(&pages);
        let needed = pairs.flat_map(|(id, page)| page.sessions.iter().map(|other| to_tell(id, &other.session_id)));
        match needed.max() {
            Some(needed) if needed > chars => chars = needed,
            _ => return Ok(chars),
        }
    }
}
