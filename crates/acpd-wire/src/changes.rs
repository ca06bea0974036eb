//! The methods and events about a session's files. `docs/changes.md` says what each one does.
//!
//! A path begins at the top of the work tree. One that is not plain text is quoted, as git does.

#![allow(missing_docs, reason = "docs/changes.md describes each field")]

use crate::SessionId;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};

/// The size of what a turn changed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct TurnChanges {
    pub turn: u64,
    pub files: u64,
    pub added: u64,
    pub removed: u64,
}

impl fmt::Display for TurnChanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let TurnChanges { turn, files, added, removed } = self;
        write!(f, "Turn {turn} changed {files} file{}: +{added} -{removed}", if *files == 1 { "" } else { "s" })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct ListChanges {
    pub session_id: SessionId,
    pub turn: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ChangeList {
    pub files: Vec<ChangedFile>,
    pub left_out: Vec<String>,
    pub turns: Vec<RecordedTurn>,
    pub can_redo: bool,
    /// A turn is under way, and is not among `turns` yet.
    #[serde(default)]
    pub in_turn: bool,
    /// It is there when `files` is what a merge would bring in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge: Option<MergePreview>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct MergePreview {
    pub base: String,
    /// Stands for these very changes.
    pub id: String,
    /// What would stop the merge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ChangedFile {
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_path: Option<String>,
    pub status: FileStatus,
    pub added: u64,
    pub removed: u64,
    pub binary: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum FileStatus {
    Added,
    Modified,
    Deleted,
    Renamed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RecordedTurn {
    #[serde(flatten)]
    pub changes: TurnChanges,
    pub undone: bool,
    pub dropped: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct GetDiff {
    pub session_id: SessionId,
    pub turn: Option<u64>,
    pub path: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Patch {
    pub patch: String,
    /// The exact bytes, if they are not UTF-8. `patch` is then only for reading.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct UndoChanges {
    pub session_id: SessionId,
    pub turn: Option<u64>,
    pub force: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct RedoChanges {
    pub session_id: SessionId,
    pub force: Option<bool>,
}

/// What an undo or a redo did. It is its result, and its event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct FilesRestored {
    pub redo: bool,
    pub turns: Vec<u64>,
    pub file_count: u64,
    /// The first of them.
    pub files: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<PathBuf>,
    /// The turns changed these too, and they are not restored.
    pub left_out: Vec<String>,
}

impl fmt::Display for FilesRestored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let turns = match self.turns[..] {
            [first, .., last] => format!("turns {first} to {last}"),
            _ => format!("turn {}", self.turns.first().unwrap_or(&0)),
        };
        let (done, count) = (if self.redo { "Redid" } else { "Undid" }, self.file_count);
        write!(f, "{done} {turns} in {count} file{}", if count == 1 { "" } else { "s" })
    }
}

/// In the `_meta.acpd` of the result of `session/delete`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct DeletionMeta {
    #[serde(default)]
    pub kept: Vec<Kept>,
}

/// A directory that stays, because it holds the only copy of something.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Kept {
    pub path: PathBuf,
    pub why: String,
}

/// In the `_meta.acpd` of `session/new` and `session/fork`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
pub struct WorktreeRequest {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Worktree {
    pub path: PathBuf,
    pub branch: String,
    pub base: String,
    pub repository: PathBuf,
}

impl Worktree {
    /// The directory of the repository that one in the worktree stands for.
    pub fn original_of(&self, directory: &Path) -> PathBuf {
        moved(directory, &self.path, &self.repository)
    }

    /// The other way round.
    pub fn counterpart_of(&self, directory: &Path) -> PathBuf {
        moved(directory, &self.repository, &self.path)
    }
}

fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from).map_or_else(|_| path.into(), |rest| to.components().chain(rest.components()).collect())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct CommitChanges {
    pub session_id: SessionId,
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields = nullable))]
#[serde(rename_all = "camelCase")]
pub struct MergeChanges {
    pub session_id: SessionId,
    pub message: Option<String>,
    /// The `id` of a preview. If the changes are now others, nothing is merged.
    pub reviewed: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Committed {
    /// The branch's new commit, unless there was nothing to do.
    pub commit: Option<String>,
    pub branch: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ListWorktrees {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PruneWorktrees {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct WorktreeList {
    pub worktrees: Vec<ListedWorktree>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ListedWorktree {
    #[serde(flatten)]
    pub worktree: Worktree,
    /// A session that is in it.
    pub session_id: Option<SessionId>,
    /// What would be lost with it.
    pub work: Option<String>,
    /// Someone has deleted its directory.
    #[serde(default)]
    pub missing: bool,
    pub removed: bool,
}

impl ListedWorktree {
    /// Why it cannot be removed, if that is so.
    pub fn why_kept(&self) -> Option<String> {
        self.session_id.as_ref().map(|id| format!("session {id} is in it")).or_else(|| self.work.clone())
    }
}
