//! Brings what has been written to the disk itself, in the background, so that a power cut loses little.

use super::Store;
use crate::log::Log;
use acpd_wire::SessionId;
use parking_lot::Mutex;
use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::Notify;

/// What has been written since the last sync began. Each log and path is in it once.
#[derive(Default)]
pub struct Unsynced {
    logs: Mutex<Vec<(SessionId, Arc<Log>)>>,
    paths: Mutex<HashSet<PathBuf>>,
    grown: Notify,
    /// A second caller of `sync` must wait for the first one's files too.
    syncing: Mutex<()>,
}

impl Store {
    pub fn sync_log_soon(&self, id: &SessionId, log: &Arc<Log>) {
        if log.take_for_sync() {
            self.unsynced.logs.lock().push((id.clone(), log.clone()));
            self.unsynced.grown.notify_one();
        }
    }

    /// Blocks to sync one log at once.
    pub fn sync_log(&self, id: &SessionId, log: &Log) {
        if self.sync_one(id, log).is_err() {
            self.distrust();
        }
    }

    /// Blocks to sync a log whose file has just been replaced.
    pub fn sync_packed_log(&self, id: &SessionId, log: &Log) {
        self.sync_log(id, log);
        self.sync_path_soon(self.dir.sessions_folder());
    }

    fn sync_one(&self, id: &SessionId, log: &Log) -> io::Result<()> {
        log.sync()
            .inspect_err(|error| tracing::error!(session = &**id, "a log could not be synced to the disk: {error}"))
    }

    fn distrust(&self) {
        if let Err(error) = self.continuity.distrust() {
            tracing::error!("the failed sync could not be recorded for the next start: {error}");
        }
    }

    /// A new or removed file lasts only once its folder is synced.
    pub(super) fn sync_path_soon(&self, path: PathBuf) {
        self.unsynced.paths.lock().insert(path);
        self.unsynced.grown.notify_one();
    }

    /// Waits until there is something to sync.
    pub async fn sync_wanted(&self) {
        self.unsynced.grown.notified().await;
    }

    /// Blocks until everything written so far is on the disk. A failure starts a new generation, and gives the
    /// sessions whose logs it hit.
    pub fn sync(&self) -> Result<(), Vec<(SessionId, io::Error)>> {
        let _one_at_a_time = self.unsynced.syncing.lock();
        let logs = std::mem::take(&mut *self.unsynced.logs.lock());
        let paths = std::mem::take(&mut *self.unsynced.paths.lock());
        let failed_logs: Vec<_> =
            logs.into_iter().filter_map(|(id, log)| self.sync_one(&id, &log).err().map(|error| (id, error))).collect();
        let mut is_synced = failed_logs.is_empty();
        for path in paths {
            match File::open(&path).map(|file| file.sync_all()) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => {
                    tracing::error!("{} could not be synced to the disk: {error}", path.display());
                    is_synced = false;
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                // Descriptors may be short. Nothing is lost by that, so it is tried again.
                Err(_) => self.sync_path_soon(path),
            }
        }
        if is_synced {
            return Ok(());
        }
        self.distrust();
        Err(failed_logs)
    }
}
