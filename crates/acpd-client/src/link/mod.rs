//! One connection to `/acp`, from its `initialize` to its first failure.

mod http;
mod socket;

use crate::endpoint::ANSWER_TIMEOUT;
use crate::{Endpoint, Error, Transport};
use acpd_wire::{Json, Message, RequestId, method};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

/// Four times the daemon's largest frame.
const MAX_FRAME_BYTES: usize = 64 * 1024 * 1024;
/// Frames that have arrived together are handed on together, up to about the size of a pipe's buffer.
const BATCH_BYTES: usize = 60 * 1024;

#[derive(Debug, PartialEq)]
pub enum Outgoing {
    Send(Message),
    /// This session's frames are wanted. Over HTTP they have a stream of their own.
    Follow(String),
}

/// Whole frames, each followed by a newline; or why there will be no more.
type Batch = Result<String, Error>;

/// Dropping it drops the connection. Dropping only `outgoing` says goodbye, after which `incoming` ends.
pub struct Link {
    pub outgoing: mpsc::Sender<Outgoing>,
    pub incoming: mpsc::Receiver<Batch>,
    pub task: AbortOnDropHandle<()>,
}

pub struct Opened {
    pub link: Link,
    /// The result of `initialize`.
    pub hello: Json,
    /// Other frames that came with it.
    pub early: String,
}

/// The transport's side of a [`Link`].
struct Ends {
    outgoing: mpsc::Receiver<Outgoing>,
    incoming: mpsc::Sender<Batch>,
}

impl Link {
    /// `starts_agent` says that the answer to `initialize` may have to wait for an agent.
    pub async fn open(endpoint: &Endpoint, initialize: Json, starts_agent: bool) -> Result<Opened, Error> {
        let client = endpoint.http()?;
        let id = RequestId::from("acpd-initialize");
        let initialize = Message::request(id.clone(), method::INITIALIZE, initialize);
        let patience = if starts_agent { ANSWER_TIMEOUT } else { endpoint.patience() };
        let socket = match endpoint.transport {
            Some(Transport::Http) => None,
            only => match socket::upgrade(endpoint, &client, endpoint.acp_url()).await {
                Ok(socket) => Some(socket),
                Err(socket::UpgradeError::Blocked(_)) if only.is_none() => None,
                Err(socket::UpgradeError::Blocked(error) | socket::UpgradeError::Final(error)) => return Err(error),
            },
        };
        // Only the daemon is worth a long wait, not a port that takes connections and says nothing.
        if socket.is_none() && starts_agent {
            endpoint.send(client.get(endpoint.url("/health")), endpoint.patience()).await?;
        }
        let mut link = match socket {
            Some(socket) => Link::spawn(|ends| socket::run(endpoint.clone(), socket, initialize, ends)),
            None => Link::spawn(|ends| http::run(endpoint.clone(), client, initialize, patience, ends)),
        };
        let (mut hello, mut early) = (None, String::new());
        loop {
            if let Some(outcome) = hello {
                return Ok(Opened { link, hello: outcome?, early });
            }
            let batch = tokio::time::timeout(patience, link.incoming.recv()).await.map_err(|_| endpoint.silent())?;
            for line in batch.ok_or(Error::Closed)??.split_inclusive('\n') {
                match Message::parse(line) {
                    Ok(Message::Response { id: of, outcome }) if of == id => hello = Some(outcome.map_err(Error::Rpc)),
                    _ => early.push_str(line),
                }
            }
        }
    }

    fn spawn<F: Future<Output = Result<(), Error>> + Send + 'static>(transport: impl FnOnce(Ends) -> F) -> Link {
        let ((outgoing, to_send), (received, incoming)) = (mpsc::channel(64), mpsc::channel(2));
        let running = transport(Ends { outgoing: to_send, incoming: received.clone() });
        let task = tokio::spawn(async move {
            if let Err(error) = running.await {
                let _ = received.send(Err(error)).await;
            }
        });
        Link { outgoing, incoming, task: AbortOnDropHandle::new(task) }
    }
}

/// A line break between the tokens of a frame would cut it in two.
fn push_frame(batch: &mut String, frame: &str) {
    match memchr::memchr(b'\n', frame.as_bytes()) {
        None => batch.push_str(frame),
        Some(_) => batch.push_str(&acpd_wire::one_line(frame)),
    }
    batch.push('\n');
}
