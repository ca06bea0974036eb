//! Bounds the requests that a host has yet to read.
//!
//! A request stays in the tunnel's queue after its caller has gone, so a host that reads nothing could fill the hub's
//! memory. Requests leave in order, so an answer to a later one proves that the earlier ones have left.

use axum::http::Request;
use bytes::Bytes;
use h2::client::SendRequest;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio::sync::{Notify, Semaphore};

const MAX_UNREAD: usize = 512;
/// After this many requests the hub asks for proof, so a host that keeps up never makes a caller wait.
const PROOF_EVERY: usize = MAX_UNREAD / 4;

pub struct Backlog {
    room: Semaphore,
    unproven: AtomicUsize,
    is_due: Notify,
}

impl Default for Backlog {
    fn default() -> Self {
        Backlog { room: Semaphore::new(MAX_UNREAD), unproven: AtomicUsize::new(0), is_due: Notify::new() }
    }
}

impl Backlog {
    /// Waits for room, and calls `queue`, which must put one request in the tunnel's queue.
    pub async fn add<T>(&self, queue: impl FnOnce() -> T) -> Option<T> {
        self.room.acquire().await.ok()?.forget();
        let queued = queue();
        if self.unproven.fetch_add(1, Relaxed) + 1 == PROOF_EVERY {
            self.is_due.notify_one();
        }
        Some(queued)
    }

    /// Makes room until the tunnel fails. The request names no caller, so a host refuses it at once.
    pub async fn clear(&self, sender: &SendRequest<Bytes>) -> Option<()> {
        loop {
            self.is_due.notified().await;
            let (count, request) = (self.unproven.swap(0, Relaxed), Request::get("http://host/").body(()).ok()?);
            sender.clone().send_request(request, true).ok()?.0.await.ok()?;
            self.room.add_permits(count);
        }
    }

    /// Refuses those who wait.
    pub fn close(&self) {
        self.room.close();
    }
}
