//! Decides when a question may take over the line, so that keys which were meant for a prompt never answer it.

use std::time::{Duration, Instant};

/// A person needs this long to notice a question, and to stop typing.
pub const TIME_TO_NOTICE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Guard {
    #[default]
    Unshown,
    /// A slow terminal may take any time over this.
    Printing,
    /// The question has been on the screen, and no key has come, since then.
    Quiet(Instant),
    Passed,
}

impl Guard {
    /// The editor is about to print what there is, and then to read the keys that have come.
    pub fn frame(&mut self) {
        *self = match *self {
            Guard::Unshown => Guard::Printing,
            Guard::Printing => Guard::Quiet(Instant::now()),
            Guard::Quiet(since) if since.elapsed() >= TIME_TO_NOTICE => Guard::Passed,
            same => same,
        }
    }

    pub fn key(&mut self) {
        if matches!(self, Guard::Quiet(_) | Guard::Passed) {
            *self = Guard::Quiet(Instant::now());
        }
    }
}
