//! Everything that a bridge keeps on disk. It holds no rule of a session. `docs/storage.md` describes the layout.

pub mod catalog;
mod continuity;
mod dir;
mod format;
mod sessions;
mod sync;

pub use dir::DataDir;
pub(crate) use dir::digest;
pub(crate) use sessions::{NewLog, OpenLog};

use crate::budget::Budget;
use crate::{Error, Result};
use catalog::Catalog;
use continuity::Continuity;
use std::path::Path;

pub(crate) struct Store {
    dir: DataDir,
    pub catalog: Catalog,
    continuity: Continuity,
    pub budget: Budget,
    unsynced: sync::Unsynced,
}

impl Store {
    /// Locks the directory. What an earlier version wrote is left as it is until [`take_over`](Self::take_over).
    pub fn open(path: &Path) -> Result<Store> {
        let dir = DataDir::open(path)?;
        let (catalog, continuity) = (dir.catalog()?, Continuity::new(&dir)?);
        Ok(Store { dir, catalog, continuity, budget: Budget::default(), unsynced: Default::default() })
    }

    /// Upgrades the directory, and notes that a daemon is running. No log may be written before this.
    pub async fn take_over(&self) -> Result<()> {
        self.continuity.begin().map_err(Error::storage)?;
        self.catalog.upgrade().await
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// It is part of every epoch, and changes when the end of a log may have been lost.
    pub fn generation(&self) -> u64 {
        self.continuity.generation()
    }

    /// Records a clean stop. Call it once everything is synced.
    pub fn finish(&self) {
        if let Err(error) = self.continuity.finish() {
            tracing::warn!("the clean stop could not be recorded: {error}");
        }
    }

    /// Lets another bridge open the directory.
    pub fn unlock(&self) {
        self.dir.unlock();
    }

    /// The mode that an admin persisted for an agent in a directory. The agent's own settings cannot tell, since a
    /// repository or the agent itself can write those.
    pub async fn persisted_mode(&self, agent: &str, cwd: &Path) -> Option<String> {
        tokio::fs::read_to_string(self.dir.mode_file(agent, cwd)).await.ok()
    }

    pub async fn persist_mode(&self, agent: &str, cwd: &Path, mode: &str) -> Result<()> {
        let (file, mode) = (self.dir.mode_file(agent, cwd), mode.to_owned());
        let write = move || {
            file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            dir::stage(&file, &mode)?.persist(&file).map_err(|failed| failed.error)
        };
        tokio::task::spawn_blocking(write).await.map_err(Error::storage)?.map_err(Error::storage)
    }
}
