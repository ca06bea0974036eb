//! The three ways that a session comes to be: made new, forked, or imported from the agent's own store.

use super::context::check_key;
use super::machine::Link;
use super::params::{check_setup, for_the_agent, setup_params};
use super::state::{Change, Identity, Memory, State};
use super::wake::{Place, session_id_in};
use super::{Context, Options, Resident, Session, storage};
use crate::agent::instance::{Call, Key};
use crate::catalog::now_ms;
use crate::data_dir::digest;
use crate::log::{Page, Writer};
use crate::{Action, Caller, Error, Isolation, Result};
use acpd_wire::{Json, Object, RpcError, method};
use std::path::PathBuf;
use std::sync::Arc;
use uuid::Uuid;

/// How a session is to be set up.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// By default the first agent.
    pub agent: Option<String>,
    /// By default the first workspace.
    pub cwd: Option<PathBuf>,
    /// The other params of `session/new`, such as `mcpServers`. They are stored, and never served.
    pub params: Object,
    /// A repeat under the same token gives the first session.
    pub key: Option<String>,
    /// Asks for this id instead of the agent's.
    pub id: Option<String>,
    /// One of the agent's modes. A new session enters it before anyone else can see the session.
    pub mode: Option<String>,
}

/// A set-up that has been checked against the caller's rights and the workspaces.
pub(crate) struct Checked {
    pub key: Key,
    params: Object,
    id: Option<String>,
    mode: Option<String>,
    pub creation_key: Option<String>,
    pub is_default: bool,
}

impl Setup {
    pub(crate) fn check(self, context: &Context, caller: &Caller) -> Result<Checked> {
        context.authorize(caller, Action::Create, None)?;
        check_key(self.key.as_deref())?;
        if self.id.as_deref().is_some_and(|id| !is_safe(id)) {
            return Err(Error::Invalid("A session id has 1 to 128 letters, digits and characters of ._:-".into()));
        }
        let key = place_key(context, caller, self.agent.as_deref(), self.cwd)?;
        let creation_key = self.key.map(|text| digest(Json::of(&(&key.owner, text)).text()));
        Ok(Checked {
            key,
            params: check_setup(context, caller, self.params)?,
            id: self.id,
            mode: self.mode,
            creation_key,
            is_default: false,
        })
    }
}

/// The process that would serve the caller in `cwd`.
pub(crate) fn place_key(context: &Context, caller: &Caller, agent: Option<&str>, cwd: Option<PathBuf>) -> Result<Key> {
    let agent = context.pool.spec(agent)?.name.clone();
    let cwd = cwd.or_else(|| context.workspaces.roots().into_iter().next()).unwrap_or_default();
    Ok(Key { agent, cwd: context.workspaces.resolve_dir(&cwd)?, owner: caller.person.name.clone() })
}

/// Whether an id can stand in a URL and a header as it is.
pub(super) fn is_safe(id: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte);
    (1..=128).contains(&id.len()) && id.bytes().all(allowed) && id.bytes().any(|byte| byte != b'.')
}

impl Checked {
    fn state(&self, id: String, agent_id: &str, result: &Json) -> State {
        let Key { agent, cwd, owner } = self.key.clone();
        let (creation_key, is_default) = (self.creation_key.clone(), self.is_default);
        State {
            identity: Identity {
                id: id.into(),
                agent,
                cwd,
                owner,
                created_ms: now_ms(),
                epoch: Uuid::new_v4(),
                is_default,
                creation_key,
            },
            setup: self.params.clone(),
            agent_id: agent_id.into(),
            options: Options::from_result(&result.fields()),
            ..State::default()
        }
    }

    /// The agent's id if it is free and safe, so that the agent's own commands know the session by it.
    fn choose_id(&self, context: &Context, agent_id: &str) -> String {
        let agents = || Some(agent_id.to_owned()).filter(|id| is_safe(id) && !storage::is_taken(context, id));
        self.id.clone().or_else(agents).unwrap_or_else(|| Uuid::new_v4().to_string())
    }
}

