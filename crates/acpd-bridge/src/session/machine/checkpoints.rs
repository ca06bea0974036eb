//! The checkpoints around a turn, and the undos between turns.
//!
//! A prompt waits for the first checkpoint, and the agent's answer for the second. So whoever has seen a turn's end
//! can edit files without that counting as the turn's work. One job on the files runs at a time.

use super::state::{Change, FilesChange, OpenTurn};
use super::{Effect, Machine};
use crate::catalog::AuditKind;
use crate::log::Event;
use crate::{Caller, Error, Result};
use acpd_wire::changes::{FilesRestored, TurnChanges};
use acpd_wire::event::{EventData, Warning};
use acpd_wire::{Json, Object, PromptId, RpcError};
use serde_json::json;

/// A checkpoint that the driver is to make.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Checkpoint {
    Before(u64),
    /// It `is_late` if the turn stopped with an earlier daemon, nobody knows how long ago.
    After {
        turn: u64,
        is_late: bool,
    },
    /// The turn had no first checkpoint, and only stops counting as at work.
    Skipped,
}

/// How that went.
pub enum Checkpointed {
    Done,
    Changed(TurnChanges),
    /// There is no repository or no git, which is no fault.
    Impossible,
    Failed(Error),
}

#[derive(Clone, Default)]
pub(super) struct FileJobs {
    is_busy: bool,
    /// This daemon has seen the open turn under way.
    has_watched: bool,
}

impl Machine {
    fn record_files(&mut self, change: FilesChange) {
        self.record(Change::Files(change));
    }

    pub(super) fn found_work_tree(&mut self, is_in: bool) {
        if is_in != self.state.files.in_work_tree && !self.live.shutting_down && !self.live.deleted {
            self.record_files(FilesChange::InWorkTree(is_in));
        }
    }

    pub fn is_in_work_tree(&self) -> bool {
        self.state.files.in_work_tree
    }

    /// The last turn that has no checkpoint.
    pub fn unrecorded_turn(&self) -> Option<u64> {
        self.state.files.unrecorded
    }

    pub fn has_turn(&self) -> bool {
        self.state.turn.is_some()
    }

    pub fn turn_started_ms(&self) -> Option<u64> {
        self.state.turn.as_ref().map(|turn| turn.started_ms)
    }

    /// A confined session's git is looked after at the same moments, also with checkpoints off.
    pub fn looks_at_files(&self) -> bool {
        self.settings.checkpoints || self.is_confined()
    }

    /// The open turn, if it is the one that the session is in.
    fn open_turn(&self) -> Option<&OpenTurn> {
        self.state.files.open.as_ref().filter(|open| self.has_turn() && open.turn == self.state.files.turns)
    }

    /// The agent has finished the turn, and only the checkpoint is missing.
    pub(super) fn holds_answer(&self) -> bool {
        self.open_turn().is_some_and(|open| open.answer.is_some())
    }

    fn ask_for_checkpoint(&mut self, checkpoint: Checkpoint) {
        self.live.files.is_busy = true;
        self.effects.push(Effect::Checkpoint(checkpoint));
    }

    /// Says whether the waiting prompt can go, as far as files are concerned. If not, it asks for its checkpoint.
    pub(super) fn has_first_checkpoint(&mut self) -> bool {
        if self.live.files.is_busy {
            return false;
        }
        match (&self.state.files.open, self.state.running()) {
            (Some(open), _) if open.is_recorded.is_some() => return true,
            (None, Some(turn)) if self.looks_at_files() && self.state.files.in_work_tree => {
                self.record_files(FilesChange::Opened(turn.prompt.id.clone()))
            }
            (None, _) => return true,
            (Some(_), _) => {}
        }
        self.live.files.has_watched = true;
        self.ask_for_checkpoint(Checkpoint::Before(self.state.files.turns));
        false
    }

    pub(super) fn watch_adopted_turn(&mut self) {
        self.live.files.has_watched = self.open_turn().is_some();
    }

    /// Keeps the agent's answer back for the second checkpoint, or returns it if there will be none.
    pub(super) fn hold_answer(
        &mut self,
        answer: std::result::Result<Json, RpcError>,
    ) -> Option<std::result::Result<Json, RpcError>> {
        let was_taken = !answer.as_ref().is_err_and(|error| error.code == RpcError::NOT_FOUND);
        if !was_taken
            || self.state.running().is_none()
            || self.open_turn().is_none_or(|it| it.is_recorded != Some(true))
        {
            return Some(answer);
        }
        if !self.holds_answer() {
            self.record_files(FilesChange::Answered(answer));
            self.ask_for_second_checkpoint();
        }
        None
    }

