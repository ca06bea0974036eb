//! The data directory: its lock, and where each file lies.

use super::catalog::Catalog;
use super::format;
use crate::{Error, Result};
use acpd_wire::SessionId;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::{Digest, Sha256};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, TempPath};

const CATALOG: &str = "catalog.sqlite";
/// The mode bit of a directory such as `/tmp`.
const STICKY: u32 = 0o1000;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// Longer names are replaced by a digest: file systems allow 255 bytes.
const MAX_NAME_BYTES: usize = 200;

/// A data directory that this process has to itself.
pub struct DataDir {
    path: PathBuf,
    lock: File,
}

impl DataDir {
    /// Creates the directory if need be, for its owner alone, and locks it.
    pub fn open(path: &Path) -> Result<DataDir> {
        let failed = |error: io::Error| Error::storage(format!("{}: {error}", path.display()));
        let is_new = format::check(path)?.is_none() && !path.join(CATALOG).exists();
        if fs::metadata(path).is_ok_and(|found| found.mode() & STICKY != 0) {
            let why = "other users share it, and acpd would lock them out. Name a directory inside it";
            return Err(Error::storage(format!("{}: {why}", path.display())));
        }
        for folder in ["sessions", "open", "keys"] {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(path.join(folder)).map_err(failed)?;
        }
        fs::set_permissions(path, fs::Permissions::from_mode(0o700)).map_err(failed)?;
        let lock = File::options().create(true).append(true).open(path.join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::InUse(path.into()),
            TryLockError::Error(error) => failed(error),
        })?;
        if is_new {
            format::mark_new(path).map_err(failed)?;
        }
        Ok(DataDir { path: path.canonicalize().map_err(failed)?, lock })
    }

    /// Fails if a newer acpd wrote the directory. Changes nothing.
    pub fn check_format(path: &Path) -> Result<()> {
        format::check(path).map(drop)
    }

    /// The name of each session in the directory at `path`, and its log. Changes nothing.
    pub fn logs_in(path: &Path) -> io::Result<Vec<(String, PathBuf)>> {
        let paths = fs::read_dir(path.join("sessions"))?.map(|entry| entry.map(|entry| entry.path()));
        let name = |log: &Path| id_in(log).map_or_else(|| log.display().to_string(), |id| id.to_string());
        let logs = paths.collect::<io::Result<Vec<_>>>()?.into_iter().filter(|path| is_log(path));
        let mut logs = Vec::from_iter(logs.map(|log| (name(&log), log)));
        logs.sort();
        Ok(logs)
    }

    /// In canonical form.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens its database. The first change to that upgrades a directory of an earlier format.
    pub fn catalog(&self) -> Result<Catalog> {
        let path = self.path.clone();
        Catalog::open_with(&self.path.join(CATALOG), Box::new(move |migrate| format::raise(&path, migrate)))
    }

    pub(super) fn unlock(&self) {
        let _ = self.lock.unlock();
    }

    /// The lock file's inode, which tells the directory from a copy of it.
    pub(super) fn inode(&self) -> io::Result<u64> {
        Ok(self.lock.metadata()?.ino())
    }

    pub(super) fn sessions_folder(&self) -> PathBuf {
        self.path.join("sessions")
    }

    pub(super) fn markers_folder(&self) -> PathBuf {
        self.path.join("open")
    }

    pub(super) fn keys_folder(&self) -> PathBuf {
        self.path.join("keys")
    }

    pub(super) fn log(&self, session_id: &str) -> PathBuf {
        self.sessions_folder().join(file_name(session_id))
    }

    pub(super) fn logs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        entries(&self.sessions_folder()).filter(|path| is_log(path))
    }

    /// It stands in for the log of a deleted session.
    pub(super) fn tombstone(&self, session_id: &str) -> PathBuf {
        self.log(session_id).with_extension("deleted")
    }

    pub(super) fn open_marker(&self, session_id: &str) -> PathBuf {
        self.markers_folder().join(file_name(session_id))
    }

    pub(super) fn markers(&self) -> impl Iterator<Item = PathBuf> + use<> {
        entries(&self.markers_folder())
    }

    /// The log that a marker stands for, and its session's id if the name holds that.
    pub(super) fn marked_by(&self, marker: &Path) -> (PathBuf, Option<SessionId>) {
        (self.sessions_folder().join(marker.file_name().unwrap_or_default()), id_in(marker))
    }

    /// A place for a log that has no session yet. Start-up clears it, as a marker with no log.
    pub(super) fn scratch_log(&self) -> PathBuf {
        self.markers_folder().join(format!("{}.scratch", uuid::Uuid::new_v4()))
    }

    pub(super) fn creation_key(&self, digest: &str) -> PathBuf {
        self.keys_folder().join(digest)
    }

    pub(super) fn mode_file(&self, agent: &str, cwd: &Path) -> PathBuf {
        self.path.join("modes").join(digest(acpd_wire::Json::of(&(agent, cwd.to_string_lossy())).text()))
    }
}

/// Writes and syncs the next content of `file` beside it. Persisting the result replaces `file` in one step.
pub(super) fn stage(file: &Path, content: &str) -> io::Result<TempPath> {
    let mut staged = NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    staged.write_all(content.as_bytes())?;
    staged.as_file().sync_data()?;
    Ok(staged.into_temp_path())
}

pub(crate) fn digest(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

fn file_name(session_id: &str) -> String {
    let escaped = utf8_percent_encode(session_id, ESCAPED).to_string();
    match escaped.len() {
        1..=MAX_NAME_BYTES => format!("{escaped}.jsonl"),
        _ => format!("={}.jsonl", digest(session_id)),
    }
}

fn is_log(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl")
}

/// The id that the name of a log or a marker holds, unless that is a digest.
fn id_in(path: &Path) -> Option<SessionId> {
    let escaped = path.file_name()?.to_str()?.strip_suffix(".jsonl").filter(|name| !name.starts_with('='))?;
    percent_decode_str(escaped).decode_utf8().ok().map(|id| SessionId::from(&*id))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
