//! Runs a session's machine. Every input takes one lock, goes through the rules and is committed, and only then are
//! its effects carried out. The driver holds no rule itself.

mod account;
mod binding;
mod checkpoints;
mod committer;
mod cwd;
mod discretion;
mod effects;
mod listener;
mod packing;
mod resources;
mod sandbox;
mod services;
mod slots;
mod worktree;

pub use account::Queues;
pub use binding::Awake;
pub use resources::{ListChange, Placement, Resources};
pub use sandbox::confinement;
pub use slots::{Sleeper, Slots};

use super::machine::{Audience, Change, Choose, Command, Identity, Input, Machine, Reply, State};
use crate::agent::instance::{Instance, Key};
use crate::clock::Now;
use crate::log::{Log, Recovered, SharedPosition, Writer};
use crate::{Caller, Error, Result};
use acpd_wire::Json;
use acpd_wire::aside::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

/// How often a commit that failed is tried again.
const STORAGE_RETRY: Duration = Duration::from_millis(250);

pub struct Driver {
    /// Its `cwd` is the one that the session had when it came into memory. [`cwd`](Self::cwd) has the present one.
    pub identity: Identity,
    cwd: cwd::Cwd,
    pub resources: Arc<Resources>,
    pub log: Arc<Log>,
    /// Its last event when it was last put down for the search index.
    searched_until: AtomicU64,
    /// The lock is never held across an `await`.
    inner: Mutex<Inner>,
}

struct Inner {
    machine: Machine,
    committer: committer::Committer,
    binding: Option<binding::Binding>,
    /// This process may still hold the session, and must be gone before another restores it.
    previous: Option<Arc<Instance>>,
    /// The task that gets what the machine is waiting for.
    awaited_task: Option<AbortHandle>,
    timer: Option<(Instant, AbortHandle)>,
    services: services::Services,
    wake_waiters: Vec<oneshot::Sender<Result<Awake>>>,
    choice_waiters: HashMap<u64, oneshot::Sender<Result<Json>>>,
    /// Where each reader is.
    readers: HashMap<u64, SharedPosition>,
    /// The last number that was given to a reader or a choice.
    last_number: u64,
    listed: account::Listed,
    looked_for_work_tree: Option<Instant>,
}

impl Driver {
    pub fn new(resources: Arc<Resources>, writer: Writer, recovered: Recovered<State, Change>) -> Arc<Self> {
        let (log, settings) = (writer.log().clone(), resources.settings.clone());
        let machine = Machine::new(recovered, log.head().last_id, settings, resources.store.generation(), Now::read());
        log.set_ended(machine.check_open().is_err());
        let identity = machine.identity().clone();
        let inner = Inner {
            machine,
            committer: committer::Committer::new(writer),
            binding: None,
            previous: None,
            awaited_task: None,
            timer: None,
            services: Default::default(),
            wake_waiters: Vec::new(),
            choice_waiters: HashMap::new(),
            readers: HashMap::new(),
            last_number: 0,
            listed: Default::default(),
            looked_for_work_tree: None,
        };
        Arc::new(Driver {
            cwd: cwd::Cwd::new(identity.cwd.clone()),
            identity,
            resources,
            log,
            searched_until: 0.into(),
            inner: Mutex::new(inner),
        })
    }

    pub fn cwd(&self) -> &std::path::Path {
        self.cwd.get()
    }

    /// Its directory, or the one that its worktree was made from.
    pub fn project(&self) -> std::path::PathBuf {
        self.worktree().map_or_else(|| self.cwd().into(), |worktree| worktree.original_of(self.cwd()))
    }

    /// Names the processes that may serve it. It takes the session's lock.
    pub fn key(&self) -> Key {
        let sandbox = self.look(|machine| self.confinement(machine));
        Key { agent: self.identity.agent.clone(), cwd: self.project(), owner: self.identity.owner.clone(), sandbox }
    }

    pub fn look<T>(&self, look: impl FnOnce(&Machine) -> T) -> T {
        look(&self.inner.lock().machine)
    }

    /// Gives the machine an input, and returns its reply. A command that could not be stored gets that error.
    pub fn feed<T: TryFrom<Reply, Error = Error>>(self: &Arc<Self>, input: Input) -> Result<T> {
        self.step(&mut self.inner.lock(), input)?.try_into()
    }

    /// Gives the machine a fact that has no reply.
    pub fn report(self: &Arc<Self>, fact: Input) {
        self.report_locked(&mut self.inner.lock(), fact);
    }

    fn report_locked(self: &Arc<Self>, inner: &mut Inner, fact: Input) {
        // Such a step fails only after a panic, which has been reported.
        let _ = self.step(inner, fact);
    }

    /// Tells the machine of each person in it whose token has ended.
    pub fn report_revoked(self: &Arc<Self>) {
        self.report_revoked_locked(&mut self.inner.lock());
    }

    fn report_revoked_locked(self: &Arc<Self>, inner: &mut Inner) {
        let tokens = self.resources.store.catalog.tokens();
        let ended = inner.machine.remembered_people().into_iter().filter(|name| tokens.has_ended(name));
        for name in Vec::from_iter(ended.map(str::to_owned)) {
            self.report_locked(inner, Input::Revoked(&name));
        }
    }

