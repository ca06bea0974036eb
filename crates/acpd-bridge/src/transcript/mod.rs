//! A session's history, folded a page at a time, so that opening it costs what is shown.

#![warn(missing_docs)]

mod fold;
mod patch;
mod stream;
#[cfg(test)]
mod tests;

pub(crate) use fold::Latest;

use crate::budget::Lines;
use crate::log::{Events, Log, Page, Pages};
use crate::{Error, Result};
use fold::Fold;
use std::io;
use std::sync::Arc;

/// A page ends at the first event past this, which keeps memory flat however long a turn is.
const PAGE_BYTES: usize = 2 * 1024 * 1024;
/// A page backwards reads at least the first of these from the log, and more, up to the second, while it is not full.
const LOOK_BACK_BYTES: (u64, u64) = (64 * 1024, 1024 * 1024);
/// Few entries take less of the log, so a page begins by reading this much for each.
const ENTRY_BYTES: u64 = 256;

/// The history up to a fixed event. Cloning is cheap.
#[derive(Clone)]
pub struct Transcript {
    log: Arc<Log>,
    latest: Arc<Latest>,
    last_event_id: u64,
    /// Two histories with this name are the same, even if the session has left memory in between.
    name: Arc<str>,
    fit: Fit,
}

/// What becomes of an entry that is too large for one frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    /// It stays as it is.
    Whole,
    /// See [`Events::fitted`].
    Split,
    /// It becomes a stub, even if it is text.
    Stub,
}

/// A history, for work that runs on another thread. Its methods block.
#[derive(Clone)]
pub struct Reading {
    transcript: Transcript,
    lines: Lines,
}

/// The fold of the events in `(after, until]`.
pub struct TranscriptPage {
    /// In the order of their first events, each with the id of its last. They may be too large for one frame:
    /// see [`Transcript::fitted`].
    pub entries: Events,
    /// The event before its first.
    pub after: u64,
    /// Its last event.
    pub until: u64,
}

impl TranscriptPage {
    fn of(page: Arc<Page>) -> Self {
        TranscriptPage { after: page.span.0, until: page.span.1, entries: Events::new(page) }
    }
}

impl Transcript {
    pub(crate) fn new(log: Arc<Log>, epoch: &str, latest: Latest, last_event_id: u64) -> Self {
        let name = format!("{epoch} {last_event_id}").into();
        Transcript { log, latest: Arc::new(latest), last_event_id, name, fit: Fit::Whole }
    }

    /// The cursor that live events follow.
    pub fn last_event_id(&self) -> u64 {
        self.last_event_id
    }

    /// The same history, ending earlier.
    #[must_use]
    pub fn until(&self, id: u64) -> Self {
        Transcript { last_event_id: id.min(self.last_event_id), ..self.clone() }
    }

    /// The same history, with its entries fitted in this way.
    #[must_use]
    pub fn fitted(&self, fit: Fit) -> Self {
        Transcript { fit, ..self.clone() }
    }

    /// At most `limit` entries from the events after `after`. The history is done when a page's `until` reaches
    /// [`last_event_id`](Self::last_event_id).
    pub async fn page_after(&self, after: u64, limit: usize) -> Result<TranscriptPage> {
        let page = move |reading: &Reading| Ok(reading.page_after(after, limit)?.entries.into_page());
        self.share(format!("after {after} {limit}"), page).await.map(TranscriptPage::of)
    }

    /// Makes that page before it is wanted, so that [`page_after`](Self::page_after) finds it while the result is held.
    /// It makes none that has a long event, and none while there are many readers.
    pub async fn read_ahead(self, after: u64, limit: usize) -> Option<TranscriptPage> {
        let page = move |reading: &Reading| match reading.lines {
            Lines::Short => Ok(reading.page_after(after, limit)?.entries.into_page()),
            Lines::Any => Err(io::ErrorKind::Interrupted.into()),
        };
        if after >= self.last_event_id || !self.log.budget().has_few_cursors() {
            return None;
        }
        self.share(format!("after {after} {limit}"), page).await.ok().map(TranscriptPage::of)
    }

    /// The last entries, at most `limit`. The page before it is `self.until(page.after).last_page(limit)`, unless
    /// `page.after` is 0.
    pub async fn last_page(&self, limit: usize) -> Result<TranscriptPage> {
        let page = move |reading: &Reading| Ok(reading.last_page(limit)?.entries.into_page());
        self.share(format!("last {limit}"), page).await.map(TranscriptPage::of)
    }

    /// The event with this id, unfolded; empty if there is none.
    pub async fn event(&self, id: u64) -> Result<Events> {
        let page = move |reading: &Reading| Ok(reading.fit(reading.event(id)?).into_page());
        Ok(Events::new(self.share(format!("event {id}"), page).await?).within(id.saturating_sub(1), id))
    }

