//! The three ways that a session comes to be: made new, imported from the agent's own store, or forked.
//!
//! No caller can find the session until it is announced. If any step before that fails, it leaves no trace.

use super::setup::{CheckedSetup, is_safe};
use super::{Directory, Opened};
use crate::agent::instance::{Call, Key};
use crate::clock::now_ms;
use crate::log::{Page, Recovered, Writer};
use crate::session::Session;
use crate::session::driver::{Awake, Driver, Placement};
use crate::session::machine::{Command, FirstMode, Identity, Input, Machine, Origin, State, session_id_in};
use crate::session::options::Options;
use crate::session::params::setup_params;
use crate::store::NewLog;
use crate::{Caller, Error, Isolation, Result};
use acpd_wire::{AgentSessionId, Object, SessionId, method};
use std::sync::Arc;
use uuid::Uuid;

impl Directory {
    pub(super) async fn make_new(&self, caller: &Caller, setup: CheckedSetup) -> Result<Opened> {
        self.make_in_agent(caller, setup, State::new, None).await
    }

    /// Has the agent make a new session. In acpd it begins with `state`, and with `history` if it is a fork.
    async fn make_in_agent(
        &self,
        caller: &Caller,
        setup: CheckedSetup,
        state: impl FnOnce(Options) -> State,
        history: Option<(Writer, NewLog)>,
    ) -> Result<Opened> {
        let (resources, how) = (&self.resources, if history.is_some() { "forked" } else { "created" });
        if let Some(id) = setup.id.as_ref().filter(|id| resources.store.is_taken(id)) {
            return Err(Error::SessionExists(id.to_string()));
        }
        resources.prepare_checkpoints(setup.cwd());
        let placement = resources.place(&setup.key(), true).await?;
        let (instance, first_mode) = (Arc::clone(&placement.lease), self.first_mode(&setup, &placement).await);
        let params = setup_params(&setup.params, &setup.cwd());
        let made = instance.call_holding(Call::new(method::NEW, params, resources.settings.initialize_timeout)).await;
        let (result, hold) = made.map_err(|error| instance.after_failed_setup(error))?;
        let (agent_id, result) = (session_id_in(&result)?, result.fields());
        let (state, log) =
            (state(Options::from_result(&result)), history.map_or_else(|| resources.store.new_log(), Ok));
        let driver = async { self.begin_under_gate(&setup, &agent_id, state, log?).await };
        let driver = driver.await.inspect_err(|_| instance.close_session(&agent_id))?;
        let joined = driver.join(placement, Origin::New(first_mode));
        drop(hold);
        self.finish(driver, caller, joined.await.map(Some), setup, how).await.map(|opened| Opened { result, ..opened })
    }

    /// Copies the agent's replay of a session that acpd has never seen.
    pub(super) async fn import(&self, caller: &Caller, id: &str, setup: CheckedSetup) -> Result<Opened> {
        let placement = self.resources.place(&setup.key(), true).await?;
        if !placement.hello.can_restore() {
            return Err(Error::SessionNotFound(id.into()));
        }
        let first_mode = self.first_mode(&setup, &placement).await;
        let driver = self.begin(&setup, id.into(), &id.into(), State::default(), self.resources.store.new_log()?)?;
        let joined = driver.join(placement, Origin::Imported(first_mode)).await.map(Some);
        self.finish(driver, caller, joined, setup, "imported").await
    }

