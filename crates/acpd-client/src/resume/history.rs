//! What a load replays. A second try begins again, and folds the last page differently if the session has gone on.
//! So the end is held back until the load is answered, and what the program has had is skipped.

use super::frame::digest;
use acpd_wire::PromptId;

/// Twice a page of the daemon's history. One full batch and a part of the next are held.
pub const BATCH_BYTES: usize = 4 * 1024 * 1024;

#[derive(Default)]
pub struct History {
    older: String,
    newer: String,
    /// The last prompt in it.
    pub turn: Option<PromptId>,
    /// Digests of the batches that the program has had.
    given: Vec<u64>,
    /// How many batches of this try have matched those, or have been added to them.
    passed: usize,
    has_changed: bool,
}

impl History {
    pub fn take(&mut self, line: &str, to_app: &mut String) {
        self.newer.push_str(line);
        if self.newer.len() >= BATCH_BYTES {
            self.advance(to_app);
        }
    }

    pub fn begin_again(&mut self) {
        *self = History { given: std::mem::take(&mut self.given), ..History::default() };
    }

    /// Gives the rest. Says whether the program now has the whole history.
    pub fn finish(&mut self, to_app: &mut String) -> bool {
        self.advance(to_app);
        self.advance(to_app);
        !self.has_changed && self.passed == self.given.len()
    }

    fn advance(&mut self, to_app: &mut String) {
        let batch = std::mem::replace(&mut self.older, std::mem::take(&mut self.newer));
        if batch.is_empty() || self.has_changed {
            return;
        }
        match self.given.get(self.passed) {
            Some(given) => self.has_changed = *given != digest(&batch),
            None => {
                self.given.push(digest(&batch));
                to_app.push_str(&batch);
            }
        }
        self.passed += 1;
    }
}
