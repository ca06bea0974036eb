//! The hub's audit trail. What people do in a session is in its host's.

use super::{Result, Store, json, sql};
use acpd_bridge::catalog::AuditRecord;

impl Store {
    pub async fn record(&self, record: &AuditRecord) -> Result<()> {
        self.keep([sql!("INSERT INTO audit (record) VALUES ($1)", json(record))]).await.map(drop)
    }

    /// The records that follow the one numbered `after`, each with its number.
    pub async fn audit_trail(&self, after: u64, limit: usize) -> Result<Vec<(u64, serde_json::Value)>> {
        let page =
            sql!("SELECT number, record FROM audit WHERE number > $1 ORDER BY number LIMIT $2", after, limit as u64);
        self.read(page).await?.iter().map(|row| Ok((row.number(0), row.json(1)?))).collect()
    }
}
