//! Shares out the threads that touch workspaces.
//!
//! A call on a hung mount cannot be interrupted, and keeps its thread. So each workspace has a quota of threads, and
//! each branch of its tree has a smaller one than the branch that holds it. A hung mount, or a link to one, then uses
//! up its own branch and leaves threads for its neighbours. Quotas go by spelling, since a look at the disk may hang.

use super::workers::on_worker;
use crate::{Error, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

/// How long a call waits with no sign that the file system answers.
pub const DEADLINE: Duration = Duration::from_secs(10);
/// The threads of a workspace, and then of a branch at each depth below it. Deeper branches share the last.
const QUOTAS: [usize; 7] = [16, 7, 6, 5, 4, 3, 2];
/// A waiting call looks for progress this many times before its deadline.
const CHECKS: u32 = 20;

/// The quotas of one kind of call, in all workspaces.
#[derive(Debug)]
pub struct Threads {
    /// The key is the hash of a branch's spelling.
    quotas: Mutex<HashMap<u64, Weak<Quota>>>,
    deadline: Duration,
}

#[derive(Debug)]
struct Quota {
    places: Arc<Semaphore>,
    /// When a call that holds one of the places last made progress.
    moved: Mutex<Instant>,
}

/// The right to one thread.
pub struct Place {
    path: PathBuf,
    deadline: Duration,
    held: Vec<(Arc<Quota>, OwnedSemaphorePermit)>,
}

/// Lets long work show that its file system still answers, which renews the deadline.
pub struct Progress {
    place: Place,
    moved: Arc<Mutex<Instant>>,
    abandoned: CancellationToken,
}

impl Threads {
    pub fn new(deadline: Duration) -> Self {
        Threads { quotas: Mutex::default(), deadline }
    }

    /// Waits for a place, for as long as the calls ahead make progress. Behind calls that have timed out already it
    /// gives up at its first check. All paths that have no `root` count as one more workspace.
    pub async fn enter(&self, root: Option<&Path>, path: &Path) -> Result<Place> {
        let mut place = Place { path: path.into(), deadline: self.deadline, held: Vec::new() };
        // The innermost comes first, so that the calls that wait for a hung branch hold nothing of its neighbours'.
        for quota in self.quotas_of(root, path).into_iter().rev() {
            let last_moved = || {
                let ahead = *quota.moved.lock();
                place.note_progress(ahead);
                ahead
            };
            let permit = while_moving(quota.places.clone().acquire_owned(), path, self.deadline, last_moved).await?;
            place.held.push((quota, permit.map_err(|_| Error::ShuttingDown)?));
        }
        Ok(place)
    }

    fn quotas_of(&self, root: Option<&Path>, path: &Path) -> Vec<Arc<Quota>> {
        let mut quotas = self.quotas.lock();
        // Unused ones go only when the map would grow, so that the cost of a call does not depend on how many wait.
        if quotas.len() + QUOTAS.len() > quotas.capacity() {
            quotas.retain(|_, quota| quota.strong_count() > 0);
            let used = quotas.len();
            quotas.reserve(used + QUOTAS.len());
        }
        let mut branch = quotas.hasher().build_hasher();
        root.hash(&mut branch);
        let below = path.components().skip(root.map_or(1, |root| root.components().count()));
        // The last step gives the calls on a directory itself, such as searches, a branch of their own.
        let steps = [Component::RootDir].into_iter().chain(below).chain([Component::CurDir]);
        let find_or_add = |(step, size): (Component, usize)| {
            step.hash(&mut branch);
            let known = quotas.entry(branch.finish()).or_default();
            let fresh = || Arc::new(Quota { places: Arc::new(Semaphore::new(size)), moved: Instant::now().into() });
            let quota = known.upgrade().unwrap_or_else(fresh);
            *known = Arc::downgrade(&quota);
            quota
        };
        steps.zip(QUOTAS).map(find_or_add).collect()
    }
}

impl Place {
    /// Runs `work` on a thread, which keeps the place until `work` returns, also after the call has timed out.
    pub async fn run<T: Send + 'static>(self, work: impl FnOnce(&Progress) -> T + Send + 'static) -> Result<T> {
        self.note_progress(Instant::now());
        let (path, deadline) = (self.path.clone(), self.deadline);
        let (moved, abandoned) = (Arc::new(Mutex::new(Instant::now())), CancellationToken::new());
        let progress = Progress { place: self, moved: moved.clone(), abandoned: abandoned.clone() };
        let _abandon_on_drop = abandoned.drop_guard();
        let running = on_worker(move || {
            let outcome = work(&progress);
            progress.place.note_progress(Instant::now());
            outcome
        });
        while_moving(running, &path, deadline, || *moved.lock()).await?
    }

    fn note_progress(&self, at: Instant) {
        for (quota, _) in &self.held {
            let mut moved = quota.moved.lock();
            *moved = at.max(*moved);
        }
    }
}

