//! Serves the daemon's routes inside one tunnel, as HTTP/2.

use super::{Link, Uplink, briefing, reports};
use crate::access::{DaemonDoor, Gate, Grant, Problem, SIGN_IN_PATH, Tunnelled, read_json};
use crate::listener::{BUFFER_BYTES, HEAD_BUFFER_BYTES, Streams, watched};
use crate::pipe::Pipe;
use crate::seats::Accepted;
use acpd_bridge::catalog::Credential;
use acpd_wire::Role;
use acpd_wire::hub::{BRIEFING_PATH, CALLER, ENDED_PATH, MAX_STREAMS, REPORTS_PATH, STREAM_WINDOW, Through, Visitor};
use axum::body::Body;
use axum::http::{HeaderValue, Method, Request, StatusCode, Version, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, Notify};
use tokio_tungstenite::tungstenite::protocol;
use tokio_util::sync::CancellationToken;

/// A hub that has been silent for this long is pinged, and has as long again to answer.
const PING_AFTER: Duration = Duration::from_secs(10);
/// How long a link's call waits for the hub's list of revoked people.
const CATCH_UP: Duration = Duration::from_secs(4);

struct Tunnel {
    uplink: Arc<Uplink>,
    gate: Gate<DaemonDoor>,
    connection: Arc<Accepted>,
    cap: Role,
    /// Told when somebody new has come in.
    newcomers: Arc<Notify>,
    /// Held while a visitor is stored, since their first requests may come together.
    storing: Mutex<()>,
    /// Cancelled once the hub has said whom it has revoked, as it may have while this daemon was away.
    is_up_to_date: CancellationToken,
}

/// Gives the reason why the tunnel has ended.
pub(super) async fn serve(
    uplink: &Arc<Uplink>,
    link: &Link,
    gate: &Gate<DaemonDoor>,
    socket: reqwest::Upgraded,
) -> String {
    let tunnel = Arc::new(Tunnel {
        uplink: uplink.clone(),
        gate: gate.clone(),
        connection: Accepted::new(Ipv4Addr::UNSPECIFIED.into(), false, uplink.app.seats.take()),
        cap: link.membership.role,
        newcomers: Arc::default(),
        storing: Mutex::default(),
        is_up_to_date: CancellationToken::new(),
    });
    if uplink.keys.tokens.list().iter().all(|held| held.visitor_id().is_none()) {
        tunnel.is_up_to_date.cancel();
    }
    let service = service_fn(move |request| {
        let tunnel = tunnel.clone();
        async move { Ok::<_, Infallible>(tunnel.answer(request).await.into_response().map(watched)) }
    });
    let serving = http2::Builder::new(Streams(uplink.app.site.clone()))
        .timer(TokioTimer::new())
        .enable_connect_protocol()
        .max_concurrent_streams(MAX_STREAMS)
        // People come and go at will, and all of them share this connection.
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .max_local_error_reset_streams(None)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(STREAM_WINDOW * MAX_STREAMS)
        .max_header_list_size(HEAD_BUFFER_BYTES as u32)
        .max_send_buf_size(BUFFER_BYTES)
        .keep_alive_interval(PING_AFTER)
        .keep_alive_timeout(PING_AFTER)
        .serve_connection(TokioIo::new(Pipe::new(socket, protocol::Role::Client)), service);
    match serving.await {
        Err(cause) if cause.is_timeout() => "the hub does not answer".into(),
        _ => "the connection was closed".into(),
    }
}

