//! The files of a session: its log, the marker of an open log, its tombstone and its idempotency key.

use super::Store;
use crate::log::{Recovered, Writer, release_shared};
use crate::{Error, Result};
use acpd_wire::SessionId;
use serde::de::DeserializeOwned;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// The file of a log that has no name yet. Dropping this removes it.
pub(crate) struct NewLog(TempPath);

/// A log that an earlier daemon left open.
pub(crate) struct OpenLog {
    pub log: PathBuf,
    /// It is `None` for a scratch file, and for an id that is too long to be a file's name.
    pub id: Option<SessionId>,
    marker: PathBuf,
}

impl OpenLog {
    pub fn unmark(self) {
        let _ = fs::remove_file(self.marker);
    }
}

impl Store {
    /// Whether a session has this id, or had it. It says yes if it cannot tell.
    pub fn is_taken(&self, id: &str) -> bool {
        [self.dir.log(id), self.dir.tombstone(id)].iter().any(|path| path.try_exists().unwrap_or(true))
    }

    pub fn is_deleted(&self, id: &str) -> Result<bool> {
        self.dir.tombstone(id).try_exists().map_err(Error::storage)
    }

    /// Starts a log under a scratch name, so that no crash leaves a session's log without its first batch.
    pub fn new_log(&self) -> Result<(Writer, NewLog)> {
        let _claim = acpd_process::descriptors::claim(1)?;
        let path = TempPath::try_from_path(self.dir.scratch_log()).map_err(Error::storage)?;
        Ok((Writer::create(&path, self.budget.clone()).map_err(Error::storage)?, NewLog(path)))
    }

    /// A name for a file that is being written. Start-up removes any that is left.
    pub fn scratch_path(&self) -> PathBuf {
        self.dir.scratch_log()
    }

    /// Blocks to let go of the texts that a session's log shared with others.
    pub fn release_shared(&self, id: &str) -> io::Result<()> {
        release_shared(&self.dir.log(id))
    }

    /// Makes a new log that of the session `id`, and gives its path. Mark it open first.
    pub fn name_log(&self, NewLog(scratch): NewLog, id: &SessionId) -> Result<PathBuf> {
        let path = self.dir.log(id);
        match scratch.persist_noclobber(&path) {
            Ok(()) => self.sync_path_soon(self.dir.sessions_folder()),
            Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => {
                return Err(Error::SessionExists(id.to_string()));
            }
            Err(failed) => return Err(Error::storage(failed.error)),
        }
        Ok(path)
    }

    pub fn log_path(&self, id: &str) -> PathBuf {
        self.dir.log(id)
    }

    /// The path of every log. It blocks.
    pub fn logs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        self.dir.logs()
    }

    /// Opens a log for writing, and reads its state. It blocks.
    pub fn open_log<S: DeserializeOwned, C: DeserializeOwned>(
        &self,
        path: &Path,
    ) -> io::Result<(Writer, Recovered<S, C>)> {
        Writer::recover(path, self.budget.clone())
    }

    /// Makes the next start read this log, since it may hold unfinished work or be ahead of the catalog.
    pub fn mark_open(&self, id: &str) -> io::Result<()> {
        fs::write(self.dir.open_marker(id), "")?;
        self.sync_path_soon(self.dir.markers_folder());
        Ok(())
    }

    pub fn unmark(&self, id: &str) {
        let _ = fs::remove_file(self.dir.open_marker(id));
    }

    pub fn left_open(&self) -> Vec<OpenLog> {
        let open = |marker: PathBuf| {
            let (log, id) = self.dir.marked_by(&marker);
            OpenLog { log, id, marker }
        };
        self.dir.markers().map(open).collect()
    }

    /// Records that a session is deleted. From here on it stays deleted, whatever becomes of its other files.
    pub fn bury(&self, id: &str) -> Result<()> {
        // With a marker, the next start finishes a removal that was cut short.
        if self.dir.log(id).exists() {
            let _ = self.mark_open(id);
        }
        let tombstone = self.dir.tombstone(id);
        // Where there is no room for a new file, the log itself becomes the tombstone.
        let buried = fs::write(&tombstone, "").or_else(|full| fs::rename(self.dir.log(id), &tombstone).or(Err(full)));
        buried.map_err(Error::storage)?;
        self.sync_path_soon(self.dir.sessions_folder());
        Ok(())
    }

    /// Keeps an agent's id, which stands behind a session of another id, from being imported as a second session.
    pub fn hide(&self, agent_id: &str) {
        if !self.is_taken(agent_id) {
            let _ = fs::write(self.dir.tombstone(agent_id), "");
        }
    }

    /// Removes a session's files and its row. The marker stays unless all of that worked.
    pub async fn remove_session(&self, id: &SessionId, creation_key: Option<&str>) {
        let (log, key) = (self.dir.log(id), creation_key.map(|key| self.dir.creation_key(key)));
        let is_gone =
            |path: &PathBuf| fs::remove_file(path).err().is_none_or(|error| error.kind() == ErrorKind::NotFound);
        // The key may have passed to a later session, if this one never came to be.
        let key = key.filter(|key| fs::read_to_string(key).is_ok_and(|holder| *id == *holder));
        let left = [log.with_extension("torn"), self.export_path(id), log]
            .into_iter()
            .chain(key)
            .filter(|path| !is_gone(path))
            .count();
        // A tombstone that was the log still has its content.
        let _ = fs::File::options().write(true).truncate(true).open(self.dir.tombstone(id));
        self.catalog.remove_session(id);
        let log = self.dir.log(id);
        let is_released = matches!(tokio::task::spawn_blocking(move || release_shared(&log)).await, Ok(Ok(())));
        match self.catalog.write_pending().await {
            Ok(()) if left == 0 && is_released => self.unmark(id),
            _ => tracing::warn!(session = &**id, "a part of a deleted session is left until the next start"),
        }
    }

    /// Where the transcript that a recap names is written. Forks inherit that path in their history, so it does not
    /// show the id.
    pub fn export_path(&self, id: &SessionId) -> PathBuf {
        self.dir.log(id).with_file_name(super::digest(id) + ".md")
    }

    /// The session that was last created under the idempotency key with this digest.
    pub fn session_of_key(&self, digest: &str) -> Result<Option<SessionId>> {
        match fs::read_to_string(self.dir.creation_key(digest)) {
            Ok(id) => Ok(Some(id.into())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::storage(format!("an idempotency key cannot be read: {error}"))),
        }
    }

    pub fn remember_key(&self, digest: &str, id: &SessionId) -> Result<()> {
        let path = self.dir.creation_key(digest);
        fs::write(&path, id.as_str()).map_err(Error::storage)?;
        self.sync_path_soon(path);
        self.sync_path_soon(self.dir.keys_folder());
        Ok(())
    }
}
