//! Gives a guarded path something to mount on, and notices when that goes.
//!
//! Where nothing exists, an empty directory stands in, since git overlooks those. Removing it would unmount it in every
//! sandbox, so each user holds a shared lock on it, and only the last one removes it.
//!
//! A program that fails on a directory gets a special file, which git overlooks too. That cannot be opened, so the lock
//! is on the directory around it.

use crate::os;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

/// The sticky bit tells a placeholder from a person's own empty directory, also after a crash.
const MARK: u32 = 0o1000;
const ATTEMPTS: usize = 8;

#[derive(Clone, Copy)]
pub enum Placeholder {
    Directory,
    SpecialFile,
    Socket,
}

pub struct Guard {
    pub path: PathBuf,
    identity: (u64, u64),
    lock: Option<File>,
}

fn identity(found: &Metadata) -> (u64, u64) {
    (found.dev(), found.ino())
}

fn is_special_placeholder(found: &Metadata) -> bool {
    found.mode() & MARK != 0 && (found.file_type().is_socket() || found.file_type().is_char_device())
}

impl Guard {
    pub fn of(path: &Path, placeholder: Placeholder) -> io::Result<Guard> {
        // Another sandbox may be removing the placeholder just now.
        for _ in 0..ATTEMPTS {
            match Guard::attempt(path, placeholder) {
                Ok(guard) if guard.holds() => return Ok(guard),
                Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
                _ => {}
            }
        }
        Err(io::Error::other("it keeps changing"))
    }

    fn attempt(path: &Path, placeholder: Placeholder) -> io::Result<Guard> {
        let made = match placeholder {
            Placeholder::Directory => DirBuilder::new().mode(MARK | 0o755).create(path),
            Placeholder::SpecialFile => os::make_unreadable_file(path, MARK, true),
            Placeholder::Socket => os::make_unreadable_file(path, MARK, false),
        };
        let found = fs::symlink_metadata(path).map_err(|absent| made.err().unwrap_or(absent))?;
        if found.is_symlink() {
            return Err(io::Error::other("it has become a symbolic link"));
        }
        let own = (found.is_dir() && found.mode() & MARK != 0).then_some(path);
        let lock = own.or(path.parent().filter(|_| is_special_placeholder(&found))).map(File::open).transpose()?;
        lock.iter().try_for_each(File::lock_shared)?;
        Ok(Guard { path: path.into(), identity: identity(&found), lock })
    }

    /// A mount ends when someone outside removes or replaces what it is on.
    pub fn holds(&self) -> bool {
        fs::symlink_metadata(&self.path).is_ok_and(|found| identity(&found) == self.identity)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if self.lock.as_ref().is_none_or(|it| it.try_lock().is_err()) {
            return;
        }
        if self.path.is_dir() {
            // This fails if the person has put something in it, and then it is theirs.
            let _ = self.holds().then(|| fs::remove_dir(&self.path));
        } else {
            // The special files in one directory share its lock.
            let entries = self.path.parent().and_then(|it| fs::read_dir(it).ok()).into_iter().flatten().flatten();
            let placeholders = entries.filter(|it| it.metadata().is_ok_and(|found| is_special_placeholder(&found)));
            placeholders.for_each(|it| drop(fs::remove_file(it.path())));
        }
    }
}
