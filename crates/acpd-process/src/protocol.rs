//! What a daemon and a keeper say to each other: JSON lines on a Unix socket, with descriptors attached.
//!
//! [`Greeting`] and [`ToKeeper::Stop`] keep their form in every version, so that any daemon can stop any keeper.

use crate::channel::{Exit, Stop};
use crate::os::{self, TreeTag};
use crate::program::Program;
use crate::sandbox::{Host, Refusal};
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

/// The version covers these messages, the frames of the input stream and the layout of the spool.
pub const VERSION: u32 = 1;

/// A graceful stop sends SIGTERM after this long. A busy agent has been seen to need 2.4 s after its stdin closed.
pub const TERMINATE_AFTER: Duration = Duration::from_secs(3);
/// A graceful stop sends SIGKILL after this long.
pub const KILL_AFTER: Duration = Duration::from_secs(10);

const ATTACHMENT_BYTES: usize = rustix::cmsg_space!(ScmRights(4));

/// A keeper's first line on every connection.
#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub version: u32,
    pub pid: i32,
    pub parent: i32,
}

/// What a daemon tells a keeper.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToKeeper {
    /// This is the first line of the first connection.
    Start(Box<Start>),
    Note(String),
    /// Another daemon is starting. The keeper waits at least this long for it, whatever the adopt window.
    AwaitSuccessor(Duration),
    Stop(Stop),
    /// Only a keeper whose program is confined is sent this.
    Allow(Vec<Host>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Start {
    pub program: Program,
    #[serde(rename = "mark")]
    pub tag: TreeTag,
    pub adopt_window: Duration,
}

/// What a keeper tells a daemon.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromKeeper {
    /// It carries the input stream, the program's stdout and, if `spooled`, the two files of the spool.
    Ready {
        spooled: bool,
        note: Option<String>,
    },
    /// This replaces `Ready`, and says why there is no program to hand over.
    Refused(String),
    Exited(Exit),
    /// All that the sandbox's proxy has refused so far.
    HostsRefused(Vec<Refusal>),
    /// No process of the tree is left.
    Gone,
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    // Serializing these types cannot fail.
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
pub struct MessageReader {
    bytes: Vec<u8>,
    pub descriptors: Vec<OwnedFd>,
}

impl MessageReader {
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
