//! Starts a bridge.

use super::{Bridge, housekeeping};
use crate::agent::Environments;
use crate::agent::channel::ChannelFactory;
use crate::agent::instance::PoolContext;
use crate::agent::pool::Pool;
use crate::agent::presets::AgentSpec;
use crate::agent::process::ChildProcesses;
use crate::authority::{AuditHook, Authority};
use crate::catalog::AuditRecord;
use crate::changes::Recorder;
use crate::directory::{ANNOUNCEMENTS, Directory};
use crate::hooks::Hooks;
use crate::permission::rules::Rules;
use crate::session::driver::{Resources, Slots};
use crate::store::Store;
use crate::tasks::Tasks;
use crate::workspace::{FileSystem, LocalFiles, Workspaces};
use crate::{Caller, Error, Result, Settings};
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::broadcast;

/// See [`Bridge::builder`].
#[derive(Default)]
pub struct Builder {
    data_dir: PathBuf,
    agents: Vec<AgentSpec>,
    workspaces: Vec<PathBuf>,
    private_paths: Vec<PathBuf>,
    settings: Settings,
    rules: Rules,
    channels: Option<Arc<dyn ChannelFactory>>,
    environments: Environments,
    files: Option<Arc<dyn FileSystem>>,
    hooks: Hooks,
    audit_hook: Option<AuditHook>,
}

impl Bridge {
    /// A bridge that keeps its sessions in `data_dir`. It needs an agent and a workspace.
    pub fn builder(data_dir: impl Into<PathBuf>) -> Builder {
        Builder { data_dir: data_dir.into(), ..Builder::default() }
    }
}

impl Builder {
    /// The first is the default.
    pub fn agent(mut self, agent: AgentSpec) -> Self {
        self.agents.push(agent);
        self
    }

    /// A directory that sessions may work in or under. The first is the default.
    pub fn workspace(mut self, directory: impl Into<PathBuf>) -> Self {
        self.workspaces.push(directory.into());
        self
    }