    /// It does nothing unless the agent is done with the open turn, in whatever way.
    pub(super) fn ask_for_second_checkpoint(&mut self) {
        let Some(open) = &self.state.files.open else { return };
        let is_at_work = self.open_turn().is_some() && open.answer.is_none();
        if !(is_at_work || self.live.files.is_busy || self.live.shutting_down || self.live.deleted) {
            self.ask_for_checkpoint(match open.is_recorded {
                Some(true) => Checkpoint::After { turn: open.turn, is_late: !self.live.files.has_watched },
                _ => Checkpoint::Skipped,
            });
        }
    }

    pub(super) fn checkpoint_made(&mut self, asked: Checkpoint, outcome: Checkpointed) {
        self.live.files.is_busy = false;
        let Some(open) = self.state.files.open.clone().filter(|_| !self.live.shutting_down && !self.live.deleted)
        else {
            return;
        };
        let (is_first, turn) = (matches!(asked, Checkpoint::Before(_)), open.turn);
        match &outcome {
            Checkpointed::Changed(changes) if changes.files > 0 => self.emit_about(&open.prompt, *changes),
            Checkpointed::Failed(error) => {
                let message = match is_first {
                    true => format!("Turn {turn} has no checkpoint, so it cannot be shown or undone. {error}"),
                    false => format!("The checkpoint after turn {turn} is late, so its undo will take force. {error}"),
                };
                self.emit_about(&open.prompt, Warning { code: "checkpoint_failed".into(), message });
            }
            _ => {}
        }
        if is_first {
            self.record_files(FilesChange::Recorded(matches!(outcome, Checkpointed::Done)));
            return self.advance();
        }
        let answer = open.answer.filter(|_| self.holds_answer());
        self.record_files(FilesChange::Closed);
        self.live.files.has_watched = false;
        match answer {
            Some(answer) => self.finish_turn(answer),
            None => self.advance(),
        }
    }

    fn emit_about<T: EventData>(&mut self, prompt: &PromptId, data: T) {
        if !self.has_ended() {
            self.log(Event { kind: T::KIND, prompt: Some(prompt), data: Json::of(&data).text(), ..Event::default() });
        }
    }

    /// No prompt is sent until [`release_files`](Self::release_files).
    pub(super) fn take_files(&mut self) -> Result<()> {
        if self.is_using_files() {
            return Err(Error::SessionBusy);
        }
        self.hold_files();
        Ok(())
    }

    pub(super) fn hold_files(&mut self) {
        self.live.files.is_busy = true;
    }

    pub fn is_using_files(&self) -> bool {
        self.has_turn() || self.live.files.is_busy
    }

    pub(super) fn release_files(&mut self, caller: &Caller, restored: Option<FilesRestored>) {
        self.live.files.is_busy = false;
        if let Some(restored) = restored.filter(|_| !self.live.shutting_down && !self.live.deleted) {
            let FilesRestored { redo, turns, file_count, kept, .. } = &restored;
            let action = if *redo { "redo" } else { "undo" };
            let detail = json!({"action": action, "turns": turns, "files": file_count, "kept": kept});
            self.audit(AuditKind::Changes, Some(caller), detail);
            self.record_files(FilesChange::Notice(notice_of(&restored)));
            if !self.has_ended() {
                // Viewers read the log, and may not read changes.
                self.emit(
                    caller.client.as_deref(),
                    FilesRestored { files: Vec::new(), kept: None, left_out: Vec::new(), ..restored },
                );
            }
        }
        self.advance();
    }

    /// A command would be taken for text if anything stood before it, so the prompt after it brings them.
    pub(super) fn with_notices(&self, params: Object, is_command: bool) -> Object {
        let notices = &self.state.files.notices;
        if notices.is_empty() || is_command {
            return params;
        }
        let notice = Json::from(json!({"type": "text", "text": notices.concat()}));
        let blocks = [vec![notice], params.get("prompt").unwrap_or_default()];
        params.with("prompt", blocks.concat())
    }
}

fn notice_of(restored: &FilesRestored) -> String {
    let what = if restored.redo {
        "put back changes of yours that had been undone"
    } else {
        "undid changes that you had made"
    };
    let more = restored.file_count.saturating_sub(restored.files.len() as u64);
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    format!("[The user {what}. Read these files again before you rely on them: {}{more}]\n", restored.files.join(", "))
}
