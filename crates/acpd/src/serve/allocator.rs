//! Tunes glibc's allocator. By default it gives memory back between two batches and faults it in again, and yet keeps
//! for good what is free in the middle of its heap.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

const TRIM_EVERY_SECONDS: u64 = 5;

/// Above a batch of events, and low enough that a huge message is still given back.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
const KEPT_BYTES: i32 = 4 * 1024 * 1024;

/// Call it before a second thread starts.
pub fn tune() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` only sets the allocator's parameters, and no other thread is allocating.
    #[allow(unsafe_code)]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, KEPT_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * KEPT_BYTES);
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// For a runtime to call whenever it has nothing to do. Unlike a timer, it never wakes an idle daemon.
pub fn trim_now_and_then() -> impl Fn() + Send + Sync + 'static {
    let (began, last_period) = (Instant::now(), AtomicU64::new(0));
    move || {
        let period = began.elapsed().as_secs() / TRIM_EVERY_SECONDS;
        if last_period.swap(period, Relaxed) != period {
            trim();
        }
    }
}

/// Gives every free page back to the system.
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it releases only memory that is free, under the allocator's own lock.
    #[allow(unsafe_code)]
    unsafe {
        libc::malloc_trim(0);
    }
}
