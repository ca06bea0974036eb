//! What is queried rather than replayed: the session list, workspaces, tokens and the audit trail.
//!
//! All SQL lives here, and runs on one thread that owns the SQLite connection.

#![warn(missing_docs)]

mod audit;
mod credential;
mod database;
mod device;
mod generated;
mod hub;
mod keyless;
mod keys;
mod links;
mod migrations;
mod repeats;
mod scrubbing;
mod sessions;
mod subscriptions;
#[cfg(test)]
mod tests;
mod tokens;
mod worker;

pub use crate::clock::now_ms;
pub use audit::{AuditKind, AuditRecord};
pub use credential::{Credential, Digest as TokenDigest, digest as token_digest, hex};
pub use generated::ID as GENERATED_TOKEN_ID;
pub use keyless::Keyless;
pub(crate) use scrubbing::empty_wal;
pub use sessions::SessionQuery;
pub(crate) use sessions::SessionRow;
pub(crate) use tokens::check_confinable;
pub use tokens::{Tokens, check_token_name, new_id, new_secret};

use crate::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use worker::{AroundUpgrade, CatalogThread};

/// A handle on the catalog. Dropping the last one writes what is pending and closes the database.
#[derive(Clone)]
pub struct Catalog {
    thread: Arc<CatalogThread>,
    credentials: tokens::Known,
}

impl Catalog {
    /// Opens or creates the database at `path`. One from a newer acpd is refused untouched. A damaged one is moved
    /// aside and replaced by an empty one, which knows no token. An older one is read as if it had been migrated,
    /// and stays as it is on disk until the first change.
    pub fn open(path: &Path) -> Result<Catalog> {
        Self::open_with(path, Box::new(|migrate| migrate()))
    }

    pub(super) fn open_with(path: &Path, around_upgrade: AroundUpgrade) -> Result<Catalog> {
        Ok(Catalog { thread: Arc::new(CatalogThread::start(path, around_upgrade)?), credentials: Arc::default() })
    }

    /// Makes the migrations last. An earlier acpd can then no longer open the database.
    pub(super) async fn upgrade(&self) -> Result<()> {
        self.thread.upgrade().await
    }

    /// Resolves once all earlier rows and records would survive `kill -9`.
    pub(super) async fn write_pending(&self) -> Result<()> {
        self.thread.flush().await
    }

    /// Whether the session list has yet to be filled from the logs.
    pub(crate) async fn needs_rebuild(&self) -> bool {
        let rebuilt = self.thread.run(|db| db.prepare("SELECT 1 FROM flags WHERE name = 'rebuilt'")?.exists([]));
        !rebuilt.await.unwrap_or(false)
    }

    /// Says that every stored session has been put.
    pub(crate) async fn finish_rebuild(&self) {
        let finished = async {
            self.thread.flush().await?;
            self.thread.run_synced(|db| db.execute("INSERT OR IGNORE INTO flags VALUES ('rebuilt')", [])).await
        };
        if let Err(error) = finished.await {
            tracing::warn!("The session list will be rebuilt again at the next start. {error}");
        }
    }

    /// Resolves once all earlier rows and records are on the disk.
    pub async fn flush(&self) -> Result<()> {
        self.thread.flush().await?;
        self.thread.sync().await
    }

    /// Clears the files of deleted sessions' rows now, where that would else wait a few seconds.
    pub(crate) async fn scrub(&self) -> Result<()> {
        self.thread.scrub().await
    }

    /// The workspaces that were added at run time, oldest first.
    pub(crate) async fn workspaces(&self) -> Result<Vec<PathBuf>> {
        self.thread
            .run(|db| {
                db.prepare("SELECT path FROM workspaces ORDER BY rowid")?
                    .query_map([], |row| row.get::<_, String>(0).map(PathBuf::from))?
                    .collect()
            })
            .await
    }

    pub(crate) async fn add_workspace(&self, path: &Path) -> Result<()> {
        let path = text(path);
        self.thread.run_synced(move |db| db.execute("INSERT OR IGNORE INTO workspaces VALUES (?)", [path])).await?;
        Ok(())
    }

    /// Returns whether it was there.
    pub(crate) async fn remove_workspace(&self, path: &Path) -> Result<bool> {
        let path = text(path);
        Ok(self.thread.run_synced(move |db| db.execute("DELETE FROM workspaces WHERE path = ?", [path])).await? > 0)
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// SQLite's integers are signed.
fn clamp(number: u64) -> u64 {
    number.min(i64::MAX as u64)
}
