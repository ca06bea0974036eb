//! The sessions that only an agent knows, which opening imports.

use super::Agent;
use crate::agent::instance::{Call, Lease, Purpose};
use crate::catalog::SessionQuery;
use crate::{Action, Error, Listing, Result};
use acpd_wire::{Json, Object, method};
use futures_util::future::join_all;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A listing does not wait longer for an agent that is running but busy.
const LIST_TIMEOUT: Duration = Duration::from_secs(3);
/// An agent that takes longer to start and answer is left out of a list that has acpd's sessions too.
const AGENT_PATIENCE: Duration = Duration::from_secs(15);
/// Begins a cursor into the importable sessions.
const CURSOR_PREFIX: &str = "agent/";

/// Sessions as ACP lists them, and the agent's next cursor.
type AgentPage = (Vec<Object>, Option<String>);

/// A position among the importable sessions. The agent chooses the size of its pages, so it may lie inside one.
#[derive(Default)]
struct Position {
    /// How many sessions of that page have been given already.
    skip: usize,
    /// The agent's cursor for the page, which is empty for its first.
    page: String,
}

impl Position {
    /// Gives `None` for a cursor into acpd's own sessions.
    fn parse(cursor: &str) -> Option<Result<Self>> {
        let parts = cursor.strip_prefix(CURSOR_PREFIX)?.split_once('/');
        let position = parts.and_then(|(skip, page)| Some(Position { skip: skip.parse().ok()?, page: page.into() }));
        Some(position.ok_or_else(foreign_cursor))
    }

    fn cursor(&self) -> String {
        format!("{CURSOR_PREFIX}{}/{}", self.skip, self.page)
    }
}

impl Agent {
    /// A page of acpd's sessions on this agent, and after the last of those, the importable ones.
    pub async fn list(&self, query: SessionQuery) -> Result<Listing> {
        Ok(self.list_across_agents(SessionQuery { agent: Some(self.name().into()), ..query }).await?.0)
    }

    /// A page of acpd's sessions that match `query`, whatever their agent, and after the last of those, this agent's
    /// importable ones. A `limit` counts both. The flag is set if the importable ones are missing because the agent
    /// failed to give them.
    pub async fn list_across_agents(&self, query: SessionQuery) -> Result<(Listing, bool)> {
        let (began, cwd, archived) = (Instant::now(), query.cwd.clone(), query.archived);
        let limit = if query.limit == 0 { usize::MAX } else { query.limit };
        let (mut listing, from) = match query.cursor.as_deref().and_then(Position::parse).transpose()? {
            Some(position) => (Listing::default(), position),
            None => (self.bridge.list(&self.caller, query).await?, Position::default()),
        };
        if listing.next_cursor.is_some() || archived == Some(true) {
            return Ok((listing, false));
        }
        let asking = async {
            let (everywhere, cursor) = (cwd.is_none(), Some(from.page.clone()).filter(|page| !page.is_empty()));
            self.clone().in_dir(cwd).await?.unlisted_since(began, everywhere, cursor).await
        };
        let asked = tokio::time::timeout(AGENT_PATIENCE, asking).await.unwrap_or_else(|_| {
            Err(Error::AgentTimeout { method: method::LIST.into(), after: AGENT_PATIENCE, hint: String::new() })
        });
        let (mut importable, next_page) = match asked {
            Ok(page) => page,
            Err(error) => {
                static REPORTS: crate::seldom::Seldom = crate::seldom::Seldom::new();
                if let Some(times) = REPORTS.count() {
                    tracing::info!(times, "the agent's own sessions are left out of a list: {error}");
                }
                return Ok((listing, true));
            }
        };
        // A session that was imported meanwhile may be in both parts.
        importable.retain(|session| {
            let id = session.string("sessionId");
            listing.sessions.iter().all(|listed| Some(listed.session_id.as_str()) != id.as_deref())
        });
        let room = limit.saturating_sub(listing.sessions.len());
        let next = match from.skip.saturating_add(room) {
            skip if skip < importable.len() => Some(Position { skip, page: from.page }),
            _ => next_page.filter(|page| !page.is_empty()).map(|page| Position { skip: 0, page }),
        };
        listing.importable = importable.into_iter().skip(from.skip).take(room).collect();
        listing.next_cursor = next.as_ref().map(Position::cursor);
        Ok((listing, false))
    }

