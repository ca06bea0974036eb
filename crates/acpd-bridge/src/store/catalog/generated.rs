//! The shared token that acpd 0.1.0 generated into a file. It lives on as a token with no name, until it is revoked.

use super::{Catalog, TokenDigest, now_ms};
use crate::Result;
use rusqlite::Connection;

/// The id by which the token that acpd 0.1.0 generated is listed and revoked.
pub const ID: &str = "generated";

impl Catalog {
    /// Makes it known to [`Tokens::load`](super::Tokens::load), and leaves the database fit for the acpd that wrote it.
    pub async fn stage_generated_token(&self, digest: TokenDigest) -> Result<()> {
        self.thread.run(move |db| insert(db, digest)).await
    }

    /// Whether it still lets anyone in.
    pub fn has_generated_token(&self) -> bool {
        self.credentials.read().iter().any(|held| held.id == ID && held.is_live())
    }

    /// Stores it for good, so that its file can go. This upgrades the database.
    pub async fn keep_generated_token(&self, digest: TokenDigest) -> Result<()> {
        self.thread.run_synced(move |db| insert(db, digest)).await
    }
}

/// Row 0 comes before its browsers, which earlier versions have stored already.
fn insert(db: &Connection, digest: TokenDigest) -> rusqlite::Result<()> {
    let sql = "INSERT OR REPLACE INTO credentials (rowid, id, digest, name, role, created_ms) \
               VALUES (0, ?, ?, '', 'admin', ?)";
    db.execute(sql, (ID, digest, now_ms())).map(drop)
}
