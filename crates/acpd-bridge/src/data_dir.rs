//! The data directory: its lock, its format, and where each file lies. `docs/storage.md` describes the layout.

use crate::catalog::Catalog;
use crate::{Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const FORMAT: u32 = 1;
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

/// Whether the logs can be trusted to hold everything that clients have seen.
#[derive(Default, Serialize, Deserialize)]
struct Continuity {
    /// Part of every session's epoch. It changes when the tail of a log may have been lost.
    generation: u64,
    /// The machine's boot and the directory's identity while a daemon runs; `None` once it has synced and stopped.
    running_on: Option<String>,
}

impl DataDir {
    /// Creates the directory if need be, for its owner alone, and locks it.
    pub fn open(path: &Path) -> Result<DataDir> {
        let failed = |error: io::Error| Error::storage(format!("{}: {error}", path.display()));
        Self::check_format(path)?;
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
        if fs::metadata(path.join("format")).map_or(true, |format| format.len() == 0) {
            fs::write(path.join("format"), format!("{FORMAT}\n")).map_err(failed)?;
        }
        Ok(DataDir { path: path.canonicalize().map_err(failed)?, lock })
    }

    /// Fails if a newer acpd wrote the directory. Changes nothing.
    pub fn check_format(path: &Path) -> Result<()> {
        let text = fs::read_to_string(path.join("format")).unwrap_or_default();
        match text.trim() {
            "" => Ok(()),
            found if found.parse().is_ok_and(|found: u32| found <= FORMAT) => Ok(()),
            found => Err(Error::storage(format!(
                "{} has format {found}, and this acpd reads format {FORMAT}. Use a newer acpd, or another --data-dir",
                path.display()
            ))),
        }
    }

    /// In canonical form.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens its database.
    pub fn catalog(&self) -> Result<Catalog> {
        Catalog::open(&self.path.join("catalog.sqlite"))
    }

    pub(crate) fn unlock(&self) {
        let _ = self.lock.unlock();
    }

    pub(crate) fn log(&self, session_id: &str) -> PathBuf {
        self.path.join("sessions").join(file_name(session_id))
    }

    pub(crate) fn logs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        entries(&self.path.join("sessions"))
            .filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"))
    }

    /// Stands in for the log of a deleted session.
    pub(crate) fn tombstone(&self, session_id: &str) -> PathBuf {
        self.log(session_id).with_extension("deleted")
    }

    /// Exists while the log may hold unfinished work or be ahead of the catalog.
    pub(crate) fn open_marker(&self, session_id: &str) -> PathBuf {
        self.path.join("open").join(file_name(session_id))
    }

    /// Each marker, with the log that it stands for.
    pub(crate) fn left_open(&self) -> Vec<(PathBuf, PathBuf)> {
        let log = |marker: &Path| self.path.join("sessions").join(marker.file_name().unwrap_or_default());
        entries(&self.path.join("open")).map(|marker| (marker.clone(), log(&marker))).collect()
    }

    /// A place for a log that has no session yet. Start-up clears it, as a marker with no log.
    pub(crate) fn scratch_log(&self) -> PathBuf {
        self.path.join("open").join(format!("{}.scratch", uuid::Uuid::new_v4()))
    }

    /// Holds the id of the session that was created under an idempotency key.
    pub(crate) fn creation_key(&self, digest: &str) -> PathBuf {
        self.path.join("keys").join(digest)
    }

    /// The mode that an admin persisted for an agent in a directory. The agent's own settings cannot tell, since a
    /// repository or the agent itself can write those.
    pub(crate) async fn persisted_mode(&self, agent: &str, cwd: &Path) -> Option<String> {
        tokio::fs::read_to_string(self.mode_file(agent, cwd)).await.ok()
    }

    pub(crate) async fn persist_mode(&self, agent: &str, cwd: &Path, mode: &str) -> Result<()> {
        tokio::fs::create_dir_all(self.path.join("modes")).await.map_err(Error::storage)?;
        tokio::fs::write(self.mode_file(agent, cwd), mode).await.map_err(Error::storage)
    }

    fn mode_file(&self, agent: &str, cwd: &Path) -> PathBuf {
        self.path.join("modes").join(digest(acpd_wire::Json::of(&(agent, cwd.to_string_lossy())).text()))
    }

    /// Notes that a daemon is running, and gives the generation. After `kill -9` the kernel still has every write;
    /// after a reboot without a clean stop, or in a copy of a live directory, it may not.
    pub(crate) fn begin(&self) -> Result<u64> {
        let boot = crate::agent::process::boot_id().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let here = Some(format!("{boot}/{}", self.lock.metadata().map_err(Error::storage)?.ino()));
        let generation =
            match fs::read(self.path.join("continuity.json")).map(|text| serde_json::from_slice::<Continuity>(&text)) {
                Ok(Ok(earlier)) if earlier.running_on == here => return Ok(earlier.generation),
                Ok(Ok(earlier)) if earlier.running_on.is_none() => earlier.generation,
                _ => uuid::Uuid::new_v4().as_u64_pair().1 >> 16,
            };
        self.write_continuity(&Continuity { generation, running_on: here }).map_err(Error::storage)?;
        Ok(generation)
    }

    /// Call once every log is synced.
    pub(crate) fn finish(&self, generation: u64) -> io::Result<()> {
        File::open(self.path.join("sessions"))?.sync_all()?;
        self.write_continuity(&Continuity { generation, running_on: None })
    }

    /// In place and of one length, so that it works on a full disk. A torn write only starts a new generation.
    fn write_continuity(&self, continuity: &Continuity) -> io::Result<()> {
        let mut file =
            File::options().create(true).write(true).truncate(false).open(self.path.join("continuity.json"))?;
        file.write_all(format!("{:<159}\n", acpd_wire::Json::of(continuity).text()).as_bytes())?;
        file.sync_data()
    }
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

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
