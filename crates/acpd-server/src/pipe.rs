//! A stream of bytes inside a WebSocket, which is what proxies and load balancers let through.

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

/// A longer write is cut, and a longer message ends the stream.
const MESSAGE_BYTES: usize = 64 * 1024;
/// Small, since a hub has thousands of these.
const READ_BYTES: usize = 16 * 1024;

/// Each write is one binary message.
pub struct Pipe<S> {
    socket: WebSocketStream<S>,
    unread: Bytes,
    /// Set whenever bytes come, for whoever doubts that the peer is alive.
    pub heard: Arc<AtomicBool>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Pipe<S> {
    /// `socket` has had its handshake.
    pub async fn new(socket: S, role: Role) -> Self {
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BYTES)
            .write_buffer_size(MESSAGE_BYTES)
            .max_write_buffer_size(4 * MESSAGE_BYTES)
            .max_message_size(Some(MESSAGE_BYTES))
            .max_frame_size(Some(MESSAGE_BYTES));
        let socket = WebSocketStream::from_raw_socket(socket, role, Some(config)).await;
        Pipe { socket, unread: Bytes::new(), heard: Arc::default() }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Pipe<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        while self.unread.is_empty() {
            match ready!(self.socket.poll_next_unpin(cx)).transpose().map_err(io::Error::other)? {
                Some(Message::Binary(bytes)) => self.unread = bytes,
                Some(Message::Close(_)) | None => return Poll::Ready(Ok(())),
                Some(_) => {}
            }
            self.heard.store(true, Relaxed);
        }
        let count = self.unread.len().min(buf.remaining());
        buf.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Pipe<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[io::IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.socket.poll_ready_unpin(cx)).map_err(io::Error::other)?;
        let count = bufs.iter().map(|buf| buf.len()).sum::<usize>().min(MESSAGE_BYTES);
        let mut message = Vec::with_capacity(count);
        bufs.iter().for_each(|buf| message.extend_from_slice(&buf[..buf.len().min(count - message.len())]));
        Poll::Ready(self.socket.start_send_unpin(Message::binary(message)).map(|()| count).map_err(io::Error::other))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.poll_flush_unpin(cx).map_err(io::Error::other)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.poll_close_unpin(cx).map_err(io::Error::other)
    }
}
