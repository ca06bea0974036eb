//! What a daemon and a keeper say to each other: JSON lines on a Unix socket, with descriptors attached.
//!
//! [`Greeting`] and [`Order::Stop`] keep their form in every version, so that any daemon can stop any keeper.

use super::os::{self, Mark};
use super::program::Program;
use crate::agent::channel::{Exit, Stop};
use rustix::io::FdFlags;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;
use tokio::io::Interest;
use tokio::net::UnixStream;

/// Covers these messages, the frames of the input stream and the layout of the spool.
pub const VERSION: u32 = 1;

/// From the start of a graceful stop to SIGTERM. A busy agent has been seen to need 2.4 s after its stdin closed.
pub const TERMINATE_AFTER: Duration = Duration::from_secs(3);
/// From the start of a graceful stop to SIGKILL.
pub const KILL_AFTER: Duration = Duration::from_secs(10);

const ATTACHMENT_BYTES: usize = rustix::cmsg_space!(ScmRights(4));

/// A keeper's first line on every connection.
#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub version: u32,
    pub pid: i32,
    pub parent: i32,
}

/// From the daemon.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The first line of the first connection.
    Start(Start),
    Note(String),
    /// A successor is on its way: wait at least this long for it, whatever the adopt window.
    AwaitSuccessor(Duration),
    Stop(Stop),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Start {
    pub program: Program,
    pub mark: Mark,
    pub adopt_window: Duration,
}

/// From the keeper.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// Attached: the input stream, the program's stdout and, if `spooled`, the two halves of the spool.
    Ready {
        spooled: bool,
        note: Option<String>,
    },
    /// In place of `Ready`: why there is no program to hand over.
    Refused(String),
    Exited(Exit),
    /// No process of the tree is left.
    Gone,
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    // These types hold nothing that JSON cannot.
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

/// Not cancel safe.
pub async fn send(socket: &UnixStream, message: &impl Serialize, mut attached: &[BorrowedFd<'_>]) -> io::Result<()> {
    let line = encode(message);
    let mut unsent = &line[..];
    while !unsent.is_empty() {
        let attempt = || {
            let mut space = [MaybeUninit::uninit(); ATTACHMENT_BYTES];
            let mut ancillary = SendAncillaryBuffer::new(&mut space);
            if !attached.is_empty() {
                ancillary.push(SendAncillaryMessage::ScmRights(attached));
            }
            Ok(rustix::net::sendmsg(socket, &[IoSlice::new(unsent)], &mut ancillary, SendFlags::empty())?)
        };
        let sent = socket.async_io(Interest::WRITABLE, attempt).await?;
        (unsent, attached) = (&unsent[sent..], &[]);
    }
    Ok(())
}

/// What has arrived on a socket and is not yet used.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    pub descriptors: Vec<OwnedFd>,
}

impl Inbox {
    /// Fails with `InvalidData` for a line that is no `T`, and otherwise when the peer has gone. Cancel safe.
    pub async fn next<T: DeserializeOwned>(&mut self, socket: &UnixStream) -> io::Result<T> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.bytes) {
                let rest = self.bytes.split_off(end + 1);
                let line = std::mem::replace(&mut self.bytes, rest);
                return serde_json::from_slice(&line).map_err(|cause| io::Error::new(ErrorKind::InvalidData, cause));
            }
            if socket.async_io(Interest::READABLE, || self.receive(socket)).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }

    fn receive(&mut self, socket: &UnixStream) -> io::Result<usize> {
        let mut chunk = [0; 8192];
        let mut space = [MaybeUninit::uninit(); ATTACHMENT_BYTES];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let received = rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut chunk)], &mut ancillary, os::RECEIVE)?;
        for message in ancillary.drain() {
            let RecvAncillaryMessage::ScmRights(descriptors) = message else { continue };
            for descriptor in descriptors {
                rustix::io::fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
                self.descriptors.push(descriptor);
            }
        }
        self.bytes.extend_from_slice(&chunk[..received.bytes]);
        Ok(received.bytes)
    }
}
