//! A session's place in an agent process.

use super::slots::Slot;
use super::{Driver, Inner, Placement, outcome};
use crate::agent::Hello;
use crate::agent::instance::{Call, Lease};
use crate::session::machine::{Input, Origin, Process, Route, Ticket};
use crate::{Error, Result};
use acpd_wire::{AgentSessionId, Json, method};
use std::sync::Arc;
use tokio::sync::oneshot;

pub(super) struct Binding {
    pub lease: Lease,
    hello: Arc<Hello>,
    /// The agent's id for the session, and then those of its subagents.
    routes: Vec<AgentSessionId>,
    /// Each [`Awake`] has a clone.
    users: Arc<()>,
    _slot: Slot,
}

/// A session in an agent. The session does not fall asleep while this lives.
pub struct Awake {
    pub instance: Lease,
    pub hello: Arc<Hello>,
    pub agent_id: AgentSessionId,
    _user: Arc<()>,
}

impl Inner {
    /// Whether a call to the agent or a terminal is under way.
    pub(super) fn is_in_use(&self) -> bool {
        self.binding.as_ref().is_some_and(|binding| Arc::strong_count(&binding.users) > 1) || self.services.is_busy()
    }

    pub(super) fn as_awake(&self) -> Option<Awake> {
        let Binding { lease, hello, routes, users, .. } = self.binding.as_ref()?;
        let agent_id = routes.first()?.clone();
        Some(Awake { instance: lease.lease(), hello: hello.clone(), agent_id, _user: users.clone() })
    }

    pub(super) fn unbind(&mut self, close: bool) {
        self.awaited_task.take().iter().for_each(|awaited_task| awaited_task.abort());
        let Some(binding) = self.binding.take() else { return };
        binding.routes.iter().for_each(|route| binding.lease.unroute(route));
        if let Some(agent_id) = binding.routes.first().filter(|_| close) {
            binding.lease.close_session(agent_id);
        }
        self.previous = Some(Arc::clone(&binding.lease)).filter(|instance| !instance.is_serving());
    }
}

impl Driver {
    /// The session's agent, if it has one now.
    pub fn awake(&self) -> Option<Awake> {
        let inner = self.inner.lock();
        inner.as_awake().filter(|_| inner.machine.is_awake())
    }

    /// Brings the session to an agent, unless it is in one. Dropping the future does not stop that.
    pub async fn wake(self: &Arc<Self>) -> Result<Awake> {
        let woken = self.feed_and_wait(&mut self.inner.lock(), Input::Wake);
        woken.await
    }

    /// Puts a new session in a process at once. The future waits until the session can take a prompt.
    pub fn join(self: &Arc<Self>, placement: Placement, origin: Origin) -> impl Future<Output = Result<Awake>> + use<> {
        let inner = &mut *self.inner.lock();
        let process = self.bind(inner, placement);
        self.feed_and_wait(inner, Input::Join(process, origin))
    }

    fn feed_and_wait(self: &Arc<Self>, inner: &mut Inner, input: Input) -> impl Future<Output = Result<Awake>> + use<> {
        let (waiter, woken) = oneshot::channel();
        inner.wake_waiters.retain(|waiter| !waiter.is_closed());
        inner.wake_waiters.push(waiter);
        let fed = if self.resources.is_suspended() { Err(Error::ShuttingDown) } else { self.step(inner, input) };
        async {
            fed?;
            outcome(woken).await
        }
    }

    /// Takes up what the log left unfinished: in its process if that was adopted, or else as after a crash.
    /// Only while the bridge `is_starting` has none of that process's output been passed over.
    pub fn carry_on(self: &Arc<Self>, is_starting: bool) {
        let inner = &mut *self.inner.lock();
        if !inner.machine.was_left_unfinished() {
            return;
        }
        let adopted = inner.machine.routes().filter(|_| is_starting).and_then(|(channel, routes)| {
            let instance = self.resources.pool.instances().into_iter().find(|instance| instance.id == channel)?;
            let (hello, slot) = (instance.hello()?, self.resources.slots.take(0, false)?);
            Some((Placement { lease: instance.lease(), hello, slot }, routes))
        });
        let Some((placement, routes)) = adopted else { return self.report_locked(inner, Input::Orphaned) };
        let process = self.bind(inner, placement);
        routes.into_iter().for_each(|route| self.route_more(inner, route));
        self.report_locked(inner, Input::Adopted(process.hello));
    }

