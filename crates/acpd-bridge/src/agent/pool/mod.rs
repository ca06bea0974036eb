//! The agent processes of a bridge: which one serves whom, how many there may be, and when to try again.

mod sign_ins;

use super::Hello;
use super::channel::{Channel, ChannelFactory, Stop};
use super::environments::{Environments, GivenEnvironments, InEnvironments};
use super::instance::{Instance, Key, Lease, Note, PoolContext, Purpose, supervise};
use super::presets::AgentSpec;
use super::sandbox::{Confinement, Sandboxes};
use crate::{Error, Gates, Limit, Result};
use acpd_process::descriptors::Exhausted;
use acpd_process::sandbox::Sandbox;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

/// This many failures in a row are retried at once; each further one doubles the pause, from the first of these up
/// to the second.
const FREE_RETRIES: u32 = 3;
const PAUSE: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(30));
/// A shorter pause is waited out; during a longer one callers are told the last cause.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// A failure this long after the last one starts the count again.
const FORGIVEN_AFTER: Duration = Duration::from_secs(5 * 60);
/// A program's directory may be on a mount that hangs.
const START_TIMEOUT: Duration = Duration::from_secs(10);
/// A start waits this long for a process that is stopping, before it stops an idle one too.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

struct Failures {
    count: u32,
    at: Instant,
    cause: Error,
}

#[derive(Default)]
struct State {
    /// A process stays here until nothing of it is left.
    instances: Vec<Arc<Instance>>,
    /// Each start that has been given room holds a clone, until its process is among the instances.
    starting: Arc<()>,
    failures: HashMap<(String, PathBuf), Failures>,
    hellos: HashMap<String, Arc<Hello>>,
    starts: u64,
    crashes: u64,
    closed: bool,
}

impl State {
    fn count_failure(&mut self, place: (String, PathBuf), cause: &Error) {
        self.crashes += 1;
        self.failures.retain(|_, failures| failures.at.elapsed() < FORGIVEN_AFTER);
        let count = self.failures.get(&place).map_or(0, |failures| failures.count) + 1;
        self.failures.insert(place, Failures { count, at: Instant::now(), cause: cause.clone() });
    }
}

pub(crate) struct Pool {
    pub specs: Vec<AgentSpec>,
    pub channels: Arc<dyn ChannelFactory>,
    pub context: Arc<PoolContext>,
    pub environments: Arc<GivenEnvironments>,
    pub sandboxes: Sandboxes,
    pub sign_ins: sign_ins::SignIns,
    state: Mutex<State>,
    /// One start at a time passes for each agent and directory, so that two callers who could share a process do.
    gates: Gates,
    room_freed: Notify,
    supervisors: TaskTracker,
}

impl Pool {
    pub fn new(
        specs: Vec<AgentSpec>,
        channels: Arc<dyn ChannelFactory>,
        environments: Environments,
        sandboxes: PathBuf,
        context: PoolContext,
    ) -> Arc<Self> {
        let environments = Arc::new(GivenEnvironments::new(environments, context.workspaces.clone()));
        Arc::new(Pool {
            specs,
            sandboxes: Sandboxes::new(
                context.settings.clone(),
                context.workspaces.clone(),
                sandboxes,
                channels.confines(),
            ),
            channels: Arc::new(InEnvironments(channels, environments.clone())),
            environments,
            context: context.into(),
            sign_ins: Default::default(),
            state: Mutex::default(),
            gates: Gates::default(),
            room_freed: Notify::new(),
            supervisors: TaskTracker::new(),
        })
    }

    /// The named agent, or the default one.
    pub fn spec(&self, name: Option<&str>) -> Result<&AgentSpec> {
        self.specs.iter().find(|spec| name.is_none_or(|name| spec.name == name)).ok_or_else(|| Error::UnknownAgent {
            name: name.unwrap_or_default().into(),
            known: self.specs.iter().map(|spec| spec.name.clone()).collect(),
        })
    }

