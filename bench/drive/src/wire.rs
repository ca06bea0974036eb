//! Incremental decoding of NDJSON, HTTP/1.1 responses, SSE and WebSocket frames.

use memchr::{memchr, memmem};

#[derive(Clone, Default)]
pub struct Head {
    pub status: u16,
    text: String,
}

impl Head {
    /// The status and the start of the body.
    pub fn describe(&self, body: &[u8]) -> String {
        format!("HTTP {} {}", self.status, String::from_utf8_lossy(&body[..body.len().min(400)]))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let mut fields = self.text.lines().filter_map(|l| l.split_once(':'));
        fields.find(|(k, _)| k.eq_ignore_ascii_case(name)).map(|(_, v)| v.trim())
    }
}

pub enum Item<'a> {
    /// An event stream or WebSocket has opened.
    Open(&'a Head),
    /// A complete, ordinary HTTP response.
    Response(&'a Head, &'a [u8]),
    /// One NDJSON line, SSE data line or WebSocket message.
    Message(&'a [u8]),
    /// The id of the SSE event that has just been completed.
    EventId(&'a [u8]),
    Ping(&'a [u8]),
    End(String),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Head,
    Lines,
    Sized(usize),
    ChunkSize,
    Chunk(usize),
    UntilClose,
    Frames,
}

#[derive(Default)]
pub struct Decoder {
    state: State,
    head: Head,
    sse: bool,
    raw: Vec<u8>,
    /// An ordinary response so far, or the start of a line or message.
    body: Vec<u8>,
    event_id: Vec<u8>,
}

impl Decoder {
    pub fn lines() -> Self {
        Decoder { state: State::Lines, ..Self::default() }
    }

    /// For the body of an event stream whose HTTP someone else has decoded.
    pub fn events() -> Self {
        Decoder { sse: true, ..Self::lines() }
    }

    /// Copies only what is left unfinished, since this client must outrun every server.
    pub fn feed(&mut self, data: &[u8], emit: &mut impl FnMut(Item)) {
        let mut raw = std::mem::take(&mut self.raw);
        let is_fresh = raw.is_empty();
        if !is_fresh {
            raw.extend_from_slice(data);
        }
        let (input, mut at) = (if is_fresh { data } else { &raw }, 0);
        while let Some(used) = self.step(&input[at..], emit) {
            at += used;
        }
        match is_fresh {
            true => raw.extend_from_slice(&data[at..]),
            false => drop(raw.drain(..at)),
        }
        self.raw = raw;
    }

    /// Consumes one unit of `data`; `None` when more input is needed.
    fn step(&mut self, data: &[u8], emit: &mut impl FnMut(Item)) -> Option<usize> {
        if self.state == State::Sized(0) {
            emit(match self.sse {
                true => Item::End("server ended the event stream".into()),
                false => Item::Response(&self.head, &self.body),
            });
            *self = Self::default();
            return Some(0);
        }
        data.first()?;
        match self.state {
            State::Head if data[0].is_ascii_whitespace() => Some(1),
            State::Head => {
                let end = memmem::find(data, b"\r\n\r\n")?;
                let text = String::from_utf8_lossy(&data[..end]).into_owned();
                let status = text.get(9..12).and_then(|s| s.parse().ok()).unwrap_or(0);
                let head = Head { status, text };
                let length = head.get("content-length").and_then(|n| n.parse().ok());
                self.sse = head.get("content-type").is_some_and(|t| t.contains("event-stream"));
                self.state = match status {
                    101 => State::Frames,
                    204 => State::Sized(0),
                    _ if head.get("transfer-encoding").is_some() => State::ChunkSize,
                    _ => length.map_or(State::UntilClose, State::Sized),
                };
                if self.sse || status == 101 {
                    emit(Item::Open(&head));
                }
                self.head = head;
                Some(end + 4)
            }
            State::ChunkSize if data[0].is_ascii_whitespace() => Some(1),
            State::ChunkSize => {
                let end = memchr(b'\n', data)?;
                let digits = data.iter().map_while(|&b| (b as char).to_digit(16));
                self.state = match digits.fold(0, |n, d| n * 16 + d as usize) {
                    0 => State::Sized(0),
                    n => State::Chunk(n),
                };
                Some(end + 1)
            }
            State::Chunk(left) | State::Sized(left) => {
                let n = left.min(data.len());
                self.take_body(&data[..n], emit);
                self.state = match self.state {
                    State::Sized(_) => State::Sized(left - n),
                    _ if n == left => State::ChunkSize,
                    _ => State::Chunk(left - n),
                };
                Some(n)
            }
            State::Lines | State::UntilClose => {
                self.take_body(data, emit);
                Some(data.len())
            }
            State::Frames => self.frame(data, emit),
        }
    }

    fn frame(&mut self, data: &[u8], emit: &mut impl FnMut(Item)) -> Option<usize> {
        let big_endian = |b: &[u8]| b.iter().fold(0, |n, &b| n << 8 | b as usize);
        let (start, len) = match data.get(1)? & 0x7f {
            126 => (4, big_endian(data.get(2..4)?)),
            127 => (10, big_endian(data.get(2..10)?)),
            n => (2, n as usize),
        };
        let payload = data.get(start..start + len)?;
        let last = data[0] & 0x80 != 0;
        match data[0] & 0x0f {
            1 if last => emit(Item::Message(payload)),
            0 | 1 => {
                self.body.extend_from_slice(payload);
                if last {
                    emit(Item::Message(&std::mem::take(&mut self.body)));
                }
            }
            8 => {
                let (code, why) = payload.split_at(len.min(2));
                let why = String::from_utf8_lossy(why);
                emit(Item::End(format!("WebSocket close {} {why}", big_endian(code))));
            }
            9 => emit(Item::Ping(payload)),
            _ => {}
        }
        Some(start + len)
    }

    fn take_body(&mut self, mut data: &[u8], emit: &mut impl FnMut(Item)) {
        while let Some(end) = (self.sse || self.state == State::Lines).then(|| memchr(b'\n', data)).flatten() {
            let mut begun = std::mem::take(&mut self.body);
            if begun.is_empty() {
                self.take_line(data[..end].trim_ascii_end(), emit);
            } else {
                begun.extend_from_slice(&data[..end]);
                self.take_line(begun.trim_ascii_end(), emit);
                begun.clear();
            }
            (self.body, data) = (begun, &data[end + 1..]);
        }
        self.body.extend_from_slice(data);
    }

    fn take_line(&mut self, line: &[u8], emit: &mut impl FnMut(Item)) {
        if !self.sse {
            emit(Item::Message(line));
        } else if let Some(data) = line.strip_prefix(b"data:") {
            emit(Item::Message(data.trim_ascii_start()));
        } else if let Some(id) = line.strip_prefix(b"id:") {
            self.event_id.clear();
            self.event_id.extend_from_slice(id.trim_ascii_start());
        } else if line.is_empty() && !self.event_id.is_empty() {
            emit(Item::EventId(&self.event_id));
        }
    }
}

/// A masked client frame of at most 64 KiB.
pub fn ws_frame(opcode: u8, payload: &[u8]) -> Vec<u8> {
    const MASK: [u8; 4] = [0x5a, 0x17, 0xc3, 0x88];
    let mut frame = vec![0x80 | opcode];
    match u16::try_from(payload.len()).expect("frame over 64 KiB") {
        n @ ..126 => frame.push(0x80 | n as u8),
        n => frame.extend([0x80 | 126, (n >> 8) as u8, n as u8]),
    }
    frame.extend(MASK);
    frame.extend(payload.iter().zip(MASK.iter().cycle()).map(|(b, m)| b ^ m));
    frame
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decodes `input` at every read size and checks what comes out.
    fn check(input: &[u8], expected: &[&str]) {
        for size in 1..=input.len() {
            let (mut decoder, mut seen) = (Decoder::default(), Vec::new());
            for piece in input.chunks(size) {
                decoder.feed(piece, &mut |item| {
                    seen.push(match item {
                        Item::Open(_) => "open".into(),
                        Item::End(_) => "end".into(),
                        Item::Response(_, b) | Item::Message(b) | Item::EventId(b) | Item::Ping(b) => {
                            String::from_utf8_lossy(b).into_owned()
                        }
                    })
                });
            }
            assert_eq!(seen, expected, "read size {size}");
        }
    }

    #[test]
    fn responses_then_a_chunked_event_stream() {
        check(
            b"HTTP/1.1 202 A\r\ncontent-length: 0\r\n\r\n\
              HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n\
              HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n\
              d\r\nid: 7\ndata: a\r\n3\r\nb\n\n\r\n0\r\n\r\n",
            &["", "{}", "open", "ab", "7", "end"],
        );
    }

    #[test]
    fn fragmented_websocket_message() {
        check(b"HTTP/1.1 101 S\r\n\r\n\x01\x01a\x89\x01p\x80\x01b\x88\x00", &["open", "p", "ab", "end"]);
    }
}
