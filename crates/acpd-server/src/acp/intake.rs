//! Bounds what a WebSocket's incoming messages hold in memory.
//!
//! tungstenite grows its read buffer to the longest frame and never shrinks it. So a long frame is cut into fragments
//! here, before tungstenite sees it. A long message also waits, unread, until its sender's token has room for it.

use crate::options::MAX_WATCHER_BODY_BYTES;
use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use std::io::{self, Cursor};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_util::sync::PollSemaphore;

/// It is a multiple of a mask's length, so each fragment can keep its frame's mask.
const FRAGMENT_BYTES: u64 = 64 * 1024;
pub(super) const READ_BYTES: usize = 4 * 1024;

/// What the socket's other users learn from its reading.
#[derive(Default)]
pub(super) struct Arrival {
    /// Something has come since this was last cleared.
    pub heard: AtomicBool,
    /// The socket is not being read, so its silence means nothing.
    pub waits: AtomicBool,
    /// Take it once a message is whole, and keep it until that has been handled.
    pub room: Mutex<Option<OwnedSemaphorePermit>>,
}

pub(super) struct Intake<S> {
    socket: S,
    arrival: Arc<Arrival>,
    rooms: PollSemaphore,
    /// A longer frame passes whole, so that its header gets it refused at once.
    limit: u64,
    unread: BytesMut,
    /// The header of the present fragment, as far as it has not been passed on.
    header: Vec<u8>,
    /// What is left of the present frame or fragment.
    left: u64,
    /// The header and the length of what follows that in a frame that is being cut.
    rest: Option<(FrameHeader, u64)>,
    /// The length of the present message, as far as its frames have announced it.
    announced: u64,
    needs_room: bool,
}

impl<S: AsyncRead + Unpin> Intake<S> {
    pub fn new(socket: S, arrival: Arc<Arrival>, rooms: Arc<Semaphore>, limit: usize) -> Self {
        let (unread, header, left, rest, announced, needs_room) = Default::default();
        let (rooms, limit) = (PollSemaphore::new(rooms), limit as u64);
        Intake { socket, arrival, rooms, limit, unread, header, left, rest, announced, needs_room }
    }

    /// Begins the next frame or fragment. Says whether enough has been read for that.
    fn begin_piece(&mut self) -> io::Result<bool> {
        if let Some((header, length)) = self.rest.take() {
            return self.cut(header, length).map(|()| true);
        }
        let mut cursor = Cursor::new(&self.unread[..]);
        let Some((header, length)) = FrameHeader::parse(&mut cursor).map_err(io::Error::other)? else {
            return Ok(false);
        };
        let header_bytes = cursor.position();
        let is_taken = matches!(header.opcode, OpCode::Data(_)) && length <= self.limit;
        if is_taken {
            let earlier = if header.opcode == OpCode::Data(Data::Continue) { self.announced } else { 0 };
            self.announced = earlier.saturating_add(length);
            self.needs_room = (earlier..self.announced).contains(&(MAX_WATCHER_BODY_BYTES as u64));
        }
        if is_taken && length > FRAGMENT_BYTES {
            self.unread.advance(header_bytes as usize);
            return self.cut(header, length).map(|()| true);
        }
        self.left = length.saturating_add(header_bytes);
        Ok(true)
    }

    fn cut(&mut self, header: FrameHeader, length: u64) -> io::Result<()> {
        self.left = length.min(FRAGMENT_BYTES);
        let later = FrameHeader { opcode: OpCode::Data(Data::Continue), ..header.clone() };
        self.rest = (length > self.left).then_some((later, length - self.left));
        let fragment = FrameHeader { is_final: header.is_final && self.rest.is_none(), ..header };
        fragment.format(self.left, &mut self.header).map_err(io::Error::other)
    }

    fn poll_room(&mut self, context: &mut Context) -> Poll<()> {
        if self.needs_room {
            self.arrival.waits.store(true, Relaxed);
            let room = ready!(self.rooms.poll_acquire(context));
            *self.arrival.room.lock() = room;
            self.arrival.waits.store(false, Relaxed);
            self.needs_room = false;
        }
        Poll::Ready(())
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Intake<S> {
    /// One call gives no more than the rest of one frame, so a message is whole before the next one begins.
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, out: &mut ReadBuf) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        while this.left == 0 && !this.begin_piece()? || this.header.is_empty() && this.unread.is_empty() {
            this.unread.reserve(READ_BYTES - this.unread.len().min(READ_BYTES - 1));
            if ready!(tokio_util::io::poll_read_buf(Pin::new(&mut this.socket), context, &mut this.unread))? == 0 {
                return Poll::Ready(Ok(()));
            }
            this.arrival.heard.store(true, Relaxed);
        }
        ready!(this.poll_room(context));
        let bytes = this.header.len().min(out.remaining());
        out.put_slice(this.header.drain(..bytes).as_slice());
        let bytes = this.left.min(this.unread.len().min(out.remaining()) as u64);
        out.put_slice(&this.unread[..bytes as usize]);
        this.unread.advance(bytes as usize);
        this.left -= bytes;
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Intake<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::{FutureExt, SinkExt, StreamExt};
    use tokio_tungstenite::WebSocketStream;
    use tokio_tungstenite::tungstenite::Message;
    use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

    const LONG: usize = MAX_WATCHER_BODY_BYTES + 1;

    #[tokio::test]
    async fn messages_arrive_whole_in_short_frames_however_the_reads_fall() {
        for read_bytes in [7, 4099] {
            let (client, server) = tokio::io::duplex(read_bytes);
            let intake = Intake::new(server, Arc::default(), Semaphore::new(9).into(), LONG);
            let config = WebSocketConfig::default().max_frame_size(Some(FRAGMENT_BYTES as usize));
            let server = WebSocketStream::from_raw_socket(intake, Role::Server, Some(config)).await;
            let mut client = WebSocketStream::from_raw_socket(client, Role::Client, None).await;
            let texts = [0, 5, 65_535, 65_536, 65_537, 2 * 65_536, 3]
                .map(|bytes| "€".repeat(bytes / 3) + &"x".repeat(bytes % 3));
            let messages = texts.map(Message::text);
            let mut all = futures_util::stream::iter(messages.clone().map(Ok));
            let received = server.take(messages.len()).map(Result::unwrap).collect::<Vec<_>>();
            assert!(tokio::join!(client.send_all(&mut all), received).1 == messages);
        }
    }

    #[tokio::test]
    async fn a_long_message_waits_for_room_and_a_short_one_does_not() {
        let ((client, server), rooms, arrival) =
            (tokio::io::duplex(3 * LONG), Arc::new(Semaphore::new(0)), Arc::<Arrival>::default());
        let intake = Intake::new(server, arrival.clone(), rooms.clone(), LONG);
        let mut server = WebSocketStream::from_raw_socket(intake, Role::Server, None).await;
        let mut client = WebSocketStream::from_raw_socket(client, Role::Client, None).await;
        for bytes in [LONG - 1, LONG] {
            client.send(Message::text("x".repeat(bytes))).await.unwrap();
        }
        assert_eq!(server.next().await.unwrap().unwrap().len(), LONG - 1);
        assert!(tokio::task::unconstrained(server.next()).now_or_never().is_none() && arrival.waits.load(Relaxed));
        rooms.add_permits(1);
        assert_eq!(server.next().await.unwrap().unwrap().len(), LONG);
        assert!(arrival.room.lock().is_some());
    }
}
