//! What Linux tells about another process, and what it tells others about this one.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, DumpableBehavior, Pid, Resource};
use serde::{Deserialize, Serialize};
use std::ffi::{c_char, c_int};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::OnceLock;
use std::{fs, iter};
use tokio::net::UnixStream;

/// A lineage is read again if one of its processes exits meanwhile, but not for ever.
const MAX_READINGS: usize = 8;
/// Reused pids could otherwise lead in a circle.
const MAX_DEPTH: usize = 4096;

/// Keeps this process's memory, environment and descriptors from the other processes of its user, until its next
/// `exec`. It then leaves no core dump, and only root can attach a debugger.
pub fn close_memory() {
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
}

/// Where the first of this process's arguments lies.
#[allow(unsafe_code)]
pub fn first_argument() -> *mut c_char {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
    }
    // SAFETY: glibc and musl set it before `main`, and nothing changes it.
    unsafe { program_invocation_name }
}

/// The process and its ancestors, as far as they can be seen. Blocks.
pub fn lineage(pid: Pid) -> io::Result<Vec<Pid>> {
    let read = || {
        let mut lineage = vec![pid];
        let mut next = parent_of(pid)?;
        while let Some(ancestor) = next.filter(|_| lineage.len() < MAX_DEPTH) {
            lineage.push(ancestor);
            next = unless_unseen(parent_of(ancestor))?.flatten();
        }
        io::Result::Ok(lineage)
    };
    let mut last = read()?;
    for again in iter::repeat_with(read).take(MAX_READINGS) {
        if std::mem::replace(&mut last, again?) == last {
            return Ok(last);
        }
    }
    Err(io::Error::other("its ancestors keep changing"))
}

pub fn parent_of(pid: Pid) -> io::Result<Option<Pid>> {
    let status = fs::read(format!("/proc/{pid}/status"))?;
    let line = status.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(b"PPid:"));
    let parent = line.and_then(|line| str::from_utf8(line).ok()?.trim().parse().ok());
    parent.map(Pid::from_raw).ok_or(ErrorKind::NotFound.into())
}

/// Gives `None` for a process that has exited, or that `hidepid` hides.
fn unless_unseen<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(None),
        Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => Ok(None),
        read => read.map(Some),
    }
}

/// A process's limits on file locks, with `u64::MAX` for none.
pub struct LockLimits {
    pub soft: u64,
    hard: u64,
}

impl LockLimits {
    pub fn of(pid: Pid) -> io::Result<LockLimits> {
        let limits = fs::read_to_string(format!("/proc/{pid}/limits"))?;
        let words = limits.split_once("Max file locks").map_or("", |(_, rest)| rest).split_whitespace();
        let mut numbers = words.map(|word| word.parse().unwrap_or(u64::MAX));
        // The file of a process that is just being reaped is empty.
        numbers
            .next()
            .zip(numbers.next())
            .map(|(soft, hard)| LockLimits { soft, hard })
            .ok_or(ErrorKind::NotFound.into())
    }
}

/// A process's hard limit on file locks, which Linux inherits and does not enforce. Each tree gets a lower one than the
/// daemon has. A process can lower it further, and only root can raise it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ceiling(u64);

impl Ceiling {
    /// That of this process when it was first asked, since any process of its user can lower it later.
    pub fn own() -> Ceiling {
        static FIRST: OnceLock<u64> = OnceLock::new();
        Ceiling(*FIRST.get_or_init(|| process::getrlimit(Resource::Locks).maximum.unwrap_or(u64::MAX)))
    }

    /// The first process of the lineage must be there to be seen. Blocks.
    pub(crate) fn is_above_any(self, lineage: &[Pid]) -> io::Result<bool> {
        for (depth, pid) in lineage.iter().enumerate() {
            let limits = if depth == 0 { Some(LockLimits::of(*pid)?) } else { unless_unseen(LockLimits::of(*pid))? };
            if limits.is_some_and(|limits| limits.hard < self.0) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The process that made a connection.
pub enum PeerHandle {
    Exact(OwnedFd),
    /// Kernels before 6.5 give only the pid, which another process may have taken before the connection was accepted.
    Number(Pid),
}

impl PeerHandle {
    #[allow(unsafe_code)]
    pub fn of(socket: &UnixStream, pid: Pid) -> io::Result<PeerHandle> {
        let (mut handle, mut size): (c_int, _) = (-1, size_of::<c_int>() as libc::socklen_t);
        // SAFETY: the kernel writes one number, that of a new descriptor which nothing else owns.
        unsafe {
            let value = (&raw mut handle).cast();
            if libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERPIDFD, value, &mut size) == 0 {
                return Ok(PeerHandle::Exact(OwnedFd::from_raw_fd(handle)));
            }
        }
        let cause = io::Error::last_os_error();
        if cause.raw_os_error() == Some(libc::ENOPROTOOPT) { Ok(PeerHandle::Number(pid)) } else { Err(cause) }
    }

    pub fn is_running(&self) -> bool {
        match self {
            PeerHandle::Exact(handle) => {
                poll(&mut [PollFd::new(handle, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
            }
            PeerHandle::Number(pid) => parent_of(*pid).is_ok(),
        }
    }
}
