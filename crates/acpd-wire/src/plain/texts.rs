//! Texts that arrive in pieces, for a plain form that can only be replaced whole.

use indexmap::IndexMap;

/// A longer text loses its start.
const TEXT_BYTES: usize = 1024 * 1024;
/// Past either of these, the texts that were used longest ago are forgotten.
pub(super) const ALL_BYTES: usize = 4 * TEXT_BYTES;
const MAX_TEXTS: usize = 128;
/// Each piece pays for sending this much, and for this many times its own size. So a short text is sent again with
/// every piece, and a long one costs a fixed multiple of its length.
const CREDIT: (usize, usize) = (1024, 4);
const CUT: &str = "[The start is left out. An export has it.]\n";

/// What is kept beside a text.
pub(super) trait Beside: Default {
    fn bytes(&self) -> usize;
}

impl Beside for () {
    fn bytes(&self) -> usize {
        0
    }
}

#[derive(Default)]
pub(super) struct Text<T> {
    pub text: String,
    pub beside: T,
    /// More than 0 while the client lacks some of the text.
    credit: usize,
}

impl<T> Text<T> {
    pub fn push(&mut self, piece: &str) {
        let mut piece = piece;
        if piece.len() > ALL_BYTES {
            piece = &piece[piece.ceil_char_boundary(piece.len() - TEXT_BYTES)..];
            self.text = CUT.into();
        } else if self.text.len() > TEXT_BYTES {
            let cut = self.text.ceil_char_boundary(self.text.len() - TEXT_BYTES / 2);
            self.text.replace_range(..cut, CUT);
        }
        if !piece.is_empty() {
            self.text.push_str(piece);
            self.credit += CREDIT.0 + CREDIT.1 * piece.len();
        }
    }

    /// Whether to send the text now. With `at_once`, any news is reason enough.
    pub fn take_due(&mut self, at_once: bool) -> bool {
        let is_due = self.credit > 0 && (at_once || self.credit >= self.text.len());
        if is_due {
            self.credit = 0;
        }
        is_due
    }
}

#[derive(Default)]
pub(super) struct Texts<T>(IndexMap<String, Text<T>>);

impl<T: Beside> Texts<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, id: &str) -> Option<&Text<T>> {
        self.0.get(id)
    }

    pub fn find(&self, wanted: impl Fn(&T) -> bool) -> Option<String> {
        self.0.iter().find(|(_, text)| wanted(&text.beside)).map(|(id, _)| id.clone())
    }

    pub fn remove(&mut self, id: &str) -> Option<Text<T>> {
        self.0.shift_remove(id)
    }

    /// The text with this id, which is empty if it is new.
    pub fn entry(&mut self, id: &str) -> &mut Text<T> {
        let text = self.remove(id).unwrap_or_default();
        let size = |(id, text): (&String, &Text<T>)| id.len() + text.text.len() + text.beside.bytes();
        while self.0.len() >= MAX_TEXTS || self.0.iter().map(size).sum::<usize>() > ALL_BYTES {
            self.0.shift_remove_index(0);
        }
        self.0.entry(id.into()).or_insert(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_costs_a_fixed_multiple_of_its_length_and_bounded_memory() {
        let (mut texts, piece, mut sent) = (Texts::<()>::default(), "é".repeat(2000), 0);
        for n in 0..10_000 {
            let text = texts.entry(&(n / 1000).to_string());
            text.push(&piece);
            sent += if text.take_due(false) { text.text.len() } else { 0 };
        }
        assert!(sent < 5 * 10_000 * piece.len());
        assert!(texts.get("0").is_none() && texts.get("9").unwrap().text.starts_with(CUT));
    }
}
