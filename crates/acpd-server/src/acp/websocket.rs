//! WebSocket: one message a text frame, in both directions.

use super::Connection;
use super::http::{CONNECTION_ID, HttpError, max_queued};
use super::intake::{Arrival, Intake, READ_BYTES};
use super::outlet::OutletReader;
use crate::App;
use crate::access::{Grant, Problem};
use acpd_wire::{SharedText, aside};
use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::frame::{CloseFrame, Frame};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

const SUBPROTOCOL: &str = "qwen-ws";
/// The write buffer never shrinks, so a longer message goes in fragments of this size.
const FRAGMENT_BYTES: usize = 128 * 1024;
/// How long a close frame may take to leave.
const GOODBYE: Duration = Duration::from_secs(1);

/// The answer that accepts a WebSocket handshake.
pub fn websocket_response(request: &Request) -> Result<Response, Problem> {
    let mut response = create_response_with_body(request, Default::default)
        .map_err(|error| Problem::invalid(format!("Not a WebSocket handshake: {error}")))?;
    let lists = request.headers().get_all(header::SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|list| list.to_str().ok());
    if lists.flat_map(|list| list.split(',')).any(|protocol| protocol.trim() == SUBPROTOCOL) {
        response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(SUBPROTOCOL));
    }
    Ok(response)
}

pub(super) fn upgrade(
    app: App,
    grant: Grant,
    agent: Option<String>,
    mut request: Request,
) -> Result<Response, HttpError> {
    let mut response = websocket_response(&request)?;
    let connection = Connection::open(app.clone(), grant, agent, max_queued(request.headers())?, None);
    response
        .headers_mut()
        .extend(HeaderValue::from_str(&connection.id).map(|id| (header::HeaderName::from_static(CONNECTION_ID), id)));
    let upgraded = hyper::upgrade::on(&mut request);
    app.tasks.spawn(async move {
        if let Ok(socket) = upgraded.await {
            serve(&connection, socket).await;
        }
        connection.closed.cancel();
    });
    Ok(response)
}

async fn serve(connection: &Arc<Connection>, socket: Upgraded) {
    let (limit, arrival) = (connection.app.options.max_body_of(Some(&connection.caller)).0, Arc::<Arrival>::default());
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BYTES)
        .write_buffer_size(FRAGMENT_BYTES)
        .max_message_size(Some(limit))
        .max_frame_size(Some(limit));
    let socket =
        Intake::new(TokioIo::new(socket), arrival.clone(), connection.grant.arriving.long_messages.clone(), limit);
    let (mut sink, mut source) = WebSocketStream::from_raw_socket(socket, Role::Server, Some(config)).await.split();
    let outlet = connection.main.read();
    // Reading goes on while writing is blocked, so that a cancel gets through.
    let (code, reason) = tokio::select! {
        biased;
        () = connection.grant.ended.cancelled() => (CloseCode::Policy, "The token was revoked or has expired".into()),
        ending = read(connection, &mut source, &arrival) => ending,
        ending = write(connection, &mut sink, &outlet, &arrival) => ending.unwrap_or((CloseCode::Error, String::new())),
    };
    connection.closed.cancel();
    let goodbye = async {
        sink.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await.ok();
        sink.close().await
    };
    let _ = tokio::time::timeout(GOODBYE, goodbye).await;
}

async fn read(
    connection: &Arc<Connection>,
    source: &mut (impl Stream<Item = Result<Message, Error>> + Unpin),
    arrival: &Arrival,
) -> (CloseCode, String) {
    loop {
        match source.next().await {
            Some(Ok(Message::Text(text))) => {
                let _room = arrival.room.lock().take();
                let (size, _turn) = (text.len(), connection.app.input_turn(text.len()).await);
                match super::parse(SharedText::new(Arc::new(text))) {
                    Ok(message) => aside::poll(size, connection.receive(message, None)).await,
                    Err(malformed) => connection.send(&malformed.into()),
                }
            }
            Some(Ok(Message::Close(_))) | None => return (CloseCode::Normal, String::new()),
            Some(Ok(Message::Binary(_))) => drop(arrival.room.lock().take()),
            Some(Ok(_)) => {}
            Some(Err(Error::Capacity(_))) => {
                let (limit, setting) = connection.app.options.max_body_of(Some(&connection.caller));
                return (CloseCode::Size, format!("A message is over {limit} bytes{setting}"));
            }
            Some(Err(Error::Utf8(_))) => return (CloseCode::Invalid, "A text frame is not UTF-8".into()),
            Some(Err(_)) => return (CloseCode::Protocol, String::new()),
        }
        tokio::task::coop::consume_budget().await;
    }
}

async fn write(
    connection: &Connection,
    sink: &mut (impl Sink<Message, Error = Error> + Unpin),
    outlet: &OutletReader,
    arrival: &Arrival,
) -> Result<(CloseCode, String), Error> {
    const PINGS_PER_TIMEOUT: u32 = 4;
    let period = (connection.app.options.stall_timeout / PINGS_PER_TIMEOUT).max(Duration::from_millis(1));
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + period, period);
    // Time spent blocked on the socket counts as one tick; the listener drops a socket that takes nothing at all.
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let (mut silent_ticks, mut opcode) = (0, Data::Text);
    loop {
        let mut slices = tokio::select! {
            biased;
            _ = ticks.tick() => {
                let is_alive = arrival.heard.swap(false, Relaxed) || arrival.waits.load(Relaxed);
                silent_ticks = if is_alive { 0 } else { silent_ticks + 1 };
                if silent_ticks >= PINGS_PER_TIMEOUT {
                    return Ok((CloseCode::Policy, "No answer to pings (--stall-timeout-ms)".into()));
                }
                sink.send(Message::Ping(Bytes::new())).await?;
                continue;
            }
            slices = poll_fn(|context| outlet.poll_next(context)) => slices,
        };
        if slices.is_none() {
            return Ok((CloseCode::Away, String::new()));
        }
        // All that is waiting goes in one write.
        while let Some(slice) = slices {
            for (fragment, is_final) in slice.into_fragments(FRAGMENT_BYTES) {
                // As a frame, which spares checking again that the text is UTF-8.
                sink.feed(Message::Frame(Frame::message(fragment, OpCode::Data(opcode), is_final))).await?;
                opcode = if is_final { Data::Text } else { Data::Continue };
            }
            slices = futures_util::future::poll_immediate(poll_fn(|context| outlet.poll_next(context))).await.flatten();
        }
        sink.flush().await?;
    }
}
