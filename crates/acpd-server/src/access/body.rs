//! Reads a request's body within the limits.

use super::Problem;
use crate::App;
use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::StatusCode;
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use std::time::Duration;

/// The whole body, or 413 past `max_body_bytes`, or 408 when no more of it comes for `stall_timeout`.
pub(crate) async fn read_body(app: &App, request: Request) -> Result<Bytes, Problem> {
    read_within(request, app.options.max_body_bytes, "; see --max-body-bytes", app.options.stall_timeout).await
}

pub(crate) async fn read_within(
    request: Request,
    limit: usize,
    setting: &str,
    patience: Duration,
) -> Result<Bytes, Problem> {
    let too_large = || {
        let message = format!("The request body is over the limit of {limit} bytes{setting}");
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", message)
    };
    let too_slow = |_| {
        let message = format!("No more of the request body came for {patience:?}; see --stall-timeout-ms");
        Problem::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", message)
    };
    let mut body = request.into_body();
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let mut whole = BytesMut::new();
    while let Some(frame) = tokio::time::timeout(patience, body.frame()).await.map_err(too_slow)? {
        let frame = frame.map_err(|cause| Problem::invalid(format!("The request body broke off: {cause}")))?;
        let Ok(data) = frame.into_data() else { continue };
        if whole.len() + data.len() > limit {
            return Err(too_large());
        }
        whole.extend_from_slice(&data);
        if body.is_end_stream() {
            break;
        }
    }
    Ok(whole.freeze())
}
