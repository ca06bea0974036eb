//! What the event streams of both dialects have in common.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::time::Duration;
use tokio::time::{Instant, Interval, MissedTickBehavior};

pub const EPOCH_HEADER: &str = "x-qwen-event-epoch";
/// Well under the read timeout of common proxies.
pub const HEARTBEAT: Duration = Duration::from_secs(15);
/// How far behind a blocked reader may ask to be warned.
pub const MAX_QUEUED: RangeInclusive<u64> = 16..=2048;
pub const DEFAULT_MAX_QUEUED: u64 = 256;

pub fn heartbeat(first_after: Duration) -> Interval {
    let mut ticks = tokio::time::interval_at(Instant::now() + first_after, HEARTBEAT);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

pub fn sse<Chunk: Into<Bytes> + 'static>(chunks: impl Stream<Item = Chunk> + Send + 'static) -> Response {
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-cache, no-transform"),
        ("x-accel-buffering", "no"),
    ];
    (headers, Body::from_stream(chunks.map(Ok::<_, Infallible>))).into_response()
}
