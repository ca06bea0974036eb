//! A session in memory: its rules, its log and its agent. Every input takes one lock, runs the rules, commits
//! their draft and only then carries out their effects.

use super::ListChange;
use super::context::Context;
use super::machine::{Effect, Link, Machine, Now};
use super::registry::Slot;
use super::services::Services;
use super::state::{Change, Identity, State};
use crate::agent::Hello;
use crate::agent::instance::{Instance, Key, Lease, Line, Listener};
use crate::log::{Log, Recovered, Writer};
use crate::{Error, Result};
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::AbortHandle;
use tokio::time::Instant;

/// How often a commit that failed is tried again.
const STORAGE_RETRY: Duration = Duration::from_millis(500);

pub(crate) struct Resident {
    pub identity: Identity,
    pub context: Arc<Context>,
    pub log: Arc<Log>,
    pub(super) inner: Mutex<Inner>,
    /// Held while the session is being brought to an agent.
    pub(super) waking: tokio::sync::Mutex<()>,
    /// When it first came into the list, if that was while it has been in memory.
    pub(super) announced: std::sync::OnceLock<std::time::Instant>,
}

pub(super) struct Inner {
    pub machine: Machine,
    pub writer: Writer,
    pub binding: Option<Binding>,
    /// A process that may still hold the session, and must be gone before another restores it.
    pub previous: Option<Arc<Instance>>,
    /// The agent refused the last attempt to restore it.
    pub restore_refused: bool,
    pub services: Services,
    pub shells: super::shell::Shells,
    /// Where each reader is, by its key in [`Machine::present`].
    pub progress: std::collections::HashMap<u64, crate::log::Progress>,
    /// Calls to the agent that are under way; the session does not sleep under them.
    pub holds: usize,
    /// Resolves when the last change of mode or model is done.
    pub last_choice: Option<tokio::sync::oneshot::Receiver<()>>,
    /// Why the draft could not be written.
    pub storage_failure: Option<Error>,
    /// Its marker is in the data directory.
    pub marked_open: bool,
    pub deleted: bool,
    timer: Option<(Instant, AbortHandle)>,
}

/// The session's place in an agent process.
pub(super) struct Binding {
    pub lease: Lease,
    pub hello: Arc<Hello>,
    /// The agent's id for the session, then those of its subagents.
    pub routes: Vec<String>,
    pub _slot: Slot,
}

impl Resident {
    pub(super) fn new(context: Arc<Context>, writer: Writer, state: State, read: u64) -> Arc<Self> {
        let (identity, log) = (state.identity.clone(), writer.log().clone());
        log.set_ended(state.closed);
        let mut machine =
            Machine::new(state, log.head().last_id, read, context.settings.clone(), context.rules.clone(), Now::read());
        machine.generation = context.generation;
        let inner = Inner {
            machine,
            writer,
            binding: None,
            previous: None,
            shells: Default::default(),
            restore_refused: false,
            services: Services::default(),
            progress: Default::default(),
            holds: 0,
            last_choice: None,
            storage_failure: None,
            marked_open: false,
            deleted: false,
            timer: None,
        };
        Arc::new(Resident {
            identity,
            context,
            log,
            inner: inner.into(),
            waking: Default::default(),
            announced: Default::default(),
        })
    }

    /// Rebuilds a session from its log. Blocks.
    pub fn read(context: Arc<Context>, path: &Path) -> std::io::Result<Arc<Self>> {
        let (writer, Recovered::<State, Change> { checkpoint: mut state, changes, read }) =
            Writer::recover(path, context.tails.clone())?;
        changes.into_iter().for_each(|change| state.apply(change));
        Ok(Resident::new(context, writer, state, read))
    }

    pub fn key(&self) -> Key {
        Key { agent: self.identity.agent.clone(), cwd: self.identity.cwd.clone(), owner: self.identity.owner.clone() }
    }

    pub(super) fn peek<T>(&self, look: impl FnOnce(&Machine) -> T) -> T {
        look(&self.inner.lock().machine)
    }

    pub(super) fn step<T>(self: &Arc<Self>, input: impl FnOnce(&mut Machine) -> T) -> T {
        self.step_with(|inner| input(&mut inner.machine))
    }

