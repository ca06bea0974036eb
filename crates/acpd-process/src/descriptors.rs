//! This process's limit on open descriptors, and the reserves that keep it answering near that limit.
//!
//! Descriptors are counted by asking the kernel, so it does not matter what has used them up. As they run out, new
//! work is refused first, then new connections. The last reserve stays for running work and for a restart.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// New work leaves this many reserves free: one for clients, one for connections that are yet to be answered, and
/// one for running work and a restart.
const RESERVES: usize = 3;

/// The soft limit before it was raised; `None` inside is no limit.
static FIRST_LIMIT: OnceLock<Option<u64>> = OnceLock::new();
/// The sum of all claims.
static CLAIMED: AtomicUsize = AtomicUsize::new(0);

/// Raises the limit as far as this process may. The programs it starts keep the earlier limit, as some break above
/// 1,024 descriptors and others close every possible one.
pub fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    FIRST_LIMIT.get_or_init(|| current);
    // macOS reports no maximum, and refuses more than 10,240 on some versions.
    if set_limit(maximum).is_err() {
        let _ = set_limit(current.max(Some(10_240)));
    }
}

/// Undoes [`raise_descriptor_limit`], for a process that is about to replace itself.
pub fn restore_descriptor_limit() {
    if let Some(first) = FIRST_LIMIT.get() {
        let _ = set_limit(*first);
    }
}

pub(crate) fn first_limit() -> Option<u64> {
    FIRST_LIMIT.get().copied().flatten()
}

pub(crate) fn set_limit(current: Option<u64>) -> io::Result<()> {
    Ok(setrlimit(Resource::Nofile, Rlimit { current, ..getrlimit(Resource::Nofile) })?)
}

/// How many descriptors this process may have open.
pub fn limit() -> usize {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(i32::MAX as u64) as usize
}

/// The size of each reserve.
pub fn reserve() -> usize {
    (limit() / 16).clamp(8, 32)
}

/// Says whether `count` more descriptors could be opened now.
pub fn are_free(count: usize) -> bool {
    // SAFETY: `F_GETFD` changes nothing, and only fails for a number that is not open.
    #[allow(unsafe_code)]
    let is_free = |number: &i32| unsafe { libc::fcntl(*number, libc::F_GETFD) } < 0;
    // The kernel gives out low numbers first, so far from the limit this takes `count` calls.
    (0..limit() as i32).rev().filter(is_free).take(count).count() == count
}

/// Admits new work that is about to open `count` descriptors, unless it would cut into the reserves.
pub fn claim(count: usize) -> Result<Claim, Exhausted> {
    let (claimed, claim) = (CLAIMED.fetch_add(count, Relaxed) + count, Claim(count));
    are_free(claimed + RESERVES * reserve()).then_some(claim).ok_or_else(|| Exhausted { limit: limit() })
}

/// Keeps other work from counting on the same free descriptors. Drop it once they are open.
#[derive(Debug)]
pub struct Claim(usize);

impl Drop for Claim {
    fn drop(&mut self) {
        CLAIMED.fetch_sub(self.0, Relaxed);
    }
}

/// Too few descriptors are free for new work. [`io::Error::downcast`] finds it in the error of a start.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("The limit of {limit} open files is reached; it is set by `ulimit -Hn`")]
pub struct Exhausted {
    /// The process's limit.
    pub limit: usize,
}
