//! The database file: how it is opened, and what happens when it is damaged.

use super::migrations::{self, VERSION};
use super::now_ms;
use crate::{Error, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Reads what start-up will read. A full check would cost as much as the catalog is large.
const PROBE: &str = "
    SELECT (SELECT max(length(path)) FROM workspaces NOT INDEXED), (SELECT max(length(digest)) FROM credentials),
           (SELECT count(*) FROM flags), (SELECT max(id) FROM audit), (SELECT max(updated_ms) FROM sessions),
           (SELECT agent FROM sessions NOT INDEXED LIMIT 1)
";

/// Beside the database, this file says that a query met damage which the probe does not reach.
const DAMAGE_MARK: &str = "-damaged";

/// If the database had to be migrated, the transaction that did so is still open.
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
    Newer(usize),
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
    let version: usize = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    match version {
        // An empty catalog is not worth a sync at start-up; the first synced change covers it.
        0 => {
            db.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;")?;
            migrations::begin(&db, 0)?;
            db.execute_batch("COMMIT")?;
        }
        1..=VERSION => {
            db.query_row(PROBE, [], |_| Ok(()))?;
            // A restored backup comes without WAL mode.
            db.execute_batch("PRAGMA journal_mode = WAL")?;
        }
        newer => return Err(Failure::Newer(newer)),
    }
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    // On macOS a sync reaches the disk only with `fullfsync`.
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 4194304;")?;
    if (1..VERSION).contains(&version) {
        migrations::begin(&db, version)?;
    }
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
