//! What the bridge does with its sessions unasked: at its start, while they idle, and at its end.

use super::{Directory, Reach};
use crate::clock::{Now, now_ms};
use crate::session::driver::{Driver, Sleeper};
use crate::session::machine::{Input, Machine};
use crate::store::OpenLog;
use crate::{Caller, Error};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

impl Directory {
    /// Fills a new or migrated catalog from the logs. Call it before any session is in memory.
    pub async fn rebuild_catalog(&self) {
        let resources = self.resources.clone();
        let rebuild = move || {
            for log in resources.store.logs() {
                match resources.store.open_log(&log) {
                    Ok((writer, recovered)) => {
                        let driver = Driver::new(resources.clone(), writer, recovered);
                        driver.look(|machine| driver.publish(machine));
                        resources.store.hide(&driver.look(|machine| machine.agent_id().clone()));
                    }
                    Err(error) => report_unreadable(&log, &error),
                }
            }
        };
        if tokio::task::spawn_blocking(rebuild).await.is_ok() {
            self.resources.store.catalog.finish_rebuild().await;
        }
    }

    /// Reads the logs that the last daemon left open, and no others.
    pub async fn recover(&self) {
        for open in self.resources.store.left_open() {
            match self.read_log(open.log.clone()).await {
                Ok(driver) => self.recover_session(driver).await,
                Err(error) if error.kind() == ErrorKind::NotFound => self.finish_removal(open).await,
                // The marker stays, since the cause may pass.
                Err(error) => report_unreadable(&open.log, &error),
            }
        }
        let at_work = Vec::from_iter(self.loaded.all().into_iter().filter(|driver| driver.look(Machine::has_turn)));
        let names = at_work.iter().map(|driver| driver.identity.id.as_str());
        if let Err(error) = self.resources.recorder.checkpoints.leave_all_but(names) {
            tracing::warn!("turns that are over may still count as running for undo: {error}");
        }
    }

    async fn recover_session(&self, driver: Arc<Driver>) {
        driver.note_marker();
        let Ok(Some(driver)) = self.take_up(driver, true).await else { return };
        driver.look(|machine| driver.publish(machine));
        self.resources.store.hide(&driver.look(|machine| machine.agent_id().clone()));
        // Many logs may be open, and each session in memory holds a descriptor until its log is synced.
        if self.put_away(&driver) {
            let _ =
                tokio::task::spawn_blocking(move || driver.resources.store.sync_log(&driver.identity.id, &driver.log))
                    .await;
        }
    }

    async fn finish_removal(&self, open: OpenLog) {
        match &open.id {
            Some(id) => self.resources.store.remove_session(id, None).await,
            None => open.unmark(),
        }
    }

    /// Drops a session from memory if it is asleep and unused. Says whether it did.
    pub(super) fn put_away(&self, driver: &Arc<Driver>) -> bool {
        let is_dropped = driver.look(Machine::is_at_rest) && self.loaded.remove_if_unused(driver);
        if is_dropped && driver.is_marked_open() {
            driver.look(|machine| driver.publish(machine));
            self.resting.lock().push(driver.identity.id.clone());
        }
        is_dropped
    }

    /// Puts idle sessions to sleep and drops sleeping ones from memory, for as long as it is polled.
    pub async fn keep_sweeping(&self) {
        let (settings, store) = (&self.resources.settings, &self.resources.store);
        loop {
            for driver in self.loaded.all() {
                self.put_away(&driver);
            }
            let resting = std::mem::take(&mut *self.resting.lock());
            if !resting.is_empty() && store.catalog.flush().await.is_ok() {
                // A session that is back in memory may have work again. Its marker goes the next time.
                resting.iter().for_each(|id| self.loaded.unless_loaded(id, || store.unmark(id)));
            }
            self.loaded.sweep_due(settings.reap_interval).await;
            self.resources.pool.look_for_jobs().await;
            for driver in self.loaded.all() {
                let idle = driver.sleepy_since().map(|since| Now::read().instant.saturating_duration_since(since));
                if settings.session_idle_timeout.is_some_and(|limit| idle >= Some(limit)) && !driver.would_forget() {
                    driver.sleep();
                }
            }
        }
    }

