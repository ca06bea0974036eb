//! Makes the checkpoints that the rules ask for.

use super::{Driver, Inner, Resources};
use crate::changes::too_slow;
use crate::session::machine::{Checkpoint, Checkpointed, Input, Machine};
use crate::{Error, Result};
use acpd_git::Checkout;
use acpd_wire::changes::TurnChanges;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

/// A session outside a repository looks for one after a turn, but no more often than this.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

impl Resources {
    /// Begins to copy a new session's files, while its agent starts and its first prompt is written.
    pub fn prepare_checkpoints(self: &Arc<Self>, directory: PathBuf) {
        if self.settings.checkpoints {
            let this = self.clone();
            // If this fails, the first checkpoint tries again and says why.
            self.tasks.spawn(async move { drop(this.recorder.prepare(&directory).await) });
        }
    }
}

impl Driver {
    /// Tells the rules whether the session's directory is in a git work tree.
    pub async fn look_for_work_tree(self: &Arc<Self>) {
        if self.look(Machine::looks_at_files)
            && let Ok(found) = self.resources.recorder.find(self.own_top()).await
            && found.is_some() != self.look(Machine::is_in_work_tree)
        {
            self.report(Input::InWorkTree(found.is_some()));
        }
    }

    /// A turn may have made a repository.
    pub(super) fn look_for_new_work_tree(self: &Arc<Self>, inner: &mut Inner) {
        if !inner.machine.is_in_work_tree() && inner.looked_for_work_tree.is_none_or(|at| at.elapsed() > LOOK_AGAIN) {
            inner.looked_for_work_tree = Some(Instant::now());
            let this = self.clone();
            self.resources.tasks.spawn(async move { this.look_for_work_tree().await });
        }
    }

    pub(super) fn make_checkpoint(self: &Arc<Self>, asked: Checkpoint) {
        let this = self.clone();
        self.resources.tasks.spawn(async move {
            let (recorder, id) = (&this.resources.recorder, &this.identity.id);
            let (patience, too_late) = (this.resources.settings.checkpoint_timeout, CancellationToken::new());
            // The work goes on past the deadline, so that the next checkpoint finds it done.
            let (driver, is_late) = (this.clone(), too_late.clone());
            let work = this.resources.tasks.run_to_end(async move { driver.checkpoint(asked, is_late).await });
            let made = tokio::time::timeout(patience, work).await.unwrap_or_else(|_| Err(too_slow(patience)));
            too_late.cancel();
            if !matches!(asked, Checkpoint::Before(_)) {
                // The data directory is local, and the next turn's marker must come after this.
                drop(recorder.checkpoints.leave(id));
            }
            let (outcome, checkout) = match made {
                Ok(made) => made,
                Err(Error::NoGit) => (Checkpointed::Impossible, None),
                Err(error) => (Checkpointed::Failed(this.fit_for_log(error)), None),
            };
            this.report(Input::Checkpointed(asked, outcome));
            if this.look(Machine::is_deleted) {
                recorder.remove(id).await;
            } else if let Some(checkout) = checkout
                && let Err(error) = recorder.in_history(id, checkout, |history| history.tidy()).await
            {
                tracing::warn!(session = id.as_str(), "the checkpoints could not be compacted: {error}");
            }
        });
    }

    /// Also gives the checkout whose store has grown by a turn.
    async fn checkpoint(
        self: &Arc<Self>,
        asked: Checkpoint,
        too_late: CancellationToken,
    ) -> Result<(Checkpointed, Option<Checkout>)> {
        let (recorder, id) = (&self.resources.recorder, &self.identity.id);
        let Some(checkout) = recorder.find(self.own_top()).await? else {
            self.report(Input::InWorkTree(false));
            return Ok((Checkpointed::Impossible, None));
        };
        if self.look(Machine::is_confined) {
            self.look_after_git(&checkout, !matches!(asked, Checkpoint::Before(_))).await;
        }
        if !self.resources.settings.checkpoints {
            return Ok((Checkpointed::Done, None));
        }
        let is_in_time = move || !too_late.is_cancelled();
        match asked {
            Checkpoint::Skipped => Ok((Checkpointed::Done, None)),
            Checkpoint::Before(turn) => {
                // The turn goes on even if it gets no checkpoint, and others must know that it works here.
                if is_in_time() {
                    drop(recorder.checkpoints.enter(id, &checkout.directory()));
                }
                recorder.in_history(id, checkout, move |history| history.begin(turn, is_in_time)).await?;
                Ok((Checkpointed::Done, None))
            }
            Checkpoint::After { turn, is_late } => {
                let end = move |history: acpd_git::History| history.end(turn, || !is_late && is_in_time());
                let acpd_git::Totals { files, added, removed } = recorder.in_history(id, checkout.clone(), end).await?;
                Ok((Checkpointed::Changed(TurnChanges { turn, files, added, removed }), Some(checkout)))
            }
        }
    }
}
