//! An agent outside any session.

use super::Bridge;
use crate::agent::instance::{Call, Key, Lease, Purpose};
use crate::agent::presets::AgentSpec;
use crate::agent::{AgentNotice, Hello, Peer};
use crate::session::options::answer_for_clients;
use crate::session::{check_forwarded, forwarding_needs};
use crate::{Action, AgentStatus, Caller, Result, Session};
use acpd_wire::Json;
use acpd_wire::extension::SandboxStatus;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::broadcast;

/// The process that serves, or would serve, one caller in one directory.
#[derive(Clone)]
pub struct Agent {
    pub(super) bridge: Bridge,
    pub(super) caller: Caller,
    pub(super) key: Key,
}

impl Bridge {
    /// The default one first.
    pub fn agents(&self) -> &[AgentSpec] {
        &self.resources().pool.specs
    }

    /// In the order of [`agents`](Self::agents).
    pub fn agent_statuses(&self) -> Vec<AgentStatus> {
        let (pool, instances) = (&self.resources().pool, self.resources().pool.instances());
        let status = |spec: &AgentSpec| AgentStatus {
            name: spec.name.clone(),
            processes: instances.iter().filter(|instance| instance.spec.name == spec.name).count(),
            failure: pool.last_failure(&spec.name).map(|failure| failure.to_string()),
            notes: spec.startup_notes(),
            is_spare: spec.is_spare,
        };
        pool.specs.iter().map(status).collect()
    }

    /// Whether sessions can be confined here, and whether they all are.
    pub async fn sandbox_status(&self, caller: &Caller) -> Result<SandboxStatus> {
        self.authorize(caller, Action::Watch)?;
        let failure = self.resources().pool.sandboxes.check().await.err().map(|error| error.to_string());
        Ok(SandboxStatus { imposed: self.resources().settings.sandbox.enabled, failure })
    }

    /// By default the first agent, in the first workspace. Starts nothing.
    pub fn agent(&self, caller: &Caller, name: Option<&str>) -> Result<Agent> {
        self.agent_in(caller, name, self.workspaces().into_iter().next().unwrap_or_default())
    }

    /// The session's agent, in the session's directory. Starts nothing.
    pub fn agent_of(&self, caller: &Caller, session: &Session) -> Result<Agent> {
        let mut agent = self.agent_in(caller, Some(session.agent()), session.cwd().into())?;
        // An unconfined process there could run what the confined one has written.
        if session.summary().sandbox {
            agent.key = Key { owner: agent.key.owner, ..session.driver().key() };
        }
        Ok(agent)
    }

    /// `cwd` is canonical already, so this does not touch the disk.
    fn agent_in(&self, caller: &Caller, name: Option<&str>, cwd: PathBuf) -> Result<Agent> {
        self.authorize(caller, Action::Watch)?;
        let agent = self.resources().pool.spec(name)?.name.clone();
        if self.resources().workspaces.root_of(&cwd).is_none() {
            return Err(crate::Error::OutsideWorkspace { path: cwd, roots: self.workspaces() });
        }
        let key = self.resources().pool.key(agent, cwd, caller.person.name.clone());
        Ok(Agent { bridge: self.clone(), caller: caller.clone(), key })
    }

    /// The notifications of all agents that name no session. [`Agent::is_for_me`] picks one agent's.
    pub fn watch_agents(&self) -> broadcast::Receiver<AgentNotice> {
        self.resources().pool.context.notices.subscribe()
    }
}

impl Agent {
    /// The same agent in another directory under a workspace. `None` changes nothing.
    pub async fn in_dir(mut self, cwd: Option<PathBuf>) -> Result<Agent> {
        if let Some(cwd) = cwd {
            let cwd = self.bridge.resolve_dir(&cwd).await?;
            self.key = self.bridge.resources().pool.key(self.key.agent, cwd, self.key.owner);
        }
        Ok(self)
    }

    /// As in its [`AgentSpec`].
    pub fn name(&self) -> &str {
        &self.key.agent
    }

