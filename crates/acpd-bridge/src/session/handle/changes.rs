//! What a session's turns changed in its files, and taking that back.

use super::Session;
use crate::changes::{PATIENCE, too_slow};
use crate::session::machine::{Command, Input, Machine};
use crate::{Action, Caller, Error, Result};
use acpd_git::{Changes, Checkout, FileChange, History, Preview, Restored, Status, Totals, TurnRecord, Undo, Worktree};
use acpd_wire::changes::{ChangeList, ChangedFile, FileStatus, FilesRestored, MergePreview, RecordedTurn, TurnChanges};

/// A patch is held in memory, and sent as one message.
const MAX_PATCH_BYTES: u64 = 16 * 1024 * 1024;
/// The result of an undo names this many files, and so does what the agent is told.
const MAX_NAMED_FILES: usize = 100;

impl Session {
    /// The files that a turn changed, counting from 1. With `None`, those of all turns that are not undone.
    /// For a session with a worktree, `None` gives what a merge would bring in, whoever changed it.
    pub async fn changes(&self, caller: &Caller, turn: Option<u64>) -> Result<ChangeList> {
        let preview = self.read_worktree(caller, turn, |it| Ok((it.preview()?, it.base))).await?;
        let mut changes = match preview.is_some() && !self.0.resources.settings.checkpoints {
            true => Changes::default(),
            false => self.read_history(caller, move |history| history.changes(turn)).await?,
        };
        let merge = preview.map(|(Preview { files, id, obstacle }, base)| {
            (changes.files, changes.left_out) = (files, Vec::new());
            MergePreview { base, id, obstacle }
        });
        let recorded =
            |TurnRecord { turn, totals: Totals { files, added, removed }, is_undone, is_dropped }| RecordedTurn {
                changes: TurnChanges { turn, files, added, removed },
                undone: is_undone,
                dropped: is_dropped,
            };
        Ok(ChangeList {
            files: changes.files.into_iter().map(changed_file).collect(),
            left_out: changes.left_out,
            turns: changes.turns.into_iter().map(recorded).collect(),
            can_redo: changes.can_redo,
            in_turn: self.0.look(Machine::has_turn),
            merge,
        })
    }

    /// The same as a patch that `git apply` takes, or its part for the file at `path`.
    pub async fn diff(&self, caller: &Caller, turn: Option<u64>, path: Option<String>) -> Result<Vec<u8>> {
        let only = path.clone();
        match self.read_worktree(caller, turn, move |it| it.patch(only.as_deref(), MAX_PATCH_BYTES)).await? {
            Some(patch) => Ok(patch),
            None => self.read_history(caller, move |it| it.patch(turn, path.as_deref(), MAX_PATCH_BYTES)).await,
        }
    }

    /// Takes back the last turn that changed something, or all turns `from` one on. After a conflict nothing has changed.
    pub async fn undo(&self, caller: &Caller, from: Option<u64>, force: bool) -> Result<FilesRestored> {
        let undo = Undo { from, unrecorded: self.0.look(Machine::unrecorded_turn), force };
        self.restore(caller, false, move |history| history.undo(undo)).await
    }

    /// Takes back the last undo.
    pub async fn redo(&self, caller: &Caller, force: bool) -> Result<FilesRestored> {
        self.restore(caller, true, move |history| history.redo(force)).await
    }

    async fn checkout(&self) -> Result<Checkout> {
        let resources = &self.0.resources;
        if !resources.settings.checkpoints {
            return Err(Error::NoChanges(format!("Checkpoints are off ({})", resources.settings.names.checkpoints)));
        }
        self.0.look_for_work_tree().await;
        let found = resources.recorder.require(self.0.own_top()).await;
        // A deleted worktree is the likeliest cause, and has a better account of itself.
        if let (Err(_), Some(worktree)) = (&found, self.0.worktree()) {
            resources.recorder.read_worktree(worktree.path.clone(), |it| it.checkout()).await?;
        }
        found.map_err(|error| self.0.fit_for_log(error))
    }

    /// It is `None` if one turn is asked for, or the session has no worktree.
    async fn read_worktree<T: Send + 'static>(
        &self,
        caller: &Caller,
        turn: Option<u64>,
        read: impl FnOnce(Worktree) -> acpd_git::Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        self.authorize(caller, Action::ReadChanges)?;
        let (None, Some(worktree)) = (turn, self.0.worktree()) else { return Ok(None) };
        let resources = &self.0.resources;
        resources.workspaces.locate(&self.summary().project()).await.map_err(|error| self.0.fit_for_log(error))?;
        resources.recorder.read_worktree(worktree.path.clone(), read).await.map(Some)
    }

    async fn read_history<T: Send + 'static>(
        &self,
        caller: &Caller,
        read: impl FnOnce(History) -> acpd_git::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.authorize(caller, Action::ReadChanges)?;
        let read = self.0.resources.recorder.in_history(self.id(), self.checkout().await?, read);
        tokio::time::timeout(PATIENCE, read).await.unwrap_or_else(|_| Err(too_slow(PATIENCE)))
    }

    async fn restore(
        &self,
        caller: &Caller,
        redo: bool,
        work: impl FnOnce(History) -> acpd_git::Result<Restored> + Send + 'static,
    ) -> Result<FilesRestored> {
        self.authorize(caller, Action::ChangeFiles)?;
        let (checkout, this, caller) = (self.checkout().await?, self.clone(), caller.clone());
        self.command::<()>(&caller, Command::TakeFiles)?;
        let restored = self.0.resources.tasks.run_to_end(async move {
            let restored = this.0.resources.recorder.in_history(this.id(), checkout, work).await;
            let restored = restored.map(|Restored { turns, mut files, kept, mut left_out }| {
                let file_count = files.len() as u64;
                files.truncate(MAX_NAMED_FILES);
                left_out.truncate(MAX_NAMED_FILES);
                FilesRestored { redo, turns, file_count, files, kept, left_out }
            });
            this.0.report(Input::FilesReleased(&caller, restored.clone().ok()));
            restored
        });
        restored.await
    }
}

fn changed_file(file: FileChange) -> ChangedFile {
    let status = match file.status {
        Status::Added => FileStatus::Added,
        Status::Modified => FileStatus::Modified,
        Status::Deleted => FileStatus::Deleted,
        Status::Renamed => FileStatus::Renamed,
    };
    let (added, removed) = file.lines.unwrap_or_default();
    ChangedFile { binary: file.lines.is_none(), path: file.path, old_path: file.old_path, status, added, removed }
}
