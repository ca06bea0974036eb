//! A session's history, folded a page at a time, so that opening it costs what is shown.

#![warn(missing_docs)]

mod fold;
mod patch;
#[cfg(test)]
mod tests;

pub(crate) use fold::Latest;

use crate::log::{Events, Log};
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
}

/// The fold of the events in `(after, until]`.
pub struct TranscriptPage {
    /// In the order of their first events, each with the id of its last. They may be too large for one frame:
    /// see [`Events::fitted`].
    pub entries: Events,
    /// The event before its first.
    pub after: u64,
    /// Its last event.
    pub until: u64,
}

impl Transcript {
    pub(crate) fn new(log: Arc<Log>, latest: Latest, last_event_id: u64) -> Self {
        Transcript { log, latest: Arc::new(latest), last_event_id }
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

    /// At most `limit` entries from the events after `after`. The history is done when a page's `until` reaches
    /// [`last_event_id`](Self::last_event_id).
    pub async fn page_after(&self, after: u64, limit: usize) -> Result<TranscriptPage> {
        self.blocking(move |this| {
            let (fold, until) = this.fold(after, limit.max(1), PAGE_BYTES)?;
            Ok(TranscriptPage { entries: fold.finish(), after, until })
        })
        .await
    }

    /// The last entries, at most `limit`. The page before it is `self.until(page.after).last_page(limit)`, unless
    /// `page.after` is 0.
    pub async fn last_page(&self, limit: usize) -> Result<TranscriptPage> {
        self.blocking(move |this| {
            let (limit, until) = (limit.max(1), this.last_event_id);
            let fold_after = |after| this.fold(after, usize::MAX, usize::MAX).map(|(fold, _)| fold);
            let mut span = ENTRY_BYTES.saturating_mul(limit as u64).clamp(LOOK_BACK_BYTES.0, LOOK_BACK_BYTES.1);
            let (mut after, mut fold) = loop {
                let after = this.log.id_before(until, span)?;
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
                fold = fold_after(after)?;
            }
            Ok(TranscriptPage { entries: fold.finish(), after, until })
        })
        .await
    }

    /// The event with this id, as it was logged; empty if there is none.
    pub async fn event(&self, id: u64) -> Result<Events> {
        self.blocking(move |this| {
            this.log.pages(id.saturating_sub(1), id).next().unwrap_or_else(|| Ok(Events::default()))
        })
        .await
    }

    /// The latest update of a kind that is a snapshot, such as `available_commands_update`; empty if there is none.
    pub async fn latest(&self, update_kind: &str) -> Result<Events> {
        match self.latest.snapshots.get(update_kind).filter(|&&id| id <= self.last_event_id) {
            Some(&id) => self.event(id).await,
            None => Ok(Events::default()),
        }
    }

    /// Also gives the id of the last event that was taken in.
    fn fold(&self, after: u64, max_entries: usize, max_bytes: usize) -> io::Result<(Fold<'_>, u64)> {
        let mut fold = Fold::new(&self.latest);
        for events in self.log.pages(after, self.last_event_id) {
            for event in events?.iter() {
                if fold.bytes > max_bytes || !fold.take(&event, max_entries) {
                    return Ok((fold, event.id.saturating_sub(1)));
                }
            }
        }
        Ok((fold, self.last_event_id))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || work(&this)).await.map_err(Error::storage)?.map_err(Error::storage)
    }
}
