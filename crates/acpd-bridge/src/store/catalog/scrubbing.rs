//! SQLite leaves what was deleted in free pages and in its WAL. Scrubbing rewrites the catalog without that.

use rusqlite::{Connection, ffi};
use std::time::Duration;

/// Deletions gather for this long. A scrub that fails is tried again after as long.
pub const DELAY: Duration = Duration::from_secs(10);

/// Call it in the transaction that deletes, so that no crash makes acpd forget the scrub.
pub fn ask_for(db: &Connection) -> rusqlite::Result<()> {
    db.prepare_cached("INSERT OR IGNORE INTO flags VALUES ('unscrubbed')")?.execute([]).map(drop)
}

pub fn is_wanted(db: &Connection) -> bool {
    db.query_row("SELECT 1 FROM flags WHERE name = 'unscrubbed'", [], |_| Ok(())).is_ok()
}

pub fn scrub(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch("VACUUM")?;
    empty_wal(db)?;
    db.execute_batch("DELETE FROM flags WHERE name = 'unscrubbed'")
}

/// It fails while another program reads the database, as a backup does.
pub fn empty_wal(db: &Connection) -> rusqlite::Result<()> {
    match db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        true => Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_BUSY), None)),
        false => Ok(()),
    }
}
