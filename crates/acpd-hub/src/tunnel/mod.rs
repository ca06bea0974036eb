//! The hub's end of one tunnel, where it is the HTTP/2 client.

mod backlog;

use crate::headers;
use crate::inflow::Inflow;
use crate::store::Route;
use acpd_bridge::catalog::now_ms;
use acpd_server::parts::{Pipe, Problem};
use acpd_wire::hub::{CALLER, MAX_STREAMS, STREAM_WINDOW, Through};
use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use backlog::Backlog;
use bytes::{Bytes, BytesMut};
use futures_util::{Stream, StreamExt};
use h2::SendStream;
use h2::client::SendRequest;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use std::future::poll_fn;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// A host that has been silent for this long is pinged, and has as long again to answer.
const PING_AFTER: Duration = Duration::from_secs(10);
/// A closed laptop says nothing. So a host is also pinged when a call has waited this long, and then has `DOUBT_ENDS`.
const DOUBT_AFTER: Duration = Duration::from_secs(2);
const DOUBT_ENDS: Duration = Duration::from_secs(6);
const MAX_HEAD_BYTES: u32 = 16 * 1024;
/// What waits of one stream for a host that is slow to read.
const UNSENT_BYTES: usize = 64 * 1024;
/// What a host's small frames may cost beyond their bytes, between two turns of the streams' tasks.
const FRAME_OVERHEAD_BYTES: usize = 4 * 1024 * 1024;
/// A flood takes one write for each frame, and a tunnel keeps a buffer for the largest that has come.
const FRAME_BYTES: u32 = 32 * 1024;
const READ_BYTES: usize = 4 * 1024;
/// The streams of each kind of caller. A host can make guests at will, so what they can hold in the hub is small.
const OWN_STREAMS: usize = 8;
const STRANGERS_STREAMS: usize = 16;
const GUESTS_STREAMS: usize = 256;
const VISITORS_STREAMS: usize = MAX_STREAMS as usize - OWN_STREAMS - STRANGERS_STREAMS - GUESTS_STREAMS;

/// A request on its way to a host.
pub struct Call {
    pub through: Through,
    pub method: Method,
    /// With its query, as the host's own routes have it.
    pub path: String,
    /// Only those that a host may see.
    pub headers: HeaderMap,
    pub body: Body,
    /// For a WebSocket, the caller's socket once the handshake has been answered.
    pub upgrade: Option<OnUpgrade>,
    /// Ends a WebSocket with its caller's token. Any other response ends when it is dropped.
    pub ended: CancellationToken,
}

impl Call {
    /// One that the hub makes itself, with a JSON body if any.
    pub fn own(through: Through, method: Method, path: &str, body: Option<&serde_json::Value>) -> Self {
        let json = body.map(|_| (axum::http::header::CONTENT_TYPE, HeaderValue::from_static("application/json")));
        let (headers, body) = (json.into_iter().collect(), body.map_or(Body::empty(), |it| it.to_string().into()));
        Call { through, method, path: path.into(), headers, body, upgrade: None, ended: CancellationToken::new() }
    }
}

pub struct Tunnel {
    /// Its generation is this tunnel's.
    pub host: Route,
    pub closed: CancellationToken,
    /// The ids of the hub's tokens that the host remembers.
    pub visitors: Mutex<Vec<String>>,
    sender: SendRequest<Bytes>,
    backlog: Backlog,
    streams: [Arc<Semaphore>; 4],
    doubt: Notify,
    /// Set if it was closed for its host's silence, to a time at which that was last heard.
    silent_since_ms: OnceLock<u64>,
}

pub fn offline(host: &str, seen_ms: u64) -> Problem {
    let seen = jiff::Timestamp::from_millisecond(seen_ms as i64).unwrap_or_default();
    let message = format!("The host {host} is not connected to the hub; it was last seen at {seen:.0}");
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "host_offline", message)
}

