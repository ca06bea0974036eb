//! The bytes that a host sends on one stream.
//!
//! They are taken off the tunnel at once and joined, since many small frames would cost far more than their bytes. The
//! host gets room for more only when the reader takes them, so at most one window waits here.

use bytes::{Bytes, BytesMut};
use futures_util::Stream;
use h2::{FlowControl, RecvStream};
use parking_lot::Mutex;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use tokio_util::task::AbortOnDropHandle;

pub struct Inflow {
    waiting: Arc<Mutex<Waiting>>,
    room: FlowControl,
    _pump: AbortOnDropHandle<()>,
    /// Whatever must last as long as the stream.
    _held: Box<dyn Send + Sync>,
}

#[derive(Default)]
struct Waiting {
    bytes: BytesMut,
    end: Option<Result<(), h2::Error>>,
    reader: Option<Waker>,
}

impl Inflow {
    pub fn new(mut frames: RecvStream, held: impl Send + Sync + 'static) -> Self {
        let (waiting, room) = (Arc::<Mutex<Waiting>>::default(), frames.flow_control().clone());
        let shared = waiting.clone();
        let pump = tokio::spawn(async move {
            loop {
                let (frame, mut waiting) = (frames.data().await, shared.lock());
                waiting.reader.take().into_iter().for_each(Waker::wake);
                match frame {
                    Some(Ok(bytes)) => waiting.bytes.extend_from_slice(&bytes),
                    end => return waiting.end = Some(end.transpose().map(drop)),
                }
            }
        });
        Inflow { waiting, room, _pump: AbortOnDropHandle::new(pump), _held: Box::new(held) }
    }
}

impl Stream for Inflow {
    type Item = io::Result<Bytes>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let mut waiting = this.waiting.lock();
        if !waiting.bytes.is_empty() {
            let bytes = std::mem::take(&mut waiting.bytes).freeze();
            drop(waiting);
            // It fails only once the stream has ended, which the pump reports.
            let _ = this.room.release_capacity(bytes.len());
            return Poll::Ready(Some(Ok(bytes)));
        }
        match &mut waiting.end {
            Some(end) => Poll::Ready(std::mem::replace(end, Ok(())).err().map(|cause| Err(io::Error::other(cause)))),
            None => {
                waiting.reader = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}
