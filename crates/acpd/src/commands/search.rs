//! `acpd search`.

use super::project::Project;
use super::remote::Finder;
use crate::locate::Target;
use crate::text::{BOLD, DIM, Paint, YELLOW, age, clip, note, print, safe_json, safe_line};
use acpd_wire::Json;
use acpd_wire::search::{Found, Hit, HitKind, Search as Params, Unsearched};
use std::io;
use std::path::PathBuf;

const TITLE_COLUMNS: usize = 50;

/// Find prompts, replies, titles, commands and paths in all sessions
///
/// Words may come in any order, case and accent, and the start of a word is enough. A phrase in double quotes is exact.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  acpd search flaky login test\n  acpd search '\"connection reset\"' --cwd . --json"
)]
pub struct Search {
    /// What to look for
    #[arg(required = true)]
    words: Vec<String>,
    /// Only in this agent's sessions
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only in sessions in this directory or below it
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Show at most this many; 0 shows up to 1,000
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Search {
    pub async fn run(self) -> anyhow::Result<()> {
        let finder = Finder::new(&self.target, None)?;
        let mut client = finder.connect().await?;
        let cwd = match &self.cwd {
            Some(given) => Some(Project::find(&finder, &mut client, Some(given)).await?.directory),
            None => None,
        };
        let params = Params { query: self.words.join(" "), agent: self.agent, cwd, limit: Some(self.limit) };
        let Found { hits, indexing, timed_out, unsearched } = client.call_typed(&params).await?;
        match self.json {
            true => print(safe_json(&Json::of(&hits)))?,
            false if hits.is_empty() => note("Nothing matches."),
            false => print_by_session(&hits)?,
        }
        match indexing {
            0 => {}
            1 => note("acpd: 1 session is still being indexed, so hits may be missing."),
            _ => note(format_args!("acpd: {indexing} sessions are still being indexed, so hits may be missing.")),
        }
        for Unsearched { host, reason } in unsearched {
            note(safe_line(&format!("acpd: the host {host} {reason}, so its hits are missing.")));
        }
        if timed_out {
            note("acpd: the search gave up before the oldest messages; add a rarer word.");
        }
        Ok(())
    }
}

/// Sessions come in the order of their best hits.
fn print_by_session(hits: &[Hit]) -> io::Result<()> {
    let paint = Paint::of(&io::stdout());
    let together = |a: &Hit, b: &Hit| (&a.host, &a.session_id) == (&b.host, &b.session_id);
    for (at, best) in hits.iter().enumerate().filter(|(at, hit)| !hits[..*at].iter().any(|it| together(it, hit))) {
        let title = clip(&safe_line(best.title.as_deref().unwrap_or_default()), TITLE_COLUMNS);
        let facts = [best.host.as_deref(), Some(&best.agent), best.cwd.to_str()];
        let facts = safe_line(&Vec::from_iter(facts.into_iter().flatten()).join("  "));
        let (gap, id) = (if at > 0 { "\n" } else { "" }, safe_line(&best.session_id));
        print(format_args!("{gap}{id}  {}  {}", paint.with(BOLD, title), paint.with(DIM, facts)))?;
        for hit in hits.iter().filter(|hit| together(hit, best)) {
            let kind = match hit.kind {
                HitKind::Title => "title",
                HitKind::Prompt => "prompt",
                HitKind::Reply => "reply",
                HitKind::Tool => "tool",
            };
            let pieces = hit.pieces.iter().map(|piece| safe_line(piece)).enumerate();
            let snippet = String::from_iter(
                pieces.map(|(at, text)| if at % 2 == 1 { paint.with(YELLOW.bold(), text) } else { text }),
            );
            let label = format!("{kind:<6} {:>4}", age(hit.at.try_into().unwrap_or_default()));
            print(format_args!("  {}  {snippet}", paint.with(DIM, label)))?;
        }
    }
    Ok(())
}
