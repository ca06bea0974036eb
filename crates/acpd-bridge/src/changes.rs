//! Runs the work on checkpoints and worktrees off the daemon's thread, one job at a time for each repository.

use crate::workspace::{Workspaces, on_worker};
use crate::{Error, Gates, Result, Settings};
use acpd_git::overview::Overview;
use acpd_git::{Checkout, Checkpoints, History, Limits};
use acpd_wire::changes::Kept;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// How long a caller waits for the jobs that are ahead of theirs, and for one that only reads.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// A deletion does not wait longer for its checkpoints to go.
const REMOVAL_PATIENCE: Duration = Duration::from_secs(5);
/// A job has two commands at a time, with their pipes, and a few files.
const DESCRIPTORS: usize = 20;

pub(crate) struct Recorder {
    pub checkpoints: Arc<Checkpoints>,
    workspaces: Arc<Workspaces>,
    gates: Gates,
}

impl Recorder {
    pub async fn new(data: &Path, settings: &Settings, workspaces: Arc<Workspaces>) -> Result<Self> {
        let limits = Limits {
            max_file_bytes: settings.checkpoint_max_file_bytes,
            max_store_bytes: settings.checkpoint_max_bytes,
            private: workspaces.private_paths().await?,
        };
        let data = std::path::absolute(data).map_err(Error::storage)?;
        let checkpoints = Arc::new(Checkpoints::new(data.join("checkpoints"), data.join("kept"), limits));
        Ok(Recorder { checkpoints, workspaces, gates: Gates::default() })
    }

    pub async fn find(&self, directory: &Path) -> Result<Option<Checkout>> {
        let spelled = directory.to_owned();
        self.workspaces.off_thread(directory, move || Checkout::find(&spelled)).await
    }

    /// Fails unless the directory is still in a workspace, and in a work tree.
    pub async fn require(&self, directory: &Path) -> Result<Checkout> {
        let outside = || Error::NoRepository(directory.into());
        self.find(&self.workspaces.locate(directory).await?).await?.ok_or_else(outside)
    }

    /// Once `work` has begun it runs to its end, and keeps the repository's turn. So a hung mount takes one thread.
    pub async fn in_repository<T: Send + 'static>(
        &self,
        checkout: Checkout,
        work: impl FnOnce(Checkout) -> acpd_git::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.in_turn(format!("reading {}", checkout.repository().display()), move || work(checkout)).await
    }

    /// The same for work on worktrees and branches. Hooks may make that slow, so no checkpoint waits for it.
    pub async fn changing<T: Send + 'static>(
        &self,
        repository: PathBuf,
        work: impl FnOnce() -> acpd_git::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.in_turn(format!("changing {}", repository.display()), work).await
    }

    async fn in_turn<T: Send + 'static>(
        &self,
        gate: String,
        work: impl FnOnce() -> acpd_git::Result<T> + Send + 'static,
    ) -> Result<T> {
        let entering = self.gates.enter(gate);
        let gate = tokio::time::timeout(PATIENCE, entering).await.map_err(|_| too_slow(PATIENCE))?;
        let claim = acpd_process::descriptors::claim(DESCRIPTORS)?;
        let run = move || {
            let _held = (gate, claim);
            work()
        };
        Ok(on_worker(run).await??)
    }

    pub async fn in_history<T: Send + 'static>(
        &self,
        session: &str,
        checkout: Checkout,
        work: impl FnOnce(History) -> acpd_git::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (checkpoints, session) = (self.checkpoints.clone(), session.to_owned());
        self.in_repository(checkout, move |checkout| work(checkpoints.history(&session, checkout))).await
    }

    pub async fn prepare(&self, directory: &Path) -> Result<()> {
        let (Some(checkout), checkpoints) = (self.find(directory).await?, self.checkpoints.clone()) else {
            return Ok(());
        };
        self.in_repository(checkout, move |checkout| checkpoints.prepare(&checkout)).await
    }

    /// For work that only reads a worktree. Neither a checkpoint nor a merge waits for it.
    pub async fn read_worktree<T: Send + 'static>(
        &self,
        path: PathBuf,
        read: impl FnOnce(acpd_git::Worktree) -> acpd_git::Result<T> + Send + 'static,
    ) -> Result<T> {
        let read = self.in_turn(format!("previewing {}", path.display()), move || read(worktree_at(&path)?));
        tokio::time::timeout(PATIENCE, read).await.unwrap_or_else(|_| Err(too_slow(PATIENCE)))
    }

    pub async fn overview<T: Send + 'static>(
        &self,
        directory: &Path,
        read: impl FnOnce(&Overview) -> acpd_git::Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let Some(checkout) = self.find(directory).await? else { return Ok(None) };
        let (gate, private) =
            (format!("showing {}", checkout.repository().display()), self.workspaces.private_paths().await?);
        match tokio::time::timeout(PATIENCE, self.in_turn(gate, move || read(&Overview { checkout, private }))).await {
            Ok(Err(Error::NoGit)) => Ok(None),
            read => read.map_err(|_| too_slow(PATIENCE))?.map(Some),
        }
    }

    /// For work on the stores alone.
    pub async fn in_stores<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Checkpoints) -> acpd_git::Result<T> + Send + 'static,
    ) -> Result<T> {
        let checkpoints = self.checkpoints.clone();
        Ok(on_worker(move || work(&checkpoints)).await??)
    }

    /// Removes a session's checkpoints.
    pub async fn remove(&self, session: &str) {
        let name = session.to_owned();
        let removal = tokio::time::timeout(REMOVAL_PATIENCE, self.in_stores(move |stores| stores.remove(&name)));
        if let Ok(Err(error)) = removal.await {
            tracing::warn!(session, "a deleted session's checkpoints could not be removed: {error}");
        }
    }

    pub fn kept(&self, session: &str) -> Option<Kept> {
        let why = "it has the only copy of what a forced undo replaced".into();
        Some(Kept { path: self.checkpoints.kept(session)?, why })
    }
}

pub(crate) fn too_slow(after: Duration) -> Error {
    Error::NoChanges(format!("The work on the repository took more than {after:?}"))
}

pub(crate) fn worktree_at(path: &Path) -> acpd_git::Result<acpd_git::Worktree> {
    let gone = || acpd_git::Error::Unavailable(format!("The worktree {path:?} has been removed"));
    acpd_git::Worktree::at(path)?.ok_or_else(gone)
}
