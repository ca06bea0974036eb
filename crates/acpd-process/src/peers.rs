//! Tells whether a process belongs to the tree of a program that acpd started.
//!
//! Two signs are read, on the process and on each of its ancestors. A keeper is the ancestor of its whole tree, as long
//! as it lives. And a tree runs under a lowered [`Ceiling`], which outlasts the keeper and which only root can raise.

use crate::os::{self, Ceiling, PeerHandle};
use parking_lot::Mutex;
use rustix::process::{Pid, geteuid};
use std::io;
use tokio::net::UnixStream;

/// The keeper processes that this process is connected to.
static KEEPERS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// Counts a process as a keeper until this is dropped.
pub(crate) struct KnownKeeper(Pid);

impl KnownKeeper {
    pub fn new(pid: Pid) -> Self {
        KEEPERS.lock().push(pid);
        KnownKeeper(pid)
    }
}

impl Drop for KnownKeeper {
    fn drop(&mut self) {
        let mut keepers = KEEPERS.lock();
        if let Some(at) = keepers.iter().position(|pid| *pid == self.0) {
            keepers.swap_remove(at);
        }
    }
}

/// Who made a connection to a Unix socket. It does not matter who holds the connection now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Peer {
    /// A process of this user or of root, outside every tree.
    Owner,
    /// A process inside a tree.
    Insider {
        /// Its process id.
        pid: i32,
    },
    /// A process of another user, or one that could not be examined. The text says which.
    Unknown(String),
}

impl Peer {
    /// Examines the process at the other end of an accepted socket.
    pub async fn of(socket: &UnixStream) -> Peer {
        examine(socket).await.unwrap_or_else(|cause| Peer::Unknown(cause.to_string()))
    }
}

async fn examine(socket: &UnixStream) -> io::Result<Peer> {
    let credentials = socket.peer_cred()?;
    if ![0, geteuid().as_raw()].contains(&credentials.uid()) {
        return Err(io::Error::other("it belongs to another user"));
    }
    let pid = credentials.pid().ok_or_else(|| io::Error::other("this system does not name it"))?;
    // A process with no number here is outside this container, and so outside every tree in it.
    let Some(process) = Pid::from_raw(pid.max(0)) else { return Ok(Peer::Owner) };
    let handle = PeerHandle::of(socket, process)?;
    let look = move || {
        let lineage = os::lineage(process)?;
        let has_keeper = KEEPERS.lock().iter().any(|keeper| lineage.contains(keeper));
        if has_keeper || Ceiling::own().is_above_any(&lineage)? {
            return Ok(Peer::Insider { pid });
        }
        // Had it exited, all that was read might be about a later process with its pid.
        handle.is_running().then_some(Peer::Owner).ok_or_else(|| io::Error::other("it has exited"))
    };
    tokio::task::spawn_blocking(look).await?
}
