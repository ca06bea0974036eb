//! Long responses. They leave a slice at a time, so that a client that takes nothing keeps nothing alive for good.

use crate::App;
use acpd_wire::Chunks;
use acpd_wire::aside::LONG_BYTES;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::header;
use axum::response::Response;
use futures_util::stream;
use http_body_util::BodyExt;
use std::io;

/// Puts a long body that is already in memory under the readers' budget.
pub(crate) async fn under_budget(State(app): State<App>, response: Response) -> Response {
    let Some(size) = response.body().size_hint().exact().filter(|size| *size > LONG_BYTES as u64) else {
        return response;
    };
    let (mut head, body) = response.into_parts();
    let bytes = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let text = match String::from_utf8(bytes.into()) {
        Ok(text) => text,
        Err(binary) => return Response::from_parts(head, binary.into_bytes().into()),
    };
    let mut chunks = Chunks::default();
    chunks.push_shared(text.into());
    let mut backlog = app.bridge.budget().backlog(chunks);
    let slices = std::iter::from_fn(move || match backlog.take() {
        None if backlog.left() > 0 => Some(Err(io::Error::from(io::ErrorKind::TimedOut))),
        slice => slice.map(Ok),
    });
    head.headers.insert(header::CONTENT_LENGTH, size.into());
    Response::from_parts(head, Body::from_stream(stream::iter(slices)))
}