    /// The directory that it runs in, in canonical form.
    pub fn cwd(&self) -> &Path {
        self.key.sandbox.as_ref().map_or(&self.key.cwd, |confinement| confinement.cwd())
    }

    fn running(&self) -> Option<Lease> {
        self.bridge.resources().pool.running(&self.key, Purpose::Call)
    }

    /// Whether a process is up, or coming up.
    pub fn is_running(&self) -> bool {
        self.running().is_some()
    }

    /// What it said when it last started, if it has.
    pub fn last_hello(&self) -> Option<Arc<Hello>> {
        let pool = &self.bridge.resources().pool;
        pool.last_hello(self.name()).or_else(|| {
            pool.instances()
                .iter()
                .filter(|instance| instance.spec.name == self.name())
                .find_map(|instance| instance.hello())
        })
    }

    /// Starts it unless it is running, and waits until it is ready.
    pub async fn preheat(&self) -> Result<Arc<Hello>> {
        self.bridge.authorize(&self.caller, Action::Create)?;
        self.start().await
    }

    /// What it said when it last started. If it never has, it is started to find out, for any caller.
    pub async fn hello(&self) -> Result<Arc<Hello>> {
        match self.last_hello() {
            Some(hello) => Ok(hello),
            None => self.start().await,
        }
    }

    async fn start(&self) -> Result<Arc<Hello>> {
        self.bridge.resources().pool.lease(&self.key, Purpose::Preheat).await.map(|(_, hello)| hello)
    }

    /// Calls it, starting it if need be. `action` is the right that the call takes.
    pub async fn call(&self, action: Action, method: &str, params: impl Into<Json>, timeout: Duration) -> Result<Json> {
        self.call_as(action, Call::new(method, params, timeout)).await
    }

    /// Passes on a client's request that acpd does not know. Dropping the future cancels it in the agent.
    pub async fn forward(&self, method: &str, params: Json, peer: Option<Arc<dyn Peer>>) -> Result<Json> {
        check_forwarded(self.bridge.resources(), &params.fields()).await?;
        let call = Call { peer, ..Call::new(method, params, None) };
        self.call_as(forwarding_needs(method)?, call).await.map(answer_for_clients)
    }

    async fn call_as(&self, action: Action, call: Call<'_>) -> Result<Json> {
        self.bridge.authorize(&self.caller, action)?;
        let pool = &self.bridge.resources().pool;
        let sign_in = (action == Action::SignInAgent).then(|| (call.method, call.params.clone()));
        // A sign-in must reach the agent's own files, of which a sandbox has only copies.
        let key = Key { sandbox: self.key.sandbox.clone().filter(|_| sign_in.is_none()), ..self.key.clone() };
        let (lease, _) = pool.lease(&key, Purpose::Call).await?;
        let result = lease.call(call).await?;
        if let Some((method, params)) = sign_in {
            pool.sign_ins.note(&lease, method, params);
        }
        Ok(result)
    }

    /// Passes on a client's notification, if the agent is running.
    pub fn notify(&self, method: &str, params: Json) -> Result<()> {
        self.bridge.authorize(&self.caller, forwarding_needs(method)?)?;
        self.running().map_or(Ok(()), |lease| lease.notify(method, params))
    }

    /// Whether a notice came from this agent, in a process of this caller's.
    pub fn is_for_me(&self, notice: &AgentNotice) -> bool {
        notice.agent == self.key.agent && notice.owner == self.key.owner
    }

    /// What it last said of its sign-in and quota.
    pub fn account_notices(&self) -> Vec<AgentNotice> {
        let instances = self.bridge.resources().pool.instances();
        let notices = instances.iter().map(|instance| instance.account_notices());
        notices
            .into_iter()
            .find(|notices| notices.first().is_some_and(|notice| self.is_for_me(notice)))
            .unwrap_or_default()
    }

    /// Its sessions in this directory that are in memory.
    pub fn live_sessions(&self) -> Vec<Session> {
        self.bridge
            .live_sessions(&self.caller)
            .into_iter()
            .filter(|session| session.agent() == self.name() && session.cwd() == self.cwd())
            .collect()
    }
}