    /// Names the processes that take a person's calls outside any session, and their unconfined sessions.
    pub fn key(&self, agent: String, cwd: PathBuf, owner: Option<String>) -> Key {
        let sandbox = self.context.settings.sandbox.enabled.then(|| {
            let whose = Sha256::digest(acpd_wire::Json::of(&(&agent, &cwd, &owner)).text());
            Confinement { id: format!("{whose:.32x}"), directories: vec![cwd.clone()], worktree: None }
        });
        Key { agent, cwd, owner, sandbox }
    }

    /// The sandbox for the commands that go with a key's agent.
    pub async fn sandbox(&self, key: &Key, confinement: &Confinement) -> Result<Sandbox> {
        self.sandboxes.for_command(confinement, self.spec(Some(&key.agent))?, self.environments.around(&key.cwd)).await
    }

    /// Stops the processes in a sandbox once nobody uses them, and then removes its files.
    pub async fn end_sandbox(&self, id: &str) {
        for instance in self.instances().iter().filter(|it| it.key().sandbox.is_some_and(|it| it.id == id)) {
            instance.retire(Some(self.context.settings.restart_grace));
            instance.gone().await;
        }
        if !self.context.suspended.is_cancelled() {
            self.sandboxes.remove(id).await;
        }
    }

    pub fn instances(&self) -> Vec<Arc<Instance>> {
        self.state.lock().instances.clone()
    }

    pub async fn look_for_jobs(&self) {
        futures_util::future::join_all(self.instances().iter().map(|instance| instance.look_for_jobs())).await;
    }

    /// What the agent said when it last started.
    pub fn last_hello(&self, agent: &str) -> Option<Arc<Hello>> {
        self.state.lock().hellos.get(agent).cloned()
    }

    /// Why the agent last failed, unless it has worked since.
    pub fn last_failure(&self, agent: &str) -> Option<Error> {
        let state = self.state.lock();
        let failures = state.failures.iter().filter(|((name, _), _)| name == agent).map(|(_, failures)| failures);
        failures.max_by_key(|failures| failures.at).map(|failures| failures.cause.clone())
    }

    /// How many processes have been started, and how many have failed.
    pub fn counts(&self) -> (u64, u64) {
        let state = self.state.lock();
        (state.starts, state.crashes)
    }

    /// The agent has finished a turn, so it is in no crash loop.
    pub fn forgive(&self, agent: &str, cwd: &std::path::Path) {
        self.state.lock().failures.retain(|key, _| (key.0.as_str(), key.1.as_path()) != (agent, cwd));
    }

    /// A process that is running already; it may still be starting.
    pub fn running(&self, key: &Key, purpose: Purpose) -> Option<Lease> {
        self.instances().iter().find_map(|instance| instance.lease_for(key, purpose))
    }

    /// A process that has answered `initialize`, started if need be. Cancel safe only in that it leaks nothing.
    pub async fn lease(self: &Arc<Self>, key: &Key, purpose: Purpose) -> Result<(Lease, Arc<Hello>)> {
        let lease = match self.running(key, purpose) {
            Some(lease) => lease,
            None => self.start(key, purpose).await?,
        };
        let hello = lease.ready().await?;
        self.state.lock().hellos.insert(key.agent.clone(), hello.clone());
        // A process that is only preheated may go to another person.
        if purpose != Purpose::Preheat {
            self.sign_ins.repeat_to(&lease, self.context.settings.initialize_timeout).await;
        }
        Ok((lease, hello))
    }