    /// A page of the importable sessions alone, and the agent's next cursor. `everywhere` asks for all workspaces
    /// rather than this directory.
    pub async fn own_sessions(&self, everywhere: bool, cursor: Option<String>) -> Result<AgentPage> {
        self.unlisted_since(Instant::now(), everywhere, cursor).await
    }

    /// Gives the agent's sessions that acpd did not list at `began`. That includes those which are being imported.
    async fn unlisted_since(&self, began: Instant, everywhere: bool, cursor: Option<String>) -> Result<AgentPage> {
        // Only those who may create sessions can import one.
        if !self.caller.may(Action::Create) || !self.hello().await?.can("list") {
            return Ok(AgentPage::default());
        }
        let (lease, _) = self.bridge.resources().pool.lease(&self.key, Purpose::Preheat).await?;
        let (sessions, next_cursor) = if !everywhere {
            page_of(&lease, Some(self.cwd()), cursor).await?
        } else if let Some(dirs) = self.directories_to_ask().await? {
            page_of_each(&lease, dirs, cursor).await?
        } else {
            page_of(&lease, None, cursor).await?
        };
        let (directory, caller) = (self.bridge.directory.clone(), self.caller.clone());
        let is_unlisted = move |session: &Object| {
            session.string("sessionId").is_some_and(|id| directory.was_unlisted_at(&caller, &id, began))
        };
        // Each check looks into the data directory, and an agent may list thousands of sessions.
        let unlisted = tokio::task::spawn_blocking(|| sessions.into_iter().filter(is_unlisted).collect());
        Ok((self.inside_workspaces(unlisted.await.map_err(Error::storage)?).await, next_cursor))
    }

    /// Where it has sessions under the workspaces, if it is an agent that cannot list them all at once.
    async fn directories_to_ask(&self) -> Result<Option<BTreeSet<PathBuf>>> {
        let Some(find) = self.hello().await?.known.and_then(|known| known.directory_finder()) else { return Ok(None) };
        let resources = self.bridge.resources();
        let spec = resources.pool.spec(Some(self.name()))?.clone();
        let found = tokio::task::spawn_blocking(move || find(&spec)).await.map_err(Error::storage)?;
        let inside = found.into_iter().filter(|dir| resources.workspaces.root_of(dir).is_some());
        Ok(Some(inside.chain([self.cwd().to_owned()]).collect()))
    }

    /// Keeps the sessions whose directory lies under a workspace. It looks at each directory once.
    async fn inside_workspaces(&self, mut sessions: Vec<Object>) -> Vec<Object> {
        let dirs: HashSet<PathBuf> = sessions.iter().filter_map(|session| session.get("cwd")).collect();
        let check = async |dir: PathBuf| self.bridge.resources().workspaces.locate(&dir).await.is_ok().then_some(dir);
        let inside: HashSet<_> = join_all(dirs.into_iter().map(check)).await.into_iter().flatten().collect();
        sessions.retain(|session| session.get::<PathBuf>("cwd").is_some_and(|dir| inside.contains(&dir)));
        sessions
    }
}

async fn page_of(lease: &Lease, cwd: Option<&Path>, cursor: Option<String>) -> Result<AgentPage> {
    let mut params = Object::default();
    cursor.iter().for_each(|cursor| params.set("cursor", cursor));
    cwd.iter().for_each(|cwd| params.set("cwd", cwd));
    let result = lease.call(Call::new(method::LIST, params, LIST_TIMEOUT)).await?.fields();
    Ok((result.get("sessions").unwrap_or_default(), result.string("nextCursor")))
}

/// One page of every directory. Its cursor holds the agent's own for each directory that has more.
async fn page_of_each(lease: &Lease, dirs: BTreeSet<PathBuf>, cursor: Option<String>) -> Result<AgentPage> {
    let resumed: Option<BTreeMap<PathBuf, String>> =
        cursor.map(|cursor| serde_json::from_str(&cursor)).transpose().map_err(|_| foreign_cursor())?;
    let (mut sessions, mut more) = (Vec::new(), BTreeMap::new());
    for dir in dirs {
        let from = resumed.as_ref().and_then(|resumed| resumed.get(&dir).cloned());
        if resumed.is_some() && from.is_none() {
            continue;
        }
        let (page, next) = page_of(lease, Some(&dir), from).await?;
        sessions.extend(page);
        more.extend(next.map(|next| (dir, next)));
    }
    Ok((sessions, (!more.is_empty()).then(|| Json::of(&more).text().to_owned())))
}

fn foreign_cursor() -> Error {
    Error::Invalid("`cursor` is not one that this listing gave".into())
}
