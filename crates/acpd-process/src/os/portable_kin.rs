//! What macOS and other Unix systems give in place of `linux_kin`. A process is known to be in a tree only by its
//! parents and its Unix session, so one that has left both is not found.

use rustix::io::Errno;
use rustix::process::{Pid, getsid, test_kill_process};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ffi::c_char;
use std::io;
use std::process::Command;
use tokio::net::UnixStream;

/// macOS lets no process read another's memory without an administrator's consent.
pub fn close_memory() {}

/// Where the first of this process's arguments lies, or null if the system does not say.
#[allow(unsafe_code)]
pub fn first_argument() -> *mut c_char {
    // SAFETY: the system sets the list before `main`, and it has at least its final null.
    #[cfg(target_os = "macos")]
    return unsafe { **libc::_NSGetArgv() };
    #[cfg(not(target_os = "macos"))]
    std::ptr::null_mut()
}

/// The process, its ancestors, and the leaders of their Unix sessions. A keeper leads one. Blocks.
pub fn lineage(pid: Pid) -> io::Result<Vec<Pid>> {
    let listing = Command::new("/bin/ps").args(["-A", "-o", "pid=", "-o", "ppid="]).output()?.stdout;
    let row = |line: &str| {
        let mut pids = line.split_whitespace().map(|word| Pid::from_raw(word.parse::<i32>().ok()?.max(0)));
        Some((pids.next()??, pids.next()?))
    };
    let parents = HashMap::<_, _>::from_iter(String::from_utf8_lossy(&listing).lines().filter_map(row));
    if !parents.contains_key(&pid) {
        return Err(io::Error::other("`ps` does not list it"));
    }
    let ancestors = std::iter::successors(Some(pid), |pid| *parents.get(pid)?).take(parents.len());
    Ok(ancestors.flat_map(|pid| [Some(pid), getsid(Some(pid)).ok()]).flatten().collect())
}

/// These systems have no limit that could mark a tree.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ceiling;

impl Ceiling {
    /// That of this process.
    pub fn own() -> Ceiling {
        Ceiling
    }

    pub(crate) fn is_above_any(self, _lineage: &[Pid]) -> io::Result<bool> {
        Ok(false)
    }
}

/// The process that made a connection, known only by its pid.
pub struct PeerHandle(Pid);

impl PeerHandle {
    pub fn of(_socket: &UnixStream, pid: Pid) -> io::Result<PeerHandle> {
        Ok(PeerHandle(pid))
    }

    pub fn is_running(&self) -> bool {
        test_kill_process(self.0) != Err(Errno::SRCH)
    }
}