    pub(super) fn step_with<T>(self: &Arc<Self>, input: impl FnOnce(&mut Inner) -> T) -> T {
        let inner = &mut *self.inner.lock();
        inner.machine.now = Now::read();
        let output = input(inner);
        // The next daemon owns the log now.
        if self.context.pool.context.suspended.is_cancelled() {
            return output;
        }
        let stored = self.commit(inner).is_ok();
        let effects = match (stored, std::mem::take(&mut inner.machine.urgent)) {
            (true, _) => std::mem::take(&mut inner.machine.effects),
            (false, true) => inner.machine.take_stopping_effects(),
            (false, false) => Vec::new(),
        };
        effects.into_iter().for_each(|effect| self.carry_out(inner, effect));
        if std::mem::take(&mut inner.machine.changed) {
            self.publish(inner);
        }
        let retry = (!stored).then(|| inner.machine.now.instant + STORAGE_RETRY);
        self.set_timer(inner, [inner.machine.next_alarm(), retry].into_iter().flatten().min());
        output
    }

    /// For a command that must not be reported as done while the log cannot be written.
    pub(super) fn try_step<T>(self: &Arc<Self>, input: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        self.step_with(|inner| self.commit(inner).and_then(|()| input(&mut inner.machine)))
    }

    pub(super) fn commit(&self, inner: &mut Inner) -> Result<()> {
        self.commit_with(inner, true)
    }

    /// `state_is_current` unless the draft holds a change that has not been applied, which a checkpoint would lose.
    pub(super) fn commit_with(&self, inner: &mut Inner, state_is_current: bool) -> Result<()> {
        let Inner { machine, writer, marked_open, deleted, .. } = inner;
        if machine.draft.is_empty() {
            inner.storage_failure = None;
            return Ok(());
        }
        let (started, before) = (std::time::Instant::now(), self.log.head());
        let ended = machine.state.closed || machine.shutting_down;
        let mut write = || {
            if !*marked_open && !*deleted {
                std::fs::write(self.context.data.open_marker(&self.identity.id), "")?;
                *marked_open = true;
            }
            writer.commit(&mut machine.draft, machine.read, state_is_current.then_some(&machine.state), ended)
        };
        if let Err(cause) = write() {
            if inner.storage_failure.is_none() {
                tracing::error!(
                    session = self.identity.id.as_str(),
                    "the session's log cannot be written, so it is paused: {cause}"
                );
            }
            return Err(inner
                .storage_failure
                .insert(Error::storage(format!("{cause}. Work goes on once there is room")))
                .clone());
        }
        inner.storage_failure = None;
        self.context.counters.lock().wrote(self.log.head().bytes - before.bytes, started.elapsed());
        if self.log.take_for_sync() {
            self.context.unsynced.lock().push(self.log.clone());
            self.context.sync_wanted.notify_one();
        }
        Ok(())
    }

    fn carry_out(self: &Arc<Self>, inner: &mut Inner, effect: Effect) {
        let instance = inner.binding.as_ref().map(|binding| &*binding.lease);
        match effect {
            Effect::Send(message, once) => {
                instance.into_iter().for_each(|instance| instance.send(&message, once.clone()))
            }
            Effect::Wake => {
                let this = self.clone();
                tokio::spawn(async move {
                    let woken = this.wake().await;
                    this.step(|machine| machine.wake_finished(woken.as_ref().err()));
                });
            }
            Effect::Unbind { close } => {
                inner.services.stop();
                let Some(binding) = inner.binding.take() else { return };
                binding.routes.iter().for_each(|route| binding.lease.unroute(route));
                if let Some(agent_id) = binding.routes.first().filter(|_| close) {
                    binding.lease.close_session(agent_id);
                }
                inner.previous = Some(Arc::clone(&binding.lease)).filter(|instance| !instance.is_serving());
            }
            Effect::Retire { stuck } => {
                let Some(instance) = instance else { return };
                instance.retire(stuck.then_some(self.context.settings.restart_grace));
                if stuck {
                    instance.probe();
                }
            }
            Effect::RouteSubagent(id) => {
                if let Some(binding) =
                    inner.binding.as_mut().filter(|binding| binding.lease.route(&id, self.clone()).is_some())
                {
                    binding.routes.push(id);
                }
            }
            Effect::Serve { id, method, params } => self.serve(inner, id, method, params),
            Effect::StopServing(id) => inner.services.abort(&id),
            Effect::AbortShells => inner.shells.abort(),
            Effect::Audit(record) => self.context.record(record),
            Effect::TurnEnded { outcome, prompt, failure, took } => {
                match failure {
                    Some(code) => tracing::warn!(session = self.identity.id.as_str(), prompt, code, "a turn failed"),
                    None => tracing::debug!(session = self.identity.id.as_str(), prompt, outcome, "a turn ended"),
                }
                self.context.counters.lock().turn_ended(outcome, took);
                inner.services.forget_peers(&inner.machine.state);
                if outcome == "completed" {
                    self.context.pool.forgive(&self.identity.agent, &self.identity.cwd);
                }
            }
        }
    }

