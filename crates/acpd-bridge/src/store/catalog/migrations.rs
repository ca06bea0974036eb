//! The catalog's schema, as the steps that lead to it. A released step never changes. Add a new one at the end, and
//! raise the data directory's format with it.

use rusqlite::Connection;

pub const STEPS: [&str; 2] = [
    "CREATE TABLE flags (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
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
    CREATE INDEX audit_by_session ON audit (session) WHERE session IS NOT NULL;",
    // Without the flag `rebuilt`, the next start fills the sessions' new columns from the logs. Nobody knows when a
    // browser was last used, so the time in which it may stay unused begins now.
    "ALTER TABLE sessions ADD COLUMN agent_id TEXT;
    ALTER TABLE sessions ADD COLUMN failure TEXT;
    ALTER TABLE sessions ADD COLUMN additional_directories TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE sessions ADD COLUMN is_unlisted INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE sessions ADD COLUMN forked_from TEXT;
    ALTER TABLE sessions ADD COLUMN worktree TEXT;
    ALTER TABLE sessions ADD COLUMN sandbox TEXT;
    ALTER TABLE sessions ADD COLUMN is_unattended INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE sessions ADD COLUMN wants_packing INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX sessions_to_pack ON sessions (bytes) WHERE wants_packing;
    CREATE INDEX unlisted_sessions ON sessions (updated_ms) WHERE is_unlisted;
    CREATE INDEX sessions_by_agent_id ON sessions (agent_id) WHERE agent_id IS NOT NULL;
    ALTER TABLE audit ADD COLUMN source TEXT;
    CREATE INDEX audit_by_source ON audit (source) WHERE source IS NOT NULL;
    DELETE FROM flags WHERE name = 'rebuilt';
    ALTER TABLE credentials ADD COLUMN session TEXT;
    ALTER TABLE credentials ADD COLUMN used_ms INTEGER;
    ALTER TABLE credentials ADD COLUMN subscription TEXT;
    CREATE TABLE keys (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
    ALTER TABLE credentials ADD COLUMN local INTEGER NOT NULL DEFAULT 0;
    UPDATE credentials SET used_ms = unixepoch() * 1000 WHERE parent_digest IS NOT NULL;",
];

/// SQLite's `user_version` counts the steps that a database has had.
pub const VERSION: usize = STEPS.len();

/// Takes the steps after `version`, in a transaction that it leaves open. Queries then see the new schema, while the
/// file still suits the acpd that wrote it.
pub fn begin(db: &Connection, version: usize) -> rusqlite::Result<()> {
    db.execute_batch("BEGIN")?;
    STEPS.iter().skip(version).try_for_each(|step| db.execute_batch(step))?;
    db.pragma_update(None, "user_version", VERSION)
}