    async fn start(self: &Arc<Self>, key: &Key, purpose: Purpose) -> Result<Lease> {
        let spec = self.spec(Some(&key.agent))?;
        self.pause_after_failures(key).await?;
        // A preset may read the agent's settings in the workspace.
        let (preset, cwd) = (spec.clone(), key.cwd.clone());
        let environment = self.environments.around(&cwd);
        let fingerprint = environment.as_ref().map(|environment| environment.fingerprint());
        let launch = match &key.sandbox {
            Some(confinement) => self.sandboxes.for_agent(confinement, spec, environment).await?,
            None => {
                let launch = move || environment.map_or_else(|| preset.launch(&cwd), |it| it.launch(&preset, &cwd));
                self.context.workspaces.off_thread(&key.cwd, launch).await?
            }
        };
        let sandbox = key.sandbox.as_ref().map_or("", |confinement| &confinement.id);
        let _gate = self.gates.enter(format!("{} {} {sandbox}", key.agent, key.cwd.display())).await;
        if let Some(lease) = self.running(key, purpose) {
            return Ok(lease);
        }
        let _first = self.await_first_start(spec).await;
        let _room = self.make_room().await?;
        let opened = tokio::time::timeout(START_TIMEOUT, self.channels.open(launch)).await;
        let opened = opened.map_err(|_| Error::WorkspaceTimeout { path: key.cwd.clone(), after: START_TIMEOUT })?;
        let channel = opened.map_err(|error| match (error.downcast::<Exhausted>(), spec.known()) {
            (Ok(exhausted), _) => exhausted.into(),
            (Err(error), Some(known)) if error.kind() == std::io::ErrorKind::NotFound => {
                Error::AgentUnavailable(format!("{error}. To install it: npm install -g {}", known.package()))
            }
            (Err(error), _) => Error::AgentUnavailable(error.to_string()),
        })?;
        self.state.lock().starts += 1;
        let (instance, run) = self.enlist(channel, spec.clone(), key.clone(), None, fingerprint);
        let lease = instance.lease_for(key, purpose);
        // An editor may have opened the directory during the start.
        self.retire_outdated();
        self.supervisors.spawn(run);
        lease.ok_or(Error::ShuttingDown)
    }

    /// Retires each process whose directory has been given another environment since it started.
    pub fn retire_outdated(&self) {
        for instance in self.instances() {
            let given = self.environments.around(&instance.key().cwd);
            if given.is_some_and(|given| instance.environment.get() != Some(&given.fingerprint())) {
                instance.retire(None);
            }
        }
    }

    /// For an agent whose first process must start alone, waits until one is up or none is starting. Hold the result
    /// until the new process is among the instances.
    async fn await_first_start(&self, spec: &AgentSpec) -> Option<OwnedMutexGuard<()>> {
        let known = spec.known().filter(|known| known.first_starts_alone() && self.last_hello(&spec.name).is_none())?;
        let gate = self.gates.enter(known.name().into()).await;
        for other in self.instances().iter().filter(|other| other.spec.known() == Some(known)) {
            if other.ready().await.is_ok() {
                break;
            }
        }
        Some(gate)
    }

    async fn pause_after_failures(&self, key: &Key) -> Result<()> {
        let paused = self.state.lock().failures.get(&(key.agent.clone(), key.cwd.clone())).and_then(|failures| {
            let doublings = failures.count.checked_sub(FREE_RETRIES + 1)?;
            Some((
                failures.at + (PAUSE.0 * 2u32.pow(doublings.min(16))).min(PAUSE.1),
                failures.count,
                failures.cause.to_string(),
            ))
        });
        let Some((until, count, cause)) = paused else { return Ok(()) };
        let left = until - Instant::now();
        if left > LONGEST_WAIT {
            let seconds = left.as_secs() + 1;
            return Err(Error::AgentUnavailable(format!(
                "The agent has failed {count} times in a row; try again in {seconds} s. {cause}"
            )));
        }
        tokio::time::sleep_until(until).await;
        Ok(())
    }

