//! The list of the sessions that acpd has. The catalog filters and orders it, and memory has the latest word on each.

use super::Directory;
use crate::catalog::{SessionQuery, SessionRow};
use crate::session::Session;
use crate::session::machine::Machine;
use crate::{Action, Caller, Result};
use acpd_wire::{Activity, Object, Summary};
use std::time::Instant;

/// One page of a list.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The most recently used first.
    pub sessions: Vec<Summary>,
    /// Those that only the agent knows, such as ones begun in its own terminal, as ACP lists them. Opening one
    /// imports it. Only an [`Agent`](crate::Agent) lists them.
    pub importable: Vec<Object>,
    /// Asks for the next page, if there is one.
    pub next_cursor: Option<String>,
}

impl Directory {
    pub async fn list(&self, caller: &Caller, query: SessionQuery) -> Result<Listing> {
        self.page(caller, self.check_query(caller, query).await?).await
    }

    pub async fn list_waiting_first(&self, caller: &Caller, query: SessionQuery) -> Result<Listing> {
        let query = self.check_query(caller, query).await?;
        let is_busy = |session: &Session| session.summary().state <= Activity::Running;
        let busy: Vec<_> = self.live(caller).into_iter().filter(is_busy).map(|session| session.id().clone()).collect();
        let mut listing = self.page(caller, query.clone()).await?;
        listing.sessions.retain(|session| !busy.contains(&session.session_id));
        if query.cursor.is_none() && !busy.is_empty() {
            let rows = self.resources.store.catalog.sessions_among(&busy, query).await?;
            listing.sessions.splice(..0, self.summaries(caller, rows));
            listing.sessions.sort_by_key(|session| session.state.min(Activity::Idle));
        }
        Ok(listing)
    }

    /// Whether an id that an agent lists was neither a session of acpd's at `time`, nor a deleted one. So a session
    /// that was being imported just then still counts. It blocks on the data directory.
    pub fn was_unlisted_at(&self, caller: &Caller, id: &str, time: Instant) -> bool {
        let is_listed = self.loaded.was_announced_at(id, time).unwrap_or_else(|| {
            let is_being_made = self.resources.pool.instances().iter().any(|instance| instance.has_route(id));
            is_being_made || self.resources.store.is_taken(id)
        });
        !is_listed && self.may_see(caller, id)
    }

    pub(super) async fn check_query(&self, caller: &Caller, mut query: SessionQuery) -> Result<SessionQuery> {
        self.resources.authority.authorize(caller, Action::Watch, caller.person.session.as_deref())?;
        // Resolving a path would tell a confined caller what is on the disk.
        if let Some(cwd) = query.cwd.as_mut().filter(|_| !caller.is_confined()) {
            *cwd = self.resources.workspaces.canonical(cwd).await?;
        }
        Ok(query)
    }

    async fn page(&self, caller: &Caller, query: SessionQuery) -> Result<Listing> {
        let catalog = &self.resources.store.catalog;
        // A cursor names a session, so the query itself is narrowed, and not only its rows.
        let (rows, next_cursor) = match &caller.person.session {
            Some(own) => (catalog.sessions_among(std::slice::from_ref(own), query).await?, None),
            None => catalog.sessions(query).await.map(|page| (page.rows, page.next_cursor))?,
        };
        Ok(Listing { sessions: self.summaries(caller, rows), importable: Vec::new(), next_cursor })
    }

    fn summaries(&self, caller: &Caller, rows: Vec<SessionRow>) -> Vec<Summary> {
        let summary = |row: SessionRow| match self.loaded.announced(&row.id) {
            Some(driver) => driver.look(Machine::summary),
            None => Summary { sandbox: row.sandbox.is_some() || self.resources.settings.sandbox.enabled, ..row.into() },
        };
        let mut summaries = Vec::from_iter(rows.into_iter().filter(|row| self.may_see(caller, &row.id)).map(summary));
        summaries.iter_mut().for_each(|summary| caller.hide_other_sessions(summary));
        summaries
    }
}
