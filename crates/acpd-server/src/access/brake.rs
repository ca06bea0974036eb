//! Slows an address that keeps failing to sign in. A valid token never comes here, so nobody can be locked out.

use super::door::Door;
use super::problem::{INSIDER, Problem};
use crate::seats::Accepted;
use crate::site::Site;
use acpd_bridge::agent::process::Peer;
use acpd_bridge::catalog::{AuditKind, AuditRecord, now_ms};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::json;
use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::Instant;

/// Failures of one address in one window that get a plain 401.
const FREE_FAILURES: u32 = 10;
const WINDOW: Duration = Duration::from_secs(60);
const DELAY: Duration = Duration::from_secs(1);
/// Addresses told apart in one window. Further ones share a count, which also bounds what strangers can have logged.
const MAX_ADDRESSES: usize = 256;
/// Answers held back at once; further ones are sent without the delay.
const MAX_DELAYED: usize = 1024;

pub(super) struct Brake {
    window: Mutex<Window>,
    /// Refusals of agents at the Unix socket.
    insiders: Mutex<Window>,
    delayed: Semaphore,
}

#[derive(Default)]
struct Window {
    ends: Option<Instant>,
    failures: HashMap<Option<IpAddr>, u32>,
}

impl Default for Brake {
    fn default() -> Self {
        Brake { window: Mutex::default(), insiders: Mutex::default(), delayed: Semaphore::new(MAX_DELAYED) }
    }
}

impl Brake {
    /// Counts a failure, and gives the answer that replaces the 401, if any.
    pub async fn apply(&self, site: &Site, door: &impl Door, peer: IpAddr) -> Option<Response> {
        let failures = self.window.lock().count(peer, Instant::now());
        let is_braked = failures > FREE_FAILURES;
        if failures == 1 || failures == FREE_FAILURES + 1 {
            tracing::warn!(%peer, failures, "A sign-in failed");
            audit(door, json!({"reason": "invalid_token", "peer": peer, "failures": failures}));
        }
        if !is_braked {
            return None;
        }
        // A tunnel has no address. The hub slows each of its callers, and a delay here would use up their places.
        if let Some(_place) = self.delayed.try_acquire().ok().filter(|_| !peer.is_unspecified()) {
            site.shutdown.run_until_cancelled(tokio::time::sleep(DELAY)).await;
        }
        let message = "Too many failed sign-ins from this address, and this one failed too. A valid token still works";
        let problem = Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_failures", message);
        Some(([(header::RETRY_AFTER, WINDOW.as_secs())], problem).into_response())
    }

    /// Records the first of each minute, so that an agent cannot fill the audit trail.
    pub fn note_insider(&self, door: &impl Door, connection: &Accepted) {
        let Some(Peer::Insider { pid }) = connection.process.get() else { return };
        if self.insiders.lock().count(connection.peer, Instant::now()) == 1 {
            tracing::warn!(pid, "An agent or a terminal tried to act as the daemon's owner");
            audit(door, json!({"reason": INSIDER, "pid": pid}));
        }
    }
}

fn audit(door: &impl Door, detail: serde_json::Value) {
    let (at_ms, kind) = (now_ms(), AuditKind::Refusal);
    door.record(AuditRecord { at_ms, kind, session: None, person: None, client: None, via: None, detail });
}

impl Window {
    fn count(&mut self, peer: IpAddr, now: Instant) -> u32 {
        if self.ends.is_none_or(|ends| now >= ends) {
            *self = Window { ends: Some(now + WINDOW), failures: HashMap::new() };
        }
        let network = Some(match peer {
            // One subscriber has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        });
        let has_room = self.failures.len() < MAX_ADDRESSES || self.failures.contains_key(&network);
        let failures = self.failures.entry(network.filter(|_| has_room)).or_default();
        *failures = failures.saturating_add(1);
        *failures
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_count_per_network_and_lapse() {
        let (mut window, start) = (Window::default(), Instant::now());
        let mut fail = |peer: &str, now| window.count(peer.parse().unwrap(), now);
        assert_eq!([fail("192.0.2.1", start), fail("192.0.2.1", start), fail("192.0.2.2", start)], [1, 2, 1]);
        assert_eq!([fail("2001:db8::1", start), fail("2001:db8::2", start), fail("2001:db8:1::1", start)], [1, 2, 1]);
        assert_eq!([59, 60].map(|seconds| fail("192.0.2.1", start + Duration::from_secs(seconds))), [3, 1]);
    }

    #[test]
    fn a_crowd_of_addresses_shares_one_count() {
        let (mut window, now) = (Window::default(), Instant::now());
        let counts: Vec<_> =
            (0..1000).map(|peer| window.count(std::net::Ipv4Addr::from_bits(peer).into(), now)).collect();
        assert_eq!((counts[MAX_ADDRESSES - 1], counts[999] as usize), (1, 1000 - MAX_ADDRESSES));
        assert_eq!(window.failures.len(), MAX_ADDRESSES + 1);
    }
}
