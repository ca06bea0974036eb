//! A session's log: one append-only file of JSON lines, written in batches that count only once their commit
//! line is whole. At rest its lines are packed. `docs/storage.md` gives the format.
//!
//! Invariant: no reader sees an event before its batch has been written.

mod cursor;
mod event;
mod file;
mod packed;
mod recovery;
mod scan;
mod sum;
mod tail;
#[cfg(test)]
mod tests;
mod verify;
mod writer;

pub use event::{Event, Events, kind};
pub use verify::{Damage, read_log};

pub(crate) use cursor::{Cursor, SharedPosition};
pub(crate) use event::{Page, PageMark};
pub(crate) use packed::{Packing, Staged, release_shared};
pub(crate) use recovery::Recovered;
pub(crate) use writer::Writer;

use crate::budget::{Budget, Lines, too_long};
use crate::seldom::Seldom;
use file::LogFile;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::sync::Notify;

/// The ends of this many long lines are remembered.
const LONG_LINES: usize = 1024;
/// A fold stops in the middle of a read, and the rest of that is wasted.
const FOLD_PAGE_BYTES: u64 = 64 * 1024;
/// Packing copies the blocks that a log has already, so it waits until the plain lines come to this share of them.
const PLAIN_SHARE: u64 = 16;
const MIN_PLAIN_BYTES: u64 = 1024;

/// How far a log has been committed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Head {
    pub last_id: u64,
    /// The length of its text.
    pub bytes: u64,
    /// The last event ends its readers' streams.
    pub ended: bool,
    /// Nothing more will be written, so a reader that has caught up gets an error.
    pub abandoned: bool,
}

/// The readers' side of a log.
pub(crate) struct Log {
    /// Packing replaces it with one that has the same text.
    file: Mutex<Arc<LogFile>>,
    path: Mutex<PathBuf>,
    tail: Mutex<tail::Tail>,
    grown: Notify,
    budget: Budget,
    /// Tells this log from every other in the budget.
    name: uuid::Uuid,
    /// Where long lines end, by their start, so that each reader need not search for that.
    long_lines: Mutex<HashMap<u64, u64>>,
    /// The ids and the text of the lines that were read last. The next page of a history begins among them.
    bookmark: Mutex<(Range<u64>, Range<u64>)>,
    /// It has been written since its last sync began.
    unsynced: AtomicBool,
}

impl Log {
    pub fn head(&self) -> Head {
        self.tail.lock().head
    }

    /// The file, and how far it may be read.
    fn view(&self) -> (Arc<LogFile>, u64) {
        // In this order the file is never older than the head.
        let end = self.head().bytes;
        (self.file.lock().clone(), end)
    }

    /// The size of its file.
    pub fn stored_bytes(&self) -> u64 {
        let (file, end) = self.view();
        file.position(end)
    }

    pub fn is_worth_packing(&self) -> bool {
        let (file, end) = self.view();
        end.saturating_sub(file.packed.text_bytes) >= MIN_PLAIN_BYTES.max(file.packed.stored_bytes / PLAIN_SHARE)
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
        self.view().0.file.sync_data()
    }

    /// Blocks to read the events in `(after, until]`, a page at a time. A warning stands for those that are damaged.
    pub fn pages(self: &Arc<Self>, after: u64, until: u64, lines: Lines) -> Pages {
        let until = until.min(self.head().last_id);
        Pages { log: self.clone(), after, until, offset: None, lines, page_bytes: FOLD_PAGE_BYTES }
    }

    /// The start of a run at or shortly before the event `id`.
    fn offset_of(&self, file: &LogFile, id: u64, end: u64) -> io::Result<u64> {
        let (ids, text) = self.bookmark.lock().clone();
        let (low, high) =
            if ids.contains(&id) && text.end <= end { (text.start, text.end) } else { file.packed.around(id, end) };
        scan::offset_of(file, id, low..high, end)
    }

    fn end_of_long_line(&self, start: u64) -> io::Result<u64> {
        if let Some(end) = self.long_lines.lock().get(&start) {
            return Ok(*end);
        }
        let (file, end) = self.view();
        let (end, mut known) = (scan::line_end(&file, start, end)?, self.long_lines.lock());
        if known.len() >= LONG_LINES {
            known.clear();
        }
        known.insert(start, end);
        Ok(end)
    }

    /// Blocks to read the long line that starts at `offset`.
    fn long_event(&self, offset: u64) -> io::Result<Events> {
        let end = self.end_of_long_line(offset)?;
        Ok(self.events_in(scan::long_line(&self.view().0, offset, end)?, offset))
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
        let (file, end) = self.view();
        let from = self.offset_of(&file, until, end)?.saturating_sub(bytes);
        Ok(match scan::next_event(&file, from, end)? {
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
        if self.after >= self.until {
            return Ok(None);
        }
        let (file, end) = self.log.view();
        let mut offset = self.offset.map_or_else(|| self.log.offset_of(&file, self.after + 1, end), Ok)?;
        while offset < end {
            self.offset = Some(offset);
            let (events, next) = match scan::short_lines(&file, offset, end, self.page_bytes)? {
                Some(lines) => {
                    let next = offset + lines.len() as u64;
                    (self.log.events_in(lines, offset), next)
                }
                // A long line is read only if it is wanted.
                None => match scan::id_at(&file, offset, end)?.filter(|id| *id > self.after) {
                    Some(id) if id == self.after + 1 && self.lines == Lines::Short => return Err(too_long()),
                    Some(id) if id == self.after + 1 => {
                        (self.log.long_event(offset)?, self.log.end_of_long_line(offset)?)
                    }
                    Some(id) if !scan::fails_its_sum(&file, offset, self.log.end_of_long_line(offset)?)? => {
                        return Ok(Some(self.pass(Events::default(), id - 1)));
                    }
                    _ => (Events::default(), self.log.end_of_long_line(offset)?),
                },
            };
            let start = std::mem::replace(&mut offset, next);
            if let Some(last) = events.last_id().filter(|last| *last > self.after) {
                *self.log.bookmark.lock() = (self.after + 1..last.saturating_add(1), start..next);
                self.offset = (last <= self.until).then_some(offset);
                return Ok(Some(self.pass(events, last)));
            }
        }
        self.offset = None;
        Ok(Some(self.pass(Events::default(), self.until)))
    }

    /// Moves on to the event `last`, and gives what lies on the way.
    fn pass(&mut self, events: Events, last: u64) -> Events {
        let last = last.min(self.until);
        let after = std::mem::replace(&mut self.after, last);
        events.within(after, last).with_gaps_marked(after, last)
    }
}

impl Iterator for Pages {
    type Item = io::Result<Events>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
