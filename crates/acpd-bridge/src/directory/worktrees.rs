//! Gives sessions their worktrees, and clears away those that no session uses.

use super::Directory;
use super::setup::CheckedSetup;
use crate::agent::sandbox::for_git;
use crate::catalog::AuditKind;
use crate::changes::{PATIENCE, too_slow, worktree_at};
use crate::workspace::on_worker;
use crate::{Action, Caller, Error, Result};
use acpd_wire::changes::{Kept, ListedWorktree, Worktree};
use serde_json::json;
use std::sync::Arc;

impl Directory {
    /// Makes the worktree that a set-up asks for, if it asks for one. Gives what the session should say of it.
    pub(super) async fn make_worktree(
        &self,
        setup: &mut CheckedSetup,
        forked: Option<Worktree>,
    ) -> Result<Vec<String>> {
        let Some(request) = setup.wants_worktree.take() else { return Ok(Vec::new()) };
        let (resources, project) = (&self.resources, &setup.process.cwd);
        let from = forked.as_ref().map_or_else(|| project.clone(), |source| source.counterpart_of(project));
        let outside = || Error::NoRepository(from.clone());
        let checkout = resources.recorder.find(&from).await?.ok_or_else(outside)?;
        let (root, tag) = (self.worktree_root()?, format!("{:08x}", uuid::Uuid::new_v4().as_fields().0));
        let wish = acpd_git::Wish { tag, branch: request.branch, is_confined: setup.is_confined };
        let repository = forked.as_ref().map_or(checkout.top(), |source| &source.repository).to_owned();
        let made = resources.recorder.changing(repository, move || match forked {
            Some(source) => worktree_at(&source.path)?.fork(&root, &checkout, &wish),
            None => acpd_git::Worktree::create(&root, &checkout, &wish),
        });
        let (worktree, mut notes) = made.await?;
        setup.worktree = Some(described(worktree.clone()));
        let key = setup.key();
        // If the sandbox cannot be described, the agent's start says so.
        if let Some(confinement) = &key.sandbox
            && let Ok(confine) = resources.pool.sandbox(&key, confinement).await.map(for_git)
            && let Err(error) = on_worker(move || worktree.run_checkout_hook(&confine)).await.and_then(|ran| Ok(ran?))
        {
            notes.push(format!("The worktree was made, but {error}"));
        }
        Ok(notes)
    }

    /// For a worktree whose session did not come to be.
    pub(super) async fn discard_worktree(&self, Worktree { path, repository, .. }: Worktree) {
        if let Err(error) = self.resources.recorder.changing(repository, move || worktree_at(&path)?.discard()).await {
            tracing::warn!("an unused worktree could not be removed: {error}");
        }
    }

    /// Removes a deleted session's worktree, or says why it stays.
    pub(super) async fn release_worktree(&self, worktree: Worktree, is_at_work: bool) -> Option<Kept> {
        let path = worktree.path.clone();
        let why = match is_at_work {
            true => Some("the agent was still at work in it".into()),
            false => {
                self.inspect(worktree, true).await.map_or_else(|error| Some(error.to_string()), |it| it.why_kept())
            }
        };
        why.inspect(|why| tracing::info!(path = %path.display(), "a worktree stays, since {why}"))
            .map(|why| Kept { path, why })
    }

    /// Every worktree that acpd has made and not removed. With `prune`, those go that have no session and no work.
    pub async fn worktrees(self: &Arc<Self>, caller: &Caller, prune: bool) -> Result<Vec<ListedWorktree>> {
        let action = if prune { Action::ChangeFiles } else { Action::ReadFiles };
        self.resources.authority.authorize(caller, action, None)?;
        let (this, caller) = (self.clone(), caller.clone());
        let listed = self.resources.tasks.run_to_end(async move {
            let root = this.worktree_root()?;
            // A worktree that is being made has no session yet.
            let all = {
                let _none_is_being_made = this.making_worktrees.write().await;
                on_worker(move || acpd_git::Worktree::all(&root)).await??
            };
            let mut listed = Vec::new();
            for worktree in all.into_iter().map(described) {
                let unchecked = |error: Error| ListedWorktree {
                    worktree: worktree.clone(),
                    session_id: None,
                    work: Some(format!("it could not be checked or removed: {error}")),
                    missing: false,
                    removed: false,
                };
                let found = this.inspect(worktree.clone(), prune).await.unwrap_or_else(unchecked);
                if found.removed {
                    let detail = json!({"action": "prune", "path": worktree.path});
                    this.resources.authority.audit(&caller, AuditKind::Changes, None, detail);
                }
                listed.push(found);
            }
            Ok(listed)
        });
        listed.await
    }

    fn worktree_root(&self) -> Result<std::path::PathBuf> {
        let root = self.resources.workspaces.worktrees().filter(|root| root.to_str().is_some());
        root.map(Into::into).ok_or_else(|| Error::NoChanges("The directory for worktrees has no name in UTF-8".into()))
    }

    async fn inspect(&self, worktree: Worktree, may_remove: bool) -> Result<ListedWorktree> {
        let session_id = self.resources.store.catalog.session_in(&worktree.path).await?;
        let (path, removes) = (worktree.path.clone(), may_remove && session_id.is_none());
        let work = self.resources.recorder.changing(worktree.repository.clone(), move || {
            let Some(found) = acpd_git::Worktree::at(&path)? else { return Ok((true, None)) };
            Ok((found.is_missing(), if removes { found.remove()? } else { found.work() }))
        });
        let (missing, work) = tokio::time::timeout(PATIENCE, work).await.map_err(|_| too_slow(PATIENCE))??;
        Ok(ListedWorktree { worktree, session_id, missing, removed: removes && work.is_none(), work })
    }
}

fn described(acpd_git::Worktree { path, branch, base, repository, .. }: acpd_git::Worktree) -> Worktree {
    Worktree { path, branch, base, repository }
}
