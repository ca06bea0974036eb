//! The list of sessions that acpd has.

use super::Bridge;
use crate::catalog::SessionQuery;
use crate::session::{ListChange, storage};
use crate::{Action, Activity, Caller, Result, Session, Summary};
use acpd_wire::{ClientId, Object};
use std::sync::Arc;
use tokio::sync::broadcast;

/// One page of a list.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The most recently used first.
    pub sessions: Vec<Summary>,
    /// Those that only the agent knows, such as ones begun in its own terminal, as ACP lists them. Opening one
    /// imports it. Only an [`Agent`](super::Agent) lists them.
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
            let mut waiting: Vec<_> = self.live_sessions(caller).iter().map(Session::summary).filter(matches).collect();
            waiting.sort_by_key(|session| std::cmp::Reverse(session.updated_at));
            listing.sessions.splice(..0, waiting);
        }
        Ok(listing)
    }

    /// Each new session, with the id of the client that made it.
    pub fn watch_creations(&self, _caller: &Caller) -> broadcast::Receiver<(Arc<Summary>, Option<ClientId>)> {
        self.0.created.subscribe()
    }

    /// Every change to the list. A receiver that lags should list again.
    pub fn watch_list(&self, _caller: &Caller) -> broadcast::Receiver<ListChange> {
        self.0.changes.subscribe()
    }
}
