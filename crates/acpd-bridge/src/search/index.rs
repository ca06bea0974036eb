//! The index's file: how it is opened, changed, scrubbed and thrown away. Every method blocks.
//!
//! FTS5 knows only which passages have a term. Positions would double its size, so seams narrow the search for a
//! phrase, and the text decides.

use super::block::{self, Packer, Passage, SLOTS, Unpacker};
use super::passages::Progress;
use super::queue::Stamp;
use super::words::Words;
use crate::catalog::SessionRow;
use acpd_wire::search::HitKind;
use acpd_wire::{Json, SessionId};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, params};
use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, io};

/// An index of another version is made anew.
const VERSION: u32 = 1;
/// A session's title is in the block with this id plus the session's number, so titles are found first.
const TITLES: i64 = 1 << 40;
/// A search takes later rows for later messages. So a block takes more only while it is one of the last few, or fresh.
const LAST_BLOCKS: i64 = 8;
const FRESH_MS: u64 = 10 * 60 * 1000;

// A block takes a few KB, which would leave much of a larger page empty.
const SCHEMA: &str = "
    PRAGMA page_size = 1024; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
    CREATE TABLE made (by TEXT NOT NULL) STRICT;
    CREATE TABLE sessions (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, agent TEXT NOT NULL, cwd TEXT NOT NULL,
        project TEXT NOT NULL, updated_ms INTEGER NOT NULL, bytes INTEGER NOT NULL, progress TEXT NOT NULL
    ) STRICT;
    CREATE TABLE blocks (id INTEGER PRIMARY KEY, session INTEGER NOT NULL, packed BLOB NOT NULL) STRICT;
    CREATE INDEX blocks_by_session ON blocks (session);
    CREATE VIRTUAL TABLE words USING fts5 (
        terms, content = '', detail = none, columnsize = 0, tokenize = 'ascii tokenchars _'
    );
";

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// Only a new index helps.
    #[error("the search index is lost or damaged: {0}")]
    Damaged(String),
    /// The cause may pass, as a full disk does.
    #[error("the search index cannot be used: {0}")]
    Unavailable(String),
}

pub(super) type Result<T> = std::result::Result<T, Fault>;

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, OutOfMemory, SystemIoFailure};
        match error.sqlite_error_code() {
            Some(CannotOpen | DatabaseBusy | DiskFull | OutOfMemory | SystemIoFailure) => {
                Fault::Unavailable(error.to_string())
            }
            _ => Fault::Damaged(error.to_string()),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Fault::Unavailable(error.to_string())
    }
}

/// What has been read of one session since it was last stored.
pub struct Update {
    /// It has a title only if that is to be found.
    pub row: SessionRow,
    pub progress: Progress,
    /// It is given once the index has all that the catalog's row with this stamp stands for.
    pub stamp: Option<Stamp>,
}

/// It opens its file when it is needed.
pub struct Index {
    path: PathBuf,
    /// Whoever takes both locks takes this one first.
    writer: Mutex<Option<Connection>>,
    reader: Mutex<Option<Connection>>,
    /// The file has been checked or made, so it is lost if it is not there.
    exists: AtomicBool,
}

/// An index is good only for the words of this Unicode, and for the events of this generation of the logs.
fn maker(generation: u64) -> String {
    format!("{VERSION} {:?} {generation}", char::UNICODE_VERSION)
}

impl Index {
    pub fn new(data_dir: &Path) -> Index {
        let (writer, reader, exists) = Default::default();
        Index { path: data_dir.join("search.sqlite"), writer, reader, exists }
    }

