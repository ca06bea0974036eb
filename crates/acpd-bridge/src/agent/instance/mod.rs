//! One running agent, and the sessions that share it.
//!
//! Invariant: no lock of an instance is held while a [`Listener`] is called, since listeners call back.

mod calls;
mod courtesy;
mod outbox;
mod routing;
mod supervisor;

pub(crate) use calls::Call;
pub(crate) use routing::{Heard, Line, Listener, turn_request_id};
pub(crate) use supervisor::supervise;

use super::channel::{Channel, Control, Once, Stop};
use super::presets::AgentSpec;
use super::sandbox::Confinement;
use super::{AgentNotice, Hello};
use crate::clock::now_ms;
use crate::tasks::Tasks;
use crate::workspace::Workspaces;
use crate::{Error, Result, Settings};
use acpd_process::sandbox::{Host, Refusal};
use acpd_wire::{Message, method};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::{Notify, broadcast, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// A preheated process waits this long for its first session.
const PREHEATED_IDLE: Duration = Duration::from_secs(30 * 60);

/// The sessions that may share a process.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Key {
    pub agent: String,
    pub cwd: PathBuf,
    pub owner: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Confinement>,
}

/// What a later daemon needs to adopt an instance.
#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    pub key: Key,
    pub hello: acpd_wire::Object,
    /// It takes no new work; `Some(true)` if it must also end by a deadline.
    #[serde(default)]
    pub retiring: Option<bool>,
    /// The fingerprint of the editor's environment that it was started with.
    #[serde(default)]
    pub environment: Option<String>,
}

/// What all instances of a bridge share.
pub(crate) struct PoolContext {
    pub settings: Arc<Settings>,
    pub workspaces: Arc<Workspaces>,
    pub tasks: Tasks,
    pub notices: broadcast::Sender<AgentNotice>,
    /// The bridge is leaving its agents to a later one.
    pub suspended: CancellationToken,
    /// By this an agent that floods learns that another one is talking.
    pub short_reads: AtomicU64,
}

pub(crate) struct Instance {
    /// The channel's id.
    pub id: String,
    pub spec: AgentSpec,
    /// The fingerprint of the editor's environment that it was started with, if any.
    pub environment: OnceLock<String>,
    context: Arc<PoolContext>,
    /// Taken on suspension, which abandons the process.
    control: Mutex<Option<Arc<dyn Control>>>,
    outbox: outbox::Outbox,
    /// How much of the agent's output has been handed on.
    heard: AtomicU64,
    /// Its output is not being read, because a log cannot be written.
    paused: AtomicBool,
    state: Mutex<State>,
    /// The state changed in a way that may move a deadline.
    changed: Notify,
    hello: watch::Sender<Option<Result<Arc<Hello>>>>,
    gone: CancellationToken,
}

struct State {
    key: Key,
    /// Someone has used it, so it belongs to `key.owner`.
    claimed: bool,
    /// It has had a session.
    used: bool,
    /// It has been wanted for more than an errand, so a session is likely to come.
    expects_session: bool,
    life: Life,
    leases: usize,
    idle_since: Instant,
    calls: calls::Calls,
    routes: HashMap<String, Arc<dyn Listener>>,
    early: routing::Early,
    /// The latest of each notification that describes the account.
    account: Vec<AgentNotice>,
}

#[derive(Clone)]
enum Life {
    Serving,
    /// Takes no new session or turn, and stops when its last session has left, or at the deadline.
    Retiring {
        deadline: Option<Instant>,
    },
    /// `why` is set if this is the agent's fault.
    Stopping {
        why: Option<String>,
    },
    Ended(Error),
}

impl Instance {
    fn new(channel: &Channel, spec: AgentSpec, key: Key, context: Arc<PoolContext>) -> Self {
        let adopted = channel.note.is_some();
        Instance {
            id: channel.id.clone(),
            spec,
            environment: OnceLock::new(),
            context,
            control: Some(channel.control.clone()).into(),
            outbox: Default::default(),
            heard: AtomicU64::new(channel.output.start()),
            paused: false.into(),
            state: Mutex::new(State {
                key,
                claimed: adopted,
                used: adopted,
                expects_session: false,
                life: Life::Serving,
                leases: 0,
                idle_since: Instant::now(),
                calls: calls::Calls::new(),
                routes: HashMap::new(),
                early: routing::Early::default(),
                account: Vec::new(),
            }),
            changed: Notify::new(),
            hello: watch::Sender::new(None),
            gone: CancellationToken::new(),
        }
    }

    pub fn key(&self) -> Key {
        self.state.lock().key.clone()
    }

    pub fn heard(&self) -> u64 {
        self.heard.load(Relaxed)
    }

