//! The bridge as a whole.

mod agents;
mod builder;
mod housekeeping;
mod importable;
mod listing;
mod sessions;

pub use agents::Agent;
pub use builder::Builder;
pub use listing::Listing;
pub use sessions::Opened;

use crate::agent::channel::Stop;
use crate::catalog::{AuditKind, AuditRecord, Catalog};
use crate::hooks::Hooks;
use crate::session::Context;
use crate::workspace::FileSystem;
use crate::{Action, Caller, Error, Result, Settings, Stats};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// Sessions on agents, kept in a data directory. Clones share them. It runs on the tokio runtime that started it,
/// until [`shutdown`](Self::shutdown) or [`suspend`](Self::suspend).
#[derive(Clone)]
pub struct Bridge(pub(crate) Arc<Context>);

impl Bridge {
    /// Those that it was started with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub(crate) fn hooks(&self) -> &Hooks {
        &self.0.hooks
    }

    /// The database of tokens and the audit trail. It checks no rights.
    pub fn catalog(&self) -> &Catalog {
        &self.0.catalog
    }

    /// Checks a right for something that the bridge does not do itself, and audits a refusal.
    pub fn authorize(&self, caller: &Caller, action: Action) -> Result<()> {
        self.0.authorize(caller, action, None)
    }

    /// Adds a record to the audit trail, for something that the bridge does not do itself.
    pub fn audit(&self, caller: &Caller, kind: AuditKind, session: Option<&str>, detail: Value) {
        self.0.audit(caller, kind, session, detail);
    }

    /// Audits something that has no caller, such as a failed sign-in.
    pub fn record(&self, record: AuditRecord) {
        self.0.record(record);
    }

    /// The files of the workspaces, for a caller who may read them.
    pub fn files(&self, caller: &Caller) -> Result<&Arc<dyn FileSystem>> {
        self.authorize(caller, Action::ReadFiles).map(|()| &self.0.files)
    }

    /// The default one first.
    pub fn workspaces(&self) -> Vec<PathBuf> {
        self.0.workspaces.roots()
    }

    /// The canonical form of a directory that lies under a workspace.
    pub async fn resolve_dir(&self, path: &Path) -> Result<PathBuf> {
        self.0.workspaces.resolve_dir(path)
    }

    /// Adds a workspace, for later runs too. Gives its canonical path.
    pub async fn add_workspace(&self, caller: &Caller, path: &Path) -> Result<PathBuf> {
        self.authorize(caller, Action::ManageWorkspaces)?;
        let path = self.0.workspaces.add(path)?;
        self.0.catalog.add_workspace(&path).await?;
        self.audit(caller, AuditKind::Workspace, None, json!({"action": "added", "path": path}));
        Ok(path)
    }

    /// Says whether it was one. Its sessions keep their history, and no longer wake.
    pub async fn remove_workspace(&self, caller: &Caller, path: &Path) -> Result<bool> {
        self.authorize(caller, Action::ManageWorkspaces)?;
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        if self.workspaces().first() == Some(&path) {
            return Err(Error::Invalid(format!(
                "{} is the daemon's first workspace; start it with another --workspace",
                path.display()
            )));
        }
        let removed = self.0.catalog.remove_workspace(&path).await? | self.0.workspaces.remove(&path);
        if removed {
            self.audit(caller, AuditKind::Workspace, None, json!({"action": "removed", "path": path}));
        }
        Ok(removed)
    }

    /// Its numbers as of now.
    pub fn stats(&self) -> Stats {
        let (agent_starts, agent_crashes) = self.0.pool.counts();
        let counters = self.0.counters.lock().clone();
        let mut stats = Stats {
            counters,
            agent_processes: self.0.pool.instances().len(),
            agent_starts,
            agent_crashes,
            ..Stats::default()
        };
        for session in self.live_sessions(&Caller::owner()) {
            let (summary, (oldest, readers, lag)) = (session.summary(), session.0.gauges());
            *stats.sessions.entry(summary.state).or_default() += 1;
            stats.open_requests += summary.open_requests;
            stats.oldest_request = stats.oldest_request.max(Duration::from_millis(oldest.unwrap_or(0)));
            stats.readers += readers;
            stats.largest_lag = stats.largest_lag.max(lag);
        }
        stats
    }

    /// Ends every turn with `daemon_shutdown`, stops the agents and releases the data directory. Readers can still
    /// read. A second call with [`Stop::Immediate`] hurries a graceful one.
    pub async fn shutdown(&self, how: Stop) {
        let context = &self.0;
        context.closing.cancel();
        let terminals: Vec<_> = context.registry.all().iter().map(|session| session.shut_down()).collect();
        // Lets the last answers to the agents leave before their stdin closes.
        tokio::task::yield_now().await;
        tokio::join!(context.pool.close(Some(how)), futures_util::future::join_all(terminals));
        if housekeeping::sync_logs(context).await && context.catalog.flush().await.is_ok() {
            context.resting.lock().drain(..).for_each(|marker| drop(std::fs::remove_file(marker)));
            if let Err(error) = context.data.finish(context.generation) {
                tracing::warn!("the clean stop could not be recorded: {error}");
            }
        }
        // The directory may be another bridge's from here on, and the sessions would keep this one alive.
        context.pool.context.suspended.cancel();
        context.registry.all().iter().for_each(|session| context.registry.remove(&session.identity.id));
        context.data.unlock();
    }

    /// Lets go of the agents and the data directory without ending anything, for the next bridge to carry on.
    pub async fn suspend(&self) {
        self.0.closing.cancel();
        self.0.pool.close(None).await;
        let _ = self.0.catalog.flush().await;
        self.0.data.unlock();
    }
}
