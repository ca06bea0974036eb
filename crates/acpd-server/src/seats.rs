//! Open connections, and the cap on them. Only those that have shown a token count; the others give way, oldest first.

use crate::tally::Tally;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

/// Strangers that may wait even when the cap is reached, so that a newcomer can be told why it is refused.
const LOBBY: usize = 128;
/// Descriptors that connections leave for logs, pipes and the catalog.
const SPARE_DESCRIPTORS: usize = 512;
/// Sign-ins that wait for their bodies on one connection. A browser needs one.
const MAX_SIGN_INS: usize = 4;

/// One accepted socket. It outlives an upgrade to WebSocket.
pub(crate) struct Accepted {
    pub peer: IpAddr,
    /// The peer is this machine, though it may be a proxy on it.
    pub is_near: bool,
    pub seat: Seat,
    /// A request was refused while its body was still on the way.
    pub has_unread_body: AtomicBool,
    /// Places for the one request that a stranger can keep waiting.
    pub sign_ins: Semaphore,
}

impl Accepted {
    pub fn new(peer: IpAddr, is_near: bool, seat: Seat) -> Arc<Self> {
        let (has_unread_body, sign_ins) = (AtomicBool::new(false), Semaphore::new(MAX_SIGN_INS));
        Arc::new(Accepted { peer, is_near, seat, has_unread_body, sign_ins })
    }
}

#[derive(Clone)]
pub(crate) struct Seats(Arc<Mutex<Room>>);

struct Room {
    limit: usize,
    trusted: usize,
    strangers: BTreeMap<u64, AbortHandle>,
    last_number: u64,
    drops: Tally,
}

/// One connection's place. Dropping it frees the place.
pub(crate) struct Seat {
    seats: Seats,
    number: u64,
    trusted: std::sync::OnceLock<()>,
}

impl Seats {
    /// `wanted` is lowered to what the descriptor limit allows; 0 asks for that much.
    pub fn new(wanted: usize, drops: Tally) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
        let possible = descriptors.saturating_sub(SPARE_DESCRIPTORS + LOBBY).max(descriptors / 4);
        let limit = if wanted == 0 { possible } else { wanted.min(possible) };
        Seats(Arc::new(Mutex::new(Room { limit, trusted: 0, strangers: BTreeMap::new(), last_number: 0, drops })))
    }

    pub fn limit(&self) -> usize {
        self.0.lock().limit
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
        Seat { seats: self.clone(), number, trusted: Default::default() }
    }

    pub fn displace_stranger(&self) {
        let oldest = self.0.lock().strangers.pop_first();
        if let Some((_, task)) = oldest {
            self.0.lock().drops.count("displaced");
            task.abort();
        }
    }
}

impl Seat {
    /// Names the task to end if this connection has to give way.
    pub fn occupy(&self, task: AbortHandle) {
        let mut room = self.seats.0.lock();
        if !self.is_trusted() {
            room.strangers.insert(self.number, task);
        }
    }

    pub fn is_trusted(&self) -> bool {
        self.trusted.get().is_some()
    }

    /// Says that a valid token came. False if the cap leaves no room for this connection.
    pub fn trust(&self) -> bool {
        if !self.is_trusted() {
            let mut room = self.seats.0.lock();
            if room.trusted < room.limit && self.trusted.set(()).is_ok() {
                room.trusted += 1;
                room.strangers.remove(&self.number);
            }
        }
        self.is_trusted()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut room = self.seats.0.lock();
        room.trusted -= usize::from(self.is_trusted());
        room.strangers.remove(&self.number);
    }
}
