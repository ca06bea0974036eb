//! Keeps the search index up with the logs. It works a while after a change, or at once for a search, and never on
//! the way of an event.

use super::Directory;
use crate::search::{Due, Fault, Index, Progress, Stamp, Update};
use crate::session::Session;
use crate::session::driver::Driver;
use crate::session::machine::Machine;
use crate::{Error, Result};
use acpd_wire::TitleSource;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Changes gather for this long, and so do deletions. An index that has not been used for as long is closed.
const DELAY: Duration = Duration::from_secs(10);
/// One transaction takes what is read in this time, or about this much text. A new message waits for at most one.
const ROUND: Duration = Duration::from_millis(150);
const ROUND_BYTES: usize = 2 * 1024 * 1024;
const ROUND_SESSIONS: usize = 256;
const PAGE_ENTRIES: usize = 4000;
/// While events are coming, the work rests this many times as long as it has run, unless a search waits for it.
const REST: u32 = 19;
/// Unasked, a running turn is indexed in steps of at least this many events.
const STEP_EVENTS: u64 = 4000;

impl Directory {
    /// Works for as long as it is polled.
    pub async fn keep_indexing(self: &Arc<Self>) {
        let queue = &self.resources.unindexed;
        loop {
            let is_searched = tokio::time::timeout(DELAY, queue.hurried.notified()).await.is_ok();
            self.note_sessions_grown_by(STEP_EVENTS);
            let caught_up = self.catch_up().await;
            match &caught_up {
                Ok(()) => {}
                Err(damage @ Fault::Damaged(_)) => {
                    tracing::warn!("{damage}; it is made anew");
                    queue.report_damage();
                    // A search that waits for the new index asks again.
                    queue.advanced.send_replace(());
                }
                Err(passing) => tracing::warn!("{passing}"),
            }
            if !is_searched {
                self.with_index(Index::close).await;
                let has_turn = || self.loaded.all().iter().any(|driver| driver.look(Machine::has_turn));
                if caught_up.is_ok() && queue.first_deletion().is_none() && !has_turn() {
                    queue.wanted.notified().await;
                }
            }
        }
    }

    pub(super) fn note_sessions_grown_by(&self, events: u64) {
        for driver in self.loaded.all_announced().iter().filter(|driver| driver.has_grown_by(events)) {
            self.resources.unindexed.add(&driver.identity.id, None);
        }
    }

    /// Call it once the indexing has stopped. A daemon that stops leaves nothing of a deleted session behind.
    pub async fn close_index(&self) {
        if self.resources.unindexed.first_deletion().is_some() {
            self.unindex_deleted().await;
        }
        self.with_index(Index::close).await;
    }

    async fn catch_up(self: &Arc<Self>) -> std::result::Result<(), Fault> {
        let queue = &self.resources.unindexed;
        // What comes later gathers again, unless a search wants it.
        let (mut ticket, mut rest) = (queue.ticket(), Duration::ZERO);
        let events = || self.loaded.all().iter().map(|driver| driver.log.head().last_id).sum::<u64>();
        loop {
            if queue.first_deletion().is_some_and(|first| first.elapsed() >= DELAY) {
                self.unindex_deleted().await;
            }
            self.compare().await?;
            if queue.behind(ticket, None) == Some(0) {
                return Ok(());
            }
            if tokio::time::timeout(rest, queue.hurried.notified()).await.is_ok() {
                ticket = queue.ticket();
            }
            let (began, before) = (Instant::now(), events());
            self.index_a_round().await?;
            rest = if events() == before { Duration::ZERO } else { DELAY.min(REST * began.elapsed()) };
        }
    }

    /// Finds what the index lacks and what it should have forgotten, once after a start and after damage.
    async fn compare(&self) -> std::result::Result<(), Fault> {
        let (queue, store) = (&self.resources.unindexed, &self.resources.store);
        let Some(is_damaged) = queue.begin_comparison() else { return Ok(()) };
        let generation = store.generation();
        let indexed = self.with_index(move |index| {
            if is_damaged {
                index.discard()?;
            }
            index.sessions(generation)
        });
        let indexed = indexed.await?;
        let listed = store.catalog.stamps().await.map_err(|error| Fault::Unavailable(error.to_string()))?;
        queue.compared(listed.into_iter().map(|(id, at, bytes)| (id, Stamp(at, bytes))).collect(), indexed);
        queue.advanced.send_replace(());
        Ok(())
    }

