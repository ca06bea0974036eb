//! The bridge as a whole.

mod agents;
mod builder;
mod housekeeping;
mod importable;
mod sessions;
mod sharing;

pub use agents::Agent;
pub use builder::{Builder, Prepared};

use crate::agent::channel::Stop;
use crate::agent::{Environment, Environments};
use crate::catalog::{AuditKind, AuditRecord, Catalog, now_ms};
use crate::directory::Directory;
use crate::hooks::Hooks;
use crate::session::driver::Resources;
use crate::session::machine::Machine;
use crate::workspace::FileSystem;
use crate::{Action, Caller, Error, Result, Settings, Stats};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// Sessions on agents, kept in a data directory. Clones share them. It runs on the tokio runtime that started it,
/// until [`shutdown`](Self::shutdown) or [`suspend`](Self::suspend).
#[derive(Clone)]
pub struct Bridge {
    directory: Arc<Directory>,
    hooks: Arc<Hooks>,
}

impl Bridge {
    pub(crate) fn resources(&self) -> &Resources {
        &self.directory.resources
    }

    /// The settings that it was started with.
    pub fn settings(&self) -> &Settings {
        &self.resources().settings
    }

    pub(crate) fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    /// The database of tokens and the audit trail. It checks no rights.
    pub fn catalog(&self) -> &Catalog {
        &self.resources().store.catalog
    }

    /// Checks a right for something that the bridge does not do itself, and audits a refusal.
    pub fn authorize(&self, caller: &Caller, action: Action) -> Result<()> {
        self.resources().authority.authorize(caller, action, None)
    }

    /// Refuses a caller who is confined to one session, and audits that.
    pub fn check_unconfined(&self, caller: &Caller) -> Result<()> {
        self.resources().authority.check_unconfined(caller)
    }

    /// Adds a record to the audit trail, for something that the bridge does not do itself.
    pub fn audit(&self, caller: &Caller, kind: AuditKind, session: Option<&str>, detail: Value) {
        self.resources().authority.audit(caller, kind, session, detail);
    }

    /// What all readers together may keep for their sockets.
    pub fn budget(&self) -> &crate::Budget {
        &self.resources().store.budget
    }

    /// Audits something that has no caller, such as a failed sign-in.
    pub fn record(&self, record: AuditRecord) {
        self.resources().authority.record(record);
    }

    /// The files of the workspaces, for a caller who may read them.
    pub fn files(&self, caller: &Caller) -> Result<&Arc<dyn FileSystem>> {
        self.authorize(caller, Action::ReadFiles).map(|()| &self.resources().files)
    }

