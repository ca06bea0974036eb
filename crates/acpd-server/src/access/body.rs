//! Reads a request's body within the limits.

use super::Grant;
use super::problem::Problem;
use crate::site::Site;
use acpd_wire::{SharedText, aside};
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use tokio::sync::Semaphore;

/// For a route that takes a name or a path at most. A stranger can reach one of them.
const MAX_SMALL_BODY_BYTES: usize = 8 * 1024;
/// One person's bodies that are still arriving may together be this many times the largest one.
const FULL_BODIES_AT_ONCE: usize = 4;
/// One can then arrive while another is handled.
const LONG_MESSAGES_AT_ONCE: usize = 2;
/// Up to this size a body does not count toward that, so that a cancel or a vote always gets through.
const UNCOUNTED_BYTES: usize = 64 * 1024;

/// The bytes of one person's large bodies that are on their way, so that nobody can take another's room.
#[derive(Clone, Debug)]
pub(crate) struct Arriving {
    bytes: Arc<AtomicUsize>,
    /// A WebSocket takes one of these for a long message.
    pub long_messages: Arc<Semaphore>,
}

impl Default for Arriving {
    fn default() -> Self {
        Arriving { bytes: Arc::default(), long_messages: Semaphore::new(LONG_MESSAGES_AT_ONCE).into() }
    }
}

pub(super) fn is_small(body: &impl HttpBody) -> bool {
    body.size_hint().exact().is_some_and(|size| (1..=MAX_SMALL_BODY_BYTES as u64).contains(&size))
}

/// The whole body, or 413 past the caller's limit, 408 when no more of it comes for `stall_timeout`, or 400 if it is
/// not UTF-8.
pub(crate) async fn read_body(site: &Site, request: Request) -> Result<SharedText, Problem> {
    let (head, body) = request.into_parts();
    let (limit, setting) = site.options.max_body_of(head.extensions.get::<Grant>().map(|grant| &grant.caller));
    let bytes = read_within(site, &head, body, limit, setting).await?;
    let text = aside::run(bytes.len(), || String::from_utf8(bytes.into()));
    text.map(Into::into).map_err(|cause| Problem::invalid(format!("The request body is not UTF-8: {cause}")))
}

/// The whole body of a route that takes a name or a path at most.
pub async fn read_small_body(site: &Site, head: &Parts, body: Body) -> Result<Bytes, Problem> {
    read_within(site, head, body, MAX_SMALL_BODY_BYTES, " for this route").await
}

/// The same, as JSON.
pub async fn read_json<T: DeserializeOwned>(site: &Site, request: Request) -> Result<T, Problem> {
    let media_type = request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    if !media_type.is_some_and(|value| value.to_ascii_lowercase().starts_with("application/json")) {
        let message = "Send the body with `Content-Type: application/json`";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", message));
    }
    let (head, body) = request.into_parts();
    let bytes = read_small_body(site, &head, body).await?;
    let json = acpd_wire::clean(&bytes);
    let wrong = |cause: &dyn Display| Problem::invalid(format!("The body is wrong: {cause}"));
    acpd_wire::check_limits(&json).map_err(|over| wrong(&over))?;
    serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|cause| wrong(&cause))
}

async fn read_within(site: &Site, head: &Parts, mut body: Body, limit: usize, setting: &str) -> Result<Bytes, Problem> {
    let too_large = || {
        let message = format!("The request body is over the limit of {limit} bytes{setting}");
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", message)
    };
    let patience = site.options.stall_timeout;
    let too_slow = |_| {
        let message = format!("No more of the request body came for {patience:?}; see --stall-timeout-ms");
        Problem::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", message)
    };
    let coding = head.headers.get(header::CONTENT_ENCODING);
    if coding.is_some_and(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"identity")) {
        let message = "A request body cannot be compressed; send it with no Content-Encoding";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", message));
    }
    let announced = usize::try_from(body.size_hint().lower()).ok().filter(|size| *size <= limit);
    let announced = announced.ok_or_else(too_large)?;
    let (mut whole, mut share) = (BytesMut::new(), Share { all: head.extensions.get(), own: 0 });
    let room = limit.saturating_mul(FULL_BODIES_AT_ONCE);
    share.grow_to(announced, room)?;
    while let Some(frame) = tokio::time::timeout(patience, body.frame()).await.map_err(too_slow)? {
        let frame = frame.map_err(|cause| Problem::invalid(format!("The request body broke off: {cause}")))?;
        let Ok(data) = frame.into_data() else { continue };
        if whole.len() + data.len() > limit {
            return Err(too_large());
        }
        if whole.is_empty() && body.is_end_stream() {
            return Ok(data);
        }
        share.grow_to(whole.len() + data.len(), room)?;
        whole.reserve(announced.saturating_sub(whole.len()));
        whole.extend_from_slice(&data);
        if body.is_end_stream() {
            break;
        }
    }
    Ok(whole.freeze())
}

/// One body's part of the bytes that are arriving. Dropping it gives them back.
struct Share<'a> {
    /// A stranger has none, and can send only small bodies.
    all: Option<&'a Arriving>,
    own: usize,
}

impl Share<'_> {
    /// Refuses rather than waits: on HTTP/2, a body that is not read blocks the others on its connection.
    fn grow_to(&mut self, bytes: usize, room: usize) -> Result<(), Problem> {
        let Some(Arriving { bytes: all, .. }) = self.all.filter(|_| bytes > self.own.max(UNCOUNTED_BYTES)) else {
            return Ok(());
        };
        let more = bytes - std::mem::replace(&mut self.own, bytes);
        if all.fetch_add(more, Relaxed).saturating_add(more) <= room {
            return Ok(());
        }
        let message = format!(
            "The bodies that this token is sending would be over the limit of {room} bytes, which is \
             {FULL_BODIES_AT_ONCE} times its largest body (--max-body-bytes at most); send this one again shortly"
        );
        Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too_many_uploads", message))
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        if let Some(Arriving { bytes: all, .. }) = self.all {
            all.fetch_sub(self.own, Relaxed);
        }
    }
}
