//! Carries lines to a program's stdin. The daemon frames each line, and the keeper passes on only whole frames, so a
//! daemon that dies while sending leaves no half line behind.

use crate::channel::{Control, Input, Once};
use crate::ids::digest;
use crate::os;
use bytes::buf::Chain;
use bytes::{Buf, BufMut, Bytes};
use futures_util::future::BoxFuture;
use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

/// A frame starts with the line's length, its lane and its number, each a big-endian `u64`.
const HEADER_BYTES: usize = 24;
const NO_LANE: u64 = 0;
/// The keeper's buffer shrinks to this size after a long line.
const BUFFER_BYTES: usize = 16 * 1024;
/// A lane is remembered until at least this many others have been used since: about 4 MiB at most.
const REMEMBERED_LANES: usize = 50_000;

/// The daemon's end.
pub struct FrameWriter {
    stream: UnixStream,
    /// The rest of the frame of a `send` that was dropped. The next one finishes it.
    unsent: Chain<Bytes, Bytes>,
    _control: Arc<dyn Control>,
}

impl FrameWriter {
    pub fn new(stream: UnixStream, control: Arc<dyn Control>) -> Self {
        FrameWriter { stream, unsent: Bytes::new().chain(Bytes::new()), _control: control }
    }
}

impl Input for FrameWriter {
    fn send(&mut self, line: Bytes, once: Option<Once>) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async move {
            self.stream.write_all_buf(&mut self.unsent).await?;
            let (lane, number) = once.map_or((NO_LANE, 0), |once| (digest(&once.lane).max(1), once.number));
            let mut header = Vec::with_capacity(HEADER_BYTES);
            [line.len() as u64, lane, number].into_iter().for_each(|field| header.put_u64(field));
            self.unsent = Bytes::from(header).chain(line);
            self.stream.write_all_buf(&mut self.unsent).await?;
            self.unsent = Bytes::new().chain(Bytes::new());
            Ok(())
        })
    }
}

/// The keeper's end. It reads on only when all it holds is delivered, so it holds little more than one line.
#[derive(Default)]
pub struct StdinRelay {
    source: Option<UnixStream>,
    stdin: Option<pipe::Sender>,
    closing: bool,
    buffer: Vec<u8>,
    /// How much of `buffer` is whole frames.
    framed: usize,
    /// The parts of `buffer` that stdin is yet to take.
    due: VecDeque<Range<usize>>,
    lanes: Lanes,
}

impl StdinRelay {
    pub fn new(stdin: Option<pipe::Sender>) -> Self {
        StdinRelay { stdin, ..StdinRelay::default() }
    }

    /// Starts a new input stream, and returns the daemon's end of it.
    pub fn attach(&mut self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        self.source = self.stdin.is_some().then_some(ours);
        Ok(theirs)
    }

    /// Ends the input stream. The whole frames in it are still delivered, ahead of any later stream's.
    pub fn detach(&mut self) {
        if let Some(source) = self.source.take() {
            os::read_waiting(&source, &mut self.buffer);
            self.take_frames();
            self.buffer.truncate(self.framed);
        }
    }

    /// Closes stdin once what was already sent is delivered.
    pub fn close(&mut self) {
        self.detach();
        self.closing = true;
    }

    /// Cancel safe.
    pub async fn run(&mut self) -> Infallible {
        while let Some(stdin) = &mut self.stdin {
            if let Some(part) = self.due.front_mut() {
                match stdin.write(&self.buffer[part.clone()]).await {
                    Ok(written) if written < part.len() => part.start += written,
                    Ok(_) => drop(self.due.pop_front()),
                    Err(_) => *self = StdinRelay::default(),
                }
                continue;
            }
            if self.framed > 0 {
                self.buffer.drain(..std::mem::take(&mut self.framed));
                self.buffer.shrink_to(BUFFER_BYTES);
            }
            match &mut self.source {
                Some(source) => {
                    self.buffer.reserve(BUFFER_BYTES / 2);
                    match source.read_buf(&mut self.buffer).await {
                        Ok(1..) => self.take_frames(),
                        _ => self.detach(),
                    }
                }
                None if self.closing => self.stdin = None,
                None => break,
            }
        }
        std::future::pending().await
    }

    fn take_frames(&mut self) {
        while let Some((mut header, rest)) = self.buffer[self.framed..].split_at_checked(HEADER_BYTES) {
            let (length, lane, number) = (header.get_u64() as usize, header.get_u64(), header.get_u64());
            if rest.len() < length {
                break;
            }
            self.framed += HEADER_BYTES + length;
            if lane == NO_LANE || self.lanes.admit(lane, number) {
                self.due.push_back(self.framed - length..self.framed);
            }
        }
    }
}

/// The highest number that each recent lane has carried.
#[derive(Default)]
struct Lanes {
    recent: HashMap<u64, u64>,
    older: HashMap<u64, u64>,
}

impl Lanes {
    fn admit(&mut self, lane: u64, number: u64) -> bool {
        let highest = self.recent.get(&lane).or_else(|| self.older.get(&lane)).copied();
        if self.recent.len() == REMEMBERED_LANES && !self.recent.contains_key(&lane) {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(lane, number.max(highest.unwrap_or(0)));
        highest.is_none_or(|highest| number > highest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_in_use_are_remembered_and_the_table_stays_bounded() {
        let mut lanes = Lanes::default();
        assert!(lanes.admit(1, 7));
        for lane in 2..4 * REMEMBERED_LANES as u64 {
            assert!(lanes.admit(lane, 0));
            if lane % (REMEMBERED_LANES as u64 - 1) == 0 {
                assert!(!lanes.admit(1, 7));
            }
        }
        assert!(lanes.recent.len() + lanes.older.len() <= 2 * REMEMBERED_LANES);
    }
}
