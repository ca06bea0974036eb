//! Commits and merges what a session did in its worktree.

use super::Session;
use crate::catalog::AuditKind;
use crate::changes::worktree_at;
use crate::session::machine::{Command, Input};
use crate::{Action, Caller, Error, Result};
use acpd_wire::changes::Committed;
use serde_json::json;

/// A message is held in memory, and in the repository.
const MAX_MESSAGE_BYTES: usize = 64 * 1024;

impl Session {
    /// Commits all changes in the session's worktree.
    pub async fn commit(&self, caller: &Caller, message: String) -> Result<Committed> {
        self.in_worktree(caller, "commit", Some(message), |worktree, message, confine| {
            Ok(Committed { commit: worktree.commit(message, confine)?, branch: worktree.branch })
        })
        .await
    }

    /// Commits what is left, by default under the session's title, and merges it into the base branch.
    /// With `reviewed`, the id that [`changes`](Self::changes) gave, it merges those very changes or none.
    pub async fn merge(&self, caller: &Caller, message: Option<String>, reviewed: Option<String>) -> Result<Committed> {
        let checkpoints = self.0.resources.recorder.checkpoints.clone();
        self.in_worktree(caller, "merge", message, move |worktree, message, confine| {
            // A turn that is running there must not take the merged files for its own work.
            let name = format!("merge of {}", worktree.path.display());
            let merged =
                worktree.merge(message, reviewed.as_deref(), confine, |checkout| checkpoints.enter(&name, checkout));
            drop(checkpoints.leave(&name));
            Ok(Committed { commit: merged?.commit, branch: worktree.base })
        })
        .await
    }

    async fn in_worktree(
        &self,
        caller: &Caller,
        action: &'static str,
        message: Option<String>,
        work: impl FnOnce(acpd_git::Worktree, &str, Option<&acpd_git::Confine>) -> acpd_git::Result<Committed>
        + Send
        + 'static,
    ) -> Result<Committed> {
        self.authorize(caller, Action::ChangeFiles)?;
        let (summary, resources) = (self.summary(), &self.0.resources);
        resources.workspaces.locate(&summary.project()).await?;
        let worktree = summary.worktree.ok_or_else(|| Error::NoChanges("The session has no worktree".into()))?;
        let message = message.or(summary.title).unwrap_or_else(|| format!("Work on {}", worktree.branch));
        if message.trim().is_empty() || message.len() > MAX_MESSAGE_BYTES {
            return Err(Error::Invalid(format!("A commit's message has 1 to {MAX_MESSAGE_BYTES} bytes")));
        }
        let confine = self.0.confined_git().await?;
        self.command::<()>(caller, Command::TakeFiles)?;
        let (this, caller) = (self.clone(), caller.clone());
        let done = resources.tasks.run_to_end(async move {
            let (resources, path) = (&this.0.resources, worktree.path);
            let done = resources
                .recorder
                .changing(worktree.repository, move || work(worktree_at(&path)?, &message, confine.as_ref()))
                .await;
            if let Ok(Committed { commit: Some(commit), branch }) = &done {
                let detail = json!({"action": action, "commit": commit, "branch": branch});
                resources.authority.audit(&caller, AuditKind::Changes, Some(this.id()), detail);
            }
            this.0.report(Input::FilesReleased(&caller, None));
            done
        });
        done.await
    }
}
