//! What macOS and other Unix systems give in place of `linux`:
//!
//! - A tree is the program's process group. Descendants that leave it are not ended, and what is left of the group
//!   when a stopped program exits is killed at once.
//! - Nothing identifies the tree of a keeper that was killed, so nothing is signalled. The program's stdin closes,
//!   on which agents exit.
//! - Keepers are started from the program's file, which must still be there.

use rustix::net::RecvFlags;
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub const RECEIVE: RecvFlags = RecvFlags::empty();

pub fn current_exe() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| "acpd".into())
}

/// Differs after every start of the machine. Only macOS has one.
pub fn boot_id() -> Option<String> {
    let answer = std::process::Command::new("/usr/sbin/sysctl").args(["-n", "kern.bootsessionuuid"]).output().ok()?;
    answer.status.success().then(|| String::from_utf8_lossy(&answer.stdout).trim().into())
}

/// Makes a file that has no name.
pub fn anonymous_file() -> io::Result<File> {
    let path = scratch_path();
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
    fs::remove_file(path).map(|()| file)
}

/// Moves bytes to the file's position. Wherever this process dies, each is in the pipe or in the file.
///
/// There is no `splice`, so the pipe is read straight into a shared mapping of the file. That part of the file holds
/// zeros until then, by which [`moved_until`] finds a read whose length was never noted.
pub fn move_from_pipe(pipe: BorrowedFd, mut file: &File, limit: usize) -> io::Result<usize> {
    static ZEROS: [u8; 64 * 1024] = [0; _];
    let waiting = usize::try_from(rustix::io::ioctl_fionread(pipe)?).unwrap_or(usize::MAX);
    let (start, length) = (file.stream_position()?, waiting.min(limit).clamp(1, ZEROS.len() - 1));
    // Written zeros take their room now, so a full disk shows before anything leaves the pipe.
    file.write_all_at(&ZEROS[..=length], start)?;
    // SAFETY: the file has no name, and only the one daemon that a keeper serves uses it.
    #[allow(unsafe_code)]
    let mut mapped = unsafe { memmap2::MmapOptions::new().offset(start).len(length).map_mut(file)? };
    let read = rustix::io::read(pipe, &mut mapped[..])?;
    file.seek(SeekFrom::Start(start + read as u64)).map(|_| read)
}

/// Where the bytes end that have been moved to the file. NULs that end the last read are lost, and no message has any.
pub fn moved_until(mut file: &File) -> io::Result<u64> {
    let start = file.stream_position()?;
    let mut rest = vec![0; file.metadata()?.len().saturating_sub(start) as usize];
    file.read_exact_at(&mut rest, start)?;
    // Each read leaves a zero after it. Without one, this is what version 0.1.0 has left of an earlier use.
    let last = rest.strip_suffix(&[0]).and_then(|read| read.iter().rposition(|byte| *byte != 0));
    file.seek(SeekFrom::Start(start + last.map_or(0, |last| last as u64 + 1)))
}

/// Makes the next move go to `offset`. What lies after it goes, or it would pass for a read.
pub fn reuse_from(mut file: &File, offset: u64) -> io::Result<()> {
    file.set_len(offset)?;
    file.seek(SeekFrom::Start(offset)).map(drop)
}

/// These systems size their pipes themselves.
pub fn widen_pipe(_pipe: BorrowedFd, _wide: bool) {}

/// Names a file in a directory of any depth within the 104 bytes of a socket address, through a temporary link.
pub struct ShortPath {
    path: PathBuf,
    link: PathBuf,
}

impl ShortPath {
    /// The name is good for as long as this lives.
    pub fn new(dir: &Path, name: &str) -> io::Result<ShortPath> {
        let link = scratch_path();
        std::os::unix::fs::symlink(std::path::absolute(dir)?, &link)?;
        Ok(ShortPath { path: link.join(name), link })
    }
}

impl AsRef<Path> for ShortPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

impl Drop for ShortPath {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.link);
    }
}

/// `$TMPDIR` is itself too long on macOS.
fn scratch_path() -> PathBuf {
    format!("/tmp/acpd-{}", uuid::Uuid::new_v4().simple()).into()
}

/// Processes cannot be tagged here.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TreeTag;

impl TreeTag {
    pub fn new(_random: u64) -> TreeTag {
        TreeTag
    }

    pub fn apply(self) {}

    pub fn is_on(self, _pid: Pid) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub struct Tree {
    group: Option<Pid>,
}

impl Tree {
    pub fn tagged(_tag: TreeTag) -> Tree {
        Tree { group: None }
    }

    pub fn below_this_process(tag: TreeTag) -> io::Result<Tree> {
        Ok(Tree::tagged(tag))
    }

    pub fn led_by(self, leader: Pid) -> Tree {
        Tree { group: Some(leader) }
    }

    /// This system does not tell which processes a program has started.
    pub fn jobs(self) -> Vec<std::time::Duration> {
        Vec::new()
    }

    /// Says whether any process was there to signal.
    pub fn signal(self, signals: &[Signal]) -> bool {
        let send = |group| signals.iter().all(|signal| rustix::process::kill_process_group(group, *signal).is_ok());
        self.group.is_some_and(send)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;
    use std::os::fd::AsFd;

    #[test]
    fn a_read_whose_length_was_never_noted_is_found_and_an_earlier_one_is_not() {
        let ((reader, mut writer), mut file) = (io::pipe().unwrap(), anonymous_file().unwrap());
        writer.write_all(b"one\ntwo\n").unwrap();
        assert_eq!(move_from_pipe(reader.as_fd(), &file, 4).unwrap(), 4);
        assert_eq!(moved_until(&file).unwrap(), 4);
        assert_eq!(move_from_pipe(reader.as_fd(), &file, 100).unwrap(), 4);
        // A daemon that is killed just after its read leaves the position here.
        file.seek(SeekFrom::Start(4)).unwrap();
        assert_eq!(moved_until(&file).unwrap(), 8);
        reuse_from(&file, 0).unwrap();
        assert_eq!(moved_until(&file).unwrap(), 0);
    }
}
