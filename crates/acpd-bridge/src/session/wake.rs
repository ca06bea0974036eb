//! Brings a sleeping session back to an agent, with its context, mode and model.

use super::machine::Link;
use super::params::setup_params;
use super::registry::Slot;
use super::resident::{Binding, Resident};
use super::state::{Change, Memory};
use super::{Choice, Options, answer_for_clients};
use crate::agent::Hello;
use crate::agent::instance::{Call, Instance, Lease, Purpose};
use crate::{Error, Isolation, Result};
use acpd_wire::{Json, Object, RpcError, method};
use std::sync::Arc;

/// A session in an agent, kept awake for as long as this lives.
pub(crate) struct Awake {
    session: Arc<Resident>,
    pub instance: Arc<Instance>,
    pub hello: Arc<Hello>,
    pub agent_id: String,
}

impl Drop for Awake {
    fn drop(&mut self) {
        self.session.inner.lock().holds -= 1;
    }
}

/// A process and a slot for a session.
pub(super) struct Place {
    pub lease: Lease,
    pub hello: Arc<Hello>,
    pub slot: Slot,
}

impl Place {
    pub async fn find(
        context: &super::Context,
        key: &crate::agent::instance::Key,
        for_new_session: bool,
    ) -> Result<Place> {
        let slot = context.registry.slot(context.settings.max_sessions, for_new_session)?;
        let alone = context.settings.isolation == Isolation::Session;
        let (lease, hello) = context.pool.lease(key, Purpose::Session { alone }).await?;
        Ok(Place { lease, hello, slot })
    }
}

impl Resident {
    /// Not cancel safe: run it in a task of its own.
    pub(crate) async fn wake(self: &Arc<Self>) -> Result<Awake> {
        let _waking = self.waking.lock().await;
        if let Some(awake) = self.awake() {
            return Ok(awake);
        }
        let mut attempts = 0;
        loop {
            self.check_open()?;
            // Two processes must not have one session: some agents lock it, and others would both write it.
            let previous = self.inner.lock().previous.take();
            if let Some(previous) = previous.filter(|previous| previous.is_doomed()) {
                previous.gone().await;
            }
            self.context.workspaces.resolve_dir(&self.identity.cwd)?;
            let restored = self.restore().await;
            attempts += 1;
            // The process may have been retired meanwhile, for what it did in another session.
            let may_retry = restored.is_ok() && attempts < 3;
            match self.finish_joining(restored) {
                Err(_) if may_retry => {}
                outcome => return outcome,
            }
        }
    }

    /// The session's agent, if it has one now.
    pub(crate) fn awake(self: &Arc<Self>) -> Option<Awake> {
        let inner = &mut *self.inner.lock();
        let binding = inner.binding.as_ref().filter(|_| inner.machine.link == Link::Awake)?;
        inner.holds += 1;
        let (instance, hello, agent_id) =
            (Arc::clone(&binding.lease), binding.hello.clone(), inner.machine.state.agent_id.clone());
        Some(Awake { session: self.clone(), instance, hello, agent_id })
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        let inner = self.inner.lock();
        match () {
            _ if inner.deleted => Err(Error::SessionNotFound(self.identity.id.to_string())),
            _ if inner.machine.state.closed => Err(Error::SessionClosed(self.identity.id.to_string())),
            _ => Ok(()),
        }
    }

    async fn restore(self: &Arc<Self>) -> Result<Memory> {
        let (agent_id, memory, setup) =
            self.peek(|machine| (machine.state.agent_id.clone(), machine.state.memory, machine.state.setup.clone()));
        let params = setup_params(&setup, &self.identity.cwd);
        let place = Place::find(&self.context, &self.key(), false).await?;
        if memory == Memory::Blank || !place.hello.can_restore() {
            return self.start_afresh(place, params, memory).await;
        }
        let instance = Arc::clone(&place.lease);
        let method = if place.hello.can("resume") { method::RESUME } else { method::LOAD };
        self.join(place, &agent_id, Link::Restoring)?;
        let call =
            Call::new(method, params.clone().with("sessionId", &agent_id), self.context.settings.restore_timeout);
        match instance.call(call).await {
            Ok(result) => {
                self.reapply(&instance, &agent_id, Options::from_result(&result.fields())).await.map(|()| memory)
            }
            Err(Error::Agent(error)) if memory == Memory::Unsure && self.has_no_such_session(&error) => {
                self.step(|machine| machine.unbind(false));
                self.start_afresh(Place::find(&self.context, &self.key(), false).await?, params, memory).await
            }
            Err(error) => Err(match instance.after_failed_setup(error) {
                Error::Agent(error) if error.code != RpcError::AUTH_REQUIRED => Error::AgentUnavailable(format!(
                    "The agent could not restore this session: {}. Its history is kept; try again, or start a new session",
                    error.cause()
                )),
                other => other,
            }),
        }
    }

