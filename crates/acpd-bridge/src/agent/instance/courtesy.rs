//! Keeps an agent that floods from holding up the others.
//!
//! A turn passes the daemon's thread several times, and each time it waits for the batch that is being logged. So a
//! flood is cut into small batches while another agent is talking, and is left in large ones otherwise.

use bytes::Bytes;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A read of this much is part of a flood. It is also the size of a small batch.
const FLOOD_BYTES: usize = 16 * 1024;
/// A read that is longer than this holds one long line, which cannot be cut.
const MAX_CUT_BYTES: usize = 512 * 1024;
/// An agent counts as talking for this long after its last word.
const TALKING: Duration = Duration::from_millis(250);

/// One reader's view of the others.
pub(super) struct Courtesy<'a> {
    /// How many short reads all the readers have made.
    short_reads: &'a AtomicU64,
    /// What that number would be if the others had been silent since this reader last looked.
    expected: u64,
    others_talk_until: Option<Instant>,
}

impl<'a> Courtesy<'a> {
    pub fn new(short_reads: &'a AtomicU64) -> Self {
        Courtesy { short_reads, expected: short_reads.load(Relaxed), others_talk_until: None }
    }

    /// Notes a read, and says whether it is part of a flood.
    pub fn is_flood(&mut self, read: usize, now: impl FnOnce() -> Instant) -> bool {
        if read < FLOOD_BYTES {
            self.short_reads.fetch_add(1, Relaxed);
            self.expected += 1;
            return false;
        }
        let (count, now) = (self.short_reads.load(Relaxed), now());
        let have_talked = std::mem::replace(&mut self.expected, count) != count;
        self.others_talk_until = have_talked.then(|| now + TALKING).or(self.others_talk_until.filter(|end| now < *end));
        true
    }

    /// Takes the next batch from whole lines.
    pub fn batch(&self, lines: &mut Bytes) -> Bytes {
        let may_cut = self.others_talk_until.is_some() && lines.len() <= MAX_CUT_BYTES;
        match lines.get(FLOOD_BYTES..).filter(|_| may_cut).and_then(|rest| memchr::memchr(b'\n', rest)) {
            Some(end) => lines.split_to(FLOOD_BYTES + end + 1),
            None => std::mem::take(lines),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_between_lines_only_while_another_agent_talks() {
        let (count, start) = (AtomicU64::new(0), Instant::now());
        let (mut flooder, mut other) = (Courtesy::new(&count), Courtesy::new(&count));
        let lines = Bytes::from(("x".repeat(999) + "\n").repeat(100));
        let batch_at = |reader: &mut Courtesy, time| {
            assert!(reader.is_flood(lines.len(), || start + time));
            reader.batch(&mut lines.clone()).len()
        };
        assert!(!flooder.is_flood(10, || start));
        assert_eq!(batch_at(&mut flooder, Duration::ZERO), 100_000);
        assert!(!other.is_flood(10, || start));
        assert_eq!(batch_at(&mut flooder, Duration::ZERO), 17_000);
        assert_eq!(batch_at(&mut flooder, TALKING / 2), 17_000);
        assert_eq!(batch_at(&mut flooder, TALKING), 100_000);
    }
}
