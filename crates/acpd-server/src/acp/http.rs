//! Streamable HTTP: messages come as `POST`s, and leave on SSE streams.

use super::connection::Connections;
use super::outlet::OutletReader;
use super::{Connection, methods, websocket};
use crate::App;
use crate::access::{Grant, Problem, read_body};
use crate::bodies::under_budget;
use crate::probe::probed;
use crate::sse::{EPOCH_HEADER, MAX_QUEUED, heartbeat, sse};
use acpd_wire::{Message, RequestId, RpcError, aside, method};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, Version, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::Stream;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

pub(super) const CONNECTION_ID: &str = "acp-connection-id";
const SESSION_ID: &str = "acp-session-id";

/// An HTTP error whose body is a JSON-RPC error.
pub(super) struct HttpError(StatusCode, Box<Message>);

impl HttpError {
    pub fn new(status: StatusCode, why: impl Into<String>) -> Self {
        HttpError(
            status,
            Message::Response { id: RequestId::null(), outcome: Err(RpcError::new(RpcError::INVALID_REQUEST, why)) }
                .into(),
        )
    }
}

impl From<Problem> for HttpError {
    fn from(problem: Problem) -> Self {
        HttpError::new(problem.status, problem.message)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.0, json(&self.1)).into_response()
    }
}

fn json(message: &Message) -> impl IntoResponse + use<> {
    ([(header::CONTENT_TYPE, "application/json")], message.to_string())
}

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub(super) fn max_queued(headers: &HeaderMap) -> Result<Option<u64>, HttpError> {
    let wrong = || HttpError::new(StatusCode::BAD_REQUEST, "Acp-Qwen-Max-Queued must be a number from 16 to 2048");
    let parse = |text: &str| text.parse().ok().filter(|max| MAX_QUEUED.contains(max)).ok_or_else(wrong);
    text(headers, "acp-qwen-max-queued").map(parse).transpose()
}

pub(super) async fn handle(
    app: App,
    connections: Arc<Connections>,
    agent: Option<String>,
    request: Request,
) -> Result<Response, HttpError> {
    let grant = request
        .extensions()
        .get::<Grant>()
        .cloned()
        .ok_or_else(|| HttpError::new(StatusCode::UNAUTHORIZED, "Unauthorized"))?;
    if let Some(name) = agent.as_ref().filter(|name| app.bridge.agents().iter().all(|spec| spec.name != **name)) {
        let known = app.bridge.agents().iter().map(|spec| spec.name.clone()).collect();
        return Err(HttpError::new(
            StatusCode::NOT_FOUND,
            acpd_bridge::Error::UnknownAgent { name: name.clone(), known }.to_string(),
        ));
    }
    match *request.method() {
        Method::POST => post(app, connections, grant, agent, request).await,
        Method::GET
            if text(request.headers(), header::UPGRADE).is_some_and(|to| to.eq_ignore_ascii_case("websocket")) =>
        {
            websocket::upgrade(app, grant, agent, request)
        }
        Method::GET => get(&connections, &grant, request.version(), request.into_parts().0.headers).await,
        Method::DELETE => {
            match connections.find(&grant, request.headers()) {
                Ok(connection) => connection.closed.cancel(),
                Err(HttpError(StatusCode::NOT_FOUND, _)) => {}
                Err(refused) => return Err(refused),
            }
            Ok(StatusCode::ACCEPTED.into_response())
        }
        _ => Ok((
            [(header::ALLOW, "GET, POST, DELETE")],
            HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "Use GET, POST or DELETE"),
        )
            .into_response()),
    }
}

impl Connections {
    /// The id is no credential: to another token, the connection does not exist. Nor does one that was opened on
    /// this machine to a request from elsewhere, whose votes would count as local.
    fn find(&self, grant: &Grant, headers: &HeaderMap) -> Result<Arc<Connection>, HttpError> {
        let id = text(headers, CONNECTION_ID).ok_or_else(|| {
            HttpError::new(StatusCode::BAD_REQUEST, "Acp-Connection-Id is missing; initialize gives one")
        })?;
        let usable = |connection: &Arc<Connection>| {
            connection.grant.credential == grant.credential
                && (grant.caller.local || !connection.caller.local)
                && !connection.closed.is_cancelled()
        };
        let connection = self.by_id.lock().get(id).cloned().filter(usable);
        connection.ok_or_else(|| {
            HttpError::new(StatusCode::NOT_FOUND, "No connection has this Acp-Connection-Id; initialize again")
        })
    }
}