    /// Only one code says so; any other failure may pass, and is believed the second time.
    fn has_no_such_session(&self, error: &RpcError) -> bool {
        let failed_before = || std::mem::replace(&mut self.inner.lock().restore_refused, true);
        error.code == RpcError::NOT_FOUND || error.code != RpcError::AUTH_REQUIRED && failed_before()
    }

    async fn start_afresh(self: &Arc<Self>, place: Place, params: Object, lost: Memory) -> Result<Memory> {
        let instance = Arc::clone(&place.lease);
        let call = Call::new(method::NEW, params, self.context.settings.initialize_timeout);
        let (result, hold) = instance.call_holding(call).await.map_err(|error| instance.after_failed_setup(error))?;
        let agent_id = session_id_in(&result)?;
        self.join(place, &agent_id, Link::Restoring)?;
        drop(hold);
        self.reapply(&instance, &agent_id, Options::from_result(&result.fields())).await?;
        if lost != Memory::Blank {
            let message =
                "The agent could not restore this session, so it does not remember what came before this point.";
            self.step(|machine| machine.tell_everyone("context_lost", message));
        }
        Ok(Memory::Blank)
    }

    /// Starts to hear the agent.
    pub(super) fn join(self: &Arc<Self>, place: Place, agent_id: &str, link: Link) -> Result<()> {
        let Place { lease, hello, slot } = place;
        self.step_with(|inner| {
            if let Some(failure) = inner.storage_failure.clone() {
                return Err(failure);
            }
            let taken = || Error::AgentUnavailable(format!("The agent has another session with the id {agent_id:?}"));
            let early = lease.route(agent_id, self.clone()).ok_or_else(taken)?;
            (inner.machine.link, inner.machine.known, inner.machine.read) = (link, hello.known, 0);
            inner.machine.hear(&early);
            inner.machine.read = lease.heard().max(inner.machine.read);
            inner.binding = Some(Binding { lease, hello, routes: vec![agent_id.into()], _slot: slot });
            Ok(())
        })
    }

    /// Lets turns start, or if joining failed, leaves the process again.
    pub(super) fn finish_joining(self: &Arc<Self>, joined: Result<Memory>) -> Result<Awake> {
        let lost = || Error::AgentUnavailable("The agent stopped while it was opening the session".into());
        let joined = self.step_with(|inner| {
            let bound = inner.binding.as_ref().filter(|_| inner.machine.link != Link::Asleep);
            let bound = bound.and_then(|binding| Some((Arc::clone(&binding.lease), binding.routes.first()?.clone())));
            match (joined, bound) {
                (Ok(memory), Some((instance, agent_id))) if !inner.machine.shutting_down => {
                    inner.restore_refused = false;
                    inner.machine.woke(instance.id.clone(), agent_id, memory);
                    if !instance.is_serving() {
                        inner.machine.leave_when_idle();
                    }
                    Ok(())
                }
                (joined, _) => {
                    inner.machine.fall_asleep();
                    joined.and_then(|_| Err(lost()))
                }
            }
        });
        joined?;
        self.hide_agent_id();
        self.check_open()?;
        self.awake().ok_or_else(lost)
    }

