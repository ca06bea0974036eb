//! `acpd commit`, `acpd merge` and `acpd worktree`.

use super::changes::OneSession;
use super::remote;
use crate::locate::Target;
use crate::text::{note, print, print_columns, safe_json, safe_line};
use acpd_client::Client;
use acpd_wire::changes::{CommitChanges, Committed, ListWorktrees, MergeChanges, PruneWorktrees};
use acpd_wire::event::OwnEvent;
use acpd_wire::extension::HistoryPage;
use acpd_wire::{Json, SessionId};
use serde_json::json;

const COMMIT_DIGITS: usize = 12;

/// Commit the changes in a session's worktree
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd commit 3f2a -m \"Fix the login\"")]
pub struct Commit {
    /// The commit's message
    #[arg(long, short, value_name = "TEXT")]
    message: String,
    #[command(flatten)]
    session: OneSession,
}

impl Commit {
    pub async fn run(self) -> anyhow::Result<()> {
        let (mut client, session_id) = self.session.find().await?;
        report("commit", "Committed to", client.call_typed(&CommitChanges { session_id, message: self.message }).await?)
    }
}

/// Merge a session's worktree into the branch that it began from
///
/// `acpd diff` shows what it brings in. After a conflict, or if an uncommitted or ignored file would be overwritten, nothing has changed.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd merge 3f2a")]
pub struct Merge {
    /// The message for what is not committed yet [default: the session's title]
    #[arg(long, short, value_name = "TEXT")]
    message: Option<String>,
    /// Merge only if the changes are still those that `acpd diff` showed with this id
    #[arg(long, value_name = "ID")]
    reviewed: Option<String>,
    #[command(flatten)]
    session: OneSession,
}

impl Merge {
    pub async fn run(self) -> anyhow::Result<()> {
        let (mut client, session_id) = self.session.find().await?;
        let merge = MergeChanges { session_id, message: self.message, reviewed: self.reviewed };
        report("merge", "Merged into", client.call_typed(&merge).await?)
    }
}

fn report(verb: &str, done: &str, Committed { commit, branch }: Committed) -> anyhow::Result<()> {
    Ok(print(safe_line(&match commit {
        Some(commit) => format!("{done} {branch} as {commit:.COMMIT_DIGITS$}"),
        None => format!("There is nothing to {verb}"),
    }))?)
}

/// List the worktrees of sessions, and clear away what is left of them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd worktree ls\n  acpd worktree prune")]
pub struct Worktrees {
    /// prune removes those that have no session and no work of their own
    #[arg(value_parser = ["ls", "prune"])]
    action: String,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Worktrees {
    pub async fn run(self) -> anyhow::Result<()> {
        let (mut client, prunes) =
            (super::in_time(remote::connect(&self.target, &[""; 0])).await?, self.action == "prune");
        let list = match prunes {
            true => client.call_typed(&PruneWorktrees {}).await?.worktrees,
            false => client.call_typed(&ListWorktrees {}).await?.worktrees,
        };
        if self.json {
            return Ok(print(safe_json(&Json::of(&list)))?);
        }
        if prunes {
            return Ok(list.iter().try_for_each(|it| {
                let path = it.worktree.path.display();
                print(safe_line(
                    &it.why_kept().map_or(format!("Removed {path}"), |why| format!("Kept {path}, since {why}")),
                ))
            })?);
        }
        let rows = list.iter().map(|it| {
            let (session, path) = (it.session_id.as_deref().unwrap_or("-"), it.worktree.path.to_string_lossy());
            let work = it.work.as_deref().unwrap_or(if it.missing { "its directory has been deleted" } else { "-" });
            [session, &it.worktree.branch, &path, work].map(safe_line)
        });
        Ok(print_columns(["SESSION", "BRANCH", "PATH", "WORK"], rows)?)
    }
}

/// Says where a new session's worktree is, and what it lacks.
pub async fn introduce(client: &mut Client, id: &SessionId) -> anyhow::Result<()> {
    // An older daemon ignores the request, and the agent would work in the person's own checkout.
    let Some(worktree) = remote::details(client, id).await?.session.worktree else {
        client.call(acpd_wire::method::DELETE, json!({"sessionId": id})).await?;
        anyhow::bail!("this daemon makes no worktrees; update it with `acpd restart`");
    };
    note(format_args!("acpd: working in {}, on the branch {}", worktree.path.display(), worktree.branch));
    let history = client.call("_acpd/session/history", json!({"sessionId": id})).await?;
    for entry in Json::from(history).parse::<HistoryPage>()?.entries {
        if let Some(OwnEvent::Warning(warning)) = OwnEvent::parse(&entry.kind, entry.data.text()) {
            note(format_args!("acpd: {}", warning.message));
        }
    }
    Ok(())
}
