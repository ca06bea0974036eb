//! Searches what was said in the sessions that a caller may see.

use super::Directory;
use crate::catalog::SessionQuery;
use crate::search::{Fault, Matches, Query, Scope};
use crate::{Action, Caller, Error, Result};
use acpd_wire::SessionId;
use acpd_wire::search::{Found, Hit, Search};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// A search waits this long for the index to catch up, and then answers from what that has.
const CATCH_UP: Duration = Duration::from_secs(1);

impl Directory {
    pub async fn search(&self, caller: &Caller, search: Search) -> Result<Found> {
        let own = caller.person.session.clone();
        self.resources.authority.authorize(caller, Action::Watch, own.as_deref())?;
        search.check().map_err(Error::Invalid)?;
        let (limit, Search { query, agent, cwd, .. }) = (search.most_hits(), search);
        let under = self.check_query(caller, SessionQuery { cwd, ..SessionQuery::default() }).await?.cwd;
        let (query, scope) = (Arc::new(Query::parse(&query)), Scope { session: own, agent, under, except: Vec::new() });
        let mut outcome = self.try_search(&query, &scope, limit).await;
        if let Err(damage @ Fault::Damaged(_)) = &outcome {
            tracing::warn!("{damage}; it is made anew");
            self.resources.unindexed.report_damage();
            outcome = self.try_search(&query, &scope, limit).await;
        }
        let (Matches { list, timed_out }, indexing) = outcome.map_err(Error::storage)?;

        // The catalog has the last word on which sessions there are.
        let ids = Vec::from_iter(list.iter().map(|found| found.session.clone()));
        let rows = self.resources.store.catalog.sessions_among(&ids, SessionQuery::default()).await?;
        let visible = rows.iter().filter(|row| self.may_see(caller, &row.id));
        let rows: HashMap<_, _> = visible.map(|row| (&row.id, row)).collect();
        let hits = list.into_iter().filter_map(|found| {
            let row = rows.get(&found.session)?;
            Some(Hit {
                session_id: found.session,
                event_id: found.event_id,
                kind: found.kind,
                at: found.at_ms,
                snippet: found.pieces.concat(),
                pieces: found.pieces,
                score: found.score,
                title: row.title.clone(),
                agent: row.agent.clone(),
                cwd: row.cwd.clone(),
                host: None,
            })
        });
        let mut found = Found { hits: hits.collect(), indexing, timed_out, unsearched: Vec::new() };
        found.keep_best(limit);
        Ok(found)
    }

    async fn try_search(
        &self,
        query: &Arc<Query>,
        scope: &Scope,
        limit: usize,
    ) -> std::result::Result<(Matches, usize), Fault> {
        let behind = self.wait_for_index(scope.session.as_ref()).await;
        let Some(behind) = behind else {
            let stored =
                if scope.session.is_some() { Ok(1) } else { self.resources.store.catalog.count_sessions().await };
            return Ok((Matches::default(), stored.map_err(|error| Fault::Unavailable(error.to_string()))?));
        };
        if query.needles() == 0 {
            return Ok((Matches::default(), behind));
        }
        // Those that wait here hold no thread, and go with their callers.
        let turn = self.searching.clone().lock_owned().await;
        let (query, scope) = (query.clone(), Scope { except: self.resources.unindexed.deleted(), ..scope.clone() });
        let matches = self.with_index(move |index| (index.find(&query, &scope, limit), drop(turn)).0).await;
        // The index is closed again some time after this.
        self.resources.unindexed.wanted.notify_one();
        Ok((matches?, behind))
    }

    /// Gives how many sessions the index is still behind with, or `None` if it cannot be used yet.
    async fn wait_for_index(&self, only: Option<&SessionId>) -> Option<usize> {
        let queue = &self.resources.unindexed;
        self.note_sessions_grown_by(1);
        let (ticket, mut advanced) = (queue.ticket(), queue.advanced.subscribe());
        let caught_up = async {
            while queue.behind(ticket, only) != Some(0) {
                queue.hurried.notify_one();
                queue.wanted.notify_one();
                let _ = advanced.changed().await;
            }
        };
        let _ = tokio::time::timeout(CATCH_UP, caught_up).await;
        queue.behind(ticket, only)
    }
}
