//! Bounds the audit records that anyone can cause at will: refusals, and browsers that sign in and out.

use super::{AuditKind, AuditRecord};
use crate::seldom::Seldom;
use rusqlite::Connection;
use std::collections::HashMap;

/// Counts begin again after this long.
const WINDOW_MS: u64 = 60 * 60 * 1000;
/// One source's records that are told apart in a window. Further ones share a count.
const DISTINCT: usize = 100;
/// The trail keeps this many of one source's records, the newest.
const KEPT: usize = 10_000;

/// Who can repeat the record at will, if anyone can. Each kind is counted alone, so that one cannot push out another.
pub fn source_of(record: &AuditRecord) -> Option<String> {
    let what = match record.kind {
        AuditKind::Refusal if record.detail.get("peer").is_some() => "stranger",
        AuditKind::Refusal => "refusal",
        AuditKind::Token if matches!(record.detail["action"].as_str(), Some("signIn" | "signOut")) => "browser",
        _ => return None,
    };
    Some(format!("{what} {}", record.person.as_deref().unwrap_or_default()))
}

#[derive(Default)]
pub struct Repeats {
    began_ms: u64,
    /// For each source, the count of each record.
    counts: HashMap<String, HashMap<Option<String>, Seldom>>,
}

impl Repeats {
    /// Gives the record if it is to be kept. A repeat has `times`, which counts those that were not kept too.
    pub fn thin(&mut self, mut record: AuditRecord) -> Option<AuditRecord> {
        let Some(source) = source_of(&record) else { return Some(record) };
        if record.at_ms.abs_diff(self.began_ms) >= WINDOW_MS {
            *self = Repeats { began_ms: record.at_ms, counts: HashMap::new() };
        }
        let counts = self.counts.entry(source).or_default();
        let key = Some(format!("{:?} {:?} {}", record.via, record.session, record.detail));
        let key = if counts.len() < DISTINCT || counts.contains_key(&key) { key } else { None };
        let times = counts.entry(key).or_default().count()?;
        if let Some(detail) = record.detail.as_object_mut().filter(|_| times > 1) {
            detail.insert("times".into(), times.into());
        }
        Some(record)
    }
}

pub fn drop_oldest(db: &Connection, source: &str) -> rusqlite::Result<()> {
    let sql = "DELETE FROM audit WHERE source = ?1
        AND id <= (SELECT id FROM audit WHERE source = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)";
    db.prepare_cached(sql)?.execute((source, KEPT)).map(drop)
}

#[cfg(test)]
mod tests {
    use super::super::Catalog;
    use super::*;
    use serde_json::json;

    #[tokio::test]
    async fn the_trail_keeps_the_newest_ten_thousand_refusals_of_a_token_and_all_else() {
        let dir = tempfile::tempdir().unwrap();
        let catalog = Catalog::open(&dir.path().join("catalog")).unwrap();
        let record = |kind, person: &str, hour: u64| AuditRecord {
            at_ms: hour * WINDOW_MS,
            kind,
            session: None,
            person: Some(person.into()),
            client: None,
            via: None,
            detail: json!({"hour": hour}),
        };
        catalog.audit(record(AuditKind::Vote, "amy", 0));
        catalog.audit(record(AuditKind::Refusal, "bob", 0));
        (1..=10_001).for_each(|hour| catalog.audit(record(AuditKind::Refusal, "amy", hour)));
        let trail = catalog.audit_trail(None, 0, 20_000).await.unwrap();
        let hours = Vec::from_iter(trail.iter().map(|(_, record)| record.detail["hour"].as_u64().unwrap()));
        assert_eq!((hours.len(), &hours[..3]), (10_002, &[0, 0, 2][..]));
    }
}
