//! The session list. Every row can be rebuilt from its session's log.

use super::{Catalog, clamp, database, scrubbing, text};
use crate::{Error, Result};
use acpd_wire::changes::Worktree;
use acpd_wire::{Activity, AgentSessionId, Failure, Json, SessionId, Summary};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Row, params, params_from_iter};
use std::path::{Path, PathBuf};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SessionRow {
    pub id: SessionId,
    /// The agent's id for the session, if that is another.
    pub agent_id: Option<AgentSessionId>,
    pub agent: String,
    pub cwd: PathBuf,
    pub additional_directories: Vec<PathBuf>,
    /// The name of the token that created it; `None` under the shared token.
    pub owner: Option<String>,
    pub forked_from: Option<SessionId>,
    /// With one, the table has the project's directory in the place of `cwd`, so that lists find the session there.
    pub worktree: Option<Worktree>,
    /// The id of its sandbox, if it is confined.
    pub sandbox: Option<String>,
    pub is_unattended: bool,
    pub title: Option<String>,
    pub created_ms: u64,
    pub updated_ms: u64,
    pub closed: bool,
    pub archived: bool,
    /// The session that a client joins when it names only the directory.
    pub is_default: bool,
    /// Only a query by id finds it.
    pub is_unlisted: bool,
    /// The size of its log.
    pub bytes: u64,
    /// Enough of its log is plain to be worth packing.
    pub wants_packing: bool,
    /// How its last turn failed, if it did.
    pub failure: Option<Failure>,
}

/// The summary of a session that is not in memory.
impl From<SessionRow> for Summary {
    fn from(row: SessionRow) -> Self {
        Summary {
            session_id: row.id,
            agent: row.agent,
            cwd: row.cwd,
            additional_directories: row.additional_directories,
            owner: row.owner,
            title: row.title,
            state: if row.closed { Activity::Closed } else { Activity::Asleep },
            archived: row.archived,
            created_at: row.created_ms,
            updated_at: row.updated_ms,
            pending_prompts: 0,
            later_prompts: 0,
            held_until: None,
            forked_from: row.forked_from,
            worktree: row.worktree,
            sandbox: row.sandbox.is_some(),
            unattended: row.is_unattended,
            refused_hosts: Vec::new(),
            open_requests: 0,
            request_ids: Vec::new(),
            participants: Vec::new(),
            readers: 0,
            host: None,
            offline: false,
            failure: row.failure,
        }
    }
}

/// Which sessions to list. Every filter that is given must hold.
#[derive(Clone, Debug, Default)]
pub struct SessionQuery {
    /// The name of their agent.
    pub agent: Option<String>,
    /// Their directory.
    pub cwd: Option<PathBuf>,
    /// Plain text, in any case.
    pub title_contains: Option<String>,
    /// How their ids begin.
    pub id_prefix: Option<String>,
    /// Only those that are archived, or only those that are not.
    pub archived: Option<bool>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// 0 means 100, and more than 1,000 means 1,000.
    pub limit: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SessionPage {
    /// The most recently used first.
    pub rows: Vec<SessionRow>,
    pub next_cursor: Option<String>,
}

impl Catalog {
    /// Adds or replaces a row without waiting. Every later query sees it.
    pub(crate) fn put_session(&self, row: SessionRow) {
        self.thread.defer(|pending| drop(pending.sessions.insert(row.id.clone(), Some(row))));
    }

    /// Removes a row in the same way.
    pub(crate) fn remove_session(&self, id: &SessionId) {
        self.thread.defer(|pending| drop(pending.sessions.insert(id.clone(), None)));
    }

    pub(crate) async fn sessions(&self, query: SessionQuery) -> Result<SessionPage> {
        let limit = if query.limit == 0 { DEFAULT_PAGE } else { query.limit.min(MAX_PAGE) };
        self.page(query, None, limit).await
    }

    /// The smallest come first, so that one large log holds up no others.
    pub(crate) async fn sessions_to_pack(&self) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM sessions WHERE wants_packing ORDER BY bytes";
        self.thread.run(move |db| db.prepare(sql)?.query_map([], read_id)?.collect()).await
    }

    /// Whether the list has a session with exactly this id.
    pub async fn has_session(&self, id: &str) -> Result<bool> {
        Ok(!self.sessions_among(&[id.into()], SessionQuery::default()).await?.is_empty())
    }

    /// Those of `ids` that pass the query's filters.
    pub(crate) async fn sessions_among(&self, ids: &[SessionId], query: SessionQuery) -> Result<Vec<SessionRow>> {
        Ok(self.page(query, Some(ids), ids.len()).await?.rows)
    }

    async fn page(&self, query: SessionQuery, among: Option<&[SessionId]>, limit: usize) -> Result<SessionPage> {
        let (sql, values) = select(query, among, limit + 1)?;
        let mut rows: Vec<SessionRow> = self
            .thread
            .run(move |db| db.prepare_cached(&sql)?.query_map(params_from_iter(values), read_row)?.collect())
            .await?;
        let more = rows.len() > limit;
        rows.truncate(limit);
        Ok(SessionPage { next_cursor: rows.last().filter(|_| more).map(cursor_after), rows })
    }