    pub fn is_paused(&self) -> bool {
        self.paused.load(Relaxed)
    }

    /// Fails while a log that cannot be written keeps the agent from being read, since no answer could come.
    pub fn check_is_read(&self) -> Result<()> {
        let listeners = if self.is_paused() { self.listeners() } else { Vec::new() };
        listeners.iter().find_map(|listener| listener.storage_failure()).map_or(Ok(()), Err)
    }

    pub fn account_notices(&self) -> Vec<AgentNotice> {
        self.state.lock().account.clone()
    }

    /// Waits until the agent has answered `initialize`.
    pub async fn ready(&self) -> Result<Arc<Hello>> {
        let mut hello = self.hello.subscribe();
        let outcome = hello.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or(Err(Error::ShuttingDown))
    }

    pub fn hello(&self) -> Option<Arc<Hello>> {
        self.hello.borrow().clone()?.ok()
    }

    fn save_note(&self) {
        let retiring = match self.state.lock().life {
            Life::Retiring { deadline } => Some(deadline.is_some()),
            _ => None,
        };
        if let (Some(hello), Some(control)) = (self.hello(), self.control.lock().clone()) {
            let note = Note {
                key: self.key(),
                hello: hello.result.clone(),
                retiring,
                environment: self.environment.get().cloned(),
            };
            control.set_note(acpd_wire::Json::of(&note).to_string());
        }
    }

    /// Queues a message. If the agent is gone, whoever waits for an answer learns that from the supervisor.
    pub fn send(&self, message: &Message, once: Option<Once>) {
        let line = message.to_line();
        let is_prompt = matches!(message, Message::Request { method, .. } if method == method::PROMPT);
        if self.outbox.push(line.into(), once, is_prompt).is_err() {
            self.stop(Stop::Immediate, Some("it does not read what is sent to it".into()));
        }
    }

    /// Lets its sandbox reach these hosts too.
    pub fn allow(&self, hosts: Vec<Host>) {
        if let Some(control) = self.control.lock().clone().filter(|_| !hosts.is_empty()) {
            control.allow(hosts);
        }
    }

    /// The hosts that its sandbox has refused so far.
    pub fn refusals(&self) -> Option<watch::Receiver<Vec<Refusal>>> {
        self.control.lock().as_ref().map(|control| control.refusals())
    }

    /// Frees a session in the agent, if the agent has a way to.
    pub fn close_session(&self, agent_session_id: &str) {
        if let Some(close) = self.hello().and_then(|hello| hello.close_method()) {
            self.tell(close, json!({"sessionId": agent_session_id}).into());
        }
    }

    /// Takes a lease for `key`, if this process may serve it. `alone` asks for one that no session has used.
    pub fn lease_for(self: &Arc<Self>, key: &Key, purpose: Purpose) -> Option<Lease> {
        let mut state = self.state.lock();
        let fits = matches!(state.life, Life::Serving)
            && (&state.key.agent, &state.key.cwd, &state.key.sandbox) == (&key.agent, &key.cwd, &key.sandbox)
            && (!state.claimed || state.key.owner == key.owner || purpose == Purpose::Preheat)
            && !(state.used && purpose == Purpose::Session { alone: true });
        if !fits {
            return None;
        }
        state.leases += 1;
        state.expects_session |= purpose != Purpose::Errand;
        state.used |= matches!(purpose, Purpose::Session { .. });
        if !state.claimed && purpose != Purpose::Preheat {
            (state.claimed, state.key.owner) = (true, key.owner.clone());
            drop(state);
            self.save_note();
        }
        Some(Lease(self.clone()))
    }

    pub fn lease(self: &Arc<Self>) -> Lease {
        self.state.lock().leases += 1;
        Lease(self.clone())
    }

    pub fn is_serving(&self) -> bool {
        matches!(self.state.lock().life, Life::Serving)
    }

    /// Whether its end is near: it is stopping, or must stop by a deadline.
    pub fn is_doomed(&self) -> bool {
        !matches!(self.state.lock().life, Life::Serving | Life::Retiring { deadline: None })
    }

    /// Resolves once no process of its tree is left.
    pub async fn gone(&self) {
        self.gone.cancelled().await;
    }

    fn listeners(&self) -> Vec<Arc<dyn Listener>> {
        // A session has a route for each of its subagents too.
        let (state, mut seen) = (self.state.lock(), HashSet::new());
        state.routes.values().filter(|listener| seen.insert(Arc::as_ptr(listener).addr())).cloned().collect()
    }

