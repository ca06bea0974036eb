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
pub(crate) use writer::{Recovered, Writer};

use crate::budget::{Budget, Lines, too_long};
use crate::seldom::Seldom;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::sync::Notify;

/// The ends of this many long lines are remembered.
const LONG_LINES: usize = 1024;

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
    budget: Budget,
    /// Tells this log from every other in the budget.
    name: uuid::Uuid,
    /// Where long lines end, by their start, so that each reader need not search for that.
    long_lines: Mutex<HashMap<u64, u64>>,
    /// It has been written since its last sync began.
    unsynced: AtomicBool,
}

impl Log {
    pub fn head(&self) -> Head {
        self.tail.lock().head
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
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
    pub fn pages(self: &Arc<Self>, after: u64, until: u64, lines: Lines) -> Pages {
        Pages { log: self.clone(), after, until, offset: None, lines, page_bytes: scan::PAGE_BYTES }
    }

    fn end_of_long_line(&self, start: u64) -> io::Result<u64> {
        if let Some(end) = self.long_lines.lock().get(&start) {
            return Ok(*end);
        }
        let (end, mut known) = (scan::line_end(&self.file, start, self.head().bytes)?, self.long_lines.lock());
        if known.len() >= LONG_LINES {
            known.clear();
        }
        known.insert(start, end);
        Ok(end)
    }

    /// Blocks to read the long line that starts at `offset`.
    fn long_event(&self, offset: u64) -> io::Result<Events> {
        Ok(self.events_in(scan::read(&self.file, offset, self.end_of_long_line(offset)?)?, offset))
    }

    fn events_in(&self, lines: Vec<u8>, offset: u64) -> Events {
        // Any reader can have a damaged line read again.
        static REPORTS: Seldom = Seldom::new();
        let (page, damaged) = Page::parse(lines);
        if let Some(times) = (damaged > 0).then(|| REPORTS.count()).flatten() {
            tracing::warn!(log = %self.path.lock().display(), near = offset, damaged, times, "skipping damaged lines");
        }
        Events::new(Arc::new(page))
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
    lines: Lines,
    page_bytes: u64,
}

impl Pages {
    fn read(&mut self) -> io::Result<Option<Events>> {
        let (file, end) = (&self.log.file, self.log.head().bytes);
        let mut offset = self.offset.map_or_else(|| scan::offset_of(file, self.after + 1, end), Ok)?;
        while self.after < self.until && offset < end {
            let (events, next) = match scan::short_lines(file, offset, end, self.page_bytes)? {
                Some(lines) => {
                    let next = offset + lines.len() as u64;
                    (self.log.events_in(lines, offset), next)
                }
                // A long line is read only if it is wanted.
                None => match scan::id_at(file, offset, end)?.filter(|id| *id > self.after) {
                    None => (Events::default(), self.log.end_of_long_line(offset)?),
                    Some(id) if id > self.until => {
                        self.offset = Some(offset);
                        break;
                    }
                    Some(_) if self.lines == Lines::Any => {
                        (self.log.long_event(offset)?, self.log.end_of_long_line(offset)?)
                    }
                    Some(_) => {
                        self.offset = Some(offset);
                        return Err(too_long());
                    }
                },
            };
            let whole = events.last_id().is_none_or(|last| last <= self.until);
            let events = events.within(self.after, self.until);
            offset = next;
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