    /// Checks an earlier daemon's file, and gives the sessions that it has. Call it before all else.
    pub fn sessions(&self, generation: u64) -> Result<HashMap<SessionId, Stamp>> {
        self.exists.store(self.path.try_exists()?, Relaxed);
        let sessions = self.with(&self.writer, |db| {
            if db.query_row("SELECT by FROM made", [], |row| row.get::<_, String>(0))? != maker(generation) {
                return Ok(None);
            }
            let read = |row: &rusqlite::Row| Ok((row.get::<_, String>(0)?.into(), Stamp(row.get(1)?, row.get(2)?)));
            let mut rows = db.prepare("SELECT id, updated_ms, bytes FROM sessions")?;
            Ok(Some(rows.query_map([], read)?.collect::<rusqlite::Result<_>>()?))
        })?;
        sessions.map_or_else(|| self.discard().map(|()| HashMap::new()), Ok)
    }

    pub fn progress(&self, session: &str) -> Result<Progress> {
        self.with(&self.writer, |db| {
            let mut stored = db.prepare_cached("SELECT progress FROM sessions WHERE id = ?")?;
            let stored = stored.query_row([session], |row| row.get::<_, String>(0)).optional()?;
            let parse = |json: String| serde_json::from_str(&json).map_err(|error| Fault::Damaged(error.to_string()));
            stored.map_or(Ok(Progress::default()), parse)
        })
    }

    pub fn store(&self, mut updates: Vec<Update>, generation: u64) -> Result<()> {
        if !self.exists.load(Relaxed) {
            self.create(generation)?;
        }
        updates.sort_by_key(|update| update.row.updated_ms);
        self.with(&self.writer, |db| {
            let transaction = db.transaction()?;
            let mut change = Change::new(&transaction)?;
            updates.into_iter().try_for_each(|update| change.store(update))?;
            change.finish()?;
            Ok(transaction.commit()?)
        })
    }

    /// Takes sessions out, and leaves no trace of them in any file. If they had any text, that rewrites the whole index.
    pub fn remove(&self, sessions: &[SessionId]) -> Result<()> {
        self.with(&self.writer, |db| {
            let transaction = db.transaction()?;
            let mut change = Change::new(&transaction)?;
            // Their rows stay until the end, so that the next daemon does this again after a crash.
            let known = sessions.iter().map(|id| change.empty(id).map(usize::from)).sum::<Result<usize>>()?;
            change.finish()?;
            if known == 0 {
                return Ok(transaction.commit()?);
            }
            transaction.execute("INSERT INTO words (words) VALUES ('optimize')", [])?;
            transaction.commit()?;
            db.execute_batch("VACUUM")?;
            let _no_search = self.reader.lock();
            crate::catalog::empty_wal(db)?;
            db.execute(
                "DELETE FROM sessions WHERE id IN (SELECT value FROM json_each(?))",
                [Json::of(sessions).text()],
            )?;
            Ok(())
        })
    }

    /// Gives back the free room in the file, and all memory.
    pub fn close(&self) {
        let mut writer = self.writer.lock();
        *self.reader.lock() = None;
        if let Some(db) = writer.take() {
            // It frees one page for each row that is read.
            let _ = db.pragma_query(None, "incremental_vacuum", |_| Ok(()));
        }
    }

