//! What waits to be written to one stream. Feeds add a page only when there is room, so it stays small.

use acpd_bridge::{Account, Charge};
use acpd_wire::{Chunks, MAX_PAYLOAD_BYTES, Message};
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
    ends: VecDeque<usize>,
    /// How much has been taken.
    taken: usize,
    on_account: Option<Charge>,
    /// They came from the log, and so can be made again from a cursor.
    pub logged: bool,
    /// Their share of the connection's allowance for unread replies.
    pub charge: Option<OwnedSemaphorePermit>,
}

impl Frames {
    pub fn new(framing: Framing) -> Self {
        Frames {
            framing,
            text: Chunks::default(),
            ends: VecDeque::new(),
            taken: 0,
            on_account: None,
            logged: false,
            charge: None,
        }
    }

    /// Counts them in the readers' budget. Nothing is added after this.
    pub fn on(mut self, account: &Account) -> Self {
        self.on_account = Some(account.charge(&mut self.text));
        self
    }

    pub fn carries_ids(&self) -> bool {
        self.framing == Framing::Sse
    }

    /// Adds one message: `payload` between `head` and `tail`.
    #[inline(always)]
    pub fn push_around<const N: usize>(&mut self, id: Option<&str>, head: &str, payload: &str, tail: [&str; N]) {
        self.begin(id);
        self.text.push([head]);
        self.text.push_payload(payload);
        self.text.push(tail);
        self.end();
    }

    pub fn push(&mut self, id: Option<u64>, message: &Message) {
        let mut digits = itoa::Buffer::new();
        self.begin(id.map(|id| digits.format(id)));
        message.write_within(&mut self.text, MAX_PAYLOAD_BYTES + 32 * 1024);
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
            Framing::WebSocket => self.ends.push_back(self.text.len()),
        }
    }

    fn take(&mut self) -> Option<Slice> {
        let (start, bytes) = (self.taken, Bytes::from(self.text.take()?));
        self.taken += bytes.len();
        self.on_account.iter().for_each(Charge::advance);
        let ends = match self.text.is_empty() {
            true => std::mem::take(&mut self.ends),
            false => self.ends.drain(..self.ends.partition_point(|end| *end <= self.taken)).collect(),
        };
        Some(Slice { bytes, start, ends })
    }
}

/// A part of some frames. It keeps nothing else alive.
pub(super) struct Slice {
    pub bytes: Bytes,
    /// Its place in the frames, and the places of the WebSocket messages that end in it.
    start: usize,
    ends: VecDeque<usize>,
}

impl Slice {
    /// WebSocket fragments of at most `limit` bytes, each with whether it ends its message.
    pub fn into_fragments(self, limit: usize) -> impl Iterator<Item = (Bytes, bool)> {
        let Slice { mut bytes, start: mut at, mut ends } = self;
        std::iter::from_fn(move || {
            let length = bytes.len().min(limit).min(ends.front().map_or(limit, |end| end - at));
            at += length;
            (length > 0).then(|| (bytes.split_to(length), ends.pop_front_if(|end| *end == at).is_some()))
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
    /// The reader has taken a part of these. They stay here, so that closing the outlet frees them.
    begun: Option<Frames>,
    bytes: usize,
    /// Counts readers; only the latest reads.
    generation: u64,
    has_reader: bool,
    waker: Option<Waker>,
    closed: bool,
}

impl State {
    /// A new reader cannot use the rest of what another began.
    fn drop_begun(&mut self) {
        self.bytes -= self.begun.take().map_or(0, |frames| frames.text.len());
    }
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
            state.bytes = state.queue.iter().chain(&state.begun).map(|frames| frames.text.len()).sum();
        });
    }

    /// The reader ends after what is queued, or with `discard`, at once.
    pub fn close(&self, discard: bool) {
        self.change(|state| {
            state.closed = true;
            if discard {
                (state.queue, state.begun, state.bytes) = (VecDeque::new(), None, 0);
            }
        });
    }

    /// Becomes the reader. An earlier one ends: its socket may be half dead.
    pub fn read(self: &Arc<Self>) -> OutletReader {
        let generation = self.change(|state| {
            state.drop_begun();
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
    pub fn poll_next(&self, context: &mut Context) -> Poll<Option<Slice>> {
        let mut state = self.outlet.state.lock();
        if state.generation != self.generation {
            return Poll::Ready(None);
        }
        let Some(mut frames) = state.begun.take().or_else(|| state.queue.pop_front()) else {
            state.waker = Some(context.waker().clone());
            return if state.closed { Poll::Ready(None) } else { Poll::Pending };
        };
        let slice = frames.take();
        state.bytes -= slice.as_ref().map_or(0, |slice| slice.bytes.len());
        state.begun = Some(frames).filter(|frames| !frames.text.is_empty());
        self.outlet.moved.notify_waiters();
        Poll::Ready(slice)
    }
}

impl Drop for OutletReader {
    fn drop(&mut self) {
        self.outlet.change(|state| {
            if state.generation == self.generation {
                state.has_reader = false;
                state.drop_begun();
            }
        });
    }
}
