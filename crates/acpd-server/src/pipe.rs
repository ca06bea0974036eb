//! A stream of bytes inside a WebSocket, which is what proxies and load balancers let through.
//!
//! Frames are unwrapped in the reader's own buffer, as their bytes come. The library's reader gathers whole messages,
//! and keeps twice the largest for good, which is too much for a hub with thousands of these.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Cursor, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};

/// A longer write is cut.
const MESSAGE_BYTES: usize = 64 * 1024;
const MAX_HEADER_BYTES: usize = 14;
const MAX_PING_BYTES: u64 = 125;

/// Each write is one binary message.
pub struct Pipe<S> {
    socket: S,
    unwrapper: Unwrapper,
    /// A client's masks are hashes of a count, under this secret key.
    masks: Option<(RandomState, u64)>,
    unsent: Cursor<Vec<u8>>,
    /// Set whenever bytes come, for whoever doubts that the peer is alive.
    pub heard: Arc<AtomicBool>,
}

#[derive(Default)]
struct Unwrapper {
    /// The part of the next header that has come.
    header: Vec<u8>,
    /// The frame whose payload is coming, and how much of that is left. Its mask is turned to the next byte.
    frame: Option<(FrameHeader, u64)>,
    ping: Vec<u8>,
    /// The latest ping that has had no answer. The next flush gives it one.
    pong: Option<Vec<u8>>,
    is_closed: bool,
}

impl Unwrapper {
    /// Moves the payload that is in `bytes` to its start, and gives the length of that.
    fn unwrap_in(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let (mut at, mut kept) = (0, 0);
        while !self.is_closed {
            let Some((header, left)) = &mut self.frame else {
                at += self.read_header(&bytes[at..])?;
                if self.frame.is_none() {
                    break;
                }
                continue;
            };
            let count = (*left).min((bytes.len() - at) as u64) as usize;
            let part = at..at + count;
            if let Some(mask) = &mut header.mask {
                apply_mask(&mut bytes[part.clone()], *mask);
                mask.rotate_left(count % 4);
            }
            (at, *left) = (at + count, *left - count as u64);
            match header.opcode {
                OpCode::Data(_) => {
                    bytes.copy_within(part, kept);
                    kept += count;
                }
                OpCode::Control(Control::Ping) => {
                    self.ping.extend_from_slice(&bytes[part]);
                    if *left == 0 {
                        self.pong = Some(std::mem::take(&mut self.ping));
                    }
                }
                OpCode::Control(control) => self.is_closed = control == Control::Close,
            }
            if *left > 0 {
                break;
            }
            self.frame = None;
        }
        Ok(kept)
    }

    /// Gives how many of `bytes` belong to the header.
    fn read_header(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let earlier = self.header.len();
        self.header.extend_from_slice(&bytes[..bytes.len().min(MAX_HEADER_BYTES - earlier)]);
        let mut cursor = Cursor::new(&self.header);
        self.frame = FrameHeader::parse(&mut cursor).map_err(io::Error::other)?;
        let length = cursor.position() as usize;
        match &self.frame {
            None => Ok(bytes.len()),
            Some((FrameHeader { opcode: OpCode::Control(_), .. }, size)) if *size > MAX_PING_BYTES => {
                Err(io::Error::other("a WebSocket's control frame is too long"))
            }
            Some(_) => {
                self.header.clear();
                Ok(length - earlier)
            }
        }
    }
}

fn apply_mask(bytes: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = bytes.as_chunks_mut();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    rest.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
}

impl<S: AsyncWrite + Unpin> Pipe<S> {
    /// `socket` has had its handshake.
    pub fn new(socket: S, role: Role) -> Self {
        let (masks, (unwrapper, unsent, heard)) = ((role == Role::Client).then(Default::default), Default::default());
        Pipe { socket, unwrapper, masks, unsent, heard }
    }

    /// Takes as much of `parts` as fits one frame, once the last one is sent.
    fn wrap(&mut self, opcode: OpCode, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let count = parts.iter().map(|part| part.len()).sum::<usize>().min(MESSAGE_BYTES);
        let mask = self.masks.as_mut().map(|(key, number)| {
            *number += 1;
            (key.hash_one(*number) as u32).to_ne_bytes()
        });
        let mut frame = Vec::with_capacity(MAX_HEADER_BYTES + count);
        let header = FrameHeader { opcode, mask, ..FrameHeader::default() };
        header.format(count as u64, &mut frame).map_err(io::Error::other)?;
        let start = frame.len();
        parts.iter().for_each(|part| frame.extend_from_slice(&part[..part.len().min(start + count - frame.len())]));
        mask.into_iter().for_each(|mask| apply_mask(&mut frame[start..], mask));
        self.unsent = Cursor::new(frame);
        Ok(count)
    }

