//! The audit trail. A record is appended to a small file at once, so that `kill -9` cannot lose it, and reaches the
//! database with the next batch.

use super::repeats::{self, Repeats};
use super::{Catalog, clamp, database};
use crate::{Result, Via};
use acpd_wire::{ClientId, SessionId};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Reached only while the database cannot be written. Further records are dropped, each with an error in the log.
const MAX_WAITING_BYTES: usize = 64 * 1024 * 1024;
/// The file is emptied of stored records at this size, which bounds what start-up reads.
const JOURNAL_BYTES: u64 = 64 * 1024;

/// What a record is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AuditKind {
    /// A prompt was admitted.
    Prompt,
    /// Someone voted on a request.
    Vote,
    /// A request was settled.
    Decision,
    /// A command or a sign-in was refused.
    Refusal,
    /// A token or a browser's credential was made or ended.
    Token,
    /// Someone ran a shell command.
    Shell,
    /// A session was made, closed or deleted.
    Session,
    /// Someone undid, redid, committed or merged a session's changes.
    Changes,
    /// A workspace was added or removed.
    Workspace,
    /// An agent's MCP servers, tools or stored mode were changed.
    Agent,
    /// A host was invited to a hub, joined or left it, or had its tunnel replaced.
    Hub,
}

/// Who did what, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditRecord {
    /// Milliseconds since 1970.
    pub at_ms: u64,
    /// What it is about.
    pub kind: AuditKind,
    /// The session, if it concerns one.
    pub session: Option<SessionId>,
    /// The name of the caller's token; `None` for the owner and under the shared token.
    pub person: Option<String>,
    /// The caller's client id.
    pub client: Option<ClientId>,
    /// How the caller was let in, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
    /// An object whose fields depend on the kind.
    pub detail: serde_json::Value,
}

impl Catalog {
    /// Adds a record, without waiting for the database. Of those that a caller can repeat at will, only some are kept.
    pub fn audit(&self, record: AuditRecord) {
        self.thread.defer(|pending| pending.audit.append(record));
    }

    /// Up to `limit` records with their numbers, oldest first, of those numbered above `after`.
    pub async fn audit_trail(
        &self,
        session: Option<&str>,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(u64, AuditRecord)>> {
        let session = session.map(str::to_owned);
        self.thread
            .run(move |db| {
                let filter = match &session {
                    None => "?1 IS NULL",
                    Some(id) if db.prepare_cached("SELECT 1 FROM audit WHERE session = ?")?.exists([id])? => {
                        "session = ?1"
                    }
                    // The session may be deleted, so only the trail itself can complete the start of its id.
                    Some(_) => "session BETWEEN ?1 AND ?1 || char(1114111)",
                };
                let sql = format!("SELECT id, record FROM audit WHERE {filter} AND id > ?2 ORDER BY id LIMIT ?3");
                db.prepare_cached(&sql)?
                    .query_map(params![session, clamp(after), clamp(limit as u64)], |row| {
                        Ok((row.get(0)?, database::from_json(row.get_ref(1)?.as_str()?)?))
                    })?
                    .collect()
            })
            .await
    }
}

/// The records on their way to the database, as lines of `[number, session, record]`.
pub struct Journal {
    file: File,
    length: u64,
    waiting: Vec<u8>,
    last_number: u64,
    repeats: Repeats,
}

impl Journal {
    /// Takes up the records that an earlier run numbered above `last_stored`.
    pub fn open(path: &Path, last_stored: u64) -> io::Result<Self> {
        let mut file = database::private_file(path)?;
        let mut lines = Vec::new();
        let length = file.read_to_end(&mut lines)? as u64;
        let mut journal =
            Journal { file, length, waiting: Vec::new(), last_number: last_stored, repeats: Repeats::default() };
        for (number, session, record) in entries(&lines) {
            if number > journal.last_number {
                journal.queue(number, session.as_deref(), record);
            }
        }
        Ok(journal)
    }

    fn append(&mut self, record: AuditRecord) {
        let Some(record) = self.repeats.thin(record) else { return };
        let start = self.waiting.len();
        if start > MAX_WAITING_BYTES {
            return tracing::error!("An audit record ({:?}) is lost: the catalog cannot be written", record.kind);
        }
        self.queue(self.last_number + 1, record.session.as_deref(), &record);
        // After a failure the record is still in memory, and the next one overwrites the torn line.
        if self.file.write_all_at(&self.waiting[start..], self.length).is_ok() {
            self.length += (self.waiting.len() - start) as u64;
        }
    }

    fn queue(&mut self, number: u64, session: Option<&str>, record: &(impl Serialize + ?Sized)) {
        self.last_number = number;
        // The newline comes first, so that it ends a line that was torn.
        self.waiting.push(b'\n');
        // Neither these types nor a `Vec` can fail.
        let _ = serde_json::to_writer(&mut self.waiting, &(number, session, record));
    }

    pub fn waiting(&self) -> &[u8] {
        &self.waiting
    }

    /// Says that the first `bytes` of what is waiting are in the database.
    pub fn stored(&mut self, bytes: usize) {
        self.waiting = self.waiting.split_off(bytes);
        if self.length > JOURNAL_BYTES && self.file.write_all_at(&self.waiting, 0).is_ok() {
            self.length = self.waiting.len() as u64;
            // What stays behind after a failure is numbered too low to be taken up again.
            let _ = self.file.set_len(self.length);
        }
    }
}

fn entries(lines: &[u8]) -> impl Iterator<Item = (u64, Option<String>, &RawValue)> {
    lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

pub fn store(db: &Connection, lines: &[u8]) -> rusqlite::Result<()> {
    let mut insert = db.prepare_cached("INSERT OR IGNORE INTO audit VALUES (?, ?, ?, ?)")?;
    let mut sources = BTreeSet::new();
    for (number, session, record) in entries(lines) {
        let source = serde_json::from_str(record.get()).ok().and_then(|record| repeats::source_of(&record));
        insert.execute((number, session, record.get(), &source))?;
        sources.extend(source);
    }
    sources.iter().try_for_each(|source| repeats::drop_oldest(db, source))
}

pub fn last_number(db: &Connection) -> rusqlite::Result<u64> {
    db.query_row("SELECT coalesce(max(id), 0) FROM audit", [], |row| row.get(0))
}