    /// Reads the repository of the first workspace, on another thread. It gives `None` if there is none, or no git.
    pub async fn read_repository<T: Send + 'static>(
        &self,
        caller: &Caller,
        read: impl FnOnce(&crate::overview::Overview) -> acpd_git::Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        self.authorize(caller, Action::ReadFiles)?;
        self.resources().recorder.overview(&self.workspaces().into_iter().next().unwrap_or_default(), read).await
    }

    /// The default one first.
    pub fn workspaces(&self) -> Vec<PathBuf> {
        self.resources().workspaces.roots()
    }

    /// The canonical form of a directory that lies under a workspace.
    pub async fn resolve_dir(&self, path: &Path) -> Result<PathBuf> {
        self.resources().workspaces.locate(path).await
    }

    /// Adds a workspace, for later runs too. Gives its canonical path.
    pub async fn add_workspace(&self, caller: &Caller, path: &Path) -> Result<PathBuf> {
        self.authorize(caller, Action::ManageWorkspaces)?;
        let Resources { workspaces, store, .. } = self.resources();
        let path = workspaces.check_root(path).await?;
        workspaces.check_room(&path)?;
        store.catalog.add_workspace(&path).await?;
        workspaces.insert(path.clone())?;
        self.audit(caller, AuditKind::Workspace, None, json!({"action": "added", "path": path}));
        Ok(path)
    }

    /// Says whether it was one. Its sessions keep their history, and no longer wake.
    pub async fn remove_workspace(&self, caller: &Caller, path: &Path) -> Result<bool> {
        self.authorize(caller, Action::ManageWorkspaces)?;
        // A workspace whose mount hangs can still be removed, under the name that it is listed by.
        let is_listed = self.workspaces().iter().any(|root| root == path);
        let path = if is_listed { path.into() } else { self.resources().workspaces.canonical(path).await? };
        if self.workspaces().first() == Some(&path) {
            return Err(Error::Invalid(format!(
                "{} is the daemon's first workspace; start it with another --workspace",
                path.display()
            )));
        }
        let removed = self.resources().store.catalog.remove_workspace(&path).await?
            | self.resources().workspaces.remove_root(&path);
        if removed {
            self.audit(caller, AuditKind::Workspace, None, json!({"action": "removed", "path": path}));
        }
        Ok(removed)
    }

    /// Gives the agents and terminals in a directory this environment, in place of the process's own. An agent that
    /// has another is replaced once its turns end. Unless it may `replace` one, a directory keeps what it was given.
    pub async fn set_environment(
        &self,
        caller: &Caller,
        path: &Path,
        environment: Environment,
        replace: bool,
    ) -> Result<()> {
        self.authorize(caller, Action::ManageAgent)?;
        let pool = &self.resources().pool;
        pool.environments.set(self.resolve_dir(path).await?, environment, replace)?;
        pool.retire_outdated();
        Ok(())
    }

    /// The environments that were set, for the next bridge's [`Builder::environments`]. They hold secrets.
    pub fn environments(&self) -> Environments {
        self.resources().pool.environments.all()
    }

    /// Its numbers as of now.
    pub fn stats(&self) -> Stats {
        let (agent_starts, agent_crashes) = self.resources().pool.counts();
        let counters = self.resources().counters.lock().clone();
        let mut stats = Stats {
            counters,
            agent_processes: self.resources().pool.instances().len(),
            agent_starts,
            agent_crashes,
            ..Stats::default()
        };
        for session in self.live_sessions(&Caller::owner()) {
            let (summary, waiting_since) = (session.summary(), session.driver().look(Machine::waiting_since));
            let waited = waiting_since.map_or(0, |since| now_ms().saturating_sub(since));
            *stats.sessions.entry(summary.state).or_default() += 1;
            stats.open_requests += summary.open_requests;
            stats.oldest_request = stats.oldest_request.max(Duration::from_millis(waited));
            stats.readers += summary.readers;
            stats.largest_lag = stats.largest_lag.max(session.driver().largest_lag().unwrap_or(0));
        }
        stats
    }

    /// Ends every turn with `daemon_shutdown`, stops the agents and releases the data directory. Readers can still
    /// read. A second call with [`Stop::Immediate`] hurries a graceful one.
    pub async fn shutdown(&self, how: Stop) {
        let resources = self.resources();
        resources.authority.closing.cancel();
        if how == Stop::Graceful {
            resources.pool.look_for_jobs().await;
        }
        let terminals = self.directory.shut_down();
        // The last answers to the agents must leave before their stdin closes.
        tokio::task::yield_now().await;
        tokio::join!(resources.pool.close(Some(how)), terminals);
        self.directory.close_index().await;
        self.directory.record_stop().await;
        resources.pool.context.suspended.cancel();
        self.release();
    }

    /// Lets go of the agents and the data directory without ending anything, for the next bridge to carry on.
    pub async fn suspend(&self) {
        let resources = self.resources();
        resources.authority.closing.cancel();
        resources.pool.close(None).await;
        let _ = resources.store.catalog.flush().await;
        self.release();
    }

    fn release(&self) {
        self.directory.release();
        self.resources().store.unlock();
    }

    /// Waits until a task of the bridge has panicked, and gives [`Error::Panicked`]. From then on every command and
    /// reader fails with that error, and the logs are left as they are. Call [`suspend`](Self::suspend) and start
    /// another bridge to carry on.
    pub async fn panicked(&self) -> Error {
        self.resources().tasks.panicked().await
    }
}