pub fn broken(host: &str) -> Problem {
    let message = format!("The connection to the host {host} broke; the request may or may not have reached it");
    Problem::new(StatusCode::BAD_GATEWAY, "host_interrupted", message)
}

impl Tunnel {
    /// The future does the tunnel's work, until that has ended.
    pub async fn open(
        host: Route,
        socket: Upgraded,
        closed: CancellationToken,
    ) -> Result<(Arc<Tunnel>, impl Future<Output = ()>), h2::Error> {
        let pipe = Pipe::new(TokioIo::new(socket), Role::Server);
        let heard = pipe.heard.clone();
        let (sender, mut connection) = h2::client::Builder::new()
            .enable_push(false)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(STREAM_WINDOW * MAX_STREAMS)
            .max_frame_size(FRAME_BYTES)
            .data_frame_budget(FRAME_OVERHEAD_BYTES)
            .max_header_list_size(MAX_HEAD_BYTES)
            .max_send_buffer_size(UNSENT_BYTES)
            .handshake(pipe)
            .await?;
        let pings = connection.ping_pong();
        let streams =
            [OWN_STREAMS, STRANGERS_STREAMS, GUESTS_STREAMS, VISITORS_STREAMS].map(|n| Semaphore::new(n).into());
        let (visitors, backlog, doubt, silent_since_ms) = Default::default();
        let tunnel = Arc::new(Tunnel { host, closed, visitors, sender, backlog, streams, doubt, silent_since_ms });
        let own = tunnel.clone();
        let work = async move {
            let silence = async {
                let mut pings = pings?;
                loop {
                    let heard_ms = now_ms();
                    let is_doubted = timeout(PING_AFTER, own.doubt.notified()).await.is_ok();
                    if !heard.swap(false, Relaxed) || is_doubted {
                        let _ =
                            timeout(if is_doubted { DOUBT_ENDS } else { PING_AFTER }, pings.ping(h2::Ping::opaque()))
                                .await;
                        if !heard.swap(false, Relaxed) {
                            let _ = own.silent_since_ms.set(heard_ms);
                            return None;
                        }
                    }
                }
            };
            tokio::select! {
                biased;
                _ = connection => {}
                () = own.closed.cancelled() => {}
                None::<()> = silence => {}
                _ = own.backlog.clear(&own.sender) => {}
            }
            own.closed.cancel();
            own.backlog.close();
        };
        Ok((tunnel, work))
    }

    /// The response has only what a host may send. An accepted WebSocket gives a 101, which lacks the handshake.
    pub async fn send(&self, call: Call) -> Result<Response<Body>, Problem> {
        let Call { through, method, path, mut headers, body, upgrade, ended } = call;
        let place = self.place_for(&through)?;
        let caller = serde_json::to_vec(&through).ok().and_then(|json| HeaderValue::try_from(json).ok());
        headers.insert(CALLER, caller.ok_or_else(|| Problem::invalid("The caller's name fits no header"))?);
        let mut request = Request::builder().uri(format!("http://host{path}")).method(method);
        if upgrade.is_some() {
            request = request.method(Method::CONNECT).extension(h2::ext::Protocol::from_static("websocket"));
        }
        let mut request = request.body(()).map_err(|_| Problem::invalid("The request's path is malformed"))?;
        *request.headers_mut() = headers;

        let lost = |_| broken(&self.host.name);
        let is_whole = upgrade.is_none() && body.is_end_stream();
        let queued = self.backlog.add(|| self.sender.clone().send_request(request, is_whole)).await;
        let (response, out) = queued.ok_or_else(|| broken(&self.host.name))?.map_err(lost)?;
        let (socket, uploading) = match upgrade {
            Some(upgrade) => (Some((upgrade, out)), None),
            None if is_whole => (None, None),
            None => (None, Some(AbortOnDropHandle::new(tokio::spawn(upload(body, out))))),
        };
        let (head, frames) = self.unless_silent(response).await?.into_parts();
        if head.status.is_informational() || head.status.is_redirection() {
            let message = format!("The host {} answered {}, which a hub does not pass on", self.host.name, head.status);
            return Err(Problem::new(StatusCode::BAD_GATEWAY, "host_misbehaved", message));
        }
        let inflow = Inflow::new(frames, (place, uploading));
        let mut response = Response::new(Body::empty());
        (*response.status_mut(), *response.headers_mut()) = (head.status, headers::from_host(&head.headers));
        match socket.filter(|_| head.status.is_success()) {
            Some((upgrade, out)) => {
                *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
                let spliced = self.closed.clone().run_until_cancelled_owned(splice(upgrade, inflow, out));
                tokio::spawn(ended.run_until_cancelled_owned(spliced));
            }
            None => *response.body_mut() = Body::from_stream(inflow),
        }
        Ok(response)
    }

