//! A position in a log. Replay and live delivery are the same call.

use super::{Events, Log, Pages};
use crate::budget::{Lines, is_too_long};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A cursor's position, for others to look at.
#[derive(Clone, Default)]
pub(crate) struct SharedPosition(Arc<AtomicU64>);

impl SharedPosition {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

pub(crate) struct Cursor {
    progress: SharedPosition,
    log: Arc<Log>,
    /// The id of the last event given.
    position: u64,
    /// A line start at or before the next event, if known.
    offset: Option<u64>,
}

impl Cursor {
    pub fn new(log: Arc<Log>, after: u64) -> Self {
        log.tail.lock().add_cursor();
        Cursor { progress: SharedPosition(Arc::new(after.into())), log, position: after, offset: None }
    }

    pub fn progress(&self) -> SharedPosition {
        self.progress.clone()
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn seek(&mut self, after: u64) {
        (self.position, self.offset) = (after, None);
    }

    /// Waits for events after the position, each of which fits one frame, and advances past them. Cancel safe.
    pub async fn next(&mut self) -> io::Result<Events> {
        loop {
            self.progress.0.store(self.position, Relaxed);
            let grown = self.log.grown.notified();
            let (head, kept) = {
                let mut tail = self.log.tail.lock();
                (tail.head, tail.take(self.position))
            };
            let events = if let Some((events, end)) = kept {
                (self.position, self.offset) = (events.last_id().unwrap_or(self.position + 1), end);
                events
            } else if self.position < head.last_id {
                drop(grown);
                Box::pin(self.read_file(head.last_id)).await?
            } else if head.abandoned {
                return Err(io::Error::other("the log is no longer written"));
            } else {
                grown.await;
                continue;
            };
            return Ok(events.ending_at(head.ended.then_some(head.last_id)));
        }
    }

    async fn read_file(&mut self, until: u64) -> io::Result<Events> {
        let (log, budget) = (self.log.clone(), self.log.budget());
        let mut pages = Pages { offset: self.offset, ..log.pages(self.position, until, Lines::Short) };
        pages.page_bytes = super::scan::PAGE_BYTES.min(budget.run_bytes() as u64);
        let (read, pages) = budget.read(move || (pages.read(), pages)).await?;
        match (read, pages.offset) {
            // Every cursor that comes to a long event shares one fitted page of it.
            (Err(error), Some(offset)) if is_too_long(&error) => {
                let key = format!("{} line {offset}", log.name);
                let read = move |_| Ok(log.long_event(offset)?.fitted().into_page());
                let events = Events::new(budget.share(key, Lines::Any, Arc::new(read)).await?);
                let id = self.position + 1;
                (self.position, self.offset) = (id, Some(offset));
                Ok(if events.is_empty() { events.with_gaps_marked(id - 1, id) } else { events })
            }
            (read, offset) => {
                let events = read?.unwrap_or_default();
                (self.position, self.offset) = (pages.after, offset);
                Ok(events)
            }
        }
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.log.tail.lock().remove_cursor();
    }
}
