//! The methods about a session's files. They may take long, so the session's next message does not wait for them.

use super::{Request, Result};
use acpd_bridge::Session;
use acpd_wire::changes::{
    ChangeList, CommitChanges, Committed, FilesRestored, GetDiff, ListChanges, MergeChanges, Patch, RedoChanges,
    UndoChanges, WorktreeList,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

impl Request {
    async fn session_aside(&mut self, id: &str) -> Result<Session> {
        let session = self.find_session(id).await;
        self.lane = None;
        session
    }

    pub(super) async fn list_changes(&mut self, params: ListChanges) -> Result<ChangeList> {
        Ok(self.session_aside(&params.session_id).await?.changes(&self.connection.caller, params.turn).await?)
    }

    pub(super) async fn diff(&mut self, GetDiff { session_id, turn, path }: GetDiff) -> Result<Patch> {
        let bytes = self.session_aside(&session_id).await?.diff(&self.connection.caller, turn, path).await?;
        Ok(acpd_wire::aside::run(bytes.len(), || match String::from_utf8(bytes) {
            Ok(patch) => Patch { patch, base64: None },
            Err(other) => Patch {
                patch: String::from_utf8_lossy(other.as_bytes()).into(),
                base64: Some(STANDARD.encode(other.as_bytes())),
            },
        }))
    }

    pub(super) async fn undo(&mut self, UndoChanges { session_id, turn, force }: UndoChanges) -> Result<FilesRestored> {
        Ok(self.session_aside(&session_id).await?.undo(&self.connection.caller, turn, force == Some(true)).await?)
    }

    pub(super) async fn redo(&mut self, RedoChanges { session_id, force }: RedoChanges) -> Result<FilesRestored> {
        Ok(self.session_aside(&session_id).await?.redo(&self.connection.caller, force == Some(true)).await?)
    }

    pub(super) async fn commit(&mut self, CommitChanges { session_id, message }: CommitChanges) -> Result<Committed> {
        Ok(self.session_aside(&session_id).await?.commit(&self.connection.caller, message).await?)
    }

    pub(super) async fn merge(&mut self, params: MergeChanges) -> Result<Committed> {
        let MergeChanges { session_id, message, reviewed } = params;
        Ok(self.session_aside(&session_id).await?.merge(&self.connection.caller, message, reviewed).await?)
    }

    pub(super) async fn worktrees(&mut self, prune: bool) -> Result<WorktreeList> {
        Ok(WorktreeList { worktrees: self.connection.app.bridge.worktrees(&self.connection.caller, prune).await? })
    }
}
