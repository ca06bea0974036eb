//! A position in a log. Replay and live delivery are the same call.

use super::{Events, Log, Pages};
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

    /// Waits for events after the position, and advances past them. Cancel safe.
    pub async fn next(&mut self) -> io::Result<Events> {
        loop {
            self.progress.0.store(self.position, Relaxed);
            let grown = self.log.grown.notified();
            let (head, kept) = {
                let mut tail = self.log.tail.lock();
                (tail.head, tail.take(self.position))
            };
            let events = if let Some((page, end)) = kept {
                let last = page.last_id();
                let events = Events::new(page).within(self.position, last);
                (self.position, self.offset) = (last, Some(end));
                events
            } else if self.position < head.last_id {
                let mut pages = Pages { offset: self.offset, ..self.log.pages(self.position, head.last_id) };
                let (events, pages) = tokio::task::spawn_blocking(move || (pages.read(), pages)).await?;
                let events = events?.unwrap_or_default();
                (self.position, self.offset) = (pages.after, pages.offset);
                events
            } else if head.abandoned {
                return Err(io::Error::other("the log is no longer written"));
            } else {
                grown.await;
                continue;
            };
            return Ok(events.ending_at(head.ended.then_some(head.last_id)));
        }
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.log.tail.lock().remove_cursor();
    }
}