    pub fn discard(&self) -> Result<()> {
        let (mut writer, mut reader) = (self.writer.lock(), self.reader.lock());
        (*writer, *reader) = (None, None);
        self.exists.store(false, Relaxed);
        for extension in ["sqlite-wal", "sqlite-shm", "sqlite-journal", "sqlite"] {
            match fs::remove_file(self.path.with_extension(extension)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    /// A search has a connection of its own, so it does not wait for a change.
    pub(super) fn read<T: Default>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        self.with(&self.reader, work)
    }

    /// An index that has not been made yet gives the default.
    fn with<T: Default>(
        &self,
        connection: &Mutex<Option<Connection>>,
        work: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let mut connection = connection.lock();
        if !self.exists.load(Relaxed) {
            return Ok(T::default());
        }
        if !self.path.try_exists()? {
            return Err(Fault::Damaged("its file is gone".into()));
        }
        let db = connection.take().map_or_else(|| self.connect(), Ok)?;
        work(connection.insert(db))
    }

    fn connect(&self) -> Result<Connection> {
        let _claim = acpd_process::descriptors::claim(3).map_err(|cause| Fault::Unavailable(cause.to_string()))?;
        let db = Connection::open_with_flags(&self.path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        db.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304; PRAGMA wal_autocheckpoint = 4000",
        )?;
        Ok(db)
    }

    fn create(&self, generation: u64) -> Result<()> {
        self.discard()?;
        fs::File::options().write(true).create_new(true).mode(0o600).open(&self.path)?;
        let db = self.connect()?;
        db.execute_batch(SCHEMA)?;
        db.execute("INSERT INTO made VALUES (?)", [maker(generation)])?;
        *self.writer.lock() = Some(db);
        self.exists.store(true, Relaxed);
        Ok(())
    }
}

/// The work of one transaction.
struct Change<'a> {
    db: &'a Connection,
    packer: Packer,
    unpacker: Unpacker,
    last_block: i64,
    /// Each row's text before and after. FTS5 writes a new segment whenever rows do not come in their order.
    rows: BTreeMap<i64, (Option<String>, Option<String>)>,
}

impl<'a> Change<'a> {
    fn new(db: &'a Connection) -> Result<Self> {
        let last_block =
            db.query_row("SELECT ifnull(max(id), 0) FROM blocks WHERE id < ?", [TITLES], |row| row.get(0))?;
        Ok(Change { db, packer: Packer::new()?, unpacker: Unpacker::new()?, last_block, rows: BTreeMap::new() })
    }

    fn store(&mut self, Update { row, mut progress, stamp }: Update) -> Result<()> {
        let project = row.worktree.as_ref().map_or_else(|| row.cwd.clone(), |worktree| worktree.original_of(&row.cwd));
        let sql = "INSERT INTO sessions VALUES (NULL, ?1, ?2, ?3, ?4, ifnull(?5, 0), ifnull(?6, 0), '')
                   ON CONFLICT DO UPDATE SET cwd = ?3, project = ?4, updated_ms = ifnull(?5, updated_ms), bytes = ifnull(?6, bytes)
                   RETURNING number";
        let (cwd, project, (updated_ms, bytes)) =
            (row.cwd.to_string_lossy(), project.to_string_lossy(), stamp.map(|Stamp(a, b)| (a, b)).unzip());
        let values = params![row.id.as_str(), row.agent, cwd, project, updated_ms, bytes];
        let session: i64 = self.db.prepare_cached(sql)?.query_row(values, |row| row.get(0))?;

        let sql = "SELECT max(id) FROM blocks INDEXED BY blocks_by_session WHERE session = ? AND id < ?";
        let mut last: Option<i64> = self.db.prepare_cached(sql)?.query_row([session, TITLES], |row| row.get(0))?;
        let mut blocks = BTreeMap::new();
        for draft in progress.finished.iter_mut().chain(&mut progress.open) {
            if draft.passage.text.trim().is_empty() {
                continue;
            }
            let row = match (draft.row, last) {
                (Some(row), _) => row,
                (None, Some(id)) if self.takes(&mut blocks, id, &draft.passage)? => {
                    id * SLOTS + blocks[&id].len() as i64
                }
                (None, _) => {
                    self.last_block += 1;
                    *last.insert(self.last_block) * SLOTS
                }
            };
            self.put(&mut blocks, *draft.row.insert(row), draft.passage.clone())?;
        }
        let text = row.title.unwrap_or_default().replace('\0', " ");
        if !text.is_empty() || !self.load(&mut blocks, TITLES + session)?.is_empty() {
            let title = Passage { kind: HitKind::Title, event_id: progress.until, at_ms: row.updated_ms, text };
            self.put(&mut blocks, (TITLES + session) * SLOTS, title)?;
        }
        for (id, block) in blocks.iter().filter(|(_, block)| !block.is_empty()) {
            let mut replace = self.db.prepare_cached("INSERT OR REPLACE INTO blocks VALUES (?, ?, ?)")?;
            replace.execute(params![id, session, self.packer.pack(block)?])?;
        }
        let mut note = self.db.prepare_cached("UPDATE sessions SET progress = ? WHERE number = ?")?;
        Ok(note.execute(params![Json::of(&progress).text(), session]).map(drop)?)
    }

