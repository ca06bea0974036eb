//! Runs calls that may never return, such as those on a hung mount, on threads that no other work needs.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use tokio::sync::oneshot;

type DirectoryLock = tokio::sync::Mutex<()>;

static DIRECTORIES: Mutex<BTreeMap<PathBuf, Weak<DirectoryLock>>> = Mutex::new(BTreeMap::new());

/// Starts `work` at once, on a new thread. The thread drops its result if nobody waits for it any more.
pub fn detached<T, F>(work: F) -> impl Future<Output = io::Result<T>> + use<T, F>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    let (sender, result) = oneshot::channel();
    let started = std::thread::Builder::new().name("acpd-process".into()).spawn(move || drop(sender.send(work())));
    async move {
        started?;
        result.await.map_err(|_| io::Error::other("a thread panicked"))
    }
}

/// Runs `work`, which touches `directory`, after earlier work there has returned. A hung directory therefore holds
/// one thread, however many calls are tried. Work that has not begun when the future is dropped never runs.
pub async fn in_directory<T: Send + 'static>(
    directory: &Path,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let held = lock_of(directory).lock_owned().await;
    detached(move || {
        let _held = held;
        work()
    })
    .await?
}

fn lock_of(directory: &Path) -> Arc<DirectoryLock> {
    let mut directories = DIRECTORIES.lock();
    directories.retain(|_, lock| lock.strong_count() > 0);
    let known = directories.entry(directory.into()).or_default();
    let lock = known.upgrade().unwrap_or_default();
    *known = Arc::downgrade(&lock);
    lock
}