impl Tunnel {
    async fn answer(&self, mut request: Request<Incoming>) -> Result<Response, Problem> {
        let through = request.headers().get(CALLER).and_then(|text| serde_json::from_slice(text.as_bytes()).ok());
        let (tokens, path) = (&self.uplink.keys.tokens, request.uri().path());
        let is_sign_in = path == SIGN_IN_PATH;
        let held = match through.ok_or_else(Problem::unauthorized)? {
            Through::Hub => return self.answer_hub(request).await,
            Through::Stranger if is_sign_in => None,
            Through::Stranger => return Err(Problem::unauthorized()),
            Through::Linked(digest) => {
                // One of the hub's people may have made the link.
                let heard = tokio::time::timeout(CATCH_UP, self.is_up_to_date.cancelled()).await;
                let message = "This host has only just reached the hub; try again shortly";
                heard.map_err(|_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "host_offline", message))?;
                Some(tokens.linked(&digest).ok_or_else(Problem::wrong_token)?)
            }
            Through::Visitor(visitor) if visitor.is_browser && path == "/acpd/sign-in-codes" => {
                return Err(Problem::second_browser());
            }
            Through::Visitor(visitor) => Some(self.credential_of(&visitor).await?),
        };
        let grant: Option<Grant> = held.and_then(|held| self.uplink.keys.admit_from_hub(held, self.cap));
        request.extensions_mut().insert(Tunnelled(grant));
        let is_websocket = request.method() == Method::CONNECT;
        self.as_if_direct(&mut request, is_websocket)?;
        let mut response = self.gate.answer(&self.connection, request).await;
        if is_sign_in {
            self.newcomers.notify_one();
        }
        if is_websocket {
            as_connect_response(&mut response)?;
        }
        Ok(response)
    }

    /// The hub knows neither this daemon's names nor its base path, and a WebSocket comes as `CONNECT` (RFC 8441).
    fn as_if_direct(&self, request: &mut Request<Incoming>, is_websocket: bool) -> Result<(), Problem> {
        let path = request.uri().path_and_query().map_or("/", |whole| whole.as_str());
        let uri = format!("{}{path}", self.uplink.app.options.base_path).parse();
        *request.uri_mut() = uri.map_err(|_| Problem::invalid("The request's path is malformed"))?;
        request.headers_mut().insert(header::HOST, HeaderValue::from_static("localhost"));
        if is_websocket {
            (*request.method_mut(), *request.version_mut()) = (Method::GET, Version::HTTP_11);
            request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
            request.headers_mut().insert(header::UPGRADE, HeaderValue::from_static("websocket"));
        }
        Ok(())
    }

    async fn credential_of(&self, visitor: &Visitor) -> Result<Arc<Credential>, Problem> {
        let tokens = &self.uplink.keys.tokens;
        if let Some(known) = tokens.visitor(&visitor.id) {
            return Ok(known);
        }
        let _storing = self.storing.lock().await;
        if let Some(known) = tokens.visitor(&visitor.id) {
            return Ok(known);
        }
        let held = tokens.add_visitor(visitor, visitor.role.min(self.cap)).await?;
        self.uplink.audit("create", &held);
        self.newcomers.notify_one();
        Ok(held)
    }

    async fn answer_hub(&self, request: Request<Incoming>) -> Result<Response, Problem> {
        match request.uri().path() {
            REPORTS_PATH => Ok(reports::stream(self.uplink.app.clone(), self.newcomers.clone()).into_response()),
            ENDED_PATH => {
                let ids: Vec<String> = read_json(&self.uplink.app, request.map(Body::new)).await?;
                let is_named = |held: &Credential| held.visitor_id().is_some_and(|id| ids.iter().any(|it| it == id));
                self.uplink.end(is_named).await?;
                self.is_up_to_date.cancel();
                Ok(StatusCode::NO_CONTENT.into_response())
            }
            BRIEFING_PATH => {
                let occasion = read_json(&self.uplink.app, request.map(Body::new)).await?;
                Ok(axum::Json(briefing::on(&occasion, &self.uplink, self.cap)).into_response())
            }
            other => Err(Problem::not_found(format!("The hub has no route {other}"))),
        }
    }
}

/// Any success of a `CONNECT` opens the stream, so only a real handshake may be one.
fn as_connect_response(response: &mut Response) -> Result<(), Problem> {
    match response.status() {
        StatusCode::SWITCHING_PROTOCOLS => *response.status_mut() = StatusCode::OK,
        status if status.is_success() => return Err(Problem::invalid("This route takes no WebSocket")),
        _ => {}
    }
    response.headers_mut().remove(header::CONNECTION);
    response.headers_mut().remove(header::UPGRADE);
    Ok(())
}
