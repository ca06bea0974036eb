//! Text on its way to a socket. A long part stays where it is, and all its readers share it.

use crate::{Json, SHARED_FROM_BYTES, SharedText, one_line};
use std::borrow::Cow;
use std::collections::VecDeque;

/// What a socket is given at a time, as a copy, so that a stalled one keeps nothing long alive.
const SLICE_BYTES: usize = 64 * 1024;
/// A text that shares nothing leaves in one piece up to this size.
const WHOLE_BYTES: usize = 1024 * 1024;

/// A way to escape text one character at a time. A long part is escaped only as it leaves.
pub type Escape = fn(&str) -> Cow<'_, str>;

fn as_it_is(text: &str) -> Cow<'_, str> {
    text.into()
}

/// A text that is put together from parts, and then taken a slice at a time. Its size counts long parts unescaped.
#[derive(Clone, Default)]
pub struct Chunks {
    sealed: VecDeque<(SharedText, Escape)>,
    sealed_bytes: usize,
    tail: String,
}

impl Chunks {
    /// Makes room for short parts that come to about `bytes`.
    pub fn reserve(&mut self, bytes: usize) {
        self.tail.reserve(bytes.min(WHOLE_BYTES));
    }

    /// How much is left.
    pub fn len(&self) -> usize {
        self.sealed_bytes + self.tail.len()
    }

    /// Whether nothing is left.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether it holds more than a socket's buffer would.
    pub fn is_long(&self) -> bool {
        !self.sealed.is_empty() || self.tail.len() > WHOLE_BYTES
    }

    /// Adds copies of short texts.
    #[inline(always)]
    pub fn push<const N: usize>(&mut self, parts: [&str; N]) {
        for part in parts {
            self.tail.push_str(part);
        }
    }

    /// Adds `payload`, with no copy if it is long and lies in the text that is [lent](SharedText::lend).
    #[inline]
    pub fn push_payload(&mut self, payload: &str) {
        match payload.len() < SHARED_FROM_BYTES {
            true => self.tail.push_str(payload),
            false => self.push_shared(SharedText::of(payload)),
        }
    }

    /// Adds a text, with no copy if it is long.
    pub fn push_shared(&mut self, text: SharedText) {
        self.push_escaped(text, as_it_is);
    }

    /// Adds a text that is to be escaped.
    pub fn push_escaped(&mut self, text: SharedText, escape: Escape) {
        if text.len() < SHARED_FROM_BYTES {
            return self.tail.push_str(&escape(&text));
        }
        self.seal();
        self.sealed_bytes += text.len();
        self.sealed.push_back((text, escape));
    }

    /// Adds a value, with no copy of its long parts.
    pub fn push_json(&mut self, json: &Json) {
        self.push_json_escaped(json, as_it_is);
    }

    /// Adds a value as [one line](one_line).
    pub fn push_json_line(&mut self, json: &Json) {
        self.push_json_escaped(json, one_line);
    }

    fn push_json_escaped(&mut self, json: &Json, escape: Escape) {
        match json.shared_parts() {
            Some(parts) => crate::aside::run(json.size(), || {
                parts.iter().for_each(|part| self.push_escaped(part.clone(), escape));
            }),
            None => self.tail.push_str(&escape(json.text())),
        }
    }

    /// Makes all of it shared, so that a clone copies no text.
    pub fn seal(&mut self) {
        if !self.tail.is_empty() {
            let mut tail = std::mem::take(&mut self.tail);
            tail.shrink_to_fit();
            self.sealed_bytes += tail.len();
            self.sealed.push_back((tail.into(), as_it_is));
        }
    }

    /// The parts that have been sealed.
    pub fn shared(&self) -> impl Iterator<Item = &SharedText> {
        self.sealed.iter().map(|(text, _)| text)
    }

    /// Takes the next slice.
    pub fn take(&mut self) -> Option<String> {
        if !self.is_long() {
            return Some(std::mem::take(&mut self.tail)).filter(|tail| !tail.is_empty());
        }
        self.seal();
        let mut slice = String::with_capacity(self.len().min(SLICE_BYTES + 4));
        while let Some((text, escape)) = self.sealed.front().filter(|_| slice.len() < SLICE_BYTES) {
            let bytes = text.ceil_char_boundary((SLICE_BYTES - slice.len()).min(text.len()));
            slice.push_str(&escape(&text[..bytes]));
            self.skip(bytes);
        }
        Some(slice)
    }

    /// Leaves out the first `bytes`, as [`len`](Self::len) counts them.
    pub fn skip(&mut self, mut bytes: usize) {
        self.seal();
        while let Some((text, _)) = self.sealed.front_mut().filter(|_| bytes > 0) {
            let skipped = text.ceil_char_boundary(bytes.min(text.len()));
            text.advance(skipped);
            (bytes, self.sealed_bytes) = (bytes.saturating_sub(skipped), self.sealed_bytes - skipped);
            if text.is_empty() {
                self.sealed.pop_front();
            }
        }
    }

    /// All of it, in one piece.
    pub fn into_string(mut self) -> String {
        if self.sealed.is_empty() {
            return self.tail;
        }
        let mut whole = String::with_capacity(self.len());
        whole.extend(std::iter::from_fn(|| self.take()));
        whole
    }

    /// The value that it spells. It must be valid JSON with nothing to escape, since a long one is not checked.
    pub fn into_json(mut self) -> Json {
        if !self.is_long() {
            return serde_json::from_str(&self.tail).unwrap_or_default();
        }
        self.seal();
        Json::from_parts(self.sealed.into_iter().map(|(text, _)| text).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_spell_the_text_and_a_reader_can_begin_again_where_it_was() {
        let (long, mut chunks) = ("é<😀".repeat(50_000), Chunks::default());
        chunks.push(["a<"]);
        chunks.push_escaped(long.clone().into(), |text| text.replace('<', "&lt;").into());
        chunks.push_payload(&long);
        chunks.push(["z"]);
        let (mut first, mut again) = (chunks.clone(), chunks.clone());
        let begun = first.take().unwrap() + &first.take().unwrap();
        again.skip(chunks.len() - first.len());
        assert!(begun.len() < 4 * SLICE_BYTES);
        assert!(begun + &again.into_string() == format!("a<{}{long}z", long.replace('<', "&lt;")));
    }
}