    /// A file or directory that is never served or written, like the data directory.
    pub fn private_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.private_paths.push(path.into());
        self
    }

    /// By default [`Settings::default`].
    pub fn settings(self, settings: Settings) -> Self {
        Builder { settings, ..self }
    }

    /// Standing answers to permission requests; by default none.
    pub fn rules(self, rules: Rules) -> Self {
        Builder { rules, ..self }
    }

    /// By default agents are plain child processes.
    pub fn channels(self, channels: Arc<dyn ChannelFactory>) -> Self {
        Builder { channels: Some(channels), ..self }
    }

    /// What [`Bridge::environments`] gave in the bridge before this one.
    pub fn environments(self, environments: Environments) -> Self {
        Builder { environments, ..self }
    }

    /// By default the local disk, confined to the workspaces.
    pub fn files(self, files: Arc<dyn FileSystem>) -> Self {
        Builder { files: Some(files), ..self }
    }

    /// Replaces the preflight checks or the writers of an agent's settings.
    pub fn hooks(self, hooks: Hooks) -> Self {
        Builder { hooks, ..self }
    }

    /// Gets every record of the audit trail. It is called in the middle of a session's work: it must be quick, and
    /// must not call the bridge.
    pub fn on_audit(self, hook: impl Fn(&AuditRecord) + Send + Sync + 'static) -> Self {
        Builder { audit_hook: Some(Arc::new(hook)), ..self }
    }

    /// Locks the data directory, and carries on whatever an earlier bridge left running in it.
    pub async fn start(self) -> Result<Bridge> {
        self.prepare().await?.start().await
    }

    /// The first half of [`start`](Self::start). It locks the data directory, and leaves it fit for the acpd that
    /// wrote it. Do everything else that can fail before [`Prepared::start`], which upgrades the directory.
    pub async fn prepare(mut self) -> Result<Prepared> {
        if self.agents.is_empty() || self.workspaces.is_empty() {
            return Err(Error::Invalid("A bridge needs at least one agent and one workspace".into()));
        }
        let mut names = std::collections::HashSet::new();
        if let Some(second) = self.agents.iter().find(|agent| !names.insert(&agent.name)) {
            return Err(Error::Invalid(format!("Two agents are named {:?}; give each a name of its own", second.name)));
        }
        let store = Store::open(&self.data_dir)?;
        let sandboxes = std::path::absolute(store.path()).map_err(Error::storage)?.with_added_extension("sandboxes");
        self.private_paths.extend([store.path().into(), sandboxes.clone()]);
        let beside_data = || std::path::absolute(store.path()).map(|data| data.with_added_extension("worktrees"));
        let worktrees = self.settings.worktree_dir.clone().map_or_else(beside_data, Ok).map_err(Error::storage)?;
        let workspaces = Workspaces::open(self.workspaces, self.private_paths).await?;
        let workspaces = Arc::new(workspaces.with_worktrees(&worktrees).await?);
        for error in workspaces.restore(store.catalog.workspaces().await?).await.into_iter().filter_map(Result::err) {
            tracing::warn!("leaving out a stored workspace: {error}");
        }
        let (settings, tasks, counters) = (Arc::new(self.settings), Tasks::default(), Arc::default());
        let pool_context = PoolContext {
            settings: settings.clone(),
            workspaces: workspaces.clone(),
            tasks: tasks.clone(),
            notices: broadcast::Sender::new(ANNOUNCEMENTS),
            suspended: Default::default(),
            short_reads: Default::default(),
        };
        let authority = Authority {
            catalog: store.catalog.clone(),
            audit_hook: self.audit_hook,
            counters: Arc::clone(&counters),
            tasks: tasks.clone(),
            closing: Default::default(),
        };
        let recorder = Recorder::new(store.path(), &settings, workspaces.clone()).await?;
        let resources = Arc::new(Resources {
            settings,
            rules: self.rules,
            store,
            authority,
            pool: Pool::new(
                self.agents,
                self.channels.unwrap_or_else(|| Arc::new(ChildProcesses::new())),
                self.environments,
                sandboxes,
                pool_context,
            ),
            recorder,
            slots: Slots::default(),
            queues: Default::default(),
            unindexed: Default::default(),
            packing_wanted: Default::default(),
            recap: |driver, history| Box::pin(async move { crate::Session::new(driver).recap(history).await }),
            files: self.files.unwrap_or_else(|| Arc::new(LocalFiles::new(workspaces.clone()))),
            workspaces,
            tasks,
            counters,
            list_changes: broadcast::Sender::new(ANNOUNCEMENTS),
        });
        Ok(Prepared(Bridge { directory: Directory::new(resources), hooks: Arc::new(self.hooks) }))
    }
}

/// A bridge that has its data directory, and has changed nothing in it yet.
pub struct Prepared(Bridge);

impl Prepared {
    /// Hand this to whatever will use the bridge. Until [`start`](Self::start) it must be asked nothing about
    /// sessions.
    pub fn bridge(&self) -> &Bridge {
        &self.0
    }

    /// Upgrades a data directory of an earlier format, and carries on whatever an earlier bridge left running in it.
    pub async fn start(self) -> Result<Bridge> {
        let Prepared(bridge) = self;
        let (directory, resources) = (&bridge.directory, bridge.resources());
        resources.store.take_over().await?;
        // Keepers wait for a daemon only so long, and a rebuild reads every log.
        let resume_agents = resources.pool.adopt().await;
        if resources.store.catalog.needs_rebuild().await {
            directory.rebuild_catalog().await;
        }
        directory.recover().await;
        resume_agents();
        housekeeping::start(directory).await;
        // A confined session has a process of its own.
        if resources.settings.preheat && !resources.settings.sandbox.enabled {
            let agent = bridge.agent(&Caller::owner(), None)?;
            resources.tasks.spawn(async move {
                match agent.preheat().await {
                    Ok(_) | Err(Error::ShuttingDown) => {}
                    Err(error) => tracing::warn!("{error}"),
                }
            });
        }
        Ok(bridge)
    }
}
