//! What is queried rather than replayed: the session list, workspaces, tokens and the audit trail.
//!
//! All SQL lives here, and runs on one thread that owns the SQLite connection.

#![warn(missing_docs)]

mod audit;
mod database;
mod sessions;
#[cfg(test)]
mod tests;
mod tokens;
mod writer;

pub use audit::{AuditKind, AuditRecord};
pub use sessions::SessionQuery;
pub(crate) use sessions::SessionRow;
pub use tokens::{Credential, Tokens, new_secret};

use crate::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use writer::Writer;

/// A handle on the catalog. Dropping the last one writes what is pending and closes the database.
#[derive(Clone)]
pub struct Catalog {
    writer: Arc<Writer>,
}

impl Catalog {
    /// Opens or creates the database at `path`. One from a newer acpd is refused untouched. A damaged one is moved
    /// aside and replaced by an empty one, which knows no token.
    pub fn open(path: &Path) -> Result<Catalog> {
        Ok(Catalog { writer: Arc::new(Writer::start(path)?) })
    }

    /// Whether the session list has yet to be filled from the logs.
    pub(crate) async fn needs_rebuild(&self) -> bool {
        let rebuilt = self.writer.run(|db| db.prepare("SELECT 1 FROM flags WHERE name = 'rebuilt'")?.exists([]));
        !rebuilt.await.unwrap_or(false)
    }

    /// Says that every stored session has been put.
    pub(crate) async fn finish_rebuild(&self) {
        let finished = async {
            self.writer.flush().await?;
            self.writer.run(|db| db.execute("INSERT OR IGNORE INTO flags VALUES ('rebuilt')", [])).await
        };
        if let Err(error) = finished.await {
            tracing::warn!("The session list will be rebuilt again at the next start. {error}");
        }
    }

    /// Resolves once all earlier rows and records are on the disk.
    pub async fn flush(&self) -> Result<()> {
        self.writer.flush().await?;
        self.writer.sync().await
    }

    /// The workspaces that were added at run time, oldest first.
    pub(crate) async fn workspaces(&self) -> Result<Vec<PathBuf>> {
        self.writer
            .run(|db| {
                db.prepare("SELECT path FROM workspaces ORDER BY rowid")?
                    .query_map([], |row| row.get::<_, String>(0).map(PathBuf::from))?
                    .collect()
            })
            .await
    }

    pub(crate) async fn add_workspace(&self, path: &Path) -> Result<()> {
        let path = text(path);
        self.writer.run_synced(move |db| db.execute("INSERT OR IGNORE INTO workspaces VALUES (?)", [path])).await?;
        Ok(())
    }

    /// Returns whether it was there.
    pub(crate) async fn remove_workspace(&self, path: &Path) -> Result<bool> {
        let path = text(path);
        Ok(self.writer.run_synced(move |db| db.execute("DELETE FROM workspaces WHERE path = ?", [path])).await? > 0)
    }
}

/// Milliseconds since the Unix epoch: the unit of every time in the catalog.
pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// SQLite's integers are signed.
fn clamp(number: u64) -> u64 {
    number.min(i64::MAX as u64)
}