    /// Each session's id, the time of its last use and the size of its log.
    pub(crate) async fn stamps(&self) -> Result<Vec<(SessionId, u64, u64)>> {
        let read = |row: &Row| Ok((read_id(row)?, row.get(1)?, row.get(2)?));
        let sql = "SELECT id, updated_ms, bytes FROM sessions";
        self.thread.run(move |db| db.prepare(sql)?.query_map([], read)?.collect()).await
    }

    pub(crate) async fn count_sessions(&self) -> Result<usize> {
        self.thread.run(|db| db.query_row("SELECT count(*) FROM sessions", [], |row| row.get(0))).await
    }

    /// The newest default session of this agent in this directory that is not closed.
    pub(crate) async fn default_session(&self, agent: &str, cwd: &Path) -> Result<Option<SessionId>> {
        let key = (text(cwd), agent.to_owned());
        let sql = "SELECT id FROM sessions INDEXED BY default_sessions
                   WHERE cwd = ? AND agent = ? AND is_default AND NOT closed
                   ORDER BY updated_ms DESC LIMIT 1";
        self.thread.run(|db| db.prepare_cached(sql)?.query_row(key, read_id).optional()).await
    }

    /// Any session whose directory is in this worktree.
    pub(crate) async fn session_in(&self, worktree: &Path) -> Result<Option<SessionId>> {
        let path = text(worktree);
        let sql = "SELECT id FROM sessions WHERE worktree ->> 'path' = ?1 OR instr(cwd || '/', ?1 || '/') = 1 LIMIT 1";
        self.thread.run(|db| db.prepare(sql)?.query_row([path], read_id).optional()).await
    }

    /// The ids of all sessions' sandboxes.
    pub(crate) async fn sandboxes(&self) -> Result<std::collections::HashSet<String>> {
        let sql = "SELECT sandbox FROM sessions WHERE sandbox IS NOT NULL";
        self.thread.run(|db| db.prepare(sql)?.query_map([], |row| row.get(0))?.collect()).await
    }

    /// Whether `agent` knows any session of acpd's by `agent_id`.
    pub(crate) async fn has_agent_id(&self, agent: &str, agent_id: &str) -> Result<bool> {
        let key = (agent.to_owned(), agent_id.to_owned());
        let sql = "SELECT 1 FROM sessions INDEXED BY sessions_by_agent_id WHERE agent = ?1 AND agent_id = ?2
                   UNION ALL SELECT 1 FROM sessions NOT INDEXED WHERE agent = ?1 AND id = ?2 AND agent_id IS NULL";
        self.thread.run(|db| db.prepare_cached(sql)?.exists(key)).await
    }

    /// The unlisted sessions that were made before `before_ms`.
    pub(crate) async fn unlisted_sessions(&self, before_ms: u64) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM sessions INDEXED BY unlisted_sessions WHERE is_unlisted AND updated_ms < ?";
        self.thread.run(move |db| db.prepare(sql)?.query_map([clamp(before_ms)], read_id)?.collect()).await
    }

    /// The sessions last used before `before_ms`, and those that do not fit in `keep_bytes` behind the newer ones.
    /// Oldest first, open or not.
    pub(crate) async fn expired_sessions(
        &self,
        before_ms: Option<u64>,
        keep_bytes: Option<u64>,
    ) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM (
                       SELECT id, updated_ms, sum(bytes) OVER (ORDER BY updated_ms DESC, id DESC) AS total FROM sessions
                   ) WHERE updated_ms < ? OR total > ? ORDER BY updated_ms, id";
        let bounds = (before_ms.map(clamp), keep_bytes.map(clamp));
        self.thread.run(move |db| db.prepare(sql)?.query_map(bounds, read_id)?.collect()).await
    }
}

const COLUMNS: &str = "id, agent, cwd, owner, title, created_ms, updated_ms, closed, archived, is_default, bytes,
                       agent_id, failure, additional_directories, is_unlisted, forked_from, worktree, sandbox,
                       is_unattended, wants_packing";
/// The titles are searched in their index alone. Joined like this, only a match costs a look into the table.
const BY_TITLE: &str = "(SELECT id, updated_ms, lowercase_title FROM sessions INDEXED BY sessions_by_time)
                        CROSS JOIN sessions USING (id, updated_ms, lowercase_title)";