    /// Brings the catalog and the watchers of the list up to date.
    pub(super) fn publish(&self, inner: &Inner) {
        if inner.deleted || inner.machine.state.unborn {
            return;
        }
        self.context.catalog.put_session(super::summary::row(&inner.machine.state, self.log.head().bytes));
        if self.context.changes.receiver_count() > 0 {
            let _ = self.context.changes.send(ListChange::Changed(Arc::new(super::summary::of(&inner.machine))));
        }
    }

    fn set_timer(self: &Arc<Self>, inner: &mut Inner, time: Option<Instant>) {
        if inner.timer.as_ref().map(|(set, _)| *set) == time {
            return;
        }
        let ring = |time| {
            let this = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep_until(time).await;
                this.step_with(|inner| {
                    inner.timer = None;
                    if inner.binding.as_ref().is_some_and(|binding| binding.lease.is_paused()) {
                        inner.machine.excuse_silence();
                    }
                    inner.machine.ring_alarms();
                });
            })
        };
        if let Some((_, earlier)) =
            std::mem::replace(&mut inner.timer, time.map(|time| (time, ring(time).abort_handle())))
        {
            earlier.abort();
        }
    }

    pub fn knows_request(&self, id: &str) -> bool {
        self.peek(|machine| {
            machine.state.ballots.iter().any(|ballot| ballot.id == id)
                || machine.state.settled.iter().any(|(settled, _)| settled == id)
        })
    }

    pub fn has_clients(&self) -> bool {
        self.peek(|machine| !machine.present.is_empty() || !machine.state.clients.is_empty())
    }

    /// Since when it has been awake with nothing to do, if it could sleep and wake unnoticed.
    pub fn sleepy_since(&self) -> Option<Instant> {
        self.inner.lock().sleepy_since()
    }

    /// Says whether it went to sleep.
    pub fn sleep(self: &Arc<Self>) -> bool {
        self.step_with(|inner| {
            let sleepy = inner.sleepy_since().is_some();
            if sleepy {
                inner.machine.fall_asleep();
            }
            sleepy
        })
    }

    /// Runs `input` if the session is still in the process `from`.
    fn step_from(self: &Arc<Self>, from: &str, input: impl FnOnce(&mut Machine)) {
        self.step_with(|inner| {
            if inner.binding.as_ref().is_some_and(|binding| binding.lease.id == from) {
                input(&mut inner.machine);
            }
        });
    }
}

impl Inner {
    fn sleepy_since(&self) -> Option<Instant> {
        let (machine, binding) = (&self.machine, self.binding.as_ref()?);
        let busy = machine.state.has_work()
            || self.holds + machine.choices_pending > 0
            || self.services.is_busy()
            || !self.shells.running.is_empty();
        let restorable = binding.hello.can_restore() || machine.state.memory == super::state::Memory::Blank;
        (machine.link == Link::Awake && restorable && !busy).then_some(machine.last_active)
    }
}

impl Listener for Resident {
    fn hear(self: Arc<Self>, from: &str, lines: &[Line]) -> bool {
        self.step_from(from, |machine| machine.hear(lines));
        let inner = self.inner.lock();
        let stored = inner.storage_failure.is_none() && !self.context.pool.context.suspended.is_cancelled();
        stored || inner.deleted || inner.machine.shutting_down
    }

    fn leave(self: Arc<Self>, from: &str) {
        self.step_from(from, Machine::leave_when_idle);
    }

    fn agent_ended(self: Arc<Self>, from: &str, why: &Error) {
        self.step_from(from, |machine| machine.agent_ended(why));
    }

    fn idle_since(&self) -> Option<Instant> {
        self.sleepy_since()
    }

    fn waits_for_a_person(&self) -> bool {
        self.peek(|machine| !machine.state.ballots.is_empty())
    }
}
