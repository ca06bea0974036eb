//! The one budget of all readers of all sessions.
//!
//! Readers that ask for the same thing share one result. Whoever keeps long text for a socket has an [`Account`], and
//! before more is made, the accounts that take nothing have to let go.

mod account;
mod backlog;
mod results;

pub use account::{Account, Charge};
pub use backlog::Backlog;

use account::Accounts;
use acpd_wire::aside::LONG_BYTES;
use results::Results;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// This many threads read ordinary lines for cursors, and as many again fold them.
const THREADS: usize = 4;
/// Up to this many cursors are each given long runs. More get less, since each may stall with its run.
const FEW_CURSORS: usize = 16;
const RUN_BYTES_FOR_FEW: usize = 384 * 1024;
const RUN_BYTES_FOR_MANY: usize = 48 * 1024;

/// Clones share it.
#[derive(Clone)]
pub struct Budget(Arc<Shared>);

struct Shared {
    /// The bytes that the tails of the logs hold.
    tails: AtomicUsize,
    cursors: AtomicUsize,
    results: Results,
    accounts: Accounts,
    reading: Arc<Semaphore>,
    folding: Arc<Semaphore>,
    /// One long event at a time is read, since that takes several times its size.
    reading_long: Arc<Semaphore>,
    encoding_long: Arc<Semaphore>,
}

/// Says whether some work may read a long line. If it may not, it fails with [`too_long`] on meeting one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lines {
    Short,
    Any,
}

pub(crate) fn too_long() -> io::Error {
    io::ErrorKind::FileTooLarge.into()
}

pub(crate) fn is_too_long(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::FileTooLarge
}

impl Default for Budget {
    fn default() -> Self {
        let [reading, folding, reading_long, encoding_long] =
            [THREADS, THREADS, 1, 1].map(Semaphore::new).map(Arc::new);
        let (tails, cursors, results, accounts) = Default::default();
        Budget(Arc::new(Shared { tails, cursors, results, accounts, reading, folding, reading_long, encoding_long }))
    }
}

impl Budget {
    pub(crate) fn tails(&self) -> &AtomicUsize {
        &self.0.tails
    }

    pub(crate) fn cursors(&self) -> &AtomicUsize {
        &self.0.cursors
    }

    pub(crate) fn has_few_cursors(&self) -> bool {
        self.0.cursors.load(Relaxed) <= FEW_CURSORS
    }

    /// About how many bytes of events a reader is to be given at a time.
    pub fn run_bytes(&self) -> usize {
        if self.has_few_cursors() { RUN_BYTES_FOR_FEW } else { RUN_BYTES_FOR_MANY }
    }

    /// Waits until a reader may turn `bytes` of events into frames of its own. Keep the result until those are charged.
    pub async fn turn(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        // The box keeps every reader's future small.
        if bytes > LONG_BYTES { Box::pin(self.enter(&self.0.encoding_long)).await.ok() } else { None }
    }

    async fn enter(&self, lane: &Arc<Semaphore>) -> io::Result<OwnedSemaphorePermit> {
        let place = lane.clone().acquire_owned().await.map_err(io::Error::other)?;
        self.0.accounts.make_room().await;
        Ok(place)
    }

    /// Reads ordinary lines on another thread.
    pub(crate) async fn read<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        let place = self.0.reading.clone().acquire_owned().await.map_err(io::Error::other)?;
        run(place, work).await
    }

    /// Gives the result that others have or await under this `key`, or else makes it on another thread. Work that meets
    /// a long line begins again in a queue of its own, so that it holds up no ordinary read. Cancel safe.
    pub(crate) async fn share<T: Send + Sync + 'static>(
        &self,
        key: String,
        first_try: Lines,
        make: Arc<dyn Fn(Lines) -> io::Result<Arc<T>> + Send + Sync>,
    ) -> io::Result<Arc<T>> {
        let attempt = |lines| {
            let make = make.clone();
            let lane = if lines == Lines::Short { &self.0.folding } else { &self.0.reading_long };
            async move { run(self.enter(lane).await?, move || make(lines)).await? }
        };
        let make = async {
            match attempt(first_try).await {
                Err(error) if is_too_long(&error) => attempt(Lines::Any).await,
                outcome => outcome,
            }
        };
        self.0.results.get_or_make(key, make).await
    }
}

/// The place is held until the work ends, even if nobody waits for it any more.
async fn run<T: Send + 'static>(
    place: OwnedSemaphorePermit,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    Ok(tokio::task::spawn_blocking(move || (work(), drop(place)).0).await?)
}
