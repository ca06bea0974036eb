//! Counts something that a client can repeat at will, so that records of it grow only with the digits of the count.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Up to here each one is recorded.
const EACH_UP_TO: u64 = 10;

/// How often something has happened.
#[derive(Default)]
pub struct Seldom(AtomicU64);

impl Seldom {
    /// It has never happened.
    pub const fn new() -> Self {
        Seldom(AtomicU64::new(0))
    }

    /// Counts one more. Gives the count for each of the first ten, and then for the 100th, the 1,000th and so on.
    pub fn count(&self) -> Option<u64> {
        let times = self.0.fetch_add(1, Relaxed) + 1;
        (times <= EACH_UP_TO || times == 10u64.pow(times.ilog10())).then_some(times)
    }
}