    /// Tells its sessions of the jobs in its process tree. Call it before a session or the process is taken for idle.
    pub async fn look_for_jobs(&self) {
        let is_worth_it = self.listeners().iter().any(|listener| listener.may_have_jobs());
        let Some(control) = self.control.lock().clone().filter(|_| is_worth_it) else { return };
        let (looked_at, ages) = (now_ms(), control.jobs().await);
        let began: Vec<_> = ages.iter().map(|age| now_ms().saturating_sub(age.as_millis() as u64)).collect();
        self.listeners().into_iter().for_each(|listener| listener.jobs_seen(&self.id, &began, looked_at));
    }

    /// Since when it has been idle, if nobody would notice its stop.
    pub fn idle_since(&self) -> Option<Instant> {
        let listeners = self.listeners();
        let since = listeners.iter().map(|listener| listener.idle_since()).collect::<Option<Vec<_>>>()?;
        let state = self.state.lock();
        (state.leases <= listeners.len())
            .then(|| since.into_iter().map(Instant::from_std).fold(state.idle_since, Instant::max))
    }

    pub fn would_forget(&self) -> bool {
        self.listeners().iter().any(|listener| listener.would_forget())
    }

    /// Takes no more sessions, and stops after the last has left, or after `grace`.
    pub fn retire(&self, grace: Option<Duration>) {
        let mut state = self.state.lock();
        if let Life::Serving | Life::Retiring { deadline: None } = state.life {
            state.life = Life::Retiring { deadline: grace.map(|grace| Instant::now() + grace) };
            self.changed.notify_one();
            drop(state);
            self.save_note();
        }
    }

    /// Retires it for what it did in one session. If it is `stuck` there, its other turns have only a while to end.
    pub fn retire_for_a_session(self: &Arc<Self>, stuck: bool) {
        self.retire(stuck.then_some(self.context.settings.restart_grace));
        if stuck {
            self.probe();
        }
    }

    /// `why` says what the agent did wrong, if that is the reason.
    pub fn stop(&self, how: Stop, why: Option<String>) {
        let mut state = self.state.lock();
        if let Life::Serving | Life::Retiring { .. } = state.life {
            state.life = Life::Stopping { why };
            self.changed.notify_one();
        }
        drop(state);
        if let Some(control) = self.control.lock().clone() {
            control.stop(how);
        }
    }

    /// Kills the process if it is frozen, so that nobody waits out a grace period for nothing. Any answer will do,
    /// an error too.
    fn probe(self: &Arc<Self>) {
        let (this, heard) = (self.clone(), self.heard());
        self.context.tasks.spawn(async move {
            let call = Call::new("_acpd/ping", json!({}), this.context.settings.cancel_grace / 2);
            let silent = matches!(this.call(call).await, Err(Error::AgentTimeout { .. })) && this.heard() == heard;
            if silent && !this.is_paused() && !this.listeners().iter().any(|listener| listener.waits_for_a_person()) {
                this.stop(Stop::Immediate, Some("it had stopped responding".into()));
            }
        });
    }

    /// Replaces a process that has failed to make or restore a session, if only a fresh one could succeed.
    pub fn after_failed_setup(self: &Arc<Self>, error: Error) -> Error {
        match &error {
            Error::AgentTimeout { .. } => self.probe(),
            // Agents read their sign-in once, so only a fresh process sees a mended one.
            Error::Agent(error) if super::presets::waking::is_sign_in_failure(error) => self.retire(None),
            _ => {}
        }
        error
    }

    /// When to stop it, if nothing changes.
    fn stop_time(&self) -> Option<Instant> {
        let state = self.state.lock();
        match state.life {
            Life::Serving if state.leases > 0 => None,
            // No other session can use it, and its guards stand in the person's project.
            Life::Serving if state.used && state.key.sandbox.is_some() => Some(Instant::now()),
            Life::Serving if state.used || !state.expects_session => {
                state.idle_since.checked_add(self.context.settings.channel_idle_timeout)
            }
            Life::Serving => Some(state.idle_since + PREHEATED_IDLE),
            Life::Retiring { .. } if state.leases == 0 => Some(Instant::now()),
            Life::Retiring { deadline } => deadline,
            Life::Stopping { .. } | Life::Ended(_) => None,
        }
    }

    fn cancel_request(&self, id: &str) {
        self.send(&Message::notification(method::CANCEL_REQUEST, json!({"requestId": id})), None);
    }
}

/// Why a process is wanted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Only so that it is running; it stays free for anybody.
    Preheat,
    Call,
    /// One call that no session will follow.
    Errand,
    Session {
        alone: bool,
    },
}

/// Keeps an instance from stopping for idleness.
pub(crate) struct Lease(Arc<Instance>);

impl Deref for Lease {
    type Target = Arc<Instance>;

    fn deref(&self) -> &Arc<Instance> {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.leases -= 1;
        if state.leases == 0 {
            state.idle_since = Instant::now();
            self.0.changed.notify_one();
        }
    }
}
