//! Reaches the files of a work tree without following any link, so that nothing outside it is read or written.

use crate::name::{is_within, split};
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, readlinkat, statat};
use rustix::io::Errno;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const DIRECTORY: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// What `lstat` says of a path. Times count from 1970.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Stat {
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    pub modified: Duration,
    pub changed: Duration,
    pub owner: (u32, u32),
}

impl Stat {
    pub fn is_directory(&self) -> bool {
        self.mode & 0o170_000 == 0o040_000
    }

    /// It is `None` for what git cannot store.
    pub fn git_mode(&self) -> Option<u32> {
        match self.mode & 0o170_000 {
            0o120_000 => Some(0o120_000),
            0o100_000 if self.mode & 0o100 == 0 => Some(0o100_644),
            0o100_000 => Some(0o100_755),
            _ => None,
        }
    }

    pub fn signature(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish() | 1
    }

    /// Whether a write after `time` would be sure to change the signature. A file system's clock moves in steps.
    pub fn had_settled_by(&self, time: Duration) -> bool {
        let step = Duration::from_millis(if self.changed.subsec_nanos() == 0 { 2100 } else { 30 });
        self.changed.saturating_add(step) < time
    }
}

/// It keeps the last directory open, so it is fastest when paths come in order.
pub struct Disk {
    top: OwnedFd,
    last: Option<(Vec<u8>, OwnedFd)>,
}

impl Disk {
    pub fn open(top: &Path) -> io::Result<Self> {
        Ok(Disk { top: rustix::fs::open(top, DIRECTORY, Mode::empty())?, last: None })
    }

    /// Opens a directory, and with `create` makes those that are missing.
    pub fn directory(&mut self, path: &[u8], create: bool) -> io::Result<BorrowedFd<'_>> {
        let above = self.last.take().filter(|(last, _)| !last.is_empty() && is_within(path, last));
        self.last = match above {
            Some(same) if same.0.len() == path.len() => Some(same),
            above => {
                let (done, mut open) = above.map_or((0, None), |(last, open)| (last.len() + 1, Some(open)));
                for part in path[done..].split(|byte| *byte == b'/').filter(|_| !path.is_empty()) {
                    let (part, parent) = (checked(part)?, open.as_ref().unwrap_or(&self.top));
                    if create {
                        mkdirat(parent, part, Mode::from_raw_mode(0o777))
                            .or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error) })?;
                    }
                    open = Some(openat(parent, part, DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?);
                }
                open.map(|open| (path.into(), open))
            }
        };
        Ok(self.last.as_ref().map_or(&self.top, |(_, open)| open).as_fd())
    }

    pub fn parent<'p>(&mut self, path: &'p [u8]) -> io::Result<(BorrowedFd<'_>, &'p [u8])> {
        let (directory, name) = split(path);
        Ok((self.directory(directory, false)?, checked(name)?))
    }

    /// Call it when a directory may have been removed.
    pub fn forget(&mut self) {
        self.last = None;
    }

    /// It is `None` if nothing is there, or if the way there leads through a link.
    pub fn stat(&mut self, path: &[u8]) -> io::Result<Option<Stat>> {
        let found = self.parent(path).and_then(|(parent, name)| Ok(statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?));
        let time = |seconds: i64, nanos: u32| Duration::new(seconds.unsigned_abs(), nanos % 1_000_000_000);
        match found {
            #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
            Ok(found) => Ok(Some(Stat {
                mode: found.st_mode as u32,
                size: found.st_size as u64,
                inode: found.st_ino as u64,
                modified: time(found.st_mtime as i64, found.st_mtime_nsec as u32),
                changed: time(found.st_ctime as i64, found.st_ctime_nsec as u32),
                owner: (found.st_uid, found.st_gid),
            })),
            Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// A pipe that has taken the file's place does not hold it up.
    pub fn open_file(&mut self, path: &[u8]) -> io::Result<File> {
        let (parent, name) = self.parent(path)?;
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(openat(parent, name, flags, Mode::empty())?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
    }

    pub fn read_link(&mut self, path: &[u8]) -> io::Result<Vec<u8>> {
        let (parent, name) = self.parent(path)?;
        Ok(readlinkat(parent, name, Vec::new())?.into_bytes())
    }

    /// The names in a directory.
    pub fn entries(&mut self, path: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let entries = rustix::fs::Dir::read_from(self.directory(path, false)?)?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_bytes().to_vec()));
        names.filter(|name| !matches!(name.as_deref(), Ok(b"." | b".."))).collect()
    }
}

/// An index can hold any path.
fn checked(part: &[u8]) -> io::Result<&[u8]> {
    match matches!(part, b"" | b"." | b"..") || part.eq_ignore_ascii_case(b".git") {
        true => Err(io::ErrorKind::InvalidFilename.into()),
        false => Ok(part),
    }
}

pub fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

pub fn make_private_directory(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Writes one of this crate's own files whole or not at all. `scratch` must be on the same file system.
pub fn replace(path: &Path, scratch: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(scratch)?;
    file.write_all(content)?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

/// Takes a missing file for no error.
/// Removes a directory that an untrusted program has filled, however deep and whatever its modes. It follows no link.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let run = |words: [&str; 3]| std::process::Command::new(words[0]).args(&words[1..]).arg(path).output();
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) && !run(["rm", "-rf", "--"])?.status.success() {
        run(["chmod", "-R", "u+rwX"])?;
        let ended = run(["rm", "-rf", "--"])?;
        if !ended.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&ended.stderr).lines().next().unwrap_or_default()));
        }
    }
    Ok(())
}

pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

/// What is in one of this crate's own directories, which need not exist.
pub fn paths_in(directory: &Path) -> io::Result<Vec<std::path::PathBuf>> {
    if_present(std::fs::read_dir(directory))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
}