    /// Makes again each choice that the agent has forgotten. Without its mode a session might stop asking, so that
    /// failure fails the wake-up; any other is reported.
    pub(super) async fn reapply(
        self: &Arc<Self>,
        instance: &Instance,
        agent_id: &str,
        mut actual: Options,
    ) -> Result<()> {
        let wanted = self.peek(|machine| machine.state.options.clone());
        let mode = wanted.mode.clone().map(Choice::Mode);
        let mut others: Vec<_> = wanted.chosen.iter().filter(|choice| wanted.mode_in(choice).is_none()).collect();
        // The model first: it decides which other options there are, and a change of it may reset them.
        others.sort_by_key(|choice| wanted.model_in(choice).is_none());
        for choice in others.into_iter().chain(&mode) {
            let untouched = actual.mode.is_none()
                && wanted.mode_in(choice).is_some()
                && wanted.chosen.iter().all(|choice| wanted.mode_in(choice).is_none());
            if actual.holds(choice) || untouched {
                continue;
            }
            match self.request_choice(instance, agent_id, choice, &wanted).await {
                Ok((choice, result)) => actual.accept(choice, &result),
                Err(Error::Agent(error)) if wanted.mode_in(choice).is_none() => {
                    let message =
                        format!("The agent did not take an earlier setting back ({choice:?}): {}", error.cause());
                    self.step(|machine| machine.warn("setting_lost", &message));
                    if let Some(instead) = actual.in_place_of(choice) {
                        self.step(|machine| machine.change_options(None, |options| options.apply(instead)));
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Asks the agent, by whichever method it has. Gives the choice as it was made, and the agent's result.
    pub(super) async fn request_choice(
        &self,
        instance: &Instance,
        agent_id: &str,
        choice: &Choice,
        options: &Options,
    ) -> Result<(Choice, Json)> {
        let request = async |choice: &Choice| {
            let (method, params) = choice.request(options);
            let call = Call::new(method, params.with("sessionId", agent_id), self.context.settings.initialize_timeout);
            instance.call(call).await.map(|result| (choice.clone(), answer_for_clients(result)))
        };
        match (request(choice).await, options.other_way(choice)) {
            (Err(Error::Agent(error)), Some(other)) if error.code == RpcError::METHOD_NOT_FOUND => {
                request(&other).await
            }
            (outcome, _) => outcome,
        }
    }

    /// Puts a session that is new to acpd in the operator's mode, else in the agent's asking mode.
    pub(super) async fn enter_first_mode(
        self: &Arc<Self>,
        instance: &Instance,
        hello: &Hello,
        agent_id: &str,
    ) -> Result<()> {
        let mut options = self.peek(|machine| machine.state.options.clone());
        let chosen = instance.spec.chosen_mode();
        let known = hello.known.filter(|known| options.mode.as_deref().is_none_or(|mode| !known.is_asking_mode(mode)));
        if chosen.is_none() && known.is_some() && options.mode.is_some() {
            let persisted = self.context.data.persisted_mode(&self.identity.agent, &self.identity.cwd);
            if persisted.await == options.mode {
                return Ok(());
            }
        }
        let Some(mode) = chosen.clone().or_else(|| Some(known?.asking_mode()?.into())) else {
            if known.is_some() && instance.spec.known().is_none() {
                let message =
                    "This agent asks before it writes only if its command passes on the variable OPENCODE_PERMISSION.";
                self.step(|machine| machine.warn("may_write_unasked", message));
            }
            return Ok(());
        };
        let choice = Choice::Mode(mode.clone());
        if options.holds(&choice) {
            return Ok(());
        }
        let made = self.request_choice(instance, agent_id, &choice, &options).await;
        let (choice, result) = made.map_err(|error| match error {
            Error::Agent(error) => Error::AgentUnavailable(format!(
                "The agent refused the mode {mode:?} that sessions start in (see --mode): {}",
                error.cause()
            )),
            other => other,
        })?;
        options.accept(choice, &result);
        self.step(|machine| machine.record(Change::Options(options.into())));
        Ok(())
    }
}

pub(super) fn session_id_in(result: &Json) -> Result<String> {
    result
        .fields()
        .string("sessionId")
        .ok_or_else(|| Error::AgentUnavailable("The agent made a session but gave no sessionId".into()))
}
