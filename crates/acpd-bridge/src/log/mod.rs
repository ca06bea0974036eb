//! A session's log: one append-only file of JSON lines, written in batches that count only once their commit
//! line is whole. `docs/storage.md` gives the format.
//!
//! Invariant: no reader sees an event before its batch has been written.

mod cursor;
mod event;
mod scan;
mod tail;
#[cfg(test)]
mod tests;
mod writer;

pub use event::{Event, Events, kind};

pub(crate) use cursor::{Cursor, SharedPosition};
pub(crate) use event::{Page, PageMark};
pub(crate) use tail::TailBudget;
pub(crate) use writer::{Recovered, Writer};

use parking_lot::Mutex;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::sync::Notify;

/// How far a log has been committed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Head {
    pub last_id: u64,
    pub bytes: u64,
    /// The last event ends its readers' streams.
    pub ended: bool,
    /// Nothing more will be written, so a reader that has caught up gets an error.
    pub abandoned: bool,
}

/// The readers' side of a log.
pub(crate) struct Log {
    file: File,
    /// It is only for messages.
    path: Mutex<PathBuf>,
    tail: Mutex<tail::Tail>,
    grown: Notify,
    /// It has been written since its last sync began.
    unsynced: AtomicBool,
}

impl Log {
    pub fn head(&self) -> Head {
        self.tail.lock().head
    }

    pub fn set_ended(&self, ended: bool) {
        self.tail.lock().head.ended = ended;
    }

    pub fn abandon(&self) {
        self.tail.lock().head.abandoned = true;
        self.grown.notify_waiters();
    }

    pub fn renamed(&self, path: PathBuf) {
        *self.path.lock() = path;
    }

    /// Call after a commit; true if the caller is the first to ask for the next sync.
    pub fn take_for_sync(&self) -> bool {
        !self.unsynced.swap(true, Relaxed)
    }

    /// Blocks until what is committed is on the disk.
    pub fn sync(&self) -> io::Result<()> {
        self.unsynced.store(false, Relaxed);
        self.file.sync_data()
    }

    /// Blocks to read the events in `(after, until]`, a page at a time.
    pub fn pages(self: &Arc<Self>, after: u64, until: u64) -> Pages {
        Pages { log: self.clone(), after, until, offset: None }
    }

    /// Blocks to find an id such that the events after it, up to `until`, take about `bytes` of the file.
    pub fn id_before(&self, until: u64, bytes: u64) -> io::Result<u64> {
        let end = self.head().bytes;
        let from = scan::offset_of(&self.file, until, end)?.saturating_sub(bytes);
        Ok(match scan::next_event(&self.file, from, end)? {
            Some((_, id)) if from > 0 => id.min(until).saturating_sub(1),
            _ => 0,
        })
    }
}

/// Reads a range of events from the file, blocking.
#[derive(Clone)]
pub(crate) struct Pages {
    log: Arc<Log>,
    after: u64,
    until: u64,
    /// Where to read on; found by bisection if unknown.
    offset: Option<u64>,
}

impl Pages {
    fn read(&mut self) -> io::Result<Option<Events>> {
        let (file, end) = (&self.log.file, self.log.head().bytes);
        let mut offset = self.offset.map_or_else(|| scan::offset_of(file, self.after + 1, end), Ok)?;
        while self.after < self.until && offset < end {
            let lines = scan::read_lines(file, offset, end)?;
            let length = lines.len() as u64;
            let (page, damaged) = Page::parse(lines);
            if damaged > 0 {
                tracing::warn!(log = %self.log.path.lock().display(), near = offset, damaged, "skipping damaged lines");
            }
            let whole = page.last_id() <= self.until;
            let events = Events::new(Arc::new(page)).within(self.after, self.until);
            offset += length;
            self.offset = whole.then_some(offset);
            match events.last_id() {
                Some(last) => {
                    self.after = last;
                    return Ok(Some(events));
                }
                None if whole => {}
                None => break,
            }
        }
        self.after = self.after.max(self.until);
        Ok(None)
    }
}

impl Iterator for Pages {
    type Item = io::Result<Events>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
