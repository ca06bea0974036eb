//! Work that no command asks for: syncing logs, putting idle sessions to sleep, and retention. Each waits for a
//! cause, so an idle bridge uses no CPU.

use crate::Caller;
use crate::session::delete::{self, Reach};
use crate::session::{Context, storage};
use std::sync::Arc;
use std::time::Duration;

/// A power cut loses about this much at most. A crash of the daemon loses nothing.
const SYNC_DELAY: Duration = Duration::from_secs(2);
const RETENTION_INTERVAL: Duration = Duration::from_secs(10 * 60);

pub(super) fn start(context: &Arc<Context>) {
    let until_closing = || context.closing.clone();
    tokio::spawn(until_closing().run_until_cancelled_owned(keep_synced(context.clone())));
    tokio::spawn(until_closing().run_until_cancelled_owned(reap(context.clone())));
    if context.settings.retain_for.is_some() || context.settings.retain_bytes.is_some() {
        tokio::spawn(until_closing().run_until_cancelled_owned(enforce_retention(context.clone())));
    }
}

async fn keep_synced(context: Arc<Context>) {
    loop {
        context.sync_wanted.notified().await;
        tokio::time::sleep(SYNC_DELAY).await;
        sync_logs(&context).await;
    }
}

/// Says whether everything written so far is on the disk.
pub(super) async fn sync_logs(context: &Arc<Context>) -> bool {
    let context = context.clone();
    let sync = move || {
        // Held throughout, so that a second caller waits for the first one's logs too.
        let _one_at_a_time = context.syncing.lock();
        let logs = std::mem::take(&mut *context.unsynced.lock());
        let failures = logs.iter().filter_map(|log| log.sync().err());
        failures.inspect(|error| tracing::error!("a log could not be synced to the disk: {error}")).count() == 0
    };
    tokio::task::spawn_blocking(sync).await.unwrap_or(false)
}

async fn reap(context: Arc<Context>) {
    let (registry, settings) = (&context.registry, &context.settings);
    loop {
        storage::put_away(&context).await;
        if registry.all().is_empty() {
            registry.inhabited.notified().await;
        }
        let _ = tokio::time::timeout(settings.reap_interval, registry.sweep_wanted.notified()).await;
        for session in registry.all() {
            let idle = session.sleepy_since().map(|since| since.elapsed());
            if settings.session_idle_timeout.is_some_and(|limit| idle >= Some(limit)) {
                session.sleep();
            }
        }
    }
}

async fn enforce_retention(context: Arc<Context>) {
    loop {
        let before =
            context.settings.retain_for.map(|age| crate::catalog::now_ms().saturating_sub(age.as_millis() as u64));
        for id in context.catalog.expired_sessions(before, context.settings.retain_bytes).await.unwrap_or_default() {
            let in_use =
                context.registry.get(&id).is_some_and(|session| !session.is_at_rest() || session.gauges().1 > 0);
            if !in_use && let Err(error) = delete::session(&context, &Caller::owner(), &id, Reach::LogOnly).await {
                tracing::warn!(session = id, "an expired session could not be deleted: {error}");
            }
        }
        tokio::time::sleep(RETENTION_INTERVAL).await;
    }
}
