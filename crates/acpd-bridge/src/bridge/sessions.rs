//! Making, finding, listing and deleting sessions. Dropping one of these futures never leaves its work half done.

use super::Bridge;
use crate::catalog::SessionQuery;
use crate::directory::{Creation, Listing, Opened, Reach, Setup, Watch};
use crate::{Caller, ListChange, Result, Session};
use acpd_wire::changes::{Kept, ListedWorktree};
use acpd_wire::search::{Found, Search};

impl Bridge {
    /// Makes a new session.
    pub async fn create(&self, caller: &Caller, setup: Setup) -> Result<Opened> {
        self.directory.create(caller, setup).await
    }

    /// Makes a session that begins with the history and the context of `source`. If `setup` names another agent, or
    /// the agent cannot fork, a recap before the first prompt stands in for the context.
    pub async fn fork(&self, caller: &Caller, source: &Session, setup: Setup) -> Result<Opened> {
        self.directory.fork(caller, source, setup).await
    }

    /// Joins the default session of the agent and directory, which everybody shares, making it if there is none.
    pub async fn default_session(&self, caller: &Caller, setup: Setup) -> Result<Opened> {
        self.directory.default_session(caller, setup).await
    }

    /// Opens a session by id, as load and resume do: a closed one opens again, and one that only the agent knows
    /// is imported, once. A stored session keeps its own agent, and its own directory unless that is gone.
    pub async fn open(&self, caller: &Caller, id: &str, setup: Setup) -> Result<Opened> {
        self.directory.open(caller, id, setup).await
    }

    /// A session that is not closed. A sleeping one stays asleep.
    pub async fn session(&self, caller: &Caller, id: &str) -> Result<Session> {
        self.directory.find_open(caller, id).await
    }

    /// Any session that acpd has, closed or not.
    pub async fn stored_session(&self, caller: &Caller, id: &str) -> Result<Session> {
        self.directory.find(caller, id).await
    }

    /// The sessions that are in memory: all that are awake or being read, and some that lately were.
    pub fn live_sessions(&self, caller: &Caller) -> Vec<Session> {
        self.directory.live(caller)
    }

    /// Call this after a token has been revoked, so that open requests stop counting on its holder at once.
    pub fn drop_revoked_voters(&self) {
        self.live_sessions(&Caller::owner()).iter().for_each(|session| session.driver().report_revoked());
    }

    /// The session in which this request is open, or was lately settled.
    pub fn session_of_request(&self, caller: &Caller, request_id: &str) -> Option<Session> {
        self.directory.find_by_request(caller, request_id)
    }

    /// A page of the sessions that acpd has.
    pub async fn list(&self, caller: &Caller, query: SessionQuery) -> Result<Listing> {
        self.directory.list(caller, query).await
    }

    /// The same, but the first page begins with all the sessions that wait for a person, and then all that are at work.
    /// No page has them again.
    pub async fn list_waiting_first(&self, caller: &Caller, query: SessionQuery) -> Result<Listing> {
        self.directory.list_waiting_first(caller, query).await
    }

    /// Finds prompts, replies, titles, commands and paths in the sessions that the caller may see.
    pub async fn search(&self, caller: &Caller, search: Search) -> Result<Found> {
        self.directory.search(caller, search).await
    }

    /// Each new session, with the id of the client that made it.
    pub fn watch_creations(&self, caller: &Caller) -> Watch<Creation> {
        self.directory.watch_creations(caller)
    }

    /// Every change to the list.
    pub fn watch_list(&self, caller: &Caller) -> Watch<ListChange> {
        self.directory.watch_list(caller)
    }

    /// The worktrees that were made for sessions. With `prune`, it removes those that have no session and no work.
    pub async fn worktrees(&self, caller: &Caller, prune: bool) -> Result<Vec<ListedWorktree>> {
        self.directory.worktrees(caller, prune).await
    }

    /// Ends a session for everyone and removes its history. The agent is then asked to delete its own copy, if it
    /// has a way to. The session stays deleted even if the agent still lists it. The result names what stays on the
    /// disk, because it holds the only copy of something.
    pub async fn delete(&self, caller: &Caller, id: &str) -> Result<Vec<Kept>> {
        self.directory.delete(caller, id, Reach::AgentToo).await
    }

    /// The same, but an id that acpd does not have is deleted in `agent`, by default the first, and is no error.
    pub async fn delete_anywhere(&self, caller: &Caller, id: &str, agent: Option<&str>) -> Result<Vec<Kept>> {
        self.directory.delete(caller, id, Reach::OrOnlyIn(agent.map(Into::into))).await
    }
}
