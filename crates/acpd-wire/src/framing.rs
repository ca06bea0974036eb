//! Cuts a byte stream into newline-delimited messages, a whole read at a time.

use bytes::{Bytes, BytesMut};
use memchr::{memchr, memrchr};

/// A line grew past the limit.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a line is longer than {limit} bytes")]
pub struct LineTooLong {
    /// The longest line allowed.
    pub limit: usize,
}

/// Holds what has been read until it forms whole lines.
#[derive(Debug)]
pub struct LineBuffer {
    bytes: BytesMut,
    /// How much of `bytes` is known to hold no newline, so that a long line is scanned once.
    scanned: usize,
    limit: usize,
}

impl LineBuffer {
    /// `limit` is the longest line allowed, without its newline.
    pub fn new(limit: usize) -> Self {
        LineBuffer { bytes: BytesMut::new(), scanned: 0, limit }
    }

    /// The buffer to append a read to, with room for at least `room` bytes.
    pub fn space(&mut self, room: usize) -> &mut BytesMut {
        self.bytes.reserve(room);
        &mut self.bytes
    }

    /// Takes the lines that are whole so far, newlines included; empty if there is none. The lines before an
    /// over-long one are still given, and the next call fails.
    pub fn take_lines(&mut self) -> Result<Bytes, LineTooLong> {
        let mut whole = 0usize;
        // Any stretch of `limit + 1` bytes from the start of a line must hold a newline.
        loop {
            let stretch = self.bytes.len().min((whole + 1).saturating_add(self.limit));
            let from = self.scanned.clamp(whole, stretch);
            match memrchr(b'\n', &self.bytes[from..stretch]) {
                Some(at) => whole = from + at + 1,
                None if whole == 0 && stretch > self.limit => return Err(LineTooLong { limit: self.limit }),
                None => {
                    self.scanned = stretch - whole;
                    break;
                }
            }
        }
        let lines = self.bytes.split_to(whole).freeze();
        if whole > KEPT_BYTES {
            self.bytes = self.bytes[..].into();
        }
        Ok(lines)
    }

    /// Takes a last line that the stream ended without finishing.
    pub fn take_rest(&mut self) -> Bytes {
        self.scanned = 0;
        self.bytes.split().freeze()
    }

    /// The lines of what [`take_lines`](Self::take_lines) gave, each with its newline.
    pub fn split(mut lines: &[u8]) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || {
            let end = memchr(b'\n', lines).map_or(lines.len(), |at| at + 1);
            lines.split_off(..end).filter(|line| !line.is_empty())
        })
    }
}

/// A buffer that grew past this for a long line is given back with that line.
const KEPT_BYTES: usize = 1024 * 1024;

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_split_gives_the_same_lines_up_to_the_first_long_one(
            lines in prop::collection::vec("[a-c\r é]{0,12}", 0..20),
            reads in prop::collection::vec(1..40usize, 1..8),
            limit in 8..30usize,
        ) {
            let stream = lines.iter().flat_map(|line| line.bytes().chain([b'\n'])).collect::<Vec<_>>();
            let (mut buffer, mut rest, mut seen, mut refused) = (LineBuffer::new(limit), &stream[..], Vec::new(), false);
            for size in reads.iter().cycle() {
                let read = rest.split_off(..rest.len().min(*size)).unwrap();
                buffer.space(read.len()).extend_from_slice(read);
                match buffer.take_lines() {
                    Ok(whole) if whole.is_empty() && read.is_empty() => break,
                    Ok(whole) => seen.extend(LineBuffer::split(&whole).map(<[u8]>::to_vec)),
                    Err(_) => { refused = true; break }
                }
            }
            let expected: Vec<_> = lines.iter().take_while(|line| line.len() <= limit).map(|line| format!("{line}\n").into_bytes()).collect();
            prop_assert_eq!(refused, expected.len() < lines.len());
            prop_assert_eq!(seen, expected);
        }
    }
}