    async fn unless_silent<T>(&self, response: impl Future<Output = Result<T, h2::Error>>) -> Result<T, Problem> {
        let mut response = std::pin::pin!(response);
        let outcome = loop {
            match timeout(DOUBT_AFTER, &mut response).await {
                Ok(outcome) => break outcome,
                Err(_) => self.doubt.notify_one(),
            }
        };
        outcome.map_err(|_| match self.silent_since_ms.get() {
            Some(seen_ms) => {
                let offline = offline(&self.host.name, *seen_ms);
                Problem { message: format!("{}. The request may still reach it", offline.message), ..offline }
            }
            None => broken(&self.host.name),
        })
    }

    fn place_for(&self, through: &Through) -> Result<OwnedSemaphorePermit, Problem> {
        let kind = match through {
            Through::Hub => 0,
            Through::Stranger => 1,
            Through::Linked(_) => 2,
            Through::Visitor(_) => 3,
        };
        self.streams[kind].clone().try_acquire_owned().map_err(|_| {
            let message = format!("The tunnel of {} carries as many requests of this kind as it may", self.host.name);
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, "tunnel_full", message)
        })
    }
}

/// A body that breaks off resets its stream, so that the host cannot take it for a whole one.
async fn upload(body: Body, mut out: SendStream<Bytes>) -> Option<()> {
    let mut pieces = body.into_data_stream();
    while let Some(piece) = pieces.next().await {
        let Ok(piece) = piece else {
            out.send_reset(h2::Reason::CANCEL);
            return None;
        };
        write(&mut out, piece).await?;
    }
    out.send_data(Bytes::new(), true).ok()
}

async fn write(out: &mut SendStream<Bytes>, mut bytes: Bytes) -> Option<()> {
    while !bytes.is_empty() {
        out.reserve_capacity(bytes.len());
        while out.capacity() == 0 {
            poll_fn(|context| out.poll_capacity(context)).await?.ok()?;
        }
        let room = out.capacity().min(bytes.len());
        out.send_data(bytes.split_to(room), false).ok()?;
    }
    Some(())
}

/// Copies a WebSocket's bytes both ways, without reading its frames.
async fn splice(
    upgrade: OnUpgrade,
    mut inflow: impl Stream<Item = io::Result<Bytes>> + Unpin,
    mut out: SendStream<Bytes>,
) -> Option<()> {
    let (mut reader, mut writer) = tokio::io::split(TokioIo::new(upgrade.await.ok()?));
    let down = async {
        while let Some(bytes) = inflow.next().await {
            writer.write_all(&bytes.ok()?).await.ok()?;
            writer.flush().await.ok()?;
        }
        writer.shutdown().await.ok()
    };
    let up = async {
        let mut buffer = BytesMut::with_capacity(READ_BYTES);
        while reader.read_buf(&mut buffer).await.ok()? > 0 {
            write(&mut out, Bytes::copy_from_slice(&buffer)).await?;
            buffer.clear();
        }
        // The host gets time to read the last messages, which a reset would drop.
        out.send_data(Bytes::new(), true).ok()?;
        sleep(PING_AFTER).await;
        Some(())
    };
    tokio::select! {
        biased;
        ended = down => ended,
        ended = up => ended,
    }
}
