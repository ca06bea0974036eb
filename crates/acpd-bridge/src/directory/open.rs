//! Gives a caller the session that it asks for, and makes one only if there is none to join.

use super::setup::CheckedSetup;
use super::{Directory, Setup};
use crate::session::Session;
use crate::session::machine::Command;
use crate::session::params::for_the_agent;
use crate::{Action, Caller, Error, Result};
use acpd_wire::{ClientId, Object, Summary};
use std::path::PathBuf;
use std::sync::Arc;

/// The session that a caller has just made, joined or opened.
pub struct Opened {
    /// The handle on it.
    pub session: Session,
    /// It was there already, and in use.
    pub joined: bool,
    /// The agent's result, if the agent has just made it.
    pub result: Object,
    /// The id that [`Setup::attach`] asked for.
    pub client: Option<ClientId>,
}

impl Opened {
    /// A session that was there already enters the mode that the caller asks for, as a new one would have.
    async fn existing(session: Session, caller: &Caller, mode: Option<String>, attach: Option<Caller>) -> Result<Self> {
        session.enter_mode(caller, mode).await?;
        let client = attach.map(|client| session.attach_client(&client)).transpose()?;
        Ok(Opened { session, joined: true, result: Object::default(), client })
    }
}

impl Directory {
    pub async fn create(self: &Arc<Self>, caller: &Caller, setup: Setup) -> Result<Opened> {
        self.make_once(caller, self.check_setup(caller, setup).await?, None).await
    }

    pub async fn fork(self: &Arc<Self>, caller: &Caller, source: &Session, setup: Setup) -> Result<Opened> {
        self.resources.authority.authorize(caller, Action::Watch, Some(source.id()))?;
        let agent = setup.agent.or_else(|| Some(source.agent().into()));
        let project = source.driver().project();
        let cwd = setup.cwd.filter(|cwd| cwd != source.cwd()).unwrap_or_else(|| project.clone());
        let needs_own = source.driver().worktree().is_some() && cwd == project;
        let worktree = setup.worktree.or_else(|| needs_own.then(Default::default));
        let Summary { sandbox, unattended, .. } = source.summary();
        let (sandbox, unattended) = (sandbox || setup.sandbox, unattended || setup.unattended);
        let setup = Setup { agent, cwd: Some(cwd), worktree, sandbox, unattended, ..setup };
        let setup = self.check_setup(caller, setup).await?;
        let setup = CheckedSetup { forked_from: Some(source.id().clone()), ..setup };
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
                check_confinement(&session, &setup)?;
                return Opened::existing(session, &caller, setup.mode, setup.attach).await;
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
        mut setup: CheckedSetup,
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
                    return Opened::existing(session, &caller, setup.mode, setup.attach).await;
                }
            }
            let _making = if setup.wants_worktree.is_some() { Some(this.making_worktrees.read().await) } else { None };
            let forked = source.as_ref().map(Session::driver).filter(|source| source.project() == setup.process.cwd);
            setup.notes = this.make_worktree(&mut setup, forked.and_then(|source| source.worktree().cloned())).await?;
            let (worktree, sandbox) = (setup.worktree.clone(), setup.key().sandbox);
            let made = match source {
                Some(source) => this.make_fork(&caller, &source, setup).await,
                None => this.make_new(&caller, setup).await,
            };
            if let Some(worktree) = worktree.filter(|_| made.is_err()) {
                this.discard_worktree(worktree).await;
            }
            if let Some(sandbox) = sandbox.filter(|_| made.is_err()) {
                this.end_sandbox(sandbox.id);
            }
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
            if setup.unattended {
                return Err(Error::Invalid("Only a new session or a fork can be unattended".into()));
            }
            let setup = this.check_setup(&caller, Setup { key: None, id: None, ..setup }).await?;
            this.import(&caller, &id, setup).await
        });
        opened.await
    }

    /// A closed session opens again, and takes its owner's new set-up, whose secrets may have changed. Whoever may
    /// only watch changes nothing.
    async fn reopen(&self, session: Session, caller: &Caller, mut setup: Setup) -> Result<Opened> {
        check_confinement(&session, &setup)?;
        let mut client = None;
        let (driver, joined) = (session.driver(), session.summary().state.is_awake());
        if caller.may(Action::Create) && !self.resources.authority.closing.is_cancelled() {
            let params = match driver.look(|machine| machine.changed_setup(caller, &for_the_agent(setup.params))) {
                None => None,
                Some(params) => match self.check_params(caller, params).await {
                    // Someone who may not start these servers can still join the session as it runs.
                    Err(Error::Forbidden { .. }) if joined => None,
                    checked => Some(checked?),
                },
            };
            let cwd = self.new_cwd(&session, setup.cwd).await;
            if let Some(awake) = driver.awake().filter(|_| params.is_some() || cwd.is_some()) {
                awake.instance.look_for_jobs().await;
            }
            // A mode may yet be refused, and must then leave no client behind.
            let attach = setup.attach.take_if(|_| setup.mode.is_none());
            client = session.command(caller, Command::Reopen { setup: params, cwd, attach: attach.as_ref() })?;
        }
        let opened = Opened::existing(session, caller, setup.mode, setup.attach).await?;
        Ok(Opened { joined, client: client.or(opened.client.clone()), ..opened })
    }

    /// A session keeps its directory for as long as that exists. Once it is gone, the one that a load names takes over.
    async fn new_cwd(&self, session: &Session, named: Option<PathBuf>) -> Option<PathBuf> {
        let (workspaces, old) = (&self.resources.workspaces, session.cwd().to_owned());
        let named = named.filter(|named| *named != old)?;
        let is_gone = workspaces.off_thread(session.cwd(), move || matches!(old.try_exists(), Ok(false))).await.ok()?;
        if is_gone { workspaces.locate(&named).await.ok() } else { None }
    }
}

/// Whoever asks for a sandbox must not be given a session that has none.
fn check_confinement(session: &Session, setup: &Setup) -> Result<()> {
    match (setup.sandbox || setup.unattended) && !session.summary().sandbox {
        true => Err(Error::NoSandbox("it was made without a sandbox. A fork of it can have one".into())),
        false => Ok(()),
    }
}

/// Only a session that is known to be gone may be replaced. One that cannot be read is an error.
fn if_present(found: Result<Session>) -> Result<Option<Session>> {
    match found {
        Err(Error::SessionNotFound(_) | Error::SessionClosed(_)) => Ok(None),
        found => found.map(Some),
    }
}
