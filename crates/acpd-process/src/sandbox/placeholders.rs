//! Gives a guarded path something to mount on, and notices when that goes.
//!
//! Where nothing exists, an empty directory stands in, since git overlooks those. Removing it would unmount it in every
//! sandbox, so each user holds a shared lock on it, and only the last one removes it.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// The sticky bit tells a placeholder from a person's own empty directory, also after a crash.
const MARK: u32 = 0o1000;
const ATTEMPTS: usize = 8;

pub struct Guard {
    pub path: PathBuf,
    identity: (u64, u64),
    placeholder: Option<File>,
}

fn identity(found: &Metadata) -> (u64, u64) {
    (found.dev(), found.ino())
}

impl Guard {
    pub fn of(path: &Path) -> io::Result<Guard> {
        // Another sandbox may be removing the placeholder just now.
        for _ in 0..ATTEMPTS {
            match Guard::attempt(path) {
                Ok(guard) if guard.holds() => return Ok(guard),
                Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
                _ => {}
            }
        }
        Err(io::Error::other("it keeps changing"))
    }

    fn attempt(path: &Path) -> io::Result<Guard> {
        let made = DirBuilder::new().mode(MARK | 0o755).create(path);
        let found = fs::symlink_metadata(path).map_err(|absent| made.err().unwrap_or(absent))?;
        if found.is_symlink() {
            return Err(io::Error::other("it has become a symbolic link"));
        }
        let placeholder = (found.is_dir() && found.mode() & MARK != 0).then(|| File::open(path)).transpose()?;
        placeholder.iter().try_for_each(File::lock_shared)?;
        Ok(Guard { path: path.into(), identity: identity(&found), placeholder })
    }

    /// A mount ends when someone outside removes or replaces what it is on.
    pub fn holds(&self) -> bool {
        fs::symlink_metadata(&self.path).is_ok_and(|found| identity(&found) == self.identity)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if self.placeholder.as_ref().is_some_and(|it| it.try_lock().is_ok()) && self.holds() {
            // This fails if the person has put something in it, and then it is theirs.
            let _ = fs::remove_dir(&self.path);
        }
    }
}