    fn step(self: &Arc<Self>, inner: &mut Inner, input: Input) -> Result<Reply> {
        let tasks = &self.resources.tasks;
        tasks.check()?;
        // A token may have expired, or have been revoked while the session was not in memory.
        if input.needs_current_tokens() {
            self.report_revoked_locked(inner);
        }
        tasks.guard_now(|| {
            let now = Now::read();
            let mut step = inner.machine.step(input, now);
            let written = inner.committer.commit(&self.resources, &self.identity.id, step.batch());
            let (reply, effects) = step.finish(written);
            if !self.resources.is_suspended() {
                effects.into_iter().for_each(|effect| self.carry_out(inner, effect));
                self.note_queue(inner);
                let retry = inner.machine.has_unwritten_lines().then(|| now.instant + STORAGE_RETRY);
                self.set_timer(inner, [inner.machine.next_alarm(), retry].into_iter().flatten().min());
            }
            reply
        })?
    }

    fn set_timer(self: &Arc<Self>, inner: &mut Inner, time: Option<Instant>) {
        // A timer that rings too early does no harm, and one that is put off by every input would never ring.
        if inner.timer.as_ref().zip(time).is_some_and(|((set, _), time)| *set <= time) {
            return;
        }
        let timer = time.map(|time| {
            let this = self.clone();
            let ring = async move {
                tokio::time::sleep_until(time.into()).await;
                let inner = &mut *this.inner.lock();
                inner.timer = None;
                let agent_is_read = inner.binding.as_ref().is_none_or(|binding| !binding.lease.is_paused());
                this.report_locked(inner, Input::Tick { agent_is_read });
            };
            (time, self.resources.tasks.spawn(ring).abort_handle())
        });
        if let Some((_, earlier)) = std::mem::replace(&mut inner.timer, timer) {
            earlier.abort();
        }
    }

    /// Whether it has had this many events since the last yes. The index asks, so that no event has to tell it.
    pub fn has_grown_by(&self, events: u64) -> bool {
        let last_id = self.log.head().last_id;
        self.searched_until
            .fetch_update(Relaxed, Relaxed, |until| (last_id >= until + events).then_some(last_id))
            .is_ok()
    }

    /// Why its log cannot be written, if that is so.
    pub fn storage_failure(&self) -> Option<Error> {
        self.inner.lock().committer.failure.clone()
    }

    pub fn is_marked_open(&self) -> bool {
        self.inner.lock().committer.is_marked_open
    }

    /// Says that its marker exists, so that it need not be written again.
    pub fn note_marker(&self) {
        self.inner.lock().committer.is_marked_open = true;
    }

    /// Queues a change of an option at once. The future waits for the agent's result.
    pub fn choose(
        self: &Arc<Self>,
        caller: &Caller,
        choose: Choose,
    ) -> Result<impl Future<Output = Result<Json>> + use<>> {
        let instance = self.inner.lock().binding.as_ref().map(|binding| Arc::clone(&binding.lease));
        instance.iter().try_for_each(|instance| instance.check_is_read())?;
        let (inner, (sender, made)) = (&mut *self.inner.lock(), oneshot::channel());
        let number = inner.next_number();
        inner.choice_waiters.insert(number, sender);
        let queued = self.step(inner, Input::Command(caller, Command::Choose(number, choose)));
        queued.inspect_err(|_| drop(inner.choice_waiters.remove(&number)))?;
        Ok(outcome(made))
    }

    /// Counts the caller as present, and gives the number to leave with.
    pub fn add_reader(self: &Arc<Self>, caller: &Caller, progress: SharedPosition) -> Result<u64> {
        let inner = &mut *self.inner.lock();
        let number = inner.next_number();
        self.step(inner, Input::ReaderCame(number, caller))?;
        inner.readers.insert(number, progress);
        Ok(number)
    }

    pub fn remove_reader(self: &Arc<Self>, number: u64) {
        let inner = &mut *self.inner.lock();
        inner.readers.remove(&number);
        self.report_locked(inner, Input::ReaderLeft(number));
    }

    /// How many events the slowest reader is behind. It is `None` if there is no reader.
    pub fn largest_lag(&self) -> Option<u64> {
        let last_id = self.log.head().last_id;
        self.inner.lock().readers.values().map(|progress| last_id.saturating_sub(progress.get())).max()
    }

    /// Ends its turns because the daemon is stopping. The future waits for its terminals and commands to end.
    pub fn shut_down(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        let inner = &mut *self.inner.lock();
        let ended = inner.services.finish();
        self.report_locked(inner, Input::ShutDown);
        ended
    }

    /// Fails everyone who waits for the session, since it will take no further step.
    pub fn give_up(&self, why: &Error) {
        let inner = &mut *self.inner.lock();
        inner.wake_waiters.drain(..).for_each(|waiter| drop(waiter.send(Err(why.clone()))));
        inner.choice_waiters.drain().for_each(|(_, waiter)| drop(waiter.send(Err(why.clone()))));
    }
}

impl Inner {
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

async fn outcome<T>(answer: oneshot::Receiver<Result<T>>) -> Result<T> {
    answer.await.unwrap_or(Err(Error::ShuttingDown))
}

impl Sleeper for Driver {
    fn sleepy_since(&self) -> Option<Instant> {
        let inner = self.inner.lock();
        inner.machine.idle_since().filter(|_| !inner.is_in_use())
    }

    fn audience(&self) -> Audience {
        self.look(Machine::audience)
    }

    fn would_forget(&self) -> bool {
        self.look(Machine::would_forget)
    }

    fn sleep(self: Arc<Self>) -> bool {
        let inner = &mut *self.inner.lock();
        !inner.is_in_use() && matches!(self.step(inner, Input::Sleep), Ok(Reply::Touched(true)))
    }
}
