//! Finds out whether a voter on HTTP/1.1 is frozen.
//!
//! HTTP/1.1 has no ping, and the kernel of a frozen client takes heartbeats for days. So while a vote waits for a
//! client, its stream gets more comments than a kernel holds. A live client skips them, and a frozen one stalls.

use crate::App;
use acpd_bridge::{Action, Caller, Policy};
use axum::http::Version;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::{Instant, Interval, MissedTickBehavior};

const BLOCK_BYTES: usize = 64 * 1024;
/// One round fills the buffers of a socket that has carried little.
const BLOCKS_IN_A_ROUND: u32 = 8;
/// These fill the largest buffer that Linux gives a socket by default.
const MAX_ROUNDS: u32 = 64;
const ROUNDS_PER_TIMEOUT: u32 = 4;

/// A voter, as the stream that it reads sees it.
pub(crate) trait Voter: Send + Unpin + 'static {
    fn is_awaited(&self) -> bool;
    fn froze(&self);
}

/// The SSE stream as it is, unless its reader can hold up a vote and be frozen unnoticed.
pub(crate) fn probed(
    app: &App,
    caller: &Caller,
    version: Version,
    stream: impl Stream<Item = Bytes> + Send + 'static,
    voter: impl Voter,
) -> BoxStream<'static, Bytes> {
    if version >= Version::HTTP_2 || app.bridge.settings().policy != Policy::Consensus || !caller.may(Action::Vote) {
        return stream.boxed();
    }
    let period = (app.options.stall_timeout / ROUNDS_PER_TIMEOUT).max(Duration::from_millis(1));
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (stream, asked_at) = (Some(stream.boxed()), Instant::now());
    Probed { stream, voter, ticks, asked_at, looks: 0, blocks_due: 0, is_between_frames: true }.boxed()
}

struct Probed<V: Voter> {
    stream: Option<BoxStream<'static, Bytes>>,
    voter: V,
    ticks: Interval,
    /// When the socket last had room. The ticks renew this for as long as it has.
    asked_at: Instant,
    /// How many ticks in a row have found the voter awaited.
    looks: u32,
    blocks_due: u32,
    is_between_frames: bool,
}

impl<V: Voter> Stream for Probed<V> {
    type Item = Bytes;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let this = self.get_mut();
        this.asked_at = Instant::now();
        if let Poll::Ready(chunk) = this.stream.as_mut().map_or(Poll::Ready(None), |it| it.poll_next_unpin(context)) {
            this.is_between_frames = chunk.as_ref().is_some_and(|chunk| chunk.ends_with(b"\n\n"));
            return Poll::Ready(chunk);
        }
        while this.ticks.poll_tick(context).is_ready() {
            this.looks = if this.voter.is_awaited() { this.looks.saturating_add(1) } else { 0 };
            // A voter who answers within one period is never probed.
            this.blocks_due = if (2..2 + MAX_ROUNDS).contains(&this.looks) { BLOCKS_IN_A_ROUND } else { 0 };
        }
        if this.blocks_due == 0 || !this.is_between_frames {
            return Poll::Pending;
        }
        this.blocks_due -= 1;
        let comment = format!(":{}\n\n", " ".repeat(1021));
        Poll::Ready(Some(comment.repeat(BLOCK_BYTES / comment.len()).into()))
    }
}

impl<V: Voter> Drop for Probed<V> {
    fn drop(&mut self) {
        // Its own reader must not count as the voter's presence.
        self.stream = None;
        if self.asked_at.elapsed() > 2 * self.ticks.period() {
            self.voter.froze();
        }
    }
}
