//! The thread that owns the connection. Frequent writes gather in memory and are committed together.

use super::audit::{self, Journal};
use super::{SessionRow, database, scrubbing, sessions, tokens};
use crate::{Error, Result};
use acpd_wire::SessionId;
use parking_lot::Mutex;
use rusqlite::Connection;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// Further queries wait their turn.
const MAX_QUERIES: usize = 64;
/// How long writes gather when no query needs them.
const LINGER: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(5);

/// What has been accepted and is not in the database yet.
pub struct Pending {
    /// A session with no row is to be removed.
    pub sessions: HashMap<SessionId, Option<SessionRow>>,
    pub audit: Journal,
    /// When credentials were last used, by their ids.
    pub uses: HashMap<String, u64>,
    /// The thread knows that there is something to write.
    noticed: bool,
}

/// It is given the step that commits the migrations, and may do its own part of the upgrade around that.
pub type AroundUpgrade = Box<dyn Fn(&dyn Fn() -> Result<()>) -> Result<()> + Send>;

enum Job {
    WriteSoon,
    Query(Box<dyn FnOnce(&mut Worker) + Send>, OwnedSemaphorePermit),
    Close,
}

pub struct CatalogThread {
    pending: Arc<Mutex<Pending>>,
    jobs: SyncSender<Job>,
    places: Arc<Semaphore>,
    thread: Option<JoinHandle<()>>,
}

impl CatalogThread {
    pub fn start(path: &Path, around_upgrade: AroundUpgrade) -> Result<Self> {
        let db = database::open(path)?;
        let last = audit::last_number(&db).map_err(|error| database::report(path, &error))?;
        let audit = Journal::open(&database::beside(path, "-audit"), last).map_err(Error::storage)?;
        let pending =
            Arc::new(Mutex::new(Pending { sessions: HashMap::new(), audit, uses: HashMap::new(), noticed: false }));
        // The spare room is for `WriteSoon`, of which at most one follows each query.
        let (jobs, inbox) = sync_channel(2 * MAX_QUERIES + 2);
        let worker = Worker {
            db,
            path: path.to_owned(),
            pending: pending.clone(),
            due: None,
            scrub_due: None,
            upgrade: Some(around_upgrade),
        };
        let thread = thread::Builder::new().name("catalog".into()).spawn(|| worker.serve(inbox));
        let places = Arc::new(Semaphore::new(MAX_QUERIES));
        Ok(CatalogThread { pending, jobs, places, thread: Some(thread.map_err(Error::storage)?) })
    }

    /// Changes what is pending, without waiting for the database.
    pub fn defer(&self, change: impl FnOnce(&mut Pending)) {
        let mut pending = self.pending.lock();
        change(&mut pending);
        pending.noticed = pending.noticed || self.jobs.try_send(Job::WriteSoon).is_ok();
    }

    pub async fn upgrade(&self) -> Result<()> {
        self.send(Worker::upgrade).await
    }

    pub async fn flush(&self) -> Result<()> {
        self.send(Worker::write_pending).await
    }

    pub async fn scrub(&self) -> Result<()> {
        self.send(|worker| worker.write_pending().map(|()| worker.scrub())).await
    }

    pub async fn sync(&self) -> Result<()> {
        self.send(|worker| worker.sync()).await
    }

    /// Runs a query that changes nothing, and that sees all that is pending.
    pub async fn run<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.send(|worker| worker.read(query).map_err(|error| database::report(&worker.path, &error))).await
    }

    /// Makes a change that survives a power cut. Dropping the future does not withdraw it once it is queued.
    pub async fn run_synced<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.send(|worker| {
            worker.upgrade()?;
            // On a full disk, a change that frees room must still be tried. This failure is logged and retried.
            let _ = worker.write_pending();
            let outcome = change(&mut worker.db).map_err(|error| database::report(&worker.path, &error))?;
            // The change is in the WAL and outlives this process, so a sync that fails can no longer refuse it.
            if let Err(error) = worker.sync() {
                tracing::error!("A change to the catalog could not be synced, so a power cut may undo it. {error}");
            }
            // The checkpoint syncs the main file, whose creation was not.
            if let Err(error) = worker.db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)") {
                tracing::warn!("The catalog could not be checkpointed: {error}");
            }
            Ok(outcome)
        })
        .await
    }

    async fn send<T: Send + 'static>(&self, job: impl FnOnce(&mut Worker) -> Result<T> + Send + 'static) -> Result<T> {
        let place = self.places.clone().acquire_owned().await.map_err(Error::storage)?;
        let (reply, answer) = oneshot::channel();
        let job = Box::new(|worker: &mut Worker| drop(reply.send(job(worker))));
        self.jobs.try_send(Job::Query(job, place)).map_err(Error::storage)?;
        answer.await.map_err(Error::storage)?
    }
}

