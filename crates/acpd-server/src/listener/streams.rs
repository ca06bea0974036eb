//! Resets an HTTP/2 stream whose client takes no bytes.
//!
//! Such a client holds the stream back by flow control while its socket stays healthy. hyper has no deadline for that,
//! and stops polling the body, so only the task that runs the stream can notice.

use crate::site::Site;
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use tokio::time::{Instant, Sleep, sleep};

/// A client has `stall_timeout` for each piece, so a large response can be read slowly.
const PIECE_BYTES: usize = 128 * 1024;

tokio::task_local! {
    /// When hyper took a piece, unless it has asked for the next one since.
    static HANDED_OVER: Cell<Option<Instant>>;
}

/// Runs each stream on a task of its own.
#[derive(Clone)]
pub(crate) struct Streams(pub Arc<Site>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        let (site, mut stream) = (self.0.clone(), Box::pin(stream));
        let mut deadline: Option<(Instant, Pin<Box<Sleep>>)> = None;
        let watched = poll_fn(move |context| {
            if stream.as_mut().poll(context).is_ready() {
                return Poll::Ready(());
            }
            let (handed_over, patience) = (HANDED_OVER.with(Cell::get), site.options.stall_timeout);
            deadline.take_if(|(since, _)| Some(*since) != handed_over);
            let Some(since) = handed_over else { return Poll::Pending };
            ready!(deadline.get_or_insert_with(|| (since, Box::pin(sleep(patience)))).1.as_mut().poll(context));
            static REPORTS: acpd_bridge::Seldom = acpd_bridge::Seldom::new();
            if let Some(times) = REPORTS.count() {
                tracing::info!(times, "Dropped an HTTP/2 stream whose client took no bytes for {patience:?}");
            }
            site.drops.count("stalled");
            Poll::Ready(())
        });
        tokio::spawn(HANDED_OVER.scope(Cell::new(None), watched));
    }
}

/// A response's body that tells its stream's task of each piece that is taken.
pub(crate) fn watched(body: Body) -> Body {
    Body::new(Pieces { body, rest: Bytes::new() })
}

struct Pieces {
    body: Body,
    rest: Bytes,
}

impl HttpBody for Pieces {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let (Pieces { body, rest }, note) = (self.get_mut(), |at| HANDED_OVER.try_with(|cell| cell.set(at)));
        if rest.is_empty() {
            let _ = note(None);
            match ready!(Pin::new(body).poll_frame(context)?).map(Frame::into_data) {
                Some(Ok(data)) => *rest = data,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        let _ = note(Some(Instant::now()));
        Poll::Ready(Some(Ok(Frame::data(rest.split_to(rest.len().min(PIECE_BYTES))))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let exact = self.body.size_hint().exact();
        exact.map(|size| SizeHint::with_exact(size + self.rest.len() as u64)).unwrap_or_default()
    }
}