pub(super) fn select(
    mut query: SessionQuery,
    among: Option<&[SessionId]>,
    limit: usize,
) -> Result<(String, Vec<Value>)> {
    query.title_contains.take_if(|part| part.is_empty());
    query.id_prefix.take_if(|prefix| prefix.is_empty());
    // SQLite has no statistics to choose by, so the filter that is likely the narrowest picks the index.
    let source = match &query {
        _ if among.is_some() => "sessions NOT INDEXED",
        SessionQuery { id_prefix: Some(_), .. } => "sessions NOT INDEXED",
        SessionQuery { archived: Some(true), .. } => "sessions INDEXED BY sessions_by_archived",
        SessionQuery { title_contains: Some(_), .. } => BY_TITLE,
        SessionQuery { cwd: Some(_), .. } => "sessions INDEXED BY sessions_by_cwd",
        SessionQuery { agent: Some(_), .. } => "sessions INDEXED BY sessions_by_agent",
        SessionQuery { archived: Some(false), .. } => "sessions INDEXED BY sessions_by_archived",
        _ => "sessions INDEXED BY sessions_by_time",
    };
    let (mut sql, mut values) = (format!("SELECT {COLUMNS} FROM {source} WHERE true"), Vec::new());
    let mut require = |condition: &str, operands: &[Value]| {
        sql += " AND ";
        sql += condition;
        values.extend_from_slice(operands);
    };
    if let Some(ids) = among {
        require("id IN (SELECT value FROM json_each(?))", &[Json::of(ids).to_string().into()]);
    }
    if among.is_none() && query.id_prefix.is_none() {
        require("NOT is_unlisted", &[]);
    }
    if let Some(agent) = query.agent {
        require("agent = ?", &[agent.into()]);
    }
    if let Some(cwd) = query.cwd {
        require("cwd = ?", &[text(&cwd).into()]);
    }
    if let Some(part) = query.title_contains {
        require("instr(lowercase_title, ?)", &[part.to_lowercase().into()]);
    }
    if let Some(prefix) = query.id_prefix {
        require("id BETWEEN ? AND ?", &[prefix.clone().into(), format!("{prefix}{}", char::MAX).into()]);
    }
    if let Some(archived) = query.archived {
        require("archived = ?", &[archived.into()]);
    }
    if let Some(cursor) = query.cursor {
        let (updated_ms, id) = read_cursor(&cursor)
            .ok_or_else(|| Error::Invalid(format!("The cursor {cursor:?} did not come from this session list")))?;
        require("(updated_ms, id) < (?, ?)", &[updated_ms.into(), id.into()]);
    }
    values.push((limit as i64).into());
    Ok((sql + " ORDER BY updated_ms DESC, id DESC LIMIT ?", values))
}

fn cursor_after(row: &SessionRow) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(format!("{}:{}", row.updated_ms, row.id))
}

fn read_cursor(cursor: &str) -> Option<(i64, String)> {
    let decoded = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
    let (updated_ms, id) = decoded.split_once(':')?;
    Some((updated_ms.parse().ok()?, id.to_owned()))
}

/// With no row, it removes the session.
pub fn store(db: &Connection, id: &SessionId, row: Option<&SessionRow>) -> rusqlite::Result<()> {
    let Some(row) = row else {
        let deleted = db.prepare_cached("DELETE FROM sessions WHERE id = ?")?.execute([id.as_str()])?;
        return if deleted > 0 { scrubbing::ask_for(db) } else { Ok(()) };
    };
    db.prepare_cached("REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
        .execute(params![
            row.id.as_str(),
            row.agent,
            text(&row.worktree.as_ref().map_or_else(|| row.cwd.clone(), |worktree| worktree.original_of(&row.cwd))),
            row.owner,
            row.title,
            clamp(row.created_ms),
            clamp(row.updated_ms),
            row.closed,
            row.archived,
            row.is_default,
            clamp(row.bytes),
            row.title.as_deref().map(str::to_lowercase),
            row.agent_id.as_deref(),
            row.failure.as_ref().map(|failure| Json::of(failure).to_string()),
            Json::of(&row.additional_directories).to_string(),
            row.is_unlisted,
            row.forked_from.as_deref(),
            row.worktree.as_ref().map(|worktree| Json::of(worktree).to_string()),
            row.sandbox,
            row.is_unattended,
            row.wants_packing,
        ])?;
    Ok(())
}

fn read_id(row: &Row) -> rusqlite::Result<SessionId> {
    Ok(row.get_ref(0)?.as_str()?.into())
}

fn read_row(row: &Row) -> rusqlite::Result<SessionRow> {
    let worktree: Option<Worktree> = row.get_ref(16)?.as_str_or_null()?.map(database::from_json).transpose()?;
    let project = PathBuf::from(row.get::<_, String>(2)?);
    Ok(SessionRow {
        id: read_id(row)?,
        agent: row.get(1)?,
        cwd: worktree.as_ref().map(|worktree| worktree.counterpart_of(&project)).unwrap_or(project),
        worktree,
        sandbox: row.get(17)?,
        is_unattended: row.get(18)?,
        additional_directories: database::from_json(row.get_ref(13)?.as_str()?)?,
        owner: row.get(3)?,
        title: row.get(4)?,
        created_ms: row.get(5)?,
        updated_ms: row.get(6)?,
        closed: row.get(7)?,
        archived: row.get(8)?,
        is_default: row.get(9)?,
        is_unlisted: row.get(14)?,
        forked_from: row.get_ref(15)?.as_str_or_null()?.map(Into::into),
        bytes: row.get(10)?,
        wants_packing: row.get(19)?,
        agent_id: row.get_ref(11)?.as_str_or_null()?.map(Into::into),
        failure: row.get_ref(12)?.as_str_or_null()?.map(database::from_json).transpose()?,
    })
}
