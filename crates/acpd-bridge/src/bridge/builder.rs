//! Starts a bridge.

use super::{Bridge, housekeeping};
use crate::agent::channel::ChannelFactory;
use crate::agent::instance::{PoolContext, Purpose};
use crate::agent::pool::Pool;
use crate::agent::presets::AgentSpec;
use crate::agent::process::ChildProcesses;
use crate::catalog::AuditRecord;
use crate::hooks::Hooks;
use crate::permission::rules::Rules;
use crate::session::{AuditHook, Context, create, storage};
use crate::workspace::{FileSystem, LocalFiles, Workspaces};
use crate::{Caller, DataDir, Error, Result, Settings};
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::broadcast;

/// How many announcements a listener may fall behind before it misses some.
const ANNOUNCEMENTS: usize = 1024;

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
    pub async fn start(mut self) -> Result<Bridge> {
        if self.agents.is_empty() || self.workspaces.is_empty() {
            return Err(Error::Invalid("A bridge needs at least one agent and one workspace".into()));
        }
        let mut names = std::collections::HashSet::new();
        if let Some(second) = self.agents.iter().find(|agent| !names.insert(&agent.name)) {
            return Err(Error::Invalid(format!("Two agents are named {:?}; give each a name of its own", second.name)));
        }
        let data = DataDir::open(&self.data_dir)?;
        self.private_paths.push(data.path().into());
        let workspaces = Arc::new(Workspaces::new(self.workspaces, self.private_paths)?);
        let (catalog, generation) = (data.catalog()?, data.begin()?);
        for directory in catalog.workspaces().await? {
            if let Err(error) = workspaces.add(&directory) {
                tracing::warn!("leaving out a stored workspace: {error}");
            }
        }
        let pool_context = PoolContext {
            settings: self.settings.clone(),
            notices: broadcast::Sender::new(ANNOUNCEMENTS),
            suspended: Default::default(),
        };
        let context = Arc::new(Context {
            settings: self.settings.into(),
            rules: self.rules,
            data,
            generation,
            catalog,
            pool: Pool::new(
                self.agents,
                self.channels.unwrap_or_else(|| Arc::new(ChildProcesses::new())),
                pool_context,
            ),
            files: self.files.unwrap_or_else(|| Arc::new(LocalFiles::new(workspaces.clone()))),
            workspaces,
            hooks: self.hooks,
            registry: Default::default(),
            tails: Default::default(),
            counters: Default::default(),
            audit_hook: self.audit_hook,
            created: broadcast::Sender::new(ANNOUNCEMENTS),
            changes: broadcast::Sender::new(ANNOUNCEMENTS),
            unsynced: Default::default(),
            sync_wanted: Default::default(),
            syncing: Default::default(),
            resting: Default::default(),
            closing: Default::default(),
        });
        if context.catalog.needs_rebuild().await {
            storage::rebuild_catalog(&context).await;
            context.catalog.finish_rebuild().await;
        }
        let resume_agents = context.pool.adopt().await;
        storage::recover(&context).await;
        resume_agents();
        housekeeping::start(&context);
        if context.settings.preheat {
            let (pool, key) = (context.pool.clone(), create::place_key(&context, &Caller::owner(), None, None)?);
            tokio::spawn(async move {
                match pool.lease(&key, Purpose::Preheat).await {
                    Ok(_) | Err(Error::ShuttingDown) => {}
                    Err(error) => tracing::warn!("{error}"),
                }
            });
        }
        Ok(Bridge(context))
    }
}