    /// Waits until one more process fits, and stops the longest idle one if need be. It holds no lock meanwhile, so
    /// a process that is slow to exit delays no other start.
    async fn make_room(&self) -> Result<Arc<()>> {
        let (max, began) = (self.context.settings.agent_limit(), Instant::now());
        let mut has_lost_patience = false;
        loop {
            let freed = self.room_freed.notified();
            let instances = {
                let state = self.state.lock();
                if state.closed {
                    return Err(Error::ShuttingDown);
                }
                if state.instances.len() + Arc::strong_count(&state.starting) <= max {
                    return Ok(state.starting.clone());
                }
                state.instances.clone()
            };
            let (leaving, staying): (Vec<_>, Vec<_>) = instances.iter().partition(|instance| instance.is_doomed());
            let loses_patience = !has_lost_patience && began.elapsed() >= EXIT_PATIENCE;
            has_lost_patience |= loses_patience;
            if leaving.is_empty() || loses_patience {
                self.look_for_jobs().await;
                let idle = staying.into_iter().filter_map(|instance| Some((instance.idle_since()?, instance)));
                match idle.min_by_key(|(since, instance)| (instance.would_forget(), *since)) {
                    Some((_, idle)) => idle.retire(Some(self.context.settings.restart_grace)),
                    None if leaving.is_empty() => {
                        return Err(Limit::Agents.set_by(self.context.settings.names.max_agents, max));
                    }
                    None => {}
                }
            }
            let _ = tokio::time::timeout(EXIT_PATIENCE, freed).await;
        }
    }

    /// Adds a process to the pool. It is not read until the future runs.
    fn enlist(
        self: &Arc<Self>,
        channel: Channel,
        spec: AgentSpec,
        key: Key,
        hello: Option<acpd_wire::Object>,
        environment: Option<String>,
    ) -> (Arc<Instance>, impl Future<Output = ()> + use<>) {
        let (pool, place) = (self.clone(), (key.agent.clone(), key.cwd.clone()));
        let failed = move |cause: &Error| pool.state.lock().count_failure(place, cause);
        let (instance, run) = supervise(channel, spec, key, hello, self.context.clone(), failed);
        if let Some(fingerprint) = environment {
            let _ = instance.environment.set(fingerprint);
        }
        let mut state = self.state.lock();
        state.instances.push(instance.clone());
        if state.closed {
            instance.stop(Stop::Immediate, None);
        }
        let (pool, this) = (self.clone(), instance.clone());
        let run = async move {
            run.await;
            pool.state.lock().instances.retain(|other| !Arc::ptr_eq(other, &this));
            pool.room_freed.notify_waiters();
        };
        (instance, run)
    }

    /// Takes over what an earlier daemon left running. Call the closure once their sessions are bound to them.
    pub async fn adopt(self: &Arc<Self>) -> impl FnOnce() + use<> {
        let mut runs = Vec::new();
        for channel in self.channels.adopt().await {
            let note = channel.note.as_deref().and_then(|note| serde_json::from_str::<Note>(note).ok());
            match note.and_then(|note| Some((self.spec(Some(&note.key.agent)).ok()?.clone(), note))) {
                Some((spec, Note { key, hello, retiring, environment })) => {
                    let is_loose = self.context.settings.sandbox.enabled && key.sandbox.is_none();
                    let (instance, run) = self.enlist(channel, spec, key, Some(hello), environment);
                    if is_loose {
                        instance.stop(Stop::Graceful, Some("it ran outside a sandbox, which is now required".into()));
                    }
                    retiring
                        .into_iter()
                        .for_each(|stuck| instance.retire(stuck.then_some(self.context.settings.restart_grace)));
                    runs.push(run);
                }
                None => {
                    tracing::warn!("stopping an agent that had not finished starting, or is no longer configured");
                    channel.control.stop(Stop::Immediate);
                    self.supervisors.spawn(async move { channel.control.gone().await });
                }
            }
        }
        let supervisors = self.supervisors.clone();
        move || runs.into_iter().for_each(|run| drop(supervisors.spawn(run)))
    }

    /// Starts nothing more, and waits until every process is gone or, if `how` is `None`, abandoned.
    pub async fn close(&self, how: Option<Stop>) {
        self.state.lock().closed = true;
        match how {
            Some(how) => self.instances().iter().for_each(|instance| instance.stop(how, None)),
            None => self.context.suspended.cancel(),
        }
        self.supervisors.close();
        self.supervisors.wait().await;
    }
}
