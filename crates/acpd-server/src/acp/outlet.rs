//! What waits to be written to one stream. Feeds add a page only when there is room, so it stays small.

use crate::chunks::Chunks;
use acpd_bridge::Events;
use acpd_wire::{MAX_PAYLOAD_BYTES, Message, shrink};
use bytes::Bytes;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use tokio::sync::{Notify, OwnedSemaphorePermit};

/// Below this a feed may add its next page.
const ROOM_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    Sse,
    WebSocket,
}

/// Messages, encoded.
pub(super) struct Frames {
    framing: Framing,
    pub text: Chunks,
    /// Where each WebSocket message ends.
    ends: Vec<usize>,
    /// They came from the log, and so can be made again from a cursor.
    pub logged: bool,
    /// Their share of the connection's allowance for unread replies.
    pub charge: Option<OwnedSemaphorePermit>,
}

impl Frames {
    pub fn new(framing: Framing) -> Self {
        Frames { framing, text: Chunks::default(), ends: Vec::new(), logged: false, charge: None }
    }

    pub fn carries_ids(&self) -> bool {
        self.framing == Framing::Sse
    }

    /// Adds one message: `payload`, which may lie in `events`, between `head` and `tail`.
    #[inline(always)]
    pub fn push_around<const N: usize>(
        &mut self,
        id: Option<&str>,
        head: &str,
        payload: &str,
        tail: [&str; N],
        events: &Events,
    ) {
        self.begin(id);
        self.text.push([head]);
        self.text.push_payload(payload, events);
        self.text.push(tail);
        self.end();
    }

    pub fn push(&mut self, id: Option<u64>, message: &Message) {
        let mut digits = itoa::Buffer::new();
        self.begin(id.map(|id| digits.format(id)));
        self.text.push([&shrink(&message.to_string(), MAX_PAYLOAD_BYTES + 32 * 1024)]);
        self.end();
    }

    #[inline(always)]
    fn begin(&mut self, id: Option<&str>) {
        match (self.framing, id) {
            (Framing::Sse, Some(id)) => self.text.push(["id: ", id, "\ndata: "]),
            (Framing::Sse, None) => self.text.push(["data: "]),
            (Framing::WebSocket, _) => {}
        }
    }

    #[inline(always)]
    fn end(&mut self) {
        match self.framing {
            Framing::Sse => self.text.push(["\n\n"]),
            Framing::WebSocket => self.ends.push(self.text.len()),
        }
    }

    /// WebSocket fragments of at most `limit` bytes, each with whether it ends its message.
    pub fn into_fragments(self, limit: usize) -> impl Iterator<Item = (Bytes, bool)> {
        let (mut chunks, mut ends) = (self.text.into_bytes(), self.ends.into_iter().peekable());
        let (mut chunk, mut at) = (Bytes::new(), 0);
        std::iter::from_fn(move || {
            if chunk.is_empty() {
                chunk = chunks.next()?;
            }
            let fragment = chunk.split_to(chunk.len().min(limit).min(ends.peek()? - at));
            at += fragment.len();
            Some((fragment, ends.next_if_eq(&at).is_some()))
        })
    }
}

#[derive(Default)]
pub(super) struct Outlet {
    state: Mutex<State>,
    /// Something was taken, or the reader changed.
    moved: Notify,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Frames>,
    bytes: usize,
    /// Counts readers; only the latest reads.
    generation: u64,
    has_reader: bool,
    waker: Option<Waker>,
    closed: bool,
}

impl Outlet {
    pub fn push(&self, frames: Frames) {
        let mut state = self.state.lock();
        if !frames.text.is_empty() && !state.closed {
            state.bytes += frames.text.len();
            state.queue.push_back(frames);
            state.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    pub fn has_reader(&self) -> bool {
        self.state.lock().has_reader
    }

    pub fn has_room(&self) -> bool {
        self.state.lock().bytes < ROOM_BYTES
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().bytes == 0
    }

    /// Waits until `holds`, which is tried whenever something is taken or the reader changes.
    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        loop {
            let moved = self.moved.notified();
            if holds(self) {
                return;
            }
            moved.await;
        }
    }

    /// Drops what a cursor can make again.
    pub fn drop_logged(&self) {
        self.change(|state| {
            state.queue.retain(|frames| !frames.logged);
            state.bytes = state.queue.iter().map(|frames| frames.text.len()).sum();
        });
    }

    /// The reader ends after what is queued, or with `discard`, at once.
    pub fn close(&self, discard: bool) {
        self.change(|state| {
            state.closed = true;
            if discard {
                (state.queue, state.bytes) = (VecDeque::new(), 0);
            }
        });
    }

    /// Becomes the reader. An earlier one ends: its socket may be half dead.
    pub fn read(self: &Arc<Self>) -> OutletReader {
        let generation = self.change(|state| {
            state.generation += 1;
            state.has_reader = true;
            state.generation
        });
        OutletReader { outlet: self.clone(), generation }
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let output = change(&mut state);
        state.waker.take().into_iter().for_each(Waker::wake);
        self.moved.notify_waiters();
        output
    }
}

pub(super) struct OutletReader {
    outlet: Arc<Outlet>,
    generation: u64,
}

impl OutletReader {
    pub fn poll_next(&self, context: &mut Context) -> Poll<Option<Frames>> {
        let mut state = self.outlet.state.lock();
        if state.generation != self.generation {
            return Poll::Ready(None);
        }
        let Some(frames) = state.queue.pop_front() else {
            state.waker = Some(context.waker().clone());
            return if state.closed { Poll::Ready(None) } else { Poll::Pending };
        };
        state.bytes -= frames.text.len();
        self.outlet.moved.notify_waiters();
        Poll::Ready(Some(frames))
    }
}

impl Drop for OutletReader {
    fn drop(&mut self) {
        self.outlet.change(|state| state.has_reader &= state.generation != self.generation);
    }
}
