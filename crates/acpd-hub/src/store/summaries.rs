//! The one list: what each host last said of its sessions.

use super::{Hint, Result, Route, Row, Statement, Store, Value, Worth, json, sql};
use acpd_bridge::catalog::now_ms;
use acpd_server::parts::Problem;
use acpd_wire::extension::{ListSessions, SessionList};
use acpd_wire::{Activity, Summary};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use std::collections::HashMap;

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;
/// Added to a session's time, it puts those that wait for a person first.
const WAITING: u64 = 1 << 60;
/// A host whose clock is further ahead cannot keep its sessions at the top for that.
const CLOCK_SLACK_MS: u64 = 60_000;
const BODIES: &str = "SELECT body, host, (SELECT coalesce(replica, '') FROM hosts WHERE name = host), place, id
                      FROM summaries";

/// What tells whether a stored summary is up to date, and where it stands in the list.
#[derive(Clone, Copy)]
pub struct Stored {
    pub mark: u64,
    pub place: u64,
}

/// A summary on its way into the store.
pub struct Entry {
    pub stored: Stored,
    pub summary: Box<Summary>,
}

impl Entry {
    /// `mark` differs whenever the summary does.
    pub fn new(summary: Box<Summary>, mark: u64) -> Self {
        let first = if summary.state == Activity::Waiting { WAITING } else { 0 };
        let place = first + summary.updated_at.min(now_ms() + CLOCK_SLACK_MS);
        Entry { stored: Stored { mark: mark >> 1, place }, summary }
    }

    /// A tunnel that was replaced or revoked writes nothing.
    fn upsert(&self, host: &Route) -> Statement {
        let session = &self.summary;
        sql!(
            "INSERT INTO summaries SELECT name, $3, $4, $5, $6, $7, $8, $9, $10 FROM hosts WHERE id = $1 AND generation = $2
             ON CONFLICT (host, id) DO UPDATE SET place = $4, mark = $5, archived = $6, agent = $7, project = $8,
             title = $9, body = $10",
            &host.id,
            host.generation,
            session.session_id.as_str(),
            self.stored.place,
            self.stored.mark,
            u64::from(session.archived),
            &session.agent,
            session.project().to_string_lossy().as_ref(),
            session.title.as_deref().unwrap_or_default().to_lowercase(),
            json(session),
        )
    }
}

/// The hub says whose a summary is, whatever the summary itself says.
fn summary(row: &Row) -> Option<Summary> {
    let offline = row.maybe_text(2)?.is_empty();
    Some(Summary { host: Some(row.text(1)), offline, ..row.json(0).ok()? })
}

impl Store {
    /// By the sessions' ids.
    pub async fn stored_of(&self, host: &Route) -> Result<HashMap<String, Stored>> {
        let _bulk = self.bulk.acquire().await;
        let rows = self.read(sql!("SELECT id, mark, place FROM summaries WHERE host = $1", &host.name)).await?;
        Ok(rows.iter().map(|row| (row.text(0), Stored { mark: row.number(1), place: row.number(2) })).collect())
    }

    /// Stores or, for `None`, removes each. Replicas hear of each one if it `is_news`, and else of the host.
    pub async fn put_summaries(
        &self,
        host: &Route,
        changes: HashMap<String, Option<Entry>>,
        is_news: bool,
    ) -> Result<()> {
        let _bulk = self.bulk.acquire().await;
        let delete =
            "DELETE FROM summaries WHERE id = $3 AND host = (SELECT name FROM hosts WHERE id = $1 AND generation = $2)";
        let gone = changes.iter().filter(|(_, entry)| entry.is_none());
        let gone = gone.map(|(id, _)| sql!(delete, &host.id, host.generation, id));
        let statements = changes.values().flatten().map(|entry| entry.upsert(host)).chain(gone).collect();
        let hints = match is_news {
            true => changes.into_keys().map(|id| Hint::Session(host.name.clone(), id)).collect(),
            false => vec![Hint::Host(host.name.clone())],
        };
        self.write(Worth::Replaceable, statements, hints).await.map(drop)
    }

    pub async fn summary(&self, host: &str, id: &str) -> Result<Option<Summary>> {
        Ok(self.read(sql!(format!("{BODIES} WHERE host = $1 AND id = $2"), host, id)).await?.first().and_then(summary))
    }

    /// A page of the sessions of `hosts`, or of all hosts: those that wait for a person, then the latest.
    pub async fn list(
        &self,
        query: ListSessions,
        hosts: Option<&[String]>,
    ) -> std::result::Result<SessionList, Problem> {
        let limit = query.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_PAGE).min(MAX_PAGE);
        let mut rows = self.read(select(query, hosts, limit + 1)?).await?;
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        let cursor =
            |row: &Row| BASE64_URL_SAFE_NO_PAD.encode(format!("{}:{}:{}", row.number(3), row.text(1), row.text(4)));
        let next_cursor = rows.last().filter(|_| has_more).map(cursor);
        Ok(SessionList { sessions: rows.iter().filter_map(summary).collect(), next_cursor })
    }
}

fn select(query: ListSessions, hosts: Option<&[String]>, limit: usize) -> std::result::Result<Statement, Problem> {
    let (mut sql, mut values) = (format!("{BODIES} WHERE true"), Vec::<Value>::new());
    let mut require = |condition: &str, operands: Vec<Value>| {
        let numbered = |text: String, number| text.replacen('?', &format!("${number}"), 1);
        sql += &(values.len() + 1..).take(operands.len()).fold(format!(" AND {condition}"), numbered);
        values.extend(operands);
    };
    let prefix = query.id_prefix.filter(|prefix| !prefix.is_empty());
    // The sum keeps the planner off the index of all sessions, where a few would take long to find.
    let order = if hosts.is_some() || prefix.is_some() { "place + 0" } else { "place" };
    if let Some(hosts) = hosts {
        require(&format!("host IN (''{})", ", ?".repeat(hosts.len())), hosts.iter().map(Into::into).collect());
    }
    if let Some(prefix) = prefix {
        require("id BETWEEN ? AND ?", vec![(&prefix).into(), format!("{prefix}{}", char::MAX).into()]);
    }
    if let Some(agent) = query.agent {
        require("agent = ?", vec![agent.into()]);
    }
    if let Some(cwd) = query.cwd {
        require("project = ?", vec![cwd.to_string_lossy().as_ref().into()]);
    }
    if let Some(part) = query.title.filter(|part| !part.is_empty()) {
        require("replace(title, ?, '') <> title", vec![part.to_lowercase().into()]);
    }
    if let Some(archived) = query.archived {
        require("archived = ?", vec![u64::from(archived).into()]);
    }
    if let Some(cursor) = query.cursor {
        let wrong = || Problem::invalid(format!("The cursor {cursor:?} did not come from this session list"));
        require(&format!("({order}, host, id) < (?, ?, ?)"), read_cursor(&cursor).ok_or_else(wrong)?);
    }
    values.push((limit as u64).into());
    Ok(Statement(format!("{sql} ORDER BY {order} DESC, host DESC, id DESC LIMIT ${}", values.len()), values))
}

fn read_cursor(cursor: &str) -> Option<Vec<Value>> {
    let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
    let mut parts = text.splitn(3, ':');
    Some(vec![parts.next()?.parse::<u64>().ok()?.into(), parts.next()?.into(), parts.next()?.into()])
}