async fn post(
    app: App,
    connections: Arc<Connections>,
    grant: Grant,
    agent: Option<String>,
    request: Request,
) -> Result<Response, HttpError> {
    let headers = request.headers();
    let media_type = text(headers, header::CONTENT_TYPE).and_then(|value| value.split(';').next());
    if !media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json")) {
        return Err(HttpError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Content-Type must be application/json"));
    }
    let (connection, max_queued) = (connections.find(&grant, headers), max_queued(headers)?);
    let (names_connection, named_session) =
        (headers.contains_key(CONNECTION_ID), text(headers, SESSION_ID).map(str::to_owned));
    let body = read_body(&app, request).await?;
    let (size, turn) = (body.len(), app.input_turn(body.len()).await);
    let message =
        super::parse(body).map_err(|malformed| HttpError(StatusCode::BAD_REQUEST, Box::new(malformed.into())))?;
    match &message {
        Message::Request { id, method, params } if method == method::INITIALIZE && !names_connection => {
            drop(turn);
            let limit = app.options.max_connections;
            if limit > 0 && connections.by_id.lock().len() >= limit {
                let why = format!("The limit of {limit} connections is reached; it is set by --max-connections");
                return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, why));
            }
            let connection = Connection::open(app, grant, agent, max_queued, Some(connections));
            // Counts as a reader, so that the connection does not expire while a slow agent starts.
            let _waiting = connection.main.read();
            let result = Box::pin(methods::initialize(&connection, &params.fields())).await;
            connection.send_account_notices();
            return Ok((
                [(CONNECTION_ID, connection.id.clone())],
                json(&Message::Response { id: id.clone(), outcome: Ok(result) }),
            )
                .into_response());
        }
        Message::Request { id, method, .. }
            if connection.as_ref().is_ok_and(|connection| connection.capabilities().answers_in_post) =>
        {
            let (connection, id, is_prompt) = (connection?, id.clone(), method == method::PROMPT);
            let (post, mut answered) = tokio::sync::oneshot::channel();
            connection.calls.held_posts.lock().insert(id.clone(), post);
            aside::poll(size, connection.receive(message, named_session.as_deref())).await;
            drop(turn);
            // A turn may take hours, so only its refusal is waited for.
            let response = match is_prompt {
                true => answered.try_recv().ok(),
                false => connection.closed.run_until_cancelled(answered).await.and_then(Result::ok),
            };
            connection.calls.held_posts.lock().remove(&id);
            if let Some(response) = response {
                return Ok(under_budget(State(app), json(&response).into_response()).await);
            }
        }
        _ => aside::poll(size, connection?.receive(message, named_session.as_deref())).await,
    }
    Ok(StatusCode::ACCEPTED.into_response())
}

async fn get(
    connections: &Connections,
    grant: &Grant,
    version: Version,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    if !text(&headers, header::ACCEPT).is_some_and(|accept| accept.to_ascii_lowercase().contains("text/event-stream")) {
        return Err(HttpError::new(StatusCode::NOT_ACCEPTABLE, "Accept must include text/event-stream"));
    }
    let connection = connections.find(grant, &headers)?;
    let stream = |reader| sse(probed(&connection.app, &connection.caller, version, slices(reader), connection.clone()));
    let Some(session_id) = headers.get(SESSION_ID) else { return Ok(stream(connection.main.read())) };
    let session_id =
        str::from_utf8(session_id.as_bytes()).ok().filter(|id| (1..=acpd_bridge::MAX_NAME_BYTES).contains(&id.len()));
    let session_id =
        session_id.ok_or_else(|| HttpError::new(StatusCode::BAD_REQUEST, "Acp-Session-Id is not a session id"))?;
    let max_queued = max_queued(&headers)?;
    let outlet = connection
        .outlet_of(session_id)
        .ok_or_else(|| HttpError::new(StatusCode::TOO_MANY_REQUESTS, "This connection has too many session streams"))?;
    connection.streams.lock().entry(session_id.into()).and_modify(|stream| stream.max_queued = max_queued);
    let reader = outlet.read();
    let (after, epoch) =
        (text(&headers, "last-event-id").and_then(|id| id.trim().parse().ok()), text(&headers, EPOCH_HEADER));
    let Some(feed) = connection.feed(session_id) else {
        connection
            .streams
            .lock()
            .entry(session_id.into())
            .and_modify(|stream| stream.cursor = after.map(|after| (after, epoch.map(Into::into))));
        return Ok(stream(reader));
    };
    match after {
        Some(after) if feed.session.honours(after, epoch) => feed.rewind(after).await,
        Some(after) => connection.send_resync(&feed.session, after),
        None => {}
    }
    Ok(([(EPOCH_HEADER, feed.session.epoch())], stream(reader)).into_response())
}

fn slices(reader: OutletReader) -> impl Stream<Item = Bytes> {
    // The first beat is at once, which gets the headers through any proxy.
    let mut heartbeat = heartbeat(Duration::ZERO);
    futures_util::stream::poll_fn(move |context| match reader.poll_next(context) {
        Poll::Ready(slice) => Poll::Ready(slice.map(|slice| slice.bytes)),
        Poll::Pending => heartbeat.poll_tick(context).map(|_| Some(Bytes::from_static(b": hb\n\n"))),
    })
}