    fn takes(&mut self, blocks: &mut BTreeMap<i64, Vec<Passage>>, id: i64, passage: &Passage) -> Result<bool> {
        let (is_late, block) = (self.last_block - id < LAST_BLOCKS, self.load(blocks, id)?);
        let is_fresh = block.first().is_some_and(|first| passage.at_ms < first.at_ms + FRESH_MS);
        Ok((is_late || is_fresh) && !block::is_full(block))
    }

    fn load<'b>(&mut self, blocks: &'b mut BTreeMap<i64, Vec<Passage>>, id: i64) -> Result<&'b mut Vec<Passage>> {
        if !blocks.contains_key(&id) && unpack(self.db, &mut self.unpacker, id)?.is_some() {
            blocks.insert(id, self.unpacker.passages()?);
        }
        Ok(blocks.entry(id).or_default())
    }

    fn put(&mut self, blocks: &mut BTreeMap<i64, Vec<Passage>>, row: i64, passage: Passage) -> Result<()> {
        let (block, text) = (self.load(blocks, row / SLOTS)?, Some(passage.text.clone()));
        let before = match block.get_mut((row % SLOTS) as usize) {
            Some(earlier) => Some(std::mem::replace(earlier, passage).text),
            None => {
                block.push(passage);
                None
            }
        };
        if before != text {
            self.rows.insert(row, (before, text));
        }
        Ok(())
    }

    /// Takes out a session's text, and says whether the file may still have traces of any.
    fn empty(&mut self, id: &str) -> Result<bool> {
        let sql = "DELETE FROM sessions WHERE id = ? AND progress != '' AND NOT EXISTS (SELECT 1 FROM blocks WHERE session = number)";
        self.db.prepare_cached(sql)?.execute([id])?;
        let sql = "UPDATE sessions SET agent = '', cwd = '', project = '', progress = '' WHERE id = ? RETURNING number";
        let session: Option<i64> = self.db.prepare_cached(sql)?.query_row([id], |row| row.get(0)).optional()?;
        let mut ids = self.db.prepare_cached("SELECT id FROM blocks WHERE session = ? ORDER BY id")?;
        for id in ids.query_map([session], |row| row.get(0))?.collect::<rusqlite::Result<Vec<i64>>>()? {
            unpack(self.db, &mut self.unpacker, id)?;
            let texts = self.unpacker.passages()?.into_iter().map(|passage| (Some(passage.text), None));
            self.rows.extend((id * SLOTS..).zip(texts));
            // A session may be of any size, so its text is not gathered.
            self.finish()?;
        }
        self.db.prepare_cached("DELETE FROM blocks WHERE session = ?")?.execute([session])?;
        Ok(session.is_some())
    }

    fn finish(&mut self) -> Result<()> {
        let mut delete = self.db.prepare_cached("INSERT INTO words (words, rowid, terms) VALUES ('delete', ?, ?)")?;
        let mut insert = self.db.prepare_cached("INSERT INTO words (rowid, terms) VALUES (?, ?)")?;
        let mut words = Words::default();
        for (row, (before, after)) in std::mem::take(&mut self.rows) {
            for (statement, text) in [(&mut delete, before), (&mut insert, after)] {
                if let Some(text) = text {
                    words.read(&text);
                    statement.execute(params![row, words.terms()])?;
                }
            }
        }
        Ok(())
    }
}

/// Unpacks a block, if there is one with this id, and gives the number of its session.
pub(super) fn unpack(db: &Connection, unpacker: &mut Unpacker, id: i64) -> Result<Option<i64>> {
    let mut select = db.prepare_cached("SELECT session, packed FROM blocks WHERE id = ?")?;
    let mut rows = select.query([id])?;
    let Some(row) = rows.next()? else { return Ok(None) };
    unpacker.unpack(row.get_ref(1)?.as_blob().map_err(rusqlite::Error::from)?)?;
    Ok(Some(row.get(0)?))
}
