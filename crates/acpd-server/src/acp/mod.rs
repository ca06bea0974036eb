//! ACP over Streamable HTTP and WebSocket. A transport turns bytes into messages for a [`Connection`], and writes
//! what its outlets hold; each attached session has a feed that turns events into frames.

mod call;
mod capabilities;
mod connection;
mod encode;
mod error;
mod feed;
mod http;
mod intake;
mod methods;
mod outlet;
mod peer;
mod turns;
mod websocket;

pub use websocket::websocket_response;

use crate::App;
use acpd_wire::{Malformed, Message, RequestId, RpcError, SharedText, aside, check_limits, mend, one_line};
use axum::Router;
use axum::extract::{Path, Request, State};
use axum::routing::any;
use connection::Connection;
use std::sync::Arc;

pub(crate) fn router(_: &App) -> Router<App> {
    let connections = Arc::new(connection::Connections::default());
    let named = connections.clone();
    Router::new()
        .route("/acp", any(|State(app), request: Request| http::handle(app, connections, None, request)))
        .route(
            "/agents/{name}/acp",
            any(|State(app), Path(name), request: Request| http::handle(app, named, Some(name), request)),
        )
}

/// A client may send pretty-printed JSON, and what it sends ends up in lines: the log's, the agent's and SSE's.
fn parse(text: SharedText) -> Result<Message, Malformed> {
    let text = text.changed(|text| mend(text.trim_start_matches('\u{feff}'))).changed(one_line);
    let message = text.lend(|| Message::parse(&text))?;
    let Err(limit) = aside::run(text.len(), || check_limits(&text)) else { return Ok(message) };
    let error = RpcError::new(RpcError::INVALID_REQUEST, limit.to_string());
    match message {
        Message::Request { id, .. } => Err(Malformed { id, error }),
        Message::Notification { .. } => Err(Malformed { id: RequestId::null(), error }),
        // Its request must end all the same.
        Message::Response { id, .. } => Ok(Message::Response { id, outcome: Err(error) }),
    }
}
