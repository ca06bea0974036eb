//! The time, as the rules are told it.

use std::time::{Instant, SystemTime};

/// Milliseconds since 1970: the unit of every stored time.
pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

/// One moment on both clocks.
#[derive(Clone, Copy)]
pub(crate) struct Now {
    /// This is for stamps only, since the wall clock may be set back.
    pub ms: u64,
    /// This is for deadlines.
    pub instant: Instant,
}

impl Now {
    /// It asks tokio, so that tests can pause the clock.
    pub fn read() -> Self {
        Now { ms: now_ms(), instant: tokio::time::Instant::now().into_std() }
    }
}
