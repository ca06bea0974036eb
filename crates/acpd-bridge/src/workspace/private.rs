//! Where the daemon's own files are, as far as their disks will say.

use super::resolve;
use super::workers::on_worker;
use parking_lot::Mutex;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// After this long, an operation goes on with what was last known of a private path.
const PATIENCE: Duration = Duration::from_secs(1);

/// A device and an inode.
pub type FileId = (u64, u64);

/// A path that is never served, listed or written. It may lie on a hung mount, so it has a thread of its own.
#[derive(Debug)]
pub struct PrivatePath {
    spelled: PathBuf,
    known: Mutex<Arc<PrivateFile>>,
    /// The thread that looks the path up holds this.
    turn: Arc<tokio::sync::Mutex<()>>,
    looking_since: Mutex<Option<Instant>>,
}

/// What a private path leads to.
#[derive(Debug, Default)]
pub struct PrivateFile {
    pub path: PathBuf,
    /// It is `None` if nothing is there.
    pub id: Option<FileId>,
    /// What lies at the top of a directory, where the catalog is.
    pub entries: Vec<FileId>,
}

impl PrivatePath {
    pub fn new(spelled: PathBuf) -> Arc<Self> {
        let known = Mutex::new(Arc::new(PrivateFile { path: spelled.clone(), ..PrivateFile::default() }));
        Arc::new(PrivatePath { spelled, known, turn: Arc::default(), looking_since: Mutex::default() })
    }

    /// Looks afresh each time, since a renewed key is a new file.
    pub async fn look_up(self: &Arc<Self>) -> crate::Result<Arc<PrivateFile>> {
        let is_hung = self.looking_since.lock().is_some_and(|since| since.elapsed() >= PATIENCE);
        if !is_hung && let Ok(looked) = tokio::time::timeout(PATIENCE, self.clone().refresh()).await {
            looked?;
        }
        Ok(self.known.lock().clone())
    }

    async fn refresh(self: Arc<Self>) -> crate::Result<()> {
        let turn = self.turn.clone().lock_owned().await;
        on_worker(move || {
            *self.looking_since.lock() = Some(Instant::now());
            let found = Arc::new(PrivateFile::at(&self.spelled));
            *self.known.lock() = found;
            *self.looking_since.lock() = None;
            drop(turn);
        })
        .await
    }
}

impl PrivateFile {
    fn at(path: &Path) -> Self {
        let id = |metadata: std::io::Result<fs::Metadata>| metadata.ok().map(|found| (found.dev(), found.ino()));
        PrivateFile {
            path: resolve(path).unwrap_or_else(|_| path.into()),
            id: id(fs::metadata(path)),
            entries: fs::read_dir(path)
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|entry| id(entry.metadata()))
                .collect(),
        }
    }
}