impl Drop for CatalogThread {
    /// Waits, so that whoever opens the file next finds it closed.
    fn drop(&mut self) {
        if let (Ok(()), Some(thread)) = (self.jobs.send(Job::Close), self.thread.take()) {
            let _ = thread.join();
        }
    }
}

struct Worker {
    db: Connection,
    path: PathBuf,
    pending: Arc<Mutex<Pending>>,
    due: Option<Instant>,
    scrub_due: Option<Instant>,
    /// It is taken once the upgrade has been made.
    upgrade: Option<AroundUpgrade>,
}

impl Worker {
    fn serve(mut self, inbox: Receiver<Job>) {
        self.plan_scrub();
        loop {
            if self.scrub_due.is_some_and(|due| due <= Instant::now()) {
                self.scrub();
            }
            let next = self.due.into_iter().chain(self.scrub_due).min();
            let wait = next.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
            match inbox.recv_timeout(wait) {
                Ok(Job::WriteSoon) => self.due = self.due.or(Some(Instant::now() + LINGER)),
                Ok(Job::Query(query, _place)) => query(&mut self),
                Err(RecvTimeoutError::Timeout) => drop(self.write_pending()),
                Ok(Job::Close) | Err(RecvTimeoutError::Disconnected) => return drop(self.write_pending()),
            }
        }
    }

    fn plan_scrub(&mut self) {
        if self.scrub_due.is_none() && scrubbing::is_wanted(&self.db) {
            self.scrub_due = Some(Instant::now() + scrubbing::DELAY);
        }
    }

    /// Does the scrub that is planned, if there is one.
    fn scrub(&mut self) {
        if self.scrub_due.take().is_some()
            && let Err(error) = scrubbing::scrub(&self.db)
        {
            tracing::warn!(
                "A deleted session's title is still in the catalog. {}",
                database::report(&self.path, &error)
            );
            self.plan_scrub();
        }
    }

    /// A commit is not synced, so a power cut may undo it. Syncing the WAL makes it last.
    fn sync(&self) -> Result<()> {
        // SQLite keeps no lock on this file, so closing it here releases none.
        let wal = std::fs::File::open(database::beside(&self.path, "-wal"));
        wal.and_then(|wal| wal.sync_data()).map_err(Error::storage)
    }

    /// Whether the transaction of the migrations is still open.
    fn is_migrating(&self) -> bool {
        !self.db.is_autocommit()
    }

    fn upgrade(&mut self) -> Result<()> {
        let Some(around_upgrade) = &self.upgrade else { return Ok(()) };
        let commit = || match self.is_migrating() {
            true => self.db.execute_batch("COMMIT").map_err(|error| database::report(&self.path, &error)),
            false => Ok(()),
        };
        around_upgrade(&commit)?;
        self.upgrade = None;
        Ok(())
    }

    fn read<T>(&mut self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> rusqlite::Result<T> {
        if self.is_migrating() || self.write_pending().is_ok() {
            return query(&self.db);
        }
        // The pending rows cannot be written. A transaction that is rolled back holds them in memory for the query.
        let (rows, transaction) = (self.pending.lock().sessions.clone(), self.db.transaction()?);
        rows.iter().try_for_each(|(id, row)| sessions::store(&transaction, id, row.as_ref()))?;
        query(&transaction)
    }

    /// A use that cannot be stored is given up, since each credential in use brings another within the hour.
    fn write_uses(&mut self) {
        let uses = std::mem::take(&mut self.pending.lock().uses);
        if let Err(error) = uses.iter().try_for_each(|(id, at)| tokens::store_use(&self.db, id, *at)) {
            tracing::warn!("The last use of a token could not be stored. {}", database::report(&self.path, &error));
        }
    }

    fn write_pending(&mut self) -> Result<()> {
        let (rows, records) = {
            let mut pending = self.pending.lock();
            pending.noticed = false;
            (std::mem::take(&mut pending.sessions), pending.audit.waiting().to_vec())
        };
        self.due = None;
        self.write_uses();
        // Records of the audit trail stay in their journal until the upgrade, and there are no rows before it.
        if rows.is_empty() && (records.is_empty() || self.is_migrating()) {
            return Ok(());
        }
        let written = self.db.transaction().and_then(|transaction| {
            rows.iter().try_for_each(|(id, row)| sessions::store(&transaction, id, row.as_ref()))?;
            audit::store(&transaction, &records)?;
            transaction.commit()
        });
        let mut pending = self.pending.lock();
        let Err(error) = written else {
            pending.audit.stored(records.len());
            drop(pending);
            if rows.values().any(Option::is_none) {
                self.plan_scrub();
            }
            return Ok(());
        };
        for (id, row) in rows {
            pending.sessions.entry(id).or_insert(row);
        }
        pending.noticed = true;
        drop(pending);
        self.due = Some(Instant::now() + RETRY);
        let error = database::report(&self.path, &error);
        tracing::warn!("{error}");
        Err(error)
    }
}