    /// The latest update of a kind that is a snapshot, such as `available_commands_update`; empty if there is none.
    pub async fn latest(&self, update_kind: &str) -> Result<Events> {
        match self.latest.snapshots.get(update_kind).filter(|&&id| id <= self.last_event_id) {
            Some(&id) => self.event(id).await,
            None => Ok(Events::default()),
        }
    }

    /// The result of `make`, which runs on another thread. Callers that give the same `name` share it.
    pub(crate) async fn share<T: Send + Sync + 'static>(
        &self,
        name: String,
        make: impl Fn(&Reading) -> io::Result<Arc<T>> + Send + Sync + 'static,
    ) -> Result<Arc<T>> {
        let (key, this) = (format!("{} {} {:?} {name}", self.name, self.last_event_id, self.fit), self.clone());
        let make = Arc::new(move |lines| make(&Reading { transcript: this.clone(), lines }));
        Box::pin(self.log.budget().share(key, Lines::Short, make)).await.map_err(Error::storage)
    }
}

impl Reading {
    /// See [`Transcript::last_event_id`].
    pub fn last_event_id(&self) -> u64 {
        self.transcript.last_event_id
    }

    /// See [`Transcript::until`].
    #[must_use]
    pub fn until(&self, id: u64) -> Self {
        Reading { transcript: self.transcript.until(id), lines: self.lines }
    }

    /// See [`Transcript::page_after`].
    pub fn page_after(&self, after: u64, limit: usize) -> io::Result<TranscriptPage> {
        let (fold, until) = self.fold(after, limit.max(1), PAGE_BYTES)?;
        Ok(self.finish(fold, after, until))
    }

    /// See [`Transcript::last_page`].
    pub fn last_page(&self, limit: usize) -> io::Result<TranscriptPage> {
        let (limit, until) = (limit.max(1), self.last_event_id());
        let fold_after = |after| self.fold(after, usize::MAX, usize::MAX).map(|(fold, _)| fold);
        let mut span = ENTRY_BYTES.saturating_mul(limit as u64).clamp(LOOK_BACK_BYTES.0, LOOK_BACK_BYTES.1);
        let (mut after, mut fold) = loop {
            let after = self.transcript.log.id_before(until, span)?;
            let fold = fold_after(after)?;
            if after == 0 || fold.len() > limit || span >= LOOK_BACK_BYTES.1 {
                break (after, fold);
            }
            span = LOOK_BACK_BYTES.1.min(4 * span);
        };
        // Dropping entries would drop later updates that were folded into them, so fold again from the cut.
        // Those updates then become entries, so each further cut is bolder, which keeps the rounds few.
        let mut spare = 0;
        while fold.len() > limit
            && let Some(first) = fold.first_id(fold.len() - limit.saturating_sub(spare).max(1))
            && first > after + 1
        {
            (after, spare) = (first - 1, 2 * spare.min(limit) + 1);
            drop(fold);
            fold = fold_after(after)?;
        }
        Ok(self.finish(fold, after, until))
    }

    /// The event with this id, whole.
    pub(crate) fn event(&self, id: u64) -> io::Result<Events> {
        self.transcript.log.pages(id.saturating_sub(1), id, self.lines).next().unwrap_or_else(|| Ok(Events::default()))
    }

    /// The events after `after`, whole and unfolded.
    pub(crate) fn events(&self, after: u64) -> Pages {
        self.transcript.log.pages(after, self.last_event_id(), self.lines)
    }

    fn finish(&self, fold: Fold, after: u64, until: u64) -> TranscriptPage {
        TranscriptPage { entries: self.fit(fold.finish((after, until))), after, until }
    }

    fn fit(&self, events: Events) -> Events {
        match self.transcript.fit {
            Fit::Whole => events,
            Fit::Split => events.fitted(),
            Fit::Stub => events.shrunk(),
        }
    }

    /// Also gives the id of the last event that was taken in.
    fn fold(&self, after: u64, max_entries: usize, max_bytes: usize) -> io::Result<(Fold<'_>, u64)> {
        let mut fold = Fold::new(&self.transcript.latest);
        for events in self.events(after) {
            let events = events?;
            let is_left = |event: &crate::Event| fold.bytes > max_bytes || !fold.take(event, max_entries);
            if let Some(left) = events.iter().find(is_left) {
                return Ok((fold, left.id.saturating_sub(1)));
            }
            // The next line may be a long one, and would be read for nothing.
            if let Some(last) = events.last_id().filter(|_| fold.bytes > max_bytes) {
                return Ok((fold, last));
            }
        }
        Ok((fold, self.last_event_id()))
    }
}
