//! What a program holds.

use crate::driver::{self, Event};
use crate::{Error, Locate};
use acpd_wire::extension::Method;
use acpd_wire::{Json, Message, RequestId};
use serde_json::Value;
use std::collections::VecDeque;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

/// What [`Client::next`] gives.
#[derive(Debug)]
pub enum Incoming {
    /// From the daemon.
    Message(Message),
    /// The link has broken, for this reason. The client is trying to make another.
    Offline(Error),
    /// It has made another.
    Online,
}

/// The sending half of a [`Client`]. Dropping it closes the connection, once what has been sent has arrived or a
/// few seconds have passed. No turn is cancelled by that.
pub struct Sender(mpsc::Sender<Message>);

impl Sender {
    /// Queues a message, also during an outage. It waits only while a working link is congested.
    pub async fn send(&self, message: Message) -> Result<(), Error> {
        self.0.send(message).await.map_err(|_| Error::Closed)
    }
}

/// The receiving half of a [`Client`]. While it is not read, neither is the daemon, and nothing is lost.
/// Dropping it drops the connection at once.
pub struct Receiver {
    events: mpsc::Receiver<Result<Event, Error>>,
    _driver: AbortOnDropHandle<()>,
}

impl Receiver {
    /// An error is final: the token has been revoked, or the [`Sender`] has been dropped. That gives
    /// [`Error::Closed`], or [`Error::Unreachable`] if something was left undelivered. Cancel safe.
    pub async fn receive(&mut self) -> Result<Event, Error> {
        self.events.recv().await.unwrap_or(Err(Error::Closed))
    }
}

/// An ACP connection that outlives outages. It needs a tokio runtime.
pub struct Client {
    sender: Sender,
    receiver: Receiver,
    unread: VecDeque<Incoming>,
    requests: u64,
}

impl Client {
    /// Connects, and gives the result of `initialize` with these params. A daemon that cannot be reached now is an
    /// error; later it is tried for as long as it takes.
    pub async fn connect(daemon: impl Locate, initialize: impl Into<Json>) -> Result<(Client, Json), Error> {
        let ((messages, to_send), (received, events)) = (mpsc::channel(16), mpsc::channel(2));
        let (driver, hello) = driver::start(daemon, initialize.into(), to_send, received).await?;
        let receiver = Receiver { events, _driver: driver };
        Ok((Client { sender: Sender(messages), receiver, unread: VecDeque::new(), requests: 0 }, hello))
    }

    /// The two halves, for a program that relays messages without parsing them. Split before the first read.
    pub fn split(self) -> (Sender, Receiver) {
        (self.sender, self.receiver)
    }

    /// Sends a notification, an answer, or a request under an id that is a string.
    pub async fn send(&self, message: Message) -> Result<(), Error> {
        self.sender.send(message).await
    }

    /// Sends a request, and gives the id under which [`next`](Self::next) will give its response.
    pub async fn request(&mut self, method: &str, params: impl Into<Json>) -> Result<RequestId, Error> {
        self.requests += 1;
        self.send(Message::request(self.requests, method, params)).await?;
        Ok(self.requests.into())
    }

    /// Sends a request and waits for its result. Whatever else arrives meanwhile is kept for [`next`](Self::next),
    /// so a prompt is better sent with [`request`](Self::request). Dropping the future does not withdraw the request.
    pub async fn call(&mut self, method: &str, params: impl Into<Json>) -> Result<Value, Error> {
        let id = self.request(method, params).await?;
        Ok(self.result_of(id).await?.parse().unwrap_or_default())
    }

    /// Like [`request`](Self::request), for one of [acpd's own methods](acpd_wire::extension).
    pub async fn request_typed<M: Method>(&mut self, params: &M) -> Result<RequestId, Error> {
        self.request(M::NAME, Json::of(params)).await
    }

    /// Like [`call`](Self::call), for one of [acpd's own methods](acpd_wire::extension).
    pub async fn call_typed<M: Method>(&mut self, params: &M) -> Result<M::Result, Error> {
        let id = self.request_typed(params).await?;
        self.typed_result_of::<M>(id).await
    }

    /// Like [`call_typed`](Self::call_typed) for each of up to a few hundred params, in one round trip.
    pub async fn call_each<M: Method>(&mut self, params: &[M]) -> Result<Vec<M::Result>, Error> {
        let (mut ids, mut results) = (Vec::new(), Vec::new());
        for params in params {
            ids.push(self.request_typed(params).await?);
        }
        for id in ids {
            results.push(self.typed_result_of::<M>(id).await?);
        }
        Ok(results)
    }

    async fn typed_result_of<M: Method>(&mut self, id: RequestId) -> Result<M::Result, Error> {
        self.result_of(id)
            .await?
            .parse()
            .map_err(|cause| Error::Unreadable { method: M::NAME, cause: cause.to_string() })
    }

    async fn result_of(&mut self, awaited: RequestId) -> Result<Json, Error> {
        let is_answer =
            |next: &Incoming| matches!(next, Incoming::Message(Message::Response { id, .. }) if *id == awaited);
        let mut searched = 0;
        loop {
            if let Some(at) = self.unread.range(searched..).position(is_answer)
                && let Some(Incoming::Message(Message::Response { outcome, .. })) = self.unread.remove(searched + at)
            {
                return outcome.map_err(Error::Rpc);
            }
            searched = self.unread.len();
            self.read().await?;
        }
    }

    /// The next message or change of the link. An error is final. Cancel safe.
    pub async fn next(&mut self) -> Result<Incoming, Error> {
        loop {
            match self.unread.pop_front() {
                Some(next) => return Ok(next),
                None => self.read().await?,
            }
        }
    }

    /// Says goodbye, as dropping a [`Sender`] does, and waits for that. Says whether all that was sent has been
    /// delivered.
    pub async fn close(self) -> bool {
        let mut receiver = self.receiver;
        drop(self.sender);
        loop {
            if let Err(ending) = receiver.receive().await {
                return matches!(ending, Error::Closed);
            }
        }
    }

    async fn read(&mut self) -> Result<(), Error> {
        match self.receiver.receive().await? {
            Event::Lines(lines) => self.unread.extend(lines.lines().flat_map(Message::parse).map(Incoming::Message)),
            Event::Offline(cause) => self.unread.push_back(Incoming::Offline(cause)),
            Event::Online => self.unread.push_back(Incoming::Online),
        }
        Ok(())
    }
}