/// Also gives the agent's result. Like the others here, not cancel safe.
pub(crate) async fn new(context: &Arc<Context>, caller: &Caller, checked: Checked) -> Result<(Session, Object)> {
    if let Some(id) = checked.id.clone().filter(|id| storage::is_taken(context, id)) {
        return Err(Error::SessionExists(id));
    }
    let place = Place::find(context, &checked.key, true).await?;
    let (instance, hello) = (Arc::clone(&place.lease), place.hello.clone());
    let call =
        Call::new(method::NEW, setup_params(&checked.params, &checked.key.cwd), context.settings.initialize_timeout);
    let (result, hold) = instance.call_holding(call).await.map_err(|error| instance.after_failed_setup(error))?;
    let agent_id = session_id_in(&result)?;
    let state = checked.state(checked.choose_id(context, &agent_id), &agent_id, &result);
    let session = storage::create(context, state, None).inspect_err(|_| instance.close_session(&agent_id))?;
    let joined = async {
        session.join(place, &agent_id, Link::Joining)?;
        drop(hold);
        session.enter_first_mode(&instance, &hello, &agent_id).await.map(|()| Memory::Blank)
    };
    finish(session.clone(), caller, joined, checked.mode, "created").await.map(|session| (session, result.fields()))
}

/// Copies the agent's replay of a session that acpd has never seen.
pub(crate) async fn import(context: &Arc<Context>, caller: &Caller, id: &str, checked: Checked) -> Result<Session> {
    let not_found = || Error::SessionNotFound(id.into());
    let place = Place::find(context, &checked.key, true).await?;
    let (instance, hello) = (Arc::clone(&place.lease), place.hello.clone());
    let method = [("load", method::LOAD), ("resume", method::RESUME)]
        .into_iter()
        .find(|(name, _)| hello.can(name))
        .ok_or_else(not_found)?
        .1;
    let session = storage::create(context, checked.state(id.into(), id, &Json::empty()), None)?;
    let joined = async {
        session.join(place, id, Link::Joining)?;
        let params = setup_params(&checked.params, &checked.key.cwd).with("sessionId", id);
        let loaded = instance.call(Call::new(method, params, context.settings.restore_timeout)).await;
        // Agents say "no such session" with three different codes.
        let result = loaded.map_err(|error| match instance.after_failed_setup(error) {
            Error::Agent(error)
                if matches!(error.code, RpcError::NOT_FOUND | RpcError::INVALID_PARAMS | RpcError::INTERNAL) =>
            {
                tracing::info!(session = id, "the agent could not load a session: {}", error.cause());
                not_found()
            }
            other => other,
        })?;
        session.step(|machine| {
            machine.close_tools(|_| true);
            machine.record(Change::Options(Options::from_result(&result.fields()).into()));
        });
        session.enter_first_mode(&instance, &hello, id).await.map(|()| Memory::Stored)
    };
    finish(session.clone(), caller, joined, checked.mode, "imported").await
}

pub(crate) async fn fork(source: &Session, caller: &Caller, checked: Checked) -> Result<(Session, Object)> {
    let context = &source.0.context;
    if checked.params.raw("cursorId").is_some() {
        return Err(Error::Unsupported("A fork from a cursor".into()));
    }
    let awake = source.0.wake().await?;
    if !awake.hello.can("fork") {
        return Err(Error::Unsupported(method::FORK.into()));
    }
    let slot = context.registry.slot(context.settings.max_sessions, true)?;
    let earlier = source.0.peek(|machine| machine.state.clone());
    let history = copy_history(source).await?;
    let moves = checked.key != source.0.key() || context.settings.isolation == Isolation::Session;
    // Its set-up may hold secrets, which are not for another person's process.
    let setup = if checked.key.owner == source.0.identity.owner { &checked.params } else { &Object::default() };
    let params = setup_params(setup, &checked.key.cwd).with("sessionId", &awake.agent_id);
    let (result, hold) =
        awake.instance.call_holding(Call::new(method::FORK, params, context.settings.restore_timeout)).await?;
    let agent_id = session_id_in(&result)?;
    let actual = Options::from_result(&result.fields());
    let state = State {
        memory: earlier.memory,
        title: earlier.title,
        snapshots: earlier.snapshots,
        first_mode: earlier.first_mode,
        options: earlier.options,
        open_tools: earlier.open_tools,
        ..checked.state(checked.choose_id(context, &agent_id), &agent_id, &result)
    };
    let session =
        storage::create(context, state, Some(history)).inspect_err(|_| awake.instance.close_session(&agent_id))?;
    session.step(|machine| machine.close_tools(|_| true));
    if moves {
        // It belongs in another process, which its first prompt brings it to.
        awake.instance.close_session(&agent_id);
        return Ok((announce(session, caller, "forked"), result.fields()));
    }
    let joined = async {
        session.join(
            Place { lease: awake.instance.lease(), hello: awake.hello.clone(), slot },
            &agent_id,
            Link::Restoring,
        )?;
        drop(hold);
        session.reapply(&awake.instance, &agent_id, actual).await.map(|()| earlier.memory)
    };
    finish(session.clone(), caller, joined, checked.mode, "forked").await.map(|session| (session, result.fields()))
}

