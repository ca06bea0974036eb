//! A stream that gives up on a peer that takes no bytes. It lies under TLS and under WebSockets too.

use super::stream::{Stream, descriptor};
use crate::seats::Accepted;
use crate::tally::Tally;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

/// How long a refused request's body is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

pub(super) struct Socket {
    stream: Stream,
    connection: Arc<Accepted>,
    patience: Duration,
    drops: Tally,
    /// Runs while a write is blocked.
    stalled: Option<Pin<Box<Sleep>>>,
    /// Runs once our side is closed.
    lingering: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    pub fn new(stream: Stream, connection: Arc<Accepted>, patience: Duration, drops: Tally) -> Self {
        Socket { stream, connection, patience, drops, stalled: None, lingering: None }
    }

    fn watch(
        &mut self,
        cx: &mut Context<'_>,
        written: Poll<io::Result<usize>>,
        bytes: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let patience = self.patience;
        ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(cx));
        // The kernel reports room only once a third of its buffer is free, which a slow reader may not reach in time.
        if let Ok(count) = rustix::io::writev(descriptor(&self.stream), bytes) {
            self.stalled = None;
            return Poll::Ready(Ok(count));
        }
        static REPORTS: acpd_bridge::Seldom = acpd_bridge::Seldom::new();
        if let Some(times) = REPORTS.count() {
            tracing::info!(peer = %self.connection.peer, times, "Dropped a client that took no bytes for {patience:?}");
        }
        self.drops.count("stalled");
        // This wakes the task that reads, if that is another.
        let _ = rustix::net::shutdown(descriptor(&self.stream), rustix::net::Shutdown::Both);
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, buf);
        self.watch(cx, written, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, bufs);
        self.watch(cx, written, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Closing a socket with unread bytes resets it, and a client that is still sending would never see its refusal.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Socket { stream, connection, lingering, .. } = self.get_mut();
        if lingering.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(cx))?;
        }
        let deadline = lingering.get_or_insert_with(|| Box::pin(sleep(LINGER)));
        let mut scratch = [0; 16 * 1024];
        while deadline.as_mut().poll(cx).is_pending() {
            let mut unread = ReadBuf::new(&mut scratch);
            match Pin::new(&mut *stream).poll_read(cx, &mut unread) {
                Poll::Ready(Ok(())) if !unread.filled().is_empty() => connection.has_unread_body.store(true, Relaxed),
                Poll::Pending if connection.has_unread_body.load(Relaxed) => return Poll::Pending,
                _ => break,
            }
        }
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seats::Seats;
    use std::io::{Read, Write};
    use tokio::io::AsyncWriteExt;
    use tokio::time::{Instant, timeout};

    #[tokio::test(start_paused = true)]
    async fn a_slow_reader_is_kept_and_one_that_stops_is_dropped() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (stream, peer) = listener.accept().unwrap();
        stream.set_nonblocking(true).unwrap();
        let mut probe = stream.try_clone().unwrap();
        let (seat, patience) = (Seats::new(1, Tally::default()).take(), Duration::from_secs(60));
        let connection = Accepted::new(peer.ip(), true, seat);
        let mut socket = Socket::new(
            Stream::Left(tokio::net::TcpStream::from_std(stream).unwrap()),
            connection,
            patience,
            Tally::default(),
        );
        let mut bytes = vec![0; 256 * 1024];

        for _ in 0..3 {
            while let Ok(written) = timeout(Duration::from_secs(59), socket.write(&bytes)).await {
                written.unwrap();
            }
            client.read_exact(&mut bytes).unwrap();
            // The kernel makes room in real time, for which a paused clock does not wait.
            while probe.write(&[0]).is_err() {
                client.read_exact(&mut bytes[..4096]).unwrap();
            }
            assert!(socket.write(&bytes).await.unwrap() > 0);
        }
        let (error, waited) = loop {
            let last_taken = Instant::now();
            if let Err(error) = socket.write(&bytes).await {
                break (error, last_taken.elapsed());
            }
        };
        assert_eq!((error.kind(), waited.as_secs()), (io::ErrorKind::TimedOut, 60));
    }
}