impl Progress {
    /// Fails once nobody waits for the work, which should then stop.
    pub fn report(&self) -> io::Result<()> {
        let now = Instant::now();
        *self.moved.lock() = now;
        self.place.note_progress(now);
        if self.abandoned.is_cancelled() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    }
}

/// Waits for `future` until `deadline` has passed since the time that `last_moved` gives. That is the system's time
/// and not the runtime's, which a test may move on while a thread works.
async fn while_moving<T>(
    future: impl Future<Output = T>,
    path: &Path,
    deadline: Duration,
    mut last_moved: impl FnMut() -> Instant,
) -> Result<T> {
    let mut future = std::pin::pin!(future);
    loop {
        match tokio::time::timeout(deadline / CHECKS, &mut future).await {
            Ok(outcome) => return Ok(outcome),
            Err(_) if last_moved().elapsed() < deadline => {}
            Err(_) => return Err(Error::WorkspaceTimeout { path: path.into(), after: deadline }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::future::join_all;
    use parking_lot::RwLock;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    const SHORT: Duration = Duration::from_millis(500);

    async fn run<T: Send + 'static>(
        threads: &Threads,
        path: &str,
        work: impl FnOnce(&Progress) -> T + Send + 'static,
    ) -> Result<T> {
        let root = ["/one", "/two"].map(Path::new).into_iter().find(|root| Path::new(path).starts_with(root));
        threads.enter(root, path.as_ref()).await?.run(work).await
    }

    #[tokio::test]
    #[allow(clippy::await_holding_lock, reason = "the lock stands for a hung mount")]
    async fn a_hung_branch_takes_only_its_own_threads_and_what_waited_for_it_never_runs() {
        for (hung, taken, neighbours) in [
            ("/one", 16, ["/two", "/link"]),
            ("/one/mount", 7, ["/one", "/one/src"]),
            ("/one/a/b/mount", 5, ["/one/a/b", "/one/a/b/src"]),
            ("/links/hung", 6, ["/links/healthy", "/one"]),
        ] {
            let (threads, mount, begun) =
                (Threads::new(SHORT), Arc::new(RwLock::new(())), Arc::new(AtomicUsize::new(0)));
            let stopped = mount.write();
            let call = async |n| {
                let (mount, begun) = (mount.clone(), begun.clone());
                run(&threads, &format!("{hung}/{n}"), move |_| drop((begun.fetch_add(1, SeqCst), mount.read()))).await
            };
            for outcome in join_all((0..200).map(call)).await {
                assert!(matches!(outcome, Err(Error::WorkspaceTimeout { .. })), "{outcome:?}");
            }
            let late = Instant::now();
            assert!(call(0).await.is_err() && late.elapsed() < SHORT);
            for neighbour in neighbours {
                run(&threads, neighbour, |_| ()).await.unwrap();
            }
            drop(stopped);
            while call(0).await.is_err() {}
            assert_eq!(begun.load(SeqCst), taken + 1, "{hung}");
        }
    }

    #[tokio::test]
    async fn work_that_makes_progress_outlasts_the_deadline_and_so_do_the_calls_behind_it() {
        let (threads, start) = (Threads::new(SHORT), Instant::now());
        let long = move |progress: &Progress| {
            while start.elapsed() < 3 * SHORT {
                progress.report().unwrap();
                std::thread::yield_now();
            }
        };
        // The calls on the last path hold its places while they wait for the workspace's, and others wait for them.
        let paths = Vec::from_iter((0..32).map(|n| format!("/one/{}", n.min(16))));
        for outcome in join_all(paths.iter().map(|path| run(&threads, path, long))).await {
            outcome.unwrap();
        }
    }

    #[tokio::test]
    async fn a_panic_is_an_error_and_gives_its_place_back() {
        let threads = Threads::new(DEADLINE);
        for _ in 0..=QUOTAS[0] {
            let outcome: Result<()> = run(&threads, "/one", |_| panic!("broken")).await;
            assert!(matches!(outcome, Err(Error::Panicked(text)) if text == "broken"));
        }
    }
}
