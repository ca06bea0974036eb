//! What every part of a replica shares.

use crate::person::{OWNER, Person};
use crate::roster::Roster;
use crate::store::Store;
use acpd_bridge::Via;
use acpd_bridge::catalog::{AuditKind, AuditRecord, TokenDigest, now_ms};
use acpd_server::parts::{Push, Site};
use acpd_wire::Message;
use ring::hmac;
use std::sync::{Arc, OnceLock};
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;

pub struct Hub {
    pub site: Arc<Site>,
    pub store: Arc<Store>,
    pub roster: Roster,
    /// There is none without HTTPS.
    pub push: Option<Arc<Push>>,
    /// This run's id among the replicas, and the address at which the others reach it.
    pub replica: (String, String),
    /// All replicas have it, and nobody else.
    pub key: hmac::Key,
    /// The shared token's digest, and the id that follows from it.
    pub shared: Option<(TokenDigest, String)>,
    /// For calls to other replicas.
    pub peers: OnceLock<reqwest::Result<reqwest::Client>>,
    pub changes: broadcast::Sender<Change>,
    /// Told whenever a host may have connected, here or at another replica.
    pub arrivals: Notify,
    /// Cancelled by `acpd stop`.
    pub stop: CancellationToken,
    pub started: jiff::Timestamp,
}

/// News of the list, for those who watch it.
#[derive(Clone)]
pub enum Change {
    /// A notification about one session of this host.
    Session(Arc<(String, Message)>),
    /// The sessions of this host, or of any, have to be listed again.
    Many(Option<Arc<str>>),
}

impl Hub {
    /// Whether this is the id of an admin whom the store does not hold.
    pub fn is_root(&self, id: &str) -> bool {
        id == OWNER || self.shared.as_ref().is_some_and(|(_, own)| own == id)
    }

    /// A record that cannot be stored is logged.
    pub async fn audit(&self, by: Option<&Person>, kind: AuditKind, detail: serde_json::Value) {
        let via = by.map(|by| match (by.holder.id.as_str(), by.holder.maker.as_deref()) {
            (OWNER, _) => Via::Socket,
            (_, Some(OWNER)) => Via::SocketLink,
            _ => Via::Token,
        });
        let person = by.and_then(|by| by.holder.name.clone());
        self.record(AuditRecord { at_ms: now_ms(), kind, session: None, person, client: None, via, detail }).await;
    }

    pub async fn record(&self, record: AuditRecord) {
        if let Err(cause) = self.store.record(&record).await {
            tracing::error!(record = %serde_json::json!(record), "The audit trail lacks a record: {cause}");
        }
    }
}