    /// Deletes the sessions that the retention settings no longer keep, and old drafts, unless they are in use.
    pub async fn delete_expired(self: &Arc<Self>) {
        let (settings, catalog) = (&self.resources.settings, &self.resources.store.catalog);
        let before = |age: Duration| now_ms().saturating_sub(age.as_millis() as u64);
        let mut expired = catalog.unlisted_sessions(before(settings.draft_life)).await.unwrap_or_default();
        if settings.retain_for.is_some() || settings.retain_bytes.is_some() {
            let unkept = catalog.expired_sessions(settings.retain_for.map(before), self.room_for_logs().await).await;
            expired.extend(unkept.unwrap_or_default());
        }
        for id in expired {
            let is_in_use = |driver: Arc<Driver>| !driver.look(Machine::is_at_rest) || driver.largest_lag().is_some();
            if !self.loaded.get(&id).is_some_and(is_in_use)
                && let Err(error) = self.delete(&Caller::owner(), &id, Reach::LogOnly).await
            {
                tracing::warn!(session = id.as_str(), "an expired session could not be deleted: {error}");
            }
        }
    }

    /// What `retain_bytes` leaves after the checkpoints. They get at most half, so that they push out no more than that.
    async fn room_for_logs(&self) -> Option<u64> {
        let total = self.resources.settings.retain_bytes?;
        let taken =
            self.resources.recorder.in_stores(move |stores| stores.shrink_to(total / 2).map(|()| stores.bytes()));
        let taken = taken.await.inspect_err(|error| tracing::warn!("the checkpoints could not be shrunk: {error}"));
        Some(total - taken.unwrap_or(0).min(total / 2))
    }

    /// Syncs what has been written, and tells each session whose log could not be. Says whether all went well.
    pub async fn sync(&self) -> bool {
        let resources = self.resources.clone();
        let Ok(synced) = tokio::task::spawn_blocking(move || resources.store.sync()).await else { return false };
        for (id, error) in synced.as_ref().err().into_iter().flatten() {
            self.loaded.get(id).iter().for_each(|driver| driver.report(Input::SyncFailed(&error.to_string())));
        }
        synced.is_ok()
    }

    /// Ends every turn at once. The future waits for the sessions' terminals and shell commands.
    pub fn shut_down(&self) -> impl Future<Output = ()> + use<> {
        let shut_down = |driver: Arc<Driver>| {
            let ended = driver.shut_down();
            self.resting.lock().extend(driver.look(Machine::is_at_rest).then(|| driver.identity.id.clone()));
            ended
        };
        let ended: Vec<_> = self.loaded.all().into_iter().map(shut_down).collect();
        async { drop(futures_util::future::join_all(ended).await) }
    }

    /// Records a clean stop, if everything can be brought to the disk.
    pub async fn record_stop(&self) {
        let store = &self.resources.store;
        let _ = store.catalog.scrub().await;
        if self.resources.tasks.check().is_ok() && self.sync().await && store.catalog.flush().await.is_ok() {
            self.resting.lock().drain(..).for_each(|id| store.unmark(&id));
            store.finish();
        }
    }

    /// Lets go of every session, since their logs may be another bridge's from now on.
    pub fn release(&self) {
        for driver in self.loaded.all() {
            driver.give_up(&Error::ShuttingDown);
            self.loaded.remove(&driver.identity.id);
        }
    }

    /// Fails every caller and reader that waits for a session.
    pub fn abandon(&self, why: &Error) {
        for driver in self.loaded.all() {
            driver.give_up(why);
            driver.log.abandon();
        }
    }
}

fn report_unreadable(log: &Path, error: &io::Error) {
    if error.kind() != ErrorKind::NotFound {
        tracing::error!(log = %log.display(), "a log cannot be read, and is left as it is: {error}");
    }
}