    fn poll_sent(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let rest @ [_, ..] = &self.unsent.get_ref()[self.unsent.position() as usize..] {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, rest))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.unsent.set_position(self.unsent.position() + count as u64),
            }
        }
        self.unsent = Cursor::default();
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Pipe<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let start = buf.filled().len();
        while buf.filled().len() == start && !self.unwrapper.is_closed {
            ready!(Pin::new(&mut self.socket).poll_read(cx, buf))?;
            if buf.filled().len() == start {
                break;
            }
            self.heard.store(true, Relaxed);
            let kept = self.unwrapper.unwrap_in(&mut buf.filled_mut()[start..]);
            buf.set_filled(start + *kept.as_ref().unwrap_or(&0));
            kept?;
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Pipe<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_sent(cx))?;
        Poll::Ready(self.wrap(OpCode::Data(Data::Binary), bufs))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_sent(cx))?;
        if let Some(pong) = self.unwrapper.pong.take() {
            self.wrap(OpCode::Control(Control::Pong), &[IoSlice::new(&pong)])?;
            ready!(self.poll_sent(cx))?;
        }
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_sent(cx))?;
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::{SinkExt, StreamExt};
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
    use tokio_tungstenite::WebSocketStream;
    use tokio_tungstenite::tungstenite::Message;
    use tokio_tungstenite::tungstenite::protocol::frame::Frame;

    /// Each size at which a frame's header changes, and both sides of it.
    const SIZES: [usize; 8] = [0, 1, 5, 125, 126, 127, 65_535, 70_001];

    fn payload(size: usize) -> Vec<u8> {
        (0..size).map(|at| (at % 251) as u8).collect()
    }

    #[tokio::test]
    async fn it_agrees_with_the_library_however_the_bytes_are_cut() {
        let whole = SIZES.map(payload).concat();
        for (own, other) in [(Role::Client, Role::Server), (Role::Server, Role::Client)] {
            for cut in [1, 3, 13, 4099, 1 << 20] {
                let (near, far) = duplex(cut);
                let (mut pipe, mut peer) =
                    (Pipe::new(near, own), WebSocketStream::from_raw_socket(far, other, None).await);
                let (mut read, mut echoed, mut pongs) = (vec![0; whole.len() + 1], Vec::new(), Vec::new());
                let echo = async {
                    pipe.read_exact(&mut read).await.unwrap();
                    pipe.write_all(&read[..whole.len()]).await.unwrap();
                    pipe.flush().await.unwrap();
                    assert_eq!(pipe.read(&mut read).await.unwrap(), 0);
                };
                let send = async {
                    // A proxy may cut a message into fragments, and ping between them.
                    for (number, size) in SIZES.into_iter().enumerate() {
                        let kind = if number == 0 { Data::Binary } else { Data::Continue };
                        let fragment = Frame::message(payload(size), OpCode::Data(kind), false);
                        peer.send(Message::Frame(fragment)).await.unwrap();
                        peer.send(Message::Ping(payload(number).into())).await.unwrap();
                    }
                    peer.send(Message::Frame(Frame::message("!", OpCode::Data(Data::Continue), true))).await.unwrap();
                    while pongs.is_empty() {
                        match peer.next().await.unwrap().unwrap() {
                            Message::Pong(pong) => pongs.push(pong),
                            message => echoed.extend(message.into_data()),
                        }
                    }
                    peer.close(None).await.unwrap();
                };
                tokio::join!(echo, send);
                assert!(echoed == whole && pongs == [payload(SIZES.len() - 1)], "as {own:?}, in cuts of {cut}");
            }
        }
    }

    #[test]
    fn a_malformed_frame_is_an_error_and_a_huge_one_costs_nothing() {
        let unwrap = |bytes: &[u8]| Unwrapper::default().unwrap_in(&mut bytes.to_vec()).ok();
        assert_eq!([unwrap(b"\x83\x00"), unwrap(b"\x89\x7e\x00\x7e")], [None, None]);
        assert_eq!(unwrap(b"\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xffabc"), Some(3));
    }
}
