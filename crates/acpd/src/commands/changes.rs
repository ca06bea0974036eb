//! `acpd diff`, `acpd undo` and `acpd redo`.

use super::remote;
use crate::locate::Target;
use crate::text::{BOLD, DIM, GREEN, Paint, RED, note, print, safe, safe_json, safe_line};
use acpd_client::Client;
use acpd_wire::changes::{
    ChangeList, DeletionMeta, FilesRestored, GetDiff, ListChanges, MergePreview, Patch, RedoChanges, UndoChanges,
};
use acpd_wire::{Json, SessionId};
use base64::Engine;
use clap::value_parser;
use std::io::{self, IsTerminal, Write};

#[derive(clap::Args)]
pub struct OneSession {
    /// The session; the start of its id is enough
    id: String,
    #[command(flatten)]
    target: Target,
}

impl OneSession {
    pub async fn find(&self) -> anyhow::Result<(Client, SessionId)> {
        super::in_time(async {
            let mut client = remote::connect(&self.target, &[&self.id]).await?;
            let session = remote::find(&mut client, &self.id).await?.session_id;
            Ok((client, session))
        })
        .await
    }
}

/// Print what a session's turns changed, as a patch
///
/// `git apply` takes it at the top of the work tree. Edits made between turns are not in it.
///
/// For a session with a worktree, it is all that `acpd merge` would bring in, whoever changed it.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd diff 3f2a --stat\n  acpd diff 3f2a --turn 2")]
pub struct Diff {
    /// Only this turn, counting from 1
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    turn: Option<u64>,
    /// List the files and their counts of lines instead
    #[arg(long)]
    stat: bool,
    /// Print the files and the turns as JSON, with the patch unless --stat is given
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    session: OneSession,
}

impl Diff {
    pub async fn run(self) -> anyhow::Result<()> {
        let ((mut client, session_id), turn) = (self.session.find().await?, self.turn);
        let list = client.call_typed(&ListChanges { session_id: session_id.clone(), turn }).await?;
        let patch = GetDiff { session_id: session_id.clone(), turn, path: None };
        let patch = if self.stat { None } else { Some(client.call_typed(&patch).await?) };
        if self.json {
            let mut all = Json::of(&list).fields();
            for (key, value) in patch.iter().map(|patch| Json::of(patch).fields()).next().unwrap_or_default().iter() {
                all.insert(key, value.clone());
            }
            return Ok(print(safe_json(&Json::from(all)))?);
        }
        match patch {
            Some(patch) => print_patch(patch)?,
            None => print_files(&list)?,
        }
        for path in &list.left_out {
            note(format_args!(
                "acpd: {} changed too, but is not recorded: it is too large, unreadable or now ignored",
                safe_line(path)
            ));
        }
        if list.in_turn && turn.is_none() {
            let what = if list.merge.is_some() { "may change more" } else { "is not shown until it ends" };
            note(format_args!("acpd: a turn is under way, and {what}"));
        }
        if let Some(merge) = &list.merge {
            note(format_args!("acpd: {}", safe_line(&about_merge(merge, &session_id, list.files.is_empty()))));
        } else if let Some(last) = list.turns.iter().rfind(|it| it.dropped && turn.is_none()) {
            note(format_args!("acpd: the checkpoints up to turn {} were dropped to save room", last.changes.turn));
        }
        Ok(())
    }
}

fn about_merge(MergePreview { base, id, obstacle }: &MergePreview, session: &SessionId, is_empty: bool) -> String {
    match obstacle {
        Some(obstacle) => format!("this cannot be merged yet. {obstacle}"),
        None if is_empty => format!("there is nothing to merge into {base}; --turn N shows what a turn changed"),
        None => format!("`acpd merge {session} --reviewed {id}` brings exactly this into {base}"),
    }
}

/// A pipe gets the exact bytes, and a terminal gets none that it would obey.
fn print_patch(Patch { patch, base64 }: Patch) -> anyhow::Result<()> {
    let mut stdout = io::BufWriter::new(io::stdout());
    if io::stdout().is_terminal() {
        let paint = Paint::of(&io::stdout());
        for line in patch.lines().map(safe) {
            let styles = [("diff ", BOLD), ("@@", DIM), ("+", GREEN), ("-", RED)];
            let style = styles.into_iter().find(|(start, _)| line.starts_with(start));
            writeln!(stdout, "{}", style.map_or_else(|| line.clone(), |(_, style)| paint.with(style, &line)))?;
        }
    } else {
        let exact = base64.map(|text| base64::engine::general_purpose::STANDARD.decode(text)).transpose()?;
        stdout.write_all(&exact.unwrap_or(patch.into()))?;
    }
    Ok(stdout.flush()?)
}

fn print_files(list: &ChangeList) -> io::Result<()> {
    for file in &list.files {
        let lines = if file.binary { "binary".into() } else { format!("+{} -{}", file.added, file.removed) };
        let from = file.old_path.as_ref().map(|old| format!("{} -> ", safe_line(old))).unwrap_or_default();
        let status = format!("{:?}", file.status).to_lowercase();
        print(format_args!("{status:<8}  {lines:<11}  {from}{}", safe_line(&file.path)))?;
    }
    Ok(())
}

/// Take back what a session's last turn changed
///
/// Later edits by others are kept. If they conflict, nothing changes. No branch moves.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  acpd undo 3f2a\n  acpd undo 3f2a --turn 2")]
pub struct Undo {
    /// Take back this turn and all later ones, counting from 1
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    turn: Option<u64>,
    /// Give conflicting files their earlier bytes, and keep copies of what that replaces
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    session: OneSession,
}

impl Undo {
    pub async fn run(self) -> anyhow::Result<()> {
        let (mut client, session_id) = self.session.find().await?;
        report(
            client.call_typed(&UndoChanges { session_id, turn: self.turn, force: Some(self.force) }).await,
            self.force,
        )
    }
}

/// Take back a session's last undo
#[derive(clap::Args)]
#[command(after_help = "Example:\n  acpd redo 3f2a")]
pub struct Redo {
    /// Replace files that have been edited since, and keep copies of them
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    session: OneSession,
}

impl Redo {
    pub async fn run(self) -> anyhow::Result<()> {
        let (mut client, session_id) = self.session.find().await?;
        report(client.call_typed(&RedoChanges { session_id, force: Some(self.force) }).await, self.force)
    }
}

fn report(outcome: Result<FilesRestored, acpd_client::Error>, was_forced: bool) -> anyhow::Result<()> {
    let restored = match outcome {
        Err(error) if !was_forced && acpd_client::error_kind(&error.to_rpc()).as_deref() == Some("files_conflict") => {
            anyhow::bail!("{error}\nNothing has changed. With --force, such files are replaced, and copies are kept.")
        }
        outcome => outcome?,
    };
    print(&restored)?;
    restored.files.iter().try_for_each(|path| print(format_args!("  {}", safe_line(path))))?;
    for path in &restored.left_out {
        note(format_args!("acpd: {} changed too, and is not restored, since it was not recorded", safe_line(path)));
    }
    if let Some(kept) = restored.kept {
        note(format_args!("acpd: copies of what was replaced are in {}", kept.display()));
    }
    Ok(())
}

/// Says what the deletion of a session has left, given its result.
pub fn name_what_stays(result: &serde_json::Value) {
    let meta: DeletionMeta = serde_json::from_value(result["_meta"]["acpd"].clone()).unwrap_or_default();
    for kept in meta.kept {
        note(format_args!("acpd: {} stays, since {}", kept.path.display(), kept.why));
    }
}
