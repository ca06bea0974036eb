//! The bytes under an ACP client: one WebSocket, or POSTs and event streams.

use super::{Acp, Frame, Transport};
use crate::{Endpoint, Reply, Sse, within};
use futures_util::future::select_all;
use futures_util::{SinkExt, StreamExt};
use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};

pub(super) enum Link {
    Socket(Box<WebSocketStream<TcpStream>>),
    /// The open streams, by session; `None` is the connection stream.
    Http(Vec<(Option<String>, Sse)>),
}

impl Acp {
    /// A connection that has sent nothing yet. The error is a refused WebSocket handshake.
    pub async fn open(endpoint: &Endpoint, transport: Transport) -> Result<Acp, Reply> {
        if transport != Transport::WebSocket {
            return Ok(Acp::new(endpoint.over(transport), Link::Http(Vec::new())));
        }
        let url = format!("{}{}", endpoint.url.replacen("http", "ws", 1), endpoint.acp_path);
        let mut request = url.into_client_request().unwrap();
        request.headers_mut().extend(endpoint.all_headers());
        let socket = TcpStream::connect(endpoint.address()).await.expect("a listening daemon");
        socket.set_nodelay(true).unwrap();
        match within("a handshake", tokio_tungstenite::client_async(request, socket)).await {
            Ok((socket, response)) => {
                let mut client = Acp::new(endpoint.clone(), Link::Socket(Box::new(socket)));
                client.handshake = response.into_parts().0.headers;
                Ok(client)
            }
            Err(Error::Http(response)) => {
                let (head, body) = response.into_parts();
                Err(Reply::new(head.status.as_u16(), head.headers, &body.unwrap_or_default()))
            }
            Err(error) => panic!("the handshake failed: {error}"),
        }
    }

    /// An HTTP connection on `endpoint`'s own sockets, such as those of [`Endpoint::with_client`]. It has sent nothing.
    pub fn on_sockets_of(endpoint: &Endpoint) -> Acp {
        Acp::new(endpoint.clone(), Link::Http(Vec::new()))
    }

    pub fn is_http(&self) -> bool {
        matches!(self.link, Link::Http(_))
    }

    pub fn connection_id(&self) -> Option<&str> {
        self.handshake.get("acp-connection-id")?.to_str().ok()
    }

    /// A request to this connection's `/acp`, with its id and, if given, `Acp-Session-Id`.
    pub fn http(&self, method: &str, session: Option<&str>) -> RequestBuilder {
        let request = self.endpoint.request(method, &self.endpoint.acp_path);
        let ids = [("acp-connection-id", self.connection_id()), ("acp-session-id", session)];
        ids.into_iter().filter_map(|(name, id)| Some((name, id?))).fold(request, |all, (name, id)| all.header(name, id))
    }

    /// Sends any text. Over HTTP it gives the POST's reply; if that has a JSON-RPC body, it also becomes a frame.
    pub async fn send_text(&mut self, text: &str, session: Option<&str>) -> Option<Reply> {
        if let Link::Socket(socket) = &mut self.link {
            within("a write", socket.send(Message::text(text))).await.expect("an open WebSocket");
            return None;
        }
        let request = self.http("POST", session).header("content-type", "application/json").body(text.to_owned());
        let reply = Reply::of(request).await;
        if reply.json.get("jsonrpc").is_some() {
            self.keep(Frame { message: reply.json.clone(), bytes: reply.text.len(), ..Frame::default() });
        }
        if self.connection_id().is_none() && reply.header("acp-connection-id").is_some() {
            self.handshake = reply.headers.clone();
            if self.opens_streams {
                self.open_stream(None, None).await;
            }
        }
        Some(reply)
    }

    /// Opens a session's stream, or the connection's, in place of an earlier one. Does nothing on a WebSocket.
    pub async fn open_stream(&mut self, session: Option<&str>, last_event_id: Option<u64>) {
        self.close_stream(session);
        let mut request = self.http("GET", session);
        if let Some(id) = last_event_id {
            request = request.header("last-event-id", id);
        }
        if let Link::Http(streams) = &mut self.link {
            streams.push((session.map(Into::into), Sse::of(request).await.expect("an event stream")));
        }
    }

    /// Drops a stream with whatever it had not yet given.
    pub fn close_stream(&mut self, session: Option<&str>) -> Option<Sse> {
        let Link::Http(streams) = &mut self.link else { return None };
        streams.extract_if(.., |(open, _)| open.as_deref() == session).next().map(|(_, stream)| stream)
    }

    pub fn has_stream(&self, session: Option<&str>) -> bool {
        matches!(&self.link, Link::Http(streams) if streams.iter().any(|(open, _)| open.as_deref() == session))
    }

    /// The WebSocket itself, for pings and binary frames.
    pub fn socket(&mut self) -> &mut WebSocketStream<TcpStream> {
        let Link::Socket(socket) = &mut self.link else { panic!("this is not a WebSocket") };
        socket
    }

    /// Says goodbye: a close frame, or a DELETE.
    pub async fn close(mut self) {
        match &mut self.link {
            Link::Socket(socket) => drop(socket.as_mut().close(None).await),
            Link::Http(_) => drop(Reply::of(self.http("DELETE", None)).await.expect(202)),
        }
        self.ended().await;
    }
}

impl Link {
    /// `None` once the socket or any stream has ended. Cancel safe.
    pub async fn read(&mut self) -> Option<Frame> {
        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_else(|error| panic!("{error}: {text}"));
        match self {
            Link::Socket(socket) => loop {
                if let Message::Text(text) = socket.next().await?.ok()? {
                    return Some(Frame { message: parse(&text), bytes: text.len(), ..Frame::default() });
                }
            },
            Link::Http(streams) if streams.is_empty() => None,
            Link::Http(streams) => {
                let (event, at, _) = select_all(streams.iter_mut().map(|(_, stream)| Box::pin(stream.read()))).await;
                let event = event?;
                let message = if event.json.is_null() { parse(&event.data) } else { event.json };
                Some(Frame { message, bytes: event.data.len(), stream: streams[at].0.clone(), sse_id: event.id })
            }
        }
    }
}
