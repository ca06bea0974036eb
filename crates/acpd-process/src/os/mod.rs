//! The system calls behind the keeper. What only Linux has is in `linux`, and `portable` stands in for it elsewhere.

#[cfg_attr(all(target_os = "linux", not(feature = "portable")), path = "linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), feature = "portable"), path = "portable.rs")]
mod system;

#[cfg_attr(all(target_os = "linux", not(feature = "portable")), path = "linux_kin.rs")]
#[cfg_attr(any(not(target_os = "linux"), feature = "portable"), path = "portable_kin.rs")]
mod kin;

#[cfg_attr(target_os = "linux", path = "linux_sandbox.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable_sandbox.rs")]
mod sandbox;

pub use kin::{Ceiling, PeerHandle, close_memory, first_argument, lineage};
pub use sandbox::{NetworkNamespace, leave_keyring, make_unreadable_file};
pub use system::{RECEIVE, ShortPath, Tree, TreeTag, anonymous_file, boot_id, current_exe, widen_pipe};
pub use system::{move_from_pipe, moved_until, reuse_from};

use crate::threads;
use bytes::BytesMut;
use rustix::process::Signal;
use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use tokio::time::timeout;

/// A process that SIGKILL has not ended by now belongs to another user or is stuck in the kernel.
pub const GIVE_UP_AFTER: Duration = Duration::from_secs(5);

impl Tree {
    /// Sends SIGTERM, and wakes the stopped processes so that they can act on it.
    pub async fn terminate(self) {
        let _ = timeout(GIVE_UP_AFTER, threads::detached(move || self.signal(&[Signal::TERM, Signal::CONT]))).await;
    }

    /// Sends SIGKILL until no process is left, and says whether that came about.
    pub async fn kill(self) -> bool {
        eventually(move || !self.signal(&[Signal::KILL])).await
    }
}

/// Repeats a blocking step until it is done or has taken too long, and says which. The step itself may hang.
pub async fn eventually(mut done: impl FnMut() -> bool + Send + 'static) -> bool {
    let repeat = move || {
        let began = Instant::now();
        while !done() {
            if began.elapsed() > GIVE_UP_AFTER {
                return false;
            }
            std::thread::sleep(began.elapsed().clamp(Duration::from_millis(1), Duration::from_millis(100)));
        }
        true
    };
    matches!(timeout(GIVE_UP_AFTER, threads::detached(repeat)).await, Ok(Ok(true)))
}

/// Appends what is waiting in a pipe or socket at this moment, however fast more arrives.
pub fn read_waiting(source: impl AsFd, buffer: &mut Vec<u8>) {
    let kept = buffer.len();
    buffer.resize(kept + rustix::io::ioctl_fionread(&source).unwrap_or(0) as usize, 0);
    let read = rustix::io::read(&source, &mut buffer[kept..]).unwrap_or(0);
    buffer.truncate(kept + read);
}

/// Appends at most `limit` bytes, read at `offset` if there is one, into the spare capacity of `buffer`.
pub fn read_into(buffer: &mut BytesMut, limit: usize, source: impl AsFd, offset: Option<u64>) -> io::Result<usize> {
    let limit = limit.min(buffer.capacity() - buffer.len());
    let room = &mut buffer.spare_capacity_mut()[..limit];
    let (filled, _) = match offset {
        Some(offset) => rustix::io::pread(source, room, offset)?,
        None => rustix::io::read(source, room)?,
    };
    let read = filled.len();
    // SAFETY: the read has just filled that many bytes at the start of the spare capacity.
    #[allow(unsafe_code)]
    unsafe {
        buffer.set_len(buffer.len() + read)
    };
    Ok(read)
}
