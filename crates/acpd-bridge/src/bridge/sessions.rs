//! Making, finding and deleting sessions. Dropping one of these futures never leaves its work half done.

use super::Bridge;
use crate::session::create::{self, Checked};
use crate::session::delete::{self, Reach};
use crate::session::{detached, storage};
use crate::{Action, Caller, Error, Result, Session, Setup};
use acpd_wire::Object;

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
    fn made((session, result): (Session, Object)) -> Self {
        Opened { session, joined: false, result }
    }

    fn joined(session: Session) -> Self {
        Opened { session, joined: true, result: Object::default() }
    }

    /// For a session that was there already. One that has just been made is in the mode, and is left alone.
    async fn in_mode(self, caller: &Caller, mode: Option<String>) -> Result<Self> {
        self.session.enter_mode(caller, mode).await.map(|()| self)
    }
}

impl Bridge {
    /// Makes a new session.
    pub async fn create(&self, caller: &Caller, setup: Setup) -> Result<Opened> {
        let (mode, checked) = (setup.mode.clone(), setup.check(&self.0, caller)?);
        self.make(caller, checked, None).await?.in_mode(caller, mode).await
    }

    /// Makes a session that begins with the history and the context of `source`.
    pub async fn fork(&self, caller: &Caller, source: &Session, setup: Setup) -> Result<Opened> {
        let (cwd, mode) = (setup.cwd.or_else(|| Some(source.cwd().into())), setup.mode.clone());
        let checked = Setup { agent: Some(source.agent().into()), cwd, ..setup }.check(&self.0, caller)?;
        self.make(caller, checked, Some(source.clone())).await?.in_mode(caller, mode).await
    }

    /// Joins the default session of the agent and directory, which everybody shares, making it if there is none.
    pub async fn default_session(&self, caller: &Caller, setup: Setup) -> Result<Opened> {
        let key = create::place_key(&self.0, caller, setup.agent.as_deref(), setup.cwd.clone())?;
        let (this, caller) = (self.clone(), caller.clone());
        detached(async move {
            let _gate = this.0.registry.gates.enter(format!("default {} {}", key.agent, key.cwd.display())).await;
            if let Some(id) = this.0.catalog.default_session(&key.agent, &key.cwd).await?
                && let Ok(session) = this.session(&caller, &id).await
            {
                return Opened::joined(session).in_mode(&caller, setup.mode).await;
            }
            let mut checked = setup.check(&this.0, &caller)?;
            checked.is_default = true;
            this.make(&caller, checked, None).await
        })
        .await
    }

    async fn make(&self, caller: &Caller, checked: Checked, source: Option<Session>) -> Result<Opened> {
        let (this, caller) = (self.clone(), caller.clone());
        detached(async move {
            let context = &this.0;
            let mut _gate = None;
            if let Some(key) = &checked.creation_key {
                _gate = Some(context.registry.gates.enter(format!("key {key}")).await);
                if let Ok(id) = std::fs::read_to_string(context.data.creation_key(key))
                    && let Ok(session) = this.stored_session(&caller, &id).await
                {
                    return Ok(Opened::joined(session));
                }
            }
            let made = match source {
                Some(source) => create::fork(&source, &caller, checked).await,
                None => create::new(context, &caller, checked).await,
            };
            made.map(Opened::made).map_err(|error| context.refuse(&caller, None, error))
        })
        .await
    }

    /// Opens a session by id, as load and resume do: a closed one opens again, and one that only the agent knows
    /// is imported, once. A stored session keeps its own agent and directory.
    pub async fn open(&self, caller: &Caller, id: &str, setup: Setup) -> Result<Opened> {
        let mode = setup.mode.clone();
        self.reopen_or_import(caller, id, setup).await?.in_mode(caller, mode).await
    }

    async fn reopen_or_import(&self, caller: &Caller, id: &str, setup: Setup) -> Result<Opened> {
        self.0.authorize(caller, Action::Watch, Some(id))?;
        let reopen = |session: Session, caller: &Caller, params| {
            let joined = session.summary().state.is_awake();
            create::reopen(&session, caller, params).map(|()| Opened { joined, ..Opened::joined(session) })
        };
        if let Some(session) = storage::in_memory(&self.0, id) {
            return reopen(Session(session), caller, setup.params);
        }
        let (context, caller, id) = (self.0.clone(), caller.clone(), id.to_owned());
        detached(async move {
            let _gate = context.registry.gates.enter(format!("session {id}")).await;
            match storage::find(&context, &id).await? {
                Some(session) => reopen(Session(session), &caller, setup.params),
                None if storage::is_deleted(&context, &id) || !caller.may(Action::Create) || id.is_empty() => {
                    Err(Error::SessionNotFound(id))
                }
                None => {
                    let checked = Setup { key: None, id: None, ..setup }.check(&context, &caller)?;
                    Ok(Opened::made((create::import(&context, &caller, &id, checked).await?, Object::default())))
                }
            }
        })
        .await
    }

    /// A session that is not closed. A sleeping one stays asleep.
    pub async fn session(&self, caller: &Caller, id: &str) -> Result<Session> {
        let session = self.stored_session(caller, id).await?;
        session.0.check_open().map(|()| session)
    }

    /// Any session that acpd has, closed or not.
    pub async fn stored_session(&self, caller: &Caller, id: &str) -> Result<Session> {
        self.0.authorize(caller, Action::Watch, Some(id))?;
        if let Some(session) = storage::in_memory(&self.0, id) {
            return Ok(Session(session));
        }
        let (context, id) = (self.0.clone(), id.to_owned());
        detached(async move {
            let _gate = context.registry.gates.enter(format!("session {id}")).await;
            storage::find(&context, &id).await?.map(Session).ok_or(Error::SessionNotFound(id))
        })
        .await
    }

    /// The sessions that are in memory: all that are awake or being read, and some that lately were.
    pub fn live_sessions(&self, _caller: &Caller) -> Vec<Session> {
        self.0.registry.all().into_iter().map(Session).collect()
    }

    /// The session in which this request is open, or was lately settled.
    pub fn session_of_request(&self, _caller: &Caller, request_id: &str) -> Option<Session> {
        self.0.registry.all().into_iter().find(|session| session.knows_request(request_id)).map(Session)
    }

    /// Ends a session for everyone and removes its history. The agent is then asked to delete its own copy, if it
    /// has a way to. The session stays deleted even if the agent still lists it.
    pub async fn delete(&self, caller: &Caller, id: &str) -> Result<()> {
        delete::session(&self.0, caller, id, Reach::AgentToo).await
    }

    /// The same, but an id that acpd does not have is deleted in `agent`, by default the first, and is no error.
    pub async fn delete_anywhere(&self, caller: &Caller, id: &str, agent: Option<&str>) -> Result<()> {
        delete::session(&self.0, caller, id, Reach::OrOnlyIn(agent.map(Into::into))).await
    }
}
