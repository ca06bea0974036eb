//! Whom this replica has let in, so that their streams can be ended when the store says so.

use crate::store::{Holder, Route};
use crate::tunnel::Tunnel;
use acpd_bridge::catalog::now_ms;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Timers stand still while the machine is suspended, so a wait for an expiry looks at the clock this often.
const CLOCK_CHECK_MS: u64 = 60_000;
/// After a restart every host has a whole list to send, and all of them at once would fill the memory.
const LISTS_AT_ONCE: usize = 128;

#[derive(Default)]
pub struct Roster {
    /// By the id of their credential.
    pub people: Mutex<HashMap<String, CancellationToken>>,
    /// By id.
    pub hosts: Mutex<HashMap<String, Arc<Standing>>>,
    /// The store's revision at which everybody here was known to be in good standing.
    pub revision: AtomicU64,
    /// The routes may not say where this replica's tunnels are.
    pub doubts_routes: AtomicBool,
    /// Asks for a check now, and not at the next tick.
    pub alarm: Notify,
    listing: Places<LISTS_AT_ONCE>,
}

pub struct Places<const COUNT: usize>(pub Arc<Semaphore>);

impl<const COUNT: usize> Default for Places<COUNT> {
    fn default() -> Self {
        Places(Semaphore::new(COUNT).into())
    }
}

/// One host at this replica.
#[derive(Default)]
pub struct Standing {
    /// Cancelled when the host is revoked.
    pub ended: CancellationToken,
    pub tunnel: Mutex<Option<Arc<Tunnel>>>,
    /// Held from the claim of a route until its tunnel is here. It has the time when a replacement was last audited.
    pub dialling: Arc<tokio::sync::Mutex<Option<Instant>>>,
    // A host can make guests at will, so these bound what it and they take from everybody else.
    pub own_connections: Places<16>,
    pub guests_connections: Places<320>,
    /// Those whose small bodies the hub may be holding.
    pub requests: Places<320>,
    pub sign_ins: Places<16>,
}

impl Roster {
    /// The result is cancelled when the credential ends. It was read at `revision`.
    pub fn admit_person(&self, holder: &Holder, revision: u64) -> CancellationToken {
        let new = || {
            let ended = CancellationToken::new();
            holder.expires_ms.into_iter().for_each(|end| drop(tokio::spawn(expire(ended.clone(), end))));
            ended
        };
        let ended = self.people.lock().entry(holder.id.clone()).or_insert_with(new).clone();
        self.note(revision);
        ended
    }

    pub fn admit_host(&self, host: &Route) -> Arc<Standing> {
        let standing = self.hosts.lock().entry(host.id.clone()).or_default().clone();
        self.note(host.revision);
        standing
    }

    /// A host holds this while it sends its whole list.
    pub async fn turn_to_list(&self) -> Option<SemaphorePermit<'_>> {
        self.listing.0.acquire().await.ok()
    }

    pub fn tunnel(&self, host_id: &str) -> Option<Arc<Tunnel>> {
        self.hosts.lock().get(host_id)?.tunnel.lock().clone().filter(|tunnel| !tunnel.closed.is_cancelled())
    }

    pub fn tunnels(&self) -> Vec<Arc<Tunnel>> {
        self.hosts.lock().values().filter_map(|standing| standing.tunnel.lock().clone()).collect()
    }

    /// A revocation may have been checked between the reading of a credential and its admission.
    fn note(&self, revision: u64) {
        self.revision.fetch_min(revision, SeqCst);
    }
}

async fn expire(ended: CancellationToken, end_ms: u64) {
    while !ended.is_cancelled() && now_ms() < end_ms {
        let wait = Duration::from_millis(end_ms.saturating_sub(now_ms()).min(CLOCK_CHECK_MS));
        let _ = tokio::time::timeout(wait, ended.cancelled()).await;
    }
    ended.cancel();
}
