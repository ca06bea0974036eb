//! The database file: its schema, its version, and what happens when it is damaged.

use super::now_ms;
use crate::{Error, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;

const SCHEMA: &str = "
    CREATE TABLE flags (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
    CREATE TABLE workspaces (path TEXT NOT NULL UNIQUE) STRICT;
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, agent TEXT NOT NULL, cwd TEXT NOT NULL, owner TEXT, title TEXT,
        created_ms INTEGER NOT NULL, updated_ms INTEGER NOT NULL,
        closed INTEGER NOT NULL, archived INTEGER NOT NULL, is_default INTEGER NOT NULL,
        bytes INTEGER NOT NULL, lowercase_title TEXT
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX sessions_by_time ON sessions (updated_ms, id, lowercase_title);
    CREATE INDEX sessions_by_agent ON sessions (agent, updated_ms, id, archived);
    CREATE INDEX sessions_by_cwd ON sessions (cwd, updated_ms, id, archived, agent);
    CREATE INDEX sessions_by_archived ON sessions (archived, updated_ms, id);
    CREATE INDEX default_sessions ON sessions (cwd, agent, updated_ms) WHERE is_default AND NOT closed;
    CREATE TABLE credentials (
        id TEXT NOT NULL UNIQUE, digest BLOB NOT NULL, parent_digest BLOB,
        name TEXT NOT NULL, role TEXT NOT NULL, created_ms INTEGER NOT NULL, expires_ms INTEGER
    ) STRICT;
    CREATE UNIQUE INDEX token_names ON credentials (name) WHERE parent_digest IS NULL;
    CREATE TABLE audit (id INTEGER PRIMARY KEY, session TEXT, record TEXT NOT NULL) STRICT;
    CREATE INDEX audit_by_session ON audit (session) WHERE session IS NOT NULL;
";

/// Reads what start-up will read. A full check would cost as much as the catalog is large.
const PROBE: &str = "
    SELECT (SELECT max(length(path)) FROM workspaces NOT INDEXED), (SELECT max(length(digest)) FROM credentials),
           (SELECT count(*) FROM flags), (SELECT max(id) FROM audit), (SELECT max(updated_ms) FROM sessions),
           (SELECT agent FROM sessions NOT INDEXED LIMIT 1)
";

/// Beside the database, this file says that a query met damage which the probe does not reach.
const DAMAGE_MARK: &str = "-damaged";

pub fn open(path: &Path) -> Result<Connection> {
    let failed = |cause: &dyn std::fmt::Display| Error::Storage(format!("{}: {cause}", path.display()));
    if beside(path, DAMAGE_MARK).exists() {
        set_aside(path).map_err(|error| failed(&error))?;
    }
    let opened = match connect(path) {
        Err(Failure::Sqlite(error)) if is_damage(&error) => {
            set_aside(path).map_err(|error| failed(&error))?;
            connect(path)
        }
        other => other,
    };
    opened.map_err(|error| failed(&error))
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("it has format {0}, from a newer acpd; this one reads format {VERSION}")]
    Newer(u32),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn connect(path: &Path) -> std::result::Result<Connection, Failure> {
    if !path.exists() {
        private_file(path)?;
    }
    let had_wal = beside(path, "-wal").exists();
    let db = Connection::open(path)?;
    // Closing would fold the WAL into a file that may turn out not to be ours to change.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_wal)?;
    match db.pragma_query_value(None, "user_version", |row| row.get(0))? {
        // An empty catalog is not worth a sync at start-up; the first synced change covers it.
        0 => db.execute_batch(&format!(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;
             BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT;"
        ))?,
        VERSION => {
            db.query_row(PROBE, [], |_| Ok(()))?;
            // A restored backup comes without WAL mode.
            db.execute_batch("PRAGMA journal_mode = WAL")?;
        }
        newer => return Err(Failure::Newer(newer)),
    }
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    // On macOS a sync reaches the disk only with `fullfsync`.
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 4194304;")?;
    Ok(db)
}

/// Describes a failed query, and has a damaged database replaced at the next start.
pub fn report(path: &Path, error: &rusqlite::Error) -> Error {
    let marked = is_damage(error) && private_file(&beside(path, DAMAGE_MARK)).is_ok();
    let advice = if marked { "; restart acpd to rebuild it" } else { "" };
    Error::Storage(format!("{}: {error}{advice}", path.display()))
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

fn set_aside(path: &Path) -> io::Result<()> {
    let kept = beside(path, &format!(".damaged-{}", now_ms()));
    for suffix in ["-wal", "-shm", "", DAMAGE_MARK] {
        let file = beside(path, suffix);
        if file.exists() {
            fs::rename(file, beside(&kept, suffix))?;
        }
    }
    tracing::error!(
        "The catalog was damaged and is kept as {}. The session list is rebuilt from the logs; named tokens, \
         browser sign-ins and added workspaces must be made again",
        kept.display()
    );
    Ok(())
}

pub fn private_file(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub fn from_json<T: serde::de::DeserializeOwned>(column: &str) -> rusqlite::Result<T> {
    serde_json::from_str(column).map_err(|error| rusqlite::types::FromSqlError::other(error).into())
}