    /// If the text cannot be taken out, as on a full disk, the whole index goes.
    async fn unindex_deleted(&self) {
        let queue = &self.resources.unindexed;
        let (compared, deleted) = (self.compare().await, queue.deleted());
        let ids = deleted.clone();
        let remove =
            move |index: &Index| compared.and_then(|()| index.remove(&ids)).inspect_err(|_| drop(index.discard()));
        if let Err(fault) = self.with_index(remove).await {
            tracing::warn!("{fault}; it is made anew, without the deleted sessions");
            queue.report_damage();
        }
        queue.removed(&deleted);
        // The id of a session that could not be made may be another's by now.
        deleted.iter().filter(|id| self.loaded.get(id).is_some()).for_each(|id| queue.add(id, None));
    }

    async fn index_a_round(self: &Arc<Self>) -> std::result::Result<(), Fault> {
        let (queue, began) = (&self.resources.unindexed, Instant::now());
        let (mut updates, mut settled, mut bytes) = (Vec::new(), Vec::new(), 0);
        for mut due in queue.take(ROUND_SESSIONS) {
            let id = due.id.clone();
            let progress = self.with_index(move |index| index.progress(&id)).await?;
            let update = match self.read_on(&mut due, progress).await {
                Ok(update) => update,
                // Only this session is at fault. It is tried again when it changes, and at the next start.
                Err(Error::Storage(cause)) => {
                    tracing::warn!(session = due.id.as_str(), "a session cannot be indexed for search: {cause}");
                    None
                }
                Err(passing) => return Err(Fault::Unavailable(passing.to_string())),
            };
            let is_done = update.as_ref().is_none_or(|update| Some(update.progress.until) >= due.until);
            bytes += update.as_ref().map_or(0, |update| update.progress.bytes());
            updates.extend(update.map(|update| Update { stamp: due.stamp.filter(|_| is_done), ..update }));
            settled.push((due, is_done));
            if bytes >= ROUND_BYTES || began.elapsed() >= ROUND {
                break;
            }
        }
        if !updates.is_empty() {
            let generation = self.resources.store.generation();
            self.with_index(move |index| index.store(updates, generation)).await?;
        }
        queue.settle(settled);
        Ok(())
    }

    /// Reads one page of a session's history. It gives `None` for a session that is gone, or not there yet.
    async fn read_on(&self, due: &mut Due, mut progress: Progress) -> Result<Option<Update>> {
        // A session that is being made holds its gate while its agent starts.
        let (driver, _gate) = match self.loaded.get(&due.id) {
            Some(driver) => (Some(driver), None),
            None => {
                let gate = self.enter_gate(&due.id).await;
                (self.peek(&due.id).await?, Some(gate))
            }
        };
        let is_there = |machine: &Machine| !machine.is_unborn() && !machine.is_deleted();
        let Some(driver) = driver.filter(|driver| driver.identity.id == due.id && driver.look(is_there)) else {
            return Ok(None);
        };
        let (mut row, title_source) = driver.look(|machine| (machine.row(0), machine.title_source()));
        // That title would only repeat the prompt's hit.
        row.title.take_if(|_| title_source == Some(TitleSource::Prompt));
        let history = Session::new(driver).transcript();
        let until = *due.until.insert(due.until.unwrap_or(u64::MAX).min(history.last_event_id()));
        if progress.until < until {
            let page = history.page_after(progress.until, PAGE_ENTRIES).await?;
            let take = move || {
                page.entries.lend(|| page.entries.iter().for_each(|entry| progress.take(&entry)));
                // Even a page of nothing but damage must lead on.
                progress.until = page.until.max(progress.until + 1);
                progress
            };
            progress = tokio::task::spawn_blocking(take).await.map_err(Error::storage)?;
        }
        Ok(Some(Update { row, progress, stamp: None }))
    }

    /// A stored session, which stays out of memory. Hold its gate for as long as it is used.
    async fn peek(&self, id: &str) -> Result<Option<Arc<Driver>>> {
        let store = &self.resources.store;
        match self.loaded.get(id) {
            Some(driver) => return Ok(Some(driver)),
            None if self.resources.is_suspended() => return Err(Error::ShuttingDown),
            None if store.is_deleted(id)? => return Ok(None),
            None => {}
        }
        let _claim = acpd_process::descriptors::claim(1)?;
        match self.read_log(store.log_path(id)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(Error::storage),
        }
    }

    pub(super) async fn with_index<T: Send + 'static>(&self, work: impl FnOnce(&Index) -> T + Send + 'static) -> T {
        let index = self.index.clone();
        match tokio::task::spawn_blocking(move || work(&index)).await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(outcome) => outcome,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is stopping, and will drop this future.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