    fn bind(self: &Arc<Self>, inner: &mut Inner, Placement { lease, hello, slot }: Placement) -> Process {
        let process =
            Process { channel: lease.id.clone(), is_editors: lease.environment.get().is_some(), hello: hello.clone() };
        slot.give_to(Arc::<Driver>::downgrade(self));
        inner.binding = Some(Binding { lease, hello, routes: Vec::new(), users: Arc::default(), _slot: slot });
        self.connect_sandbox(inner);
        process
    }

    pub(super) fn find_process(self: &Arc<Self>, inner: &mut Inner, ticket: Ticket) {
        let (this, previous) = (self.clone(), inner.previous.clone());
        self.spawn_awaited(inner, async move {
            // Two processes must not have one session: some agents lock it, and others would both write it.
            if let Some(previous) = previous.filter(|previous| previous.is_doomed()) {
                previous.gone().await;
            }
            let mut located = this.resources.workspaces.locate(this.cwd()).await;
            if located.is_ok() && this.worktree().is_some() {
                located = this.resources.workspaces.locate(&this.project()).await;
            }
            let placed = match located {
                Ok(_) => {
                    this.look_for_work_tree().await;
                    this.resources.place(&this.key(), false).await
                }
                Err(error) => Err(error),
            };
            let inner = &mut *this.inner.lock();
            if inner.machine.awaits(ticket) {
                inner.previous = None;
                let found =
                    placed.map(|placement| this.bind(inner, placement)).map_err(|error| this.fit_for_log(error));
                this.report_locked(inner, Input::ProcessFound(found));
            }
        });
    }

    pub(super) fn call(self: &Arc<Self>, inner: &mut Inner, ticket: Ticket, call: Call<'static>) {
        let Some(instance) = inner.binding.as_ref().map(|binding| Arc::clone(&binding.lease)) else { return };
        let (this, opens) = (self.clone(), [method::NEW, method::LOAD, method::RESUME].contains(&call.method));
        self.spawn_awaited(inner, async move {
            // The agent's further lines wait until the machine has acted on the answer.
            let (answer, _hold) = match instance.call_holding(call).await {
                Ok((result, hold)) => (Ok(result), Some(hold)),
                Err(error) if opens => (Err(instance.after_failed_setup(error)), None),
                Err(error) => (Err(error), None),
            };
            this.answer(ticket, answer.map_err(|error| this.fit_for_log(error)));
        });
    }

    pub(super) fn answer(self: &Arc<Self>, ticket: Ticket, answer: Result<Json>) {
        let inner = &mut *self.inner.lock();
        if inner.machine.awaits(ticket) {
            self.report_locked(inner, Input::Answered(answer));
        }
    }

    pub(super) fn spawn_awaited(&self, inner: &mut Inner, awaited_task: impl Future<Output = ()> + Send + 'static) {
        inner.awaited_task = Some(self.resources.tasks.spawn(awaited_task).abort_handle());
    }

    pub(super) fn route(self: &Arc<Self>, inner: &mut Inner, id: AgentSessionId) {
        let Some(binding) = &mut inner.binding else { return };
        let Some(early) = binding.lease.route(&id, self.clone()) else {
            return self.report_locked(inner, Input::Routed(None));
        };
        binding.routes.push(id);
        let route = Route { early: &early, heard: binding.lease.heard(), is_retiring: !binding.lease.is_serving() };
        self.report_locked(inner, Input::Routed(Some(route)));
    }

    /// Routes an id under which no line can have come early.
    pub(super) fn route_more(self: &Arc<Self>, inner: &mut Inner, id: AgentSessionId) {
        if let Some(binding) = inner.binding.as_mut().filter(|binding| binding.lease.route(&id, self.clone()).is_some())
        {
            binding.routes.push(id);
        }
    }
}
