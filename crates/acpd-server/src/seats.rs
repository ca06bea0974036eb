//! Open connections, and the cap on them. Only those that have shown a token count; the others give way, oldest first.
//!
//! The cap also falls when descriptors run out. Requests that watch, restart or stop the daemon pass it.

use crate::tally::Tally;
use acpd_bridge::agent::process::{Peer, descriptors};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

/// Strangers that may wait even when the cap is reached, so that a newcomer can be told why it is refused.
const LOBBY: usize = 128;
/// Descriptors that connections leave for logs, pipes and the catalog.
const SPARE_DESCRIPTORS: usize = 512;
/// While descriptors are scarce, a stranger has this long to be answered before the next one takes its place.
const STRANGER_GRACE: Duration = Duration::from_secs(1);
/// This many connections past the cap are kept from being displaced, so that a slow restart gets its answer.
const SPARE_SEATS: usize = 4;
/// An operator needs these most when the daemon is full, and none of them opens a stream.
const EXEMPT_PATHS: [&str; 4] = ["/health", "/acpd/status", "/acpd/restart", "/acpd/stop"];
/// Sign-ins that wait for their bodies on one connection. A browser needs one.
const MAX_SIGN_INS: usize = 4;

/// One accepted socket. It outlives an upgrade to WebSocket.
pub(crate) struct Accepted {
    pub peer: IpAddr,
    /// The peer is this machine, though it may be a proxy on it.
    pub is_near: bool,
    /// On the Unix socket, the process that connected. It is set before any request is read.
    pub process: std::sync::OnceLock<Peer>,
    pub seat: Seat,
    /// A request was refused while its body was still on the way.
    pub has_unread_body: AtomicBool,
    /// Places for the one request that a stranger can keep waiting.
    pub sign_ins: Semaphore,
    /// Its place among the connections of a caller who may have only so many.
    pub share: std::sync::OnceLock<OwnedSemaphorePermit>,
}

impl Accepted {
    pub fn new(peer: IpAddr, is_near: bool, seat: Seat) -> Arc<Self> {
        let (has_unread_body, sign_ins) = (AtomicBool::new(false), Semaphore::new(MAX_SIGN_INS));
        let (process, share) = Default::default();
        Arc::new(Accepted { peer, is_near, process, seat, has_unread_body, sign_ins, share })
    }
}

#[derive(Clone)]
pub(crate) struct Seats(Arc<Mutex<Room>>);

struct Room {
    limit: usize,
    trusted: usize,
    /// The last connection was refused for want of descriptors.
    lacks_descriptors: bool,
    /// The connections on spare seats.
    spare: Vec<u64>,
    /// Each has the time at which it was accepted.
    strangers: BTreeMap<u64, (Instant, AbortHandle)>,
    last_number: u64,
    drops: Tally,
}

/// One connection's place. Dropping it frees the place.
pub(crate) struct Seat {
    seats: Seats,
    number: u64,
    trusted: std::sync::OnceLock<()>,
    /// Its latest request passes the cap.
    is_exempt: AtomicBool,
}

impl Seats {
    /// `wanted` is lowered to what the descriptor limit allows; 0 asks for that much.
    pub fn new(wanted: usize, drops: Tally) -> Self {
        let descriptors = descriptors::limit();
        let possible = descriptors.saturating_sub(SPARE_DESCRIPTORS + LOBBY).max(descriptors / 4);
        let limit = if wanted == 0 { possible } else { wanted.min(possible) };
        Seats(Arc::new(Mutex::new(Room {
            limit,
            trusted: 0,
            lacks_descriptors: false,
            spare: Vec::new(),
            strangers: BTreeMap::new(),
            last_number: 0,
            drops,
        })))
    }

    /// The cap that refused the last connection.
    pub fn limit(&self) -> usize {
        let room = self.0.lock();
        if room.lacks_descriptors { room.trusted } else { room.limit }
    }

    /// Open connections that have shown a token, and those that have not.
    pub fn count(&self) -> (usize, usize) {
        let room = self.0.lock();
        (room.trusted, room.strangers.len())
    }

    pub fn take(&self) -> Seat {
        let mut room = self.0.lock();
        room.last_number += 1;
        let (number, is_full) = (room.last_number, room.strangers.len() >= (room.limit - room.trusted).max(LOBBY));
        drop(room);
        if is_full {
            self.displace_stranger();
        }
        Seat { seats: self.clone(), number, trusted: Default::default(), is_exempt: false.into() }
    }

    /// Keeps strangers to one reserve of descriptors once those run low. New connections wait in the kernel meanwhile.
    pub async fn make_room(&self) {
        while let Some(accepted) = self.stranger_to_displace() {
            if accepted.elapsed() < STRANGER_GRACE {
                sleep_until(accepted + STRANGER_GRACE).await;
            } else {
                self.displace_stranger();
                // The runtime closes its socket in this turn.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Gives the time at which the oldest stranger was accepted, if there are too many.
    fn stranger_to_displace(&self) -> Option<Instant> {
        let (room, reserve) = (self.0.lock(), descriptors::reserve());
        let (accepted, _) = room.strangers.values().next()?;
        // New work leaves three reserves free, and strangers must not be the reason why it is refused.
        (room.strangers.len() >= reserve && !descriptors::are_free(4 * reserve)).then_some(*accepted)
    }

    pub fn displace_stranger(&self) {
        let oldest = self.0.lock().strangers.pop_first();
        if let Some((_, (_, task))) = oldest {
            self.0.lock().drops.count("displaced");
            task.abort();
        }
    }
}

impl Seat {
    /// Names the task to end if this connection has to give way.
    pub fn occupy(&self, task: AbortHandle) {
        let mut room = self.seats.0.lock();
        if !self.is_trusted() && !room.spare.contains(&self.number) {
            room.strangers.insert(self.number, (Instant::now(), task));
        }
    }

    pub fn is_trusted(&self) -> bool {
        self.trusted.get().is_some()
    }

    /// Names the path, without the base path, of the request that is about to show its token.
    pub fn expect(&self, path: &str) {
        self.is_exempt.store(EXEMPT_PATHS.contains(&path), Relaxed);
    }

    /// Says that a valid token came. False if the cap leaves no room for this request.
    pub fn trust(&self) -> bool {
        if self.is_trusted() {
            return true;
        }
        let mut room = self.seats.0.lock();
        // Strangers and the daemon itself each keep a reserve, and strangers hold a part of theirs already.
        let needed = (2 * descriptors::reserve()).saturating_sub(room.strangers.len()).max(descriptors::reserve());
        room.lacks_descriptors = room.trusted < room.limit && !descriptors::are_free(needed);
        if room.trusted < room.limit && !room.lacks_descriptors {
            room.trusted += usize::from(self.trusted.set(()).is_ok());
            room.forget(self.number);
            return true;
        }
        let is_exempt = self.is_exempt.load(Relaxed);
        if is_exempt && room.spare.len() < SPARE_SEATS && room.strangers.remove(&self.number).is_some() {
            room.spare.push(self.number);
        }
        is_exempt
    }
}

impl Room {
    /// Takes a connection off the lists of those that have no seat of their own.
    fn forget(&mut self, number: u64) {
        self.strangers.remove(&number);
        self.spare.retain(|other| *other != number);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut room = self.seats.0.lock();
        room.trusted -= usize::from(self.is_trusted());
        room.forget(self.number);
    }
}