/// A log that holds the source's events so far, under the same ids.
async fn copy_history(source: &Session) -> Result<storage::Prepared> {
    let (context, pages) = (source.0.context.clone(), source.0.log.pages(0, source.last_event_id()));
    let copy = move || {
        let path = tempfile::TempPath::try_from_path(context.data.scratch_log())?;
        let mut writer = Writer::create(&path, context.tails.clone())?;
        for events in pages {
            let mut page = Page::default();
            events?.all().for_each(|event| page.push(&event));
            writer.commit(&mut page, 0, None::<&State>, false)?;
        }
        std::io::Result::Ok((writer, path))
    };
    tokio::task::spawn_blocking(copy).await.map_err(Error::storage)?.map_err(Error::storage)
}

/// Announces the session once it has joined its agent; if that fails, leaves no trace of it.
async fn finish(
    session: Arc<Resident>,
    caller: &Caller,
    joined: impl Future<Output = Result<Memory>>,
    mode: Option<String>,
    how: &str,
) -> Result<Session> {
    let waking = session.waking.lock().await;
    let outcome = session.finish_joining(joined.await);
    drop(waking);
    let in_mode = async {
        let _awake = outcome?;
        Session(session.clone()).enter_mode(caller, mode).await
    };
    match in_mode.await {
        Ok(()) => Ok(announce(session, caller, how)),
        Err(error) => {
            session.step(|machine| machine.fall_asleep());
            storage::discard(&session).await;
            Err(error)
        }
    }
}

fn announce(resident: Arc<Resident>, caller: &Caller, how: &str) -> Session {
    let session = Session(resident);
    let context = &session.0.context;
    if let Some(key) = &session.0.identity.creation_key
        && let Err(error) = std::fs::write(context.data.creation_key(key), session.id().as_str())
    {
        tracing::warn!(session = session.id().as_str(), "an idempotency key could not be stored: {error}");
    }
    session.0.announced.get_or_init(std::time::Instant::now);
    session.0.step(|machine| machine.record(Change::Unborn(false)));
    tracing::debug!(session = session.id().as_str(), agent = session.agent(), "a session was {how}");
    session.audit(caller, how);
    let _ = context.created.send((Arc::new(session.summary()), caller.client.clone()));
    session
}

/// Opens a stored session for a caller who has asked for it by id: a closed one opens again, and a sleeping one
/// takes its owner's new parameters, whose secrets may have changed. Whoever may only watch changes nothing.
pub(crate) fn reopen(session: &Session, caller: &Caller, params: Object) -> Result<()> {
    let context = &session.0.context;
    if !caller.may(Action::Create) || context.closing.is_cancelled() {
        return Ok(());
    }
    // Editors send their whole set-up with every load. It is checked only where it would take effect.
    let params = for_the_agent(params);
    let takes_effect = params.iter().any(|(key, value)| key != "cwd" && !matches!(value.text(), "[]" | "{}" | "null"))
        && caller.person.name == session.0.identity.owner
        && session.0.peek(|machine| machine.link == Link::Asleep);
    let params = takes_effect.then(|| check_setup(context, caller, params)).transpose()?;
    session.0.step(|machine| {
        if let Some(params) = params.filter(|params| *params != machine.state.setup) {
            machine.record(Change::Setup(params));
        }
        if machine.state.closed {
            machine.record(Change::Closed(false));
        }
    });
    Ok(())
}