    pub(super) async fn make_fork(&self, caller: &Caller, source: &Session, setup: CheckedSetup) -> Result<Opened> {
        let (resources, source) = (&self.resources, source.driver());
        if setup.params.raw("cursorId").is_some() {
            return Err(Error::Unsupported("A fork from a cursor".into()));
        }
        // Agents store nothing of a session until it has had a prompt, and some look for it by the fork's directory.
        // What a confined agent has stored may be in its own sandbox.
        let may_fork_itself = setup.process.agent == source.identity.agent
            && setup.worktree.is_none()
            && !setup.is_confined
            && source.look(|machine| machine.was_prompted() && machine.check_open().is_ok())
            && resources.pool.last_hello(&setup.process.agent).is_none_or(|hello| hello.can("fork"));
        let awake = if may_fork_itself { Some(source.wake().await?) } else { None };
        let Some(awake) = awake.filter(|awake| awake.hello.can("fork")) else {
            let (state, until) = source.look(|machine| {
                let until = source.log.head().last_id;
                (machine.handover(until), until)
            });
            let changes_agent = setup.process.agent != source.identity.agent;
            let fork = self.make_in_agent(caller, setup, state, Some(self.copy_history(source, until).await?)).await?;
            if changes_agent {
                source.report(Input::HandedOver);
            }
            return Ok(fork);
        };
        let slot = resources.take_slot(true).await?;
        let (state, until) = source.look(|machine| (Machine::inheritance(machine), source.log.head().last_id));
        let history = self.copy_history(source, until).await?;
        // The set-up may hold secrets, which are not for another person's process.
        let shared = if setup.process.owner == source.identity.owner { &setup.params } else { &Object::default() };
        let params = setup_params(shared, &setup.process.cwd).with("sessionId", &awake.agent_id);
        let call = Call::new(method::FORK, params, resources.settings.restore_timeout);
        let (result, hold) = awake.instance.call_holding(call).await?;
        let (agent_id, result) = (session_id_in(&result)?, result.fields());
        let driver = self
            .begin_under_gate(&setup, &agent_id, state, history)
            .await
            .inspect_err(|_| awake.instance.close_session(&agent_id))?;
        let joined = if setup.process == source.key() && resources.settings.isolation == Isolation::Shared {
            let placement = Placement { lease: awake.instance.lease(), hello: awake.hello.clone(), slot };
            let joined = driver.join(placement, Origin::Forked(Options::from_result(&result).into()));
            drop(hold);
            joined.await.map(Some)
        } else {
            // It belongs in another process, which its first prompt brings it to.
            awake.instance.close_session(&agent_id);
            drop((hold, slot));
            Ok(None)
        };
        self.finish(driver, caller, joined, setup, "forked").await.map(|opened| Opened { result, ..opened })
    }

    /// Makes a log that holds the source's events up to `until`, under the same ids.
    async fn copy_history(&self, source: &Driver, until: u64) -> Result<(Writer, NewLog)> {
        let (pages, (mut writer, log)) =
            (source.log.pages(0, until, crate::budget::Lines::Any), self.resources.store.new_log()?);
        let copy = move || {
            for events in pages {
                let mut page = Page::default();
                events?.all().for_each(|event| page.push(&event));
                writer.commit(&mut page, 0, None::<&State>, false)?;
            }
            std::io::Result::Ok((writer, log))
        };
        tokio::task::spawn_blocking(copy).await.map_err(Error::storage)?.map_err(Error::storage)
    }

    async fn first_mode(&self, setup: &CheckedSetup, Placement { lease, hello, .. }: &Placement) -> FirstMode {
        let process = &setup.process;
        let persisted = match hello.known {
            Some(_) => self.resources.store.persisted_mode(&process.agent, &process.cwd).await,
            None => None,
        };
        let caveat = hello.known.and_then(|known| lease.spec.asking_caveat(known));
        // In that mode the agent makes no requests, so the operator's rules would judge nothing.
        let is_free = setup.is_unattended && !self.resources.rules.may_object();
        let unattended = hello.known.filter(|_| is_free).and_then(|known| known.unattended_mode());
        FirstMode { chosen: lease.spec.chosen_mode().or(unattended.map(Into::into)), persisted, caveat }
    }

