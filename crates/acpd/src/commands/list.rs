//! `acpd ls`.

use super::question::Question;
use super::remote::{self, id_of};
use crate::locate::Target;
use crate::text::{BOLD, DIM, GREEN, Paint, RED, YELLOW, age, clip, items, note, print, safe_json, safe_line, str_of};
use acpd_client::Client;
use clap::builder::styling::Style;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::io;
use unicode_width::UnicodeWidthStr;

const SHORT_ID_CHARS: usize = 8;
const TITLE_COLUMNS: usize = 40;
const PAGE: usize = 200;

/// List sessions: those that wait for a person, then the latest
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd ls\n  acpd ls --all --limit 0 --json")]
pub struct Ls {
    /// Add archived sessions, and those begun in an agent's own terminal
    #[arg(long, short)]
    all: bool,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Show at most this many; 0 shows all
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
    limit: usize,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Ls {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut client = remote::connect(&self.target).await?;
        let limit = if self.limit == 0 { usize::MAX } else { self.limit };
        let mut query =
            json!({"agent": self.agent, "archived": (!self.all).then_some(false), "limit": limit.min(PAGE)});
        let mut sessions = Vec::new();
        loop {
            let mut page = client.call("_acpd/session/list", query.clone()).await?;
            sessions.extend_from_slice(items(&page["sessions"]));
            query["cursor"] = page["nextCursor"].take();
            if query["cursor"].is_null() || sessions.len() >= limit {
                break;
            }
        }
        if self.all {
            sessions.extend(remote::agents_own(&mut client, self.agent.as_deref()).await?);
            sessions.sort_by_key(|session| (session["state"] != "waiting", Reverse(session["updatedAt"].as_i64())));
        }
        let has_more = !query["cursor"].is_null() || sessions.len() > limit;
        sessions.truncate(limit);
        match self.json {
            true => print(safe_json(&json!(sessions)))?,
            false if sessions.is_empty() => note("There are no sessions. Start one with `acpd prompt`."),
            false => {
                for session in sessions.iter_mut().filter(|session| session["state"] == "waiting") {
                    name_request(&mut client, session).await;
                }
                print_table(&sessions)?;
            }
        }
        if has_more {
            note("There are more; --limit 0 shows all.");
        }
        Ok(())
    }
}

/// Puts what a session is waiting for in place of its title.
async fn name_request(client: &mut Client, session: &mut Value) {
    let details = remote::details(client, id_of(session)).await.unwrap_or_default();
    if let Some(request) = items(&details["requests"]).first() {
        let question = Question::new(id_of(session), &request["requestId"], request["params"].clone());
        session["title"] = json!(format!("asks: {}", question.title()));
    }
}

fn print_table(sessions: &[Value]) -> io::Result<()> {
    let (paint, id_chars) = (Paint::of(&io::stdout()), distinguishing_chars(sessions));
    let row = |session: &Value| {
        let text = |key: &str| safe_line(str_of(&session[key]));
        let id = text("sessionId").chars().take(id_chars).collect();
        let age = session["updatedAt"].as_i64().map_or("-".into(), age);
        let has_failed = !session["failure"].is_null() && matches!(str_of(&session["state"]), "idle" | "asleep");
        [
            id,
            if has_failed { "failed".into() } else { text("state") },
            text("agent"),
            clip(&text("title"), TITLE_COLUMNS),
            text("cwd"),
            age,
        ]
    };
    let header = ["ID", "STATE", "AGENT", "TITLE", "DIRECTORY", "AGE"].map(String::from);
    let rows = Vec::from_iter([header].into_iter().chain(sessions.iter().map(row)));
    let widths: [usize; 6] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let padded =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())));
        let style = match row[1].as_str() {
            "STATE" => BOLD,
            "waiting" => YELLOW,
            "running" => GREEN,
            "failed" => RED,
            "closed" | "external" => DIM,
            _ => Style::new(),
        };
        print(paint.with(style, String::from_iter(padded).trim_end()))
    })
}

/// Some agents' ids begin with a time or a fixed word.
fn distinguishing_chars(sessions: &[Value]) -> usize {
    let mut ids = Vec::from_iter(sessions.iter().map(id_of));
    ids.sort_unstable();
    let shared = ids.windows(2).map(|pair| pair[0].chars().zip(pair[1].chars()).take_while(|(a, b)| a == b).count());
    shared.map(|chars| chars + 1).fold(SHORT_ID_CHARS, usize::max)
}
