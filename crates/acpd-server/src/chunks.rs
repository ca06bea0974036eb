//! Text on its way to a socket. A long payload stays in the log's page, which all its readers share.

use acpd_bridge::Events;
use bytes::Bytes;

/// Below this, a copy costs less than a write of its own.
const SHARED_FROM_BYTES: usize = 128 * 1024;
/// A page is larger than this only when it holds a payload that will be shared.
const MAX_RESERVED_BYTES: usize = 1024 * 1024;

#[derive(Default)]
pub(crate) struct Chunks {
    sealed: Vec<Bytes>,
    sealed_bytes: usize,
    tail: String,
}

impl Chunks {
    pub fn reserve(&mut self, bytes: usize) {
        self.tail.reserve(bytes.min(MAX_RESERVED_BYTES));
    }

    pub fn len(&self) -> usize {
        self.sealed_bytes + self.tail.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn push<const N: usize>(&mut self, parts: [&str; N]) {
        for part in parts {
            self.tail.push_str(part);
        }
    }

    /// Adds `payload`, with no copy if it is long and lies in `events`.
    #[inline]
    pub fn push_payload(&mut self, payload: &str, events: &Events) {
        match (payload.len() >= SHARED_FROM_BYTES).then(|| events.share(payload)).flatten() {
            None => self.tail.push_str(payload),
            Some(shared) => {
                self.sealed_bytes += self.tail.len() + shared.len();
                self.sealed.extend([std::mem::take(&mut self.tail).into(), shared]);
            }
        }
    }

    pub fn into_bytes(self) -> impl Iterator<Item = Bytes> {
        self.sealed.into_iter().chain([self.tail.into()]).filter(|chunk| !chunk.is_empty())
    }
}
