//! Ends what a token has under way when it is revoked or expires, whichever route that is.

use super::problem::Problem;
use acpd_wire::hub::TUNNEL_PATH;
use axum::body::{Body, HttpBody};
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use std::task::Poll;
use tokio_util::sync::CancellationToken;

/// Such a request reads no body, and is answered even if the token that it ends is its own.
pub(super) fn ends_a_token(method: &Method, path: &str) -> bool {
    path == "/acpd/sign-out" || (method == Method::DELETE && (path.starts_with("/acpd/tokens/") || path == TUNNEL_PATH))
}

/// The route is dropped as if its client had gone, so a body that comes late does nothing. A response that is still
/// being written breaks off, and cannot be taken for a whole one.
pub(super) async fn until(ended: CancellationToken, route: impl Future<Output = Response>) -> Response {
    match ended.run_until_cancelled(route).await {
        None => Problem::wrong_token().into_response(),
        Some(whole) if whole.body().size_hint().exact().is_some() => whole,
        Some(stream) => stream.map(|body| cut_short(body, ended)),
    }
}

fn cut_short(body: Body, ended: CancellationToken) -> Body {
    let (mut chunks, mut ended) = (body.into_data_stream(), Box::pin(ended.cancelled_owned()));
    let mut is_ended = false;
    Body::from_stream(futures_util::stream::poll_fn(move |context| {
        // A front that watches the token itself gets one more chunk, to say why its stream ends.
        let was_ended = is_ended;
        is_ended = was_ended || ended.as_mut().poll(context).is_ready();
        match chunks.poll_next_unpin(context) {
            end @ Poll::Ready(None) => end,
            chunk if !is_ended || (chunk.is_ready() && !was_ended) => chunk,
            _ => Poll::Ready(Some(Err(axum::Error::new("the token was revoked or has expired")))),
        }
    }))
}
