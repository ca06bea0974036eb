//! Schedules the work that no command asks for. Each task waits for a cause, so an idle bridge uses no CPU.

use crate::directory::Directory;
use std::sync::Arc;
use std::time::Duration;

/// A power cut loses about this much at most. A crash of the daemon loses nothing.
const SYNC_DELAY: Duration = Duration::from_secs(2);
const RETENTION_INTERVAL: Duration = Duration::from_secs(10 * 60);
const DRAFT_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) async fn start(directory: &Arc<Directory>) {
    until_closing(directory, async |directory| {
        loop {
            directory.resources.store.sync_wanted().await;
            tokio::time::sleep(SYNC_DELAY).await;
            directory.sync().await;
        }
    });
    until_closing(directory, async |directory| directory.keep_sweeping().await);
    until_closing(directory, async |directory| directory.keep_indexing().await);
    until_closing(directory, async |directory| directory.keep_packing().await);
    until_closing(directory, async |directory| directory.abandon(&directory.resources.tasks.panicked().await));
    let unused = directory.find_unused_sandboxes().await;
    until_closing(directory, async |directory| {
        for id in unused {
            directory.resources.pool.sandboxes.remove(&id).await;
        }
    });
    let settings = &directory.resources.settings;
    let has_retention = settings.retain_for.is_some() || settings.retain_bytes.is_some();
    let interval = if has_retention { RETENTION_INTERVAL } else { DRAFT_INTERVAL };
    until_closing(directory, async move |directory| {
        loop {
            directory.delete_expired().await;
            tokio::time::sleep(interval).await;
        }
    });
}

fn until_closing<Work: Future<Output = ()> + Send + 'static>(
    directory: &Arc<Directory>,
    work: impl FnOnce(Arc<Directory>) -> Work,
) {
    let resources = &directory.resources;
    let work = resources.authority.closing.clone().run_until_cancelled_owned(work(directory.clone()));
    resources.tasks.spawn(async { work.await.unwrap_or_default() });
}
