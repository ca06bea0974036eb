//! The WebSocket transport.

use super::{BATCH_BYTES, Ends, MAX_FRAME_BYTES, Outgoing, push_frame};
use crate::{Endpoint, Error};
use acpd_wire::Message;
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{StatusCode, Upgraded};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message as Frame, handshake};
use tokio_util::io::{InspectReader, InspectWriter};

/// A write of more than this is part of an upload. Smaller ones fit a dead socket's buffer for a long time.
const UPLOAD_BYTES: usize = 1024;

pub enum UpgradeError {
    /// Something answered, but would not upgrade. Plain requests may still pass.
    Blocked(Error),
    Final(Error),
}

impl Endpoint {
    /// Opens a WebSocket at a route other than `/acp`, and gives the bare stream. HTTPS goes through `HTTPS_PROXY`.
    pub async fn websocket(&self, path: &str) -> Result<Upgraded, Error> {
        let upgraded = upgrade(self, &self.http()?, self.url(path)).await;
        upgraded.map_err(|(UpgradeError::Blocked(error) | UpgradeError::Final(error))| error)
    }
}

pub async fn upgrade(endpoint: &Endpoint, client: &reqwest::Client, url: String) -> Result<Upgraded, UpgradeError> {
    let request = client.get(url).header(CONNECTION, "upgrade").header(UPGRADE, "websocket");
    let key = handshake::client::generate_key();
    let request = request.header(SEC_WEBSOCKET_VERSION, 13).header(SEC_WEBSOCKET_KEY, &key);
    let response = match tokio::time::timeout(endpoint.patience(), request.send()).await {
        Ok(Ok(response)) => response,
        Ok(Err(cause)) if cause.is_connect() => return Err(UpgradeError::Final(endpoint.lost(&cause))),
        Ok(Err(cause)) => return Err(UpgradeError::Blocked(endpoint.lost(&cause))),
        Err(_) => return Err(UpgradeError::Blocked(endpoint.silent())),
    };
    let proof = handshake::derive_accept_key(key.as_bytes());
    match response.status() {
        status @ StatusCode::SWITCHING_PROTOCOLS
            if response.headers().get(SEC_WEBSOCKET_ACCEPT).is_none_or(|given| *given != proof) =>
        {
            Err(UpgradeError::Blocked(endpoint.stranger(status)))
        }
        StatusCode::SWITCHING_PROTOCOLS => {
            response.upgrade().await.map_err(|cause| UpgradeError::Blocked(endpoint.lost(&cause)))
        }
        StatusCode::UNAUTHORIZED => Err(UpgradeError::Final(endpoint.refusal(response).await)),
        _ => Err(UpgradeError::Blocked(endpoint.refusal(response).await)),
    }
}

pub async fn run(endpoint: Endpoint, socket: Upgraded, initialize: Message, ends: Ends) -> Result<(), Error> {
    // Life is told by bytes, not by frames: on a slow link one frame can take minutes.
    let (alive, ping) = (AtomicBool::new(false), Notify::new());
    let socket = InspectReader::new(socket, |_| alive.store(true, Relaxed));
    let socket = InspectWriter::new(socket, |bytes| _ = alive.fetch_or(bytes.len() > UPLOAD_BYTES, Relaxed));
    let limit = Some(MAX_FRAME_BYTES);
    let config = WebSocketConfig::default().max_frame_size(limit).max_message_size(limit).read_buffer_size(64 * 1024);
    let (sink, frames) = WebSocketStream::from_raw_socket(socket, Role::Client, Some(config)).await.split();

    let mut reading = pin!(read(&endpoint, frames, &ends.incoming, &alive, &ping));
    tokio::select! {
        cause = &mut reading => return Err(cause),
        written = write(sink, initialize, ends.outgoing, &ping) => written.map_err(|cause| endpoint.lost(&cause))?,
    }
    // Closing a socket with unread bytes resets it, and the daemon might lose the last messages.
    reading.await;
    Ok(())
}

async fn write(
    mut sink: impl Sink<Frame, Error = tungstenite::Error> + Unpin,
    initialize: Message,
    mut outgoing: mpsc::Receiver<Outgoing>,
    ping: &Notify,
) -> Result<(), tungstenite::Error> {
    sink.feed(Frame::text(initialize.to_string())).await?;
    loop {
        if outgoing.is_empty() {
            sink.flush().await?;
        }
        let frame = tokio::select! {
            () = ping.notified() => Frame::Ping(Default::default()),
            next = outgoing.recv() => match next {
                Some(Outgoing::Send(message)) => Frame::text(message.to_string()),
                Some(Outgoing::Follow(_)) => continue,
                None => return sink.send(Frame::Close(None)).await,
            },
        };
        sink.feed(frame).await?;
    }
}

/// Time counts only while this waits for the socket, so a slow consumer is not taken for a dead link.
async fn read(
    endpoint: &Endpoint,
    mut frames: impl Stream<Item = Result<Frame, tungstenite::Error>> + Unpin,
    incoming: &mpsc::Sender<super::Batch>,
    alive: &AtomicBool,
    ping: &Notify,
) -> Error {
    let (mut beat, mut pinged) = (pin!(sleep(endpoint.ping_interval)), None::<Instant>);
    let mut gathered = String::new();
    loop {
        let mut next = tokio::select! {
            biased;
            next = frames.next() => next,
            () = &mut beat => {
                let was_heard = alive.swap(false, Relaxed);
                match pinged.filter(|_| !was_heard) {
                    Some(unanswered) if unanswered.elapsed() >= endpoint.patience() => return endpoint.silent(),
                    unanswered => pinged = unanswered.or(Some(Instant::now())),
                }
                ping.notify_one();
                beat.set(sleep(endpoint.ping_interval));
                continue;
            }
        };
        let ended = loop {
            match next {
                Some(Ok(Frame::Text(frame))) => push_frame(&mut gathered, &frame),
                Some(Ok(Frame::Close(_))) | None => break Some(endpoint.hung_up()),
                Some(Ok(_)) => {}
                Some(Err(cause)) => break Some(endpoint.lost(&cause)),
            }
            match (gathered.len() < BATCH_BYTES).then(|| frames.next().now_or_never()).flatten() {
                Some(ready) => next = ready,
                None => break None,
            }
        };
        if !gathered.is_empty() {
            let room = String::with_capacity(gathered.len().min(BATCH_BYTES) + 1024);
            let _ = incoming.send(Ok(std::mem::replace(&mut gathered, room))).await;
        }
        if let Some(cause) = ended {
            return cause;
        }
    }
}
