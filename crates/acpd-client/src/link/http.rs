//! The Streamable HTTP transport.

use super::{Batch, Ends, MAX_FRAME_BYTES, Outgoing, push_frame};
use crate::{Endpoint, Error};
use acpd_wire::extension::{GetStatus, Method as _};
use acpd_wire::{Json, LineBuffer, Message, RpcError};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;

const CONNECTION_ID: &str = "acp-connection-id";
const SESSION_ID: &str = "acp-session-id";
/// The daemon sends a comment on each stream every 15 s.
const SESSION_SILENCE: Duration = Duration::from_secs(40);
/// The slowest upload that is still taken for a living one.
const MIN_BYTES_PER_SECOND: usize = 8 * 1024;

struct Connection {
    endpoint: Endpoint,
    client: reqwest::Client,
    id: HeaderValue,
    incoming: mpsc::Sender<Batch>,
    ping: Notify,
}

pub async fn run(
    endpoint: Endpoint,
    client: reqwest::Client,
    initialize: Message,
    patience: Duration,
    Ends { mut outgoing, incoming }: Ends,
) -> Result<(), Error> {
    let request = client.post(endpoint.acp_url()).header(CONTENT_TYPE, "application/json").body(initialize.to_string());
    let response = endpoint.accepted(endpoint.send(request, patience).await?).await?;
    let id = response.headers().get(CONNECTION_ID).cloned().ok_or_else(|| endpoint.stranger(response.status()))?;
    let hello = endpoint.text(response).await?;
    let connection = Arc::new(Connection { endpoint, client, id, incoming, ping: Notify::new() });
    connection.deliver(&hello).await;

    let (mut streams, mut followed) = (JoinSet::new(), HashSet::new());
    streams.spawn(connection.clone().read(connection.open(None).await?, true));
    loop {
        let next = tokio::select! {
            Some(ended) = streams.join_next() => return Err(ended.unwrap_or(Error::Closed)),
            () = connection.ping.notified() => Some(Outgoing::Send(Message::request("acpd-ping", GetStatus::NAME, Json::empty()))),
            next = outgoing.recv() => next,
        };
        match next {
            Some(Outgoing::Send(message)) => connection.post(message).await?,
            // An id that fits no header names no session, and the call that holds it will say so.
            Some(Outgoing::Follow(session)) => {
                if let Ok(header) = HeaderValue::try_from(&session)
                    && followed.insert(session)
                {
                    streams.spawn(connection.clone().read(connection.open(Some(header)).await?, false));
                }
            }
            None => break,
        }
    }
    connection.endpoint.send(connection.request(Method::DELETE), connection.endpoint.patience()).await.map(drop)
}

impl Connection {
    fn request(&self, method: Method) -> RequestBuilder {
        self.client.request(method, self.endpoint.acp_url()).header(CONNECTION_ID, &self.id)
    }

    async fn deliver(&self, frame: &str) {
        let mut batch = String::new();
        push_frame(&mut batch, frame);
        let _ = self.incoming.send(Ok(batch)).await;
    }

    async fn post(&self, message: Message) -> Result<(), Error> {
        let body = message.to_string();
        let patience = self.endpoint.patience() + Duration::from_secs((body.len() / MIN_BYTES_PER_SECOND) as u64);
        let request = self.request(Method::POST).header(CONTENT_TYPE, "application/json").body(body);
        let response = self.endpoint.send(request, patience).await?;
        if !matches!(response.status(), StatusCode::PAYLOAD_TOO_LARGE | StatusCode::BAD_REQUEST) {
            return self.endpoint.accepted(response).await.map(drop);
        }
        // The fault is this message's, and would be the same on a new link.
        let error = RpcError::new(RpcError::INVALID_REQUEST, self.endpoint.refusal(response).await.to_string());
        match message {
            Message::Request { id, .. } => {
                self.deliver(&Message::Response { id, outcome: Err(error) }.to_string()).await
            }
            Message::Response { id, outcome: Ok(_) } => {
                Box::pin(self.post(Message::Response { id, outcome: Err(error) })).await?
            }
            _ => {}
        }
        Ok(())
    }

    async fn open(&self, session: Option<HeaderValue>) -> Result<Response, Error> {
        let request = self.request(Method::GET).header(ACCEPT, "text/event-stream");
        let request = session.into_iter().fold(request, |request, session| request.header(SESSION_ID, session));
        self.endpoint.accepted(self.endpoint.send(request, self.endpoint.patience()).await?).await
    }

    /// The daemon writes each event as one `data:` line. Pings are answered on the connection's own stream.
    async fn read(self: Arc<Self>, mut stream: Response, is_pinged: bool) -> Error {
        let (mut lines, mut may_ping) = (LineBuffer::new(MAX_FRAME_BYTES), is_pinged);
        loop {
            let silence = match (is_pinged, may_ping) {
                (false, _) => SESSION_SILENCE,
                (true, true) => self.endpoint.ping_interval,
                (true, false) => self.endpoint.patience(),
            };
            let bytes = match timeout(silence, stream.chunk()).await {
                Ok(Ok(Some(bytes))) => bytes,
                Ok(Ok(None)) => return self.endpoint.hung_up(),
                Ok(Err(cause)) => return self.endpoint.lost(&cause),
                Err(_) if std::mem::take(&mut may_ping) => {
                    self.ping.notify_one();
                    continue;
                }
                Err(_) => return self.endpoint.silent(),
            };
            may_ping = is_pinged;
            lines.space(bytes.len()).extend_from_slice(&bytes);
            let whole = match lines.take_lines() {
                Ok(whole) => whole,
                Err(cause) => return self.endpoint.lost(&cause),
            };
            let whole = acpd_wire::clean(&whole);
            let events = whole.split_inclusive('\n').filter_map(|line| line.strip_prefix("data:"));
            let batch: String = events.map(|line| line.trim_start_matches(' ')).collect();
            if !batch.is_empty() {
                let _ = self.incoming.send(Ok(batch)).await;
            }
        }
    }
}
