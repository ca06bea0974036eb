//! Gives a caller the session that it asks for, and makes one only if there is none to join.

use super::setup::CheckedSetup;
use super::{Directory, Setup};
use crate::session::Session;
use crate::session::machine::Command;
use crate::session::params::for_the_agent;
use crate::{Action, Caller, Error, Result};
use acpd_wire::Object;
use std::sync::Arc;

/// A session, as a caller has just come by it.
pub struct Opened {
    /// The handle on it.
    pub session: Session,
    /// It was there already, and in use.
    pub joined: bool,
    /// The agent's result, if the agent has just made it.
    pub result: Object,
}

impl Opened {
    pub(super) fn made(session: Session, result: Object) -> Self {
        Opened { session, joined: false, result }
    }

    /// A session that was there already enters the mode that the caller asks for, as a new one would have.
    async fn existing(session: Session, caller: &Caller, mode: Option<String>) -> Result<Self> {
        session.enter_mode(caller, mode).await?;
        Ok(Opened { session, joined: true, result: Object::default() })
    }
}

impl Directory {
    pub async fn create(self: &Arc<Self>, caller: &Caller, setup: Setup) -> Result<Opened> {
        self.make_once(caller, self.check_setup(caller, setup).await?, None).await
    }

    pub async fn fork(self: &Arc<Self>, caller: &Caller, source: &Session, setup: Setup) -> Result<Opened> {
        self.resources.authority.authorize(caller, Action::Watch, Some(source.id()))?;
        let (agent, cwd) = (Some(source.agent().into()), setup.cwd.or_else(|| Some(source.cwd().into())));
        let setup = self.check_setup(caller, Setup { agent, cwd, ..setup }).await?;
        self.make_once(caller, setup, Some(source.clone())).await
    }

    pub async fn default_session(self: &Arc<Self>, caller: &Caller, setup: Setup) -> Result<Opened> {
        let process = self.process_key(caller, setup.agent.as_deref(), setup.cwd.clone()).await?;
        let (this, caller) = (self.clone(), caller.clone());
        let opened = self.resources.tasks.run_to_end(async move {
            let _gate = this.gates.enter(format!("default {} {}", process.agent, process.cwd.display())).await;
            if let Some(id) = this.resources.store.catalog.default_session(&process.agent, &process.cwd).await?
                && let Some(session) = if_present(this.find_open(&caller, &id).await)?
            {
                return Opened::existing(session, &caller, setup.mode).await;
            }
            let setup = CheckedSetup { is_default: true, ..this.check_setup(&caller, setup).await? };
            this.make_once(&caller, setup, None).await
        });
        opened.await
    }

    /// Makes a session, or a fork of `source`, unless its idempotency key has made one before.
    async fn make_once(
        self: &Arc<Self>,
        caller: &Caller,
        setup: CheckedSetup,
        source: Option<Session>,
    ) -> Result<Opened> {
        let (this, caller) = (self.clone(), caller.clone());
        let opened = self.resources.tasks.run_to_end(async move {
            let mut _gate = None;
            if let Some(key) = &setup.creation_key {
                _gate = Some(this.gates.enter(format!("key {key}")).await);
                // A creation that was cut short leaves a key whose id may since have gone to another session.
                if let Some(id) = this.resources.store.session_of_key(key)?
                    && let Some(session) = if_present(this.find(&caller, &id).await)?
                    && session.driver().identity.creation_key.as_ref() == Some(key)
                {
                    return Opened::existing(session, &caller, setup.mode).await;
                }
            }
            let made = match source {
                Some(source) => this.make_fork(&caller, &source, setup).await,
                None => this.make_new(&caller, setup).await,
            };
            made.map_err(|error| this.resources.authority.refuse(&caller, None, error))
        });
        opened.await
    }

    pub async fn open(self: &Arc<Self>, caller: &Caller, id: &str, setup: Setup) -> Result<Opened> {
        self.resources.authority.authorize(caller, Action::Watch, Some(id))?;
        if let Some(driver) = self.loaded.announced(id) {
            return self.reopen(Session::new(driver), caller, setup).await;
        }
        let (this, caller, id) = (self.clone(), caller.clone(), id.to_owned());
        let opened = self.resources.tasks.run_to_end(async move {
            let gate = this.enter_gate(&id).await;
            if let Some(driver) = this.load(&id).await? {
                drop(gate);
                return this.reopen(Session::new(driver), &caller, setup).await;
            }
            if this.resources.store.is_deleted(&id)? || !caller.may(Action::Create) || id.is_empty() {
                return Err(Error::SessionNotFound(id));
            }
            let setup = this.check_setup(&caller, Setup { key: None, id: None, ..setup }).await?;
            this.import(&caller, &id, setup).await
        });
        opened.await
    }

    /// A closed session opens again, and a sleeping one takes its owner's new set-up, whose secrets may have changed.
    /// Whoever may only watch changes nothing.
    async fn reopen(&self, session: Session, caller: &Caller, setup: Setup) -> Result<Opened> {
        let joined = session.summary().state.is_awake();
        if caller.may(Action::Create) && !self.resources.authority.closing.is_cancelled() {
            let params = for_the_agent(setup.params);
            let params = match session.driver().look(|machine| machine.would_take_setup(caller, &params)) {
                true => Some(self.check_params(caller, params).await?),
                false => None,
            };
            session.command::<()>(caller, Command::Reopen(params))?;
        }
        Ok(Opened { joined, ..Opened::existing(session, caller, setup.mode).await? })
    }
}

/// Only a session that is known to be gone may be replaced. One that cannot be read is an error.
fn if_present(found: Result<Session>) -> Result<Option<Session>> {
    match found {
        Err(Error::SessionNotFound(_) | Error::SessionClosed(_)) => Ok(None),
        found => found.map(Some),
    }
}