    /// The session takes the agent's id if that is free and safe, so that the agent's own commands know it by that id.
    async fn begin_under_gate(
        &self,
        setup: &CheckedSetup,
        agent_id: &AgentSessionId,
        state: State,
        log: (Writer, NewLog),
    ) -> Result<Arc<Driver>> {
        let is_usable = || is_safe(agent_id) && !self.resources.store.is_taken(agent_id);
        let agents = || is_usable().then(|| SessionId::from(agent_id.as_str()));
        let id = setup.id.clone().or_else(agents).unwrap_or_else(|| Uuid::new_v4().to_string().into());
        let _gate = self.enter_gate(&id).await;
        self.begin(setup, id, agent_id, state, log)
    }

    /// Gives the session its log. Call it with the id's gate held, so that nobody reads that log meanwhile.
    fn begin(
        &self,
        setup: &CheckedSetup,
        id: SessionId,
        agent_id: &AgentSessionId,
        state: State,
        (writer, log): (Writer, NewLog),
    ) -> Result<Arc<Driver>> {
        let store = &self.resources.store;
        if self.resources.authority.closing.is_cancelled() {
            return Err(Error::ShuttingDown);
        }
        if store.is_deleted(&id)? {
            return Err(Error::SessionExists(id.to_string()));
        }
        let (Key { agent, owner, .. }, creation_key) = (setup.process.clone(), setup.creation_key.clone());
        let (created_ms, epoch, is_default, is_draft) = (now_ms(), setup.epoch, setup.is_default, setup.is_draft);
        let forked_from = setup.forked_from.clone();
        let identity = Identity {
            id: id.clone(),
            agent,
            cwd: setup.cwd(),
            worktree: setup.worktree.clone(),
            owner,
            created_ms,
            epoch,
            is_default,
            is_draft,
            creation_key,
            forked_from,
            is_confined: setup.is_confined,
            is_unattended: setup.is_unattended,
        };
        let checkpoint = state.named(identity, agent_id.clone(), setup.params.clone());
        let driver = Driver::new(self.resources.clone(), writer, Recovered::at(checkpoint, 0));
        let begun = driver.feed::<()>(Input::Begin).and_then(|()| driver.storage_failure().map_or(Ok(()), Err));
        let path = begun.and_then(|()| store.name_log(log, &id)).inspect_err(|_| driver.report(Input::Discarded))?;
        driver.log.renamed(path);
        self.loaded.insert_unannounced(driver.clone());
        Ok(driver)
    }

    /// Announces the session, once it has joined its agent and entered the caller's mode.
    async fn finish(
        &self,
        driver: Arc<Driver>,
        caller: &Caller,
        joined: Result<Option<Awake>>,
        setup: CheckedSetup,
        how: &'static str,
    ) -> Result<Opened> {
        let (session, identity) = (Session::new(driver.clone()), &driver.identity);
        let announced = async {
            let _awake = joined?;
            driver.look_for_work_tree().await;
            session.enter_mode(caller, setup.mode).await?;
            if let Some(key) = &identity.creation_key {
                self.resources.store.remember_key(key, &identity.id)?;
            }
            let announce = Command::Announce { how, attach: setup.attach.as_ref() };
            self.resources.authority.authorize(setup.attach.as_ref().unwrap_or(caller), announce.needs(), None)?;
            // Watchers of the list hear of it during the command, and must then be able to find it.
            self.loaded.announce(&identity.id);
            driver.feed(Input::Command(caller, announce))
        };
        let client = match announced.await {
            Ok(client) => client,
            Err(error) => {
                driver.report(Input::Discarded);
                self.remove(&identity.id, identity.creation_key.as_deref()).await;
                return Err(error);
            }
        };
        if identity.worktree.is_some() {
            driver.set_up_worktree(caller, &setup.notes);
        }
        tracing::debug!(session = identity.id.as_str(), agent = identity.agent, "a session was {how}");
        let _ = self.creations.send((Arc::new(session.summary()), caller.client.clone()));
        Ok(Opened { session, joined: false, result: Object::default(), client })
    }
}
