//! What macOS and other Unix systems give in place of `linux`:
//!
//! - Output is read and then written to the spool, so a daemon killed between the two loses that read. A planned
//!   restart loses nothing.
//! - A tree is the program's process group. Descendants that leave it are not ended, and what is left of the group
//!   when a stopped program exits is killed at once.
//! - Nothing identifies the tree of a keeper that was killed, so nothing is signalled. The program's stdin closes,
//!   on which agents exit.
//! - Keepers are started from the program's file, which must still be there.

use rustix::net::RecvFlags;
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::OpenOptionsExt;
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

pub fn move_from_pipe(pipe: BorrowedFd, mut file: &File, limit: usize) -> io::Result<usize> {
    let mut chunk = [0; 64 * 1024];
    let limit = limit.min(chunk.len());
    let read = rustix::io::read(pipe, &mut chunk[..limit])?;
    // The bytes have left the pipe, so a failure must not look like one that is worth another attempt.
    file.write_all(&chunk[..read]).map(|()| read).map_err(io::Error::other)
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
