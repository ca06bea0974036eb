//! The sessions that only an agent knows, which opening imports.

use super::{Agent, Listing};
use crate::agent::instance::{Call, Purpose};
use crate::catalog::SessionQuery;
use crate::session::storage;
use crate::{Action, Result};
use acpd_wire::{Object, method};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// A listing does not wait longer for an agent that is running but busy.
const LIST_TIMEOUT: Duration = Duration::from_secs(3);
/// An agent that takes longer to start and answer is left out of a list that has acpd's sessions too.
const AGENT_PATIENCE: Duration = Duration::from_secs(15);
/// Marks a cursor as the agent's.
const AGENTS_CURSOR: &str = "agent:";

/// Sessions as ACP lists them, and the agent's next cursor.
type Page = (Vec<Object>, Option<String>);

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
            let agent = self.bridge.agent(&self.caller, Some(self.name()))?.in_dir(cwd.clone()).await?;
            agent.unlisted_since(began, cwd.is_none(), agents_cursor).await
        };
        match tokio::time::timeout(AGENT_PATIENCE, importable).await {
            Ok(Ok((mut importable, next_cursor))) => {
                importable.retain(|session| {
                    let id = session.string("sessionId");
                    listing.sessions.iter().all(|listed| Some(listed.session_id.as_str()) != id.as_deref())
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
