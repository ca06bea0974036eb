//! The list of sessions: those that acpd has, and those that only an agent knows.

use super::{Agent, Bridge};
use crate::agent::instance::{Call, Purpose};
use crate::catalog::SessionQuery;
use crate::session::{ListChange, storage};
use crate::{Action, Activity, Caller, Result, Session, Summary};
use acpd_wire::{Object, method};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::broadcast;

/// A listing does not wait longer for an agent that is running but busy.
const LIST_TIMEOUT: Duration = Duration::from_secs(3);
/// An agent that takes longer to start and answer is left out of a list that has acpd's sessions too.
const AGENT_PATIENCE: Duration = Duration::from_secs(15);
/// Marks a cursor as the agent's.
const AGENTS_CURSOR: &str = "agent:";

/// Sessions as ACP lists them, and the agent's next cursor.
type Page = (Vec<Object>, Option<String>);

/// One page of a list.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The most recently used first.
    pub sessions: Vec<Summary>,
    /// Those that only the agent knows, such as ones begun in its own terminal, as ACP lists them. Opening one
    /// imports it. Only an [`Agent`] lists them.
    pub importable: Vec<Object>,
    /// Asks for the next page, if there is one.
    pub next_cursor: Option<String>,
}

impl Bridge {
    /// A page of the sessions that acpd has.
    pub async fn list(&self, caller: &Caller, query: SessionQuery) -> Result<Listing> {
        self.0.authorize(caller, Action::Watch, None)?;
        let cwd = query.cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd));
        let page = self.0.catalog.sessions(SessionQuery { cwd, ..query }).await?;
        let live = |id: &str| storage::in_memory(&self.0, id).map(|session| Session(session).summary());
        let sessions = page.rows.into_iter().map(|row| live(&row.id).unwrap_or_else(|| row.into()));
        Ok(Listing { sessions: sessions.collect(), importable: Vec::new(), next_cursor: page.next_cursor })
    }

    /// The same, but the first page begins with all the sessions that wait for a person, and no page has them again.
    pub async fn list_waiting_first(&self, caller: &Caller, query: SessionQuery) -> Result<Listing> {
        let mut listing = self.list(caller, query.clone()).await?;
        listing.sessions.retain(|session| session.state != Activity::Waiting);
        if query.cursor.is_none() {
            let cwd = query.cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd));
            let title = query.title_contains.map(|text| text.to_lowercase());
            let matches = |session: &Summary| {
                session.state == Activity::Waiting
                    && query.agent.as_ref().is_none_or(|agent| *agent == session.agent)
                    && cwd.as_ref().is_none_or(|cwd| *cwd == session.cwd)
                    && title.as_ref().is_none_or(|text| {
                        session.title.as_ref().is_some_and(|title| title.to_lowercase().contains(text))
                    })
                    && query.id_prefix.as_ref().is_none_or(|prefix| session.session_id.starts_with(prefix))
                    && query.archived.is_none_or(|archived| archived == session.archived)
            };
            let mut waiting: Vec<_> = self.live_sessions().iter().map(Session::summary).filter(matches).collect();
            waiting.sort_by_key(|session| std::cmp::Reverse(session.updated_at));
            listing.sessions.splice(..0, waiting);
        }
        Ok(listing)
    }

    /// Each new session, with the id of the client that made it.
    pub fn watch_creations(&self) -> broadcast::Receiver<(Arc<Summary>, Option<String>)> {
        self.0.created.subscribe()
    }

    /// Every change to the list. A receiver that lags should list again.
    pub fn watch_list(&self) -> broadcast::Receiver<ListChange> {
        self.0.changes.subscribe()
    }
}

impl Agent {
    /// A page of acpd's sessions on this agent, and after the last of those, the importable ones.
    pub async fn list(&self, query: SessionQuery) -> Result<Listing> {
        let (began, cwd, archived) = (Instant::now(), query.cwd.clone(), query.archived);
        let agents_cursor =
            query.cursor.as_ref().and_then(|cursor| cursor.strip_prefix(AGENTS_CURSOR)).map(str::to_owned);
        let mut listing = match agents_cursor {
            Some(_) => Listing::default(),
            None => self.bridge.list(&self.caller, SessionQuery { agent: Some(self.name().into()), ..query }).await?,
        };
        if listing.next_cursor.is_some() || archived == Some(true) {
            return Ok(listing);
        }
        let importable = async {
            let agent = self.bridge.agent(&self.caller, Some(self.name()), cwd.clone())?;
            agent.unlisted_since(began, cwd.is_none(), agents_cursor).await
        };
        match tokio::time::timeout(AGENT_PATIENCE, importable).await {
            Ok(Ok((mut importable, next_cursor))) => {
                importable.retain(|session| {
                    let id = session.string("sessionId");
                    listing.sessions.iter().all(|listed| Some(&listed.session_id) != id.as_ref())
                });
                listing.importable = importable;
                listing.next_cursor = next_cursor.map(|cursor| format!("{AGENTS_CURSOR}{cursor}"));
            }
            _ => tracing::debug!("the agent's own sessions are left out of a list: it did not give them"),
        }
        Ok(listing)
    }

    /// A page of the importable sessions alone, and the agent's next cursor. `everywhere` asks for all workspaces
    /// rather than this directory.
    pub async fn own_sessions(&self, everywhere: bool, cursor: Option<String>) -> Result<Page> {
        self.unlisted_since(Instant::now(), everywhere, cursor).await
    }

    /// The agent's sessions that were in no list of acpd's at `began`, so with those that are being imported.
    async fn unlisted_since(&self, began: Instant, everywhere: bool, cursor: Option<String>) -> Result<Page> {
        let context = &self.bridge.0;
        // Only those who may create sessions can import one.
        if !self.caller.may(Action::Create) || !self.hello().await?.can("list") {
            return Ok(Page::default());
        }
        let (lease, _) = context.pool.lease(&self.key, Purpose::Preheat).await?;
        let mut params = Object::default();
        cursor.iter().for_each(|cursor| params.set("cursor", cursor));
        if !everywhere {
            params.set("cwd", self.cwd());
        }
        let result = lease.call(Call::new(method::LIST, params, LIST_TIMEOUT)).await?.fields();
        let (context, sessions) = (context.clone(), result.get::<Vec<Object>>("sessions").unwrap_or_default());
        let is_importable = move |session: &Object| {
            let is_unlisted = |id: String| match context.registry.get(&id) {
                Some(session) => !session.was_listed_at(began),
                None => !storage::is_taken(&context, &id) && !lease.has_route(&id),
            };
            session.string("sessionId").is_some_and(is_unlisted)
                && session.get::<PathBuf>("cwd").is_some_and(|cwd| context.workspaces.resolve_dir(&cwd).is_ok())
        };
        // Each takes several looks at the disk, and an agent may list thousands.
        let importable = tokio::task::spawn_blocking(|| sessions.into_iter().filter(is_importable).collect());
        let importable = importable.await.map_err(crate::Error::storage)?;
        Ok((importable, result.string("nextCursor")))
    }
}
