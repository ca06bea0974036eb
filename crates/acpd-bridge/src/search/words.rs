//! Cuts text into the parts that a search compares, without case and accents.
//!
//! The index holds what this gives, so any change here must raise `index::VERSION`.

use icu_normalizer::DecomposingNormalizerBorrowed;
use std::ops::Range;

/// The index keeps this much of a term. The text decides about the rest.
const TERM_BYTES: usize = 32;
/// A seam is known by this many letters on each side.
const SEAM_LETTERS: usize = 3;

/// A word, one hump of a word in camel case, or one character of a script without spaces.
pub struct Part {
    /// Where it is in the text.
    pub source: Range<usize>,
    /// Where it is in [`Words::letters`].
    pub letters: Range<usize>,
    /// Nothing stands between it and the part before.
    pub is_joined: bool,
    /// It is a further hump of the same word.
    is_hump: bool,
}

#[derive(Default)]
pub struct Words {
    /// The folded letters of all parts, with nothing between them.
    pub letters: String,
    pub parts: Vec<Part>,
}

/// Where two parts meet, as one of 4,096 terms. It tells a phrase from its scattered words in about one byte, where
/// their positions would take two or three.
#[derive(Clone, Copy)]
pub struct Seam([u8; 4]);

impl Seam {
    fn between(left: &str, right: &str) -> Seam {
        let bytes = left.bytes().chain([0]).chain(right.bytes());
        // FNV-1a, which is the same in every build.
        let hash = bytes.fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        let digit = |shift: u32| b"0123456789abcdef"[((hash >> 12 ^ hash) >> shift & 15) as usize];
        Seam([b'_', digit(0), digit(4), digit(8)])
    }

    pub fn term(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Gap,
    Lower,
    Upper,
    /// Each such character is a word.
    Unspaced,
    /// It belongs to the character before it.
    Mark,
}

fn class_of(c: char) -> Class {
    match c {
        'a'..='z' | '0'..='9' => Class::Lower,
        'A'..='Z' => Class::Upper,
        '\0'..='\x7f' => Class::Gap,
        _ if is_accent(c) || matches!(c, '\u{3099}' | '\u{309a}' | '\u{ff9e}' | '\u{ff9f}') => Class::Mark,
        _ if !c.is_alphanumeric() => Class::Gap,
        // Thai, Lao, Burmese and Khmer; then kana and Chinese characters.
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => Class::Unspaced,
        '\u{3005}'..='\u{312f}' | '\u{31f0}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' => Class::Unspaced,
        '\u{ff66}'..='\u{ff9d}' | '\u{20000}'..='\u{3ffff}' => Class::Unspaced,
        _ if c.is_uppercase() => Class::Upper,
        _ => Class::Lower,
    }
}

/// The accents of Latin, Greek and Cyrillic, the optional vowels of Hebrew and Arabic, and the soft hyphen.
fn is_accent(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5bd}' | '\u{64b}'..='\u{65f}' | '\u{1dc0}'..='\u{1dff}')
}

fn fold(c: char, letters: &mut String) {
    if c.is_ascii() {
        return letters.push(c.to_ascii_lowercase());
    }
    let decomposed = DecomposingNormalizerBorrowed::new_nfkd();
    for c in decomposed.normalize_iter(std::iter::once(c)).flat_map(char::to_lowercase) {
        // Unicode gives these no decomposition, and people still type them as plain letters.
        match c {
            'ß' => letters.push_str("ss"),
            'æ' => letters.push_str("ae"),
            'œ' => letters.push_str("oe"),
            'ø' => letters.push('o'),
            'ł' => letters.push('l'),
            'đ' => letters.push('d'),
            'ı' => letters.push('i'),
            'ς' => letters.push('σ'),
            _ if is_accent(c) || class_of(c) == Class::Gap => {}
            _ => letters.push(c),
        }
    }
}

impl Words {
    pub fn of(text: &str) -> Words {
        let mut words = Words::default();
        words.read(text);
        words
    }

    /// Replaces the content, and keeps the memory.
    pub fn read(&mut self, text: &str) {
        self.letters.clear();
        self.parts.clear();
        let mut before = Class::Gap;
        for (at, c) in text.char_indices() {
            let (class, end) = (class_of(c), at + c.len_utf8());
            let begins = match (before, class) {
                (_, Class::Gap) | (Class::Gap, Class::Mark) => {
                    before = Class::Gap;
                    continue;
                }
                (_, Class::Mark) => false,
                (Class::Gap | Class::Unspaced, _) | (_, Class::Unspaced) | (Class::Lower, Class::Upper) => true,
                // The last capital of `HTTPServer` begins a hump.
                (Class::Upper, Class::Upper) => text[end..].starts_with(char::is_lowercase),
                _ => false,
            };
            let start = self.letters.len();
            fold(c, &mut self.letters);
            let letters = start..self.letters.len();
            match self.parts.last_mut() {
                Some(part) if !begins => (part.source.end, part.letters.end) = (end, letters.end),
                _ if letters.is_empty() => continue,
                _ => {
                    let is_hump = class == Class::Upper && matches!(before, Class::Lower | Class::Upper);
                    self.parts.push(Part { source: at..end, letters, is_joined: before != Class::Gap, is_hump });
                }
            }
            if class != Class::Mark {
                before = class;
            }
        }
    }

    /// Whether the last part is a character that is a word by itself.
    pub fn ends_unspaced(&self) -> bool {
        self.parts
            .last()
            .is_some_and(|last| self.letters[last.letters.clone()].starts_with(|c| class_of(c) == Class::Unspaced))
    }

    /// Each word, as its humps.
    pub fn words(&self) -> impl Iterator<Item = &[Part]> {
        self.parts.chunk_by(|_, next| next.is_hump)
    }

    /// What the index calls these neighbouring parts together.
    pub fn term(&self, parts: &[Part]) -> &str {
        let ends = parts.first().zip(parts.last());
        let letters = ends.map_or("", |(first, last)| &self.letters[first.letters.start..last.letters.end]);
        &letters[..letters.floor_char_boundary(TERM_BYTES)]
    }

    /// The seams before part `at`. A short hump gives more than one, since it may also be written as part of its word.
    pub fn seams(&self, at: usize) -> impl Iterator<Item = Seam> {
        let (before, after) = self.parts.split_at(at);
        let middle = after[0].letters.start;
        let first = before.iter().rev().take(SEAM_LETTERS).take_while(|part| part.is_hump).count();
        let last = after[1..].iter().take(SEAM_LETTERS).take_while(|part| part.is_hump).count();
        let left = |part: &Part| {
            let letters = &self.letters[part.letters.start..middle];
            &letters[letters.char_indices().nth_back(SEAM_LETTERS - 1).map_or(0, |(at, _)| at)..]
        };
        let right = |part: &Part| {
            let letters = &self.letters[middle..part.letters.end];
            &letters[..letters.char_indices().nth(SEAM_LETTERS).map_or(letters.len(), |(at, _)| at)]
        };
        let lefts = [left(&before[at - 1]), left(&before[at - 1 - first])];
        let rights = [right(&after[0]), right(&after[last])];
        let different = |[short, long]: [&str; 2]| 1 + usize::from(short.len() != long.len());
        let rights = rights.into_iter().take(different(rights));
        let lefts = lefts.into_iter().take(different(lefts));
        lefts.flat_map(move |left| rights.clone().map(move |right| Seam::between(left, right)))
    }

    /// Whether more letters at the end of part `at` would leave the seam before it as it is.
    pub fn fills_seam(&self, at: usize) -> bool {
        self.letters[self.parts[at].letters.clone()].chars().nth(SEAM_LETTERS - 1).is_some()
    }

    /// Each word, each hump, each pair of humps and each seam, with spaces between them.
    pub fn terms(&self) -> String {
        let mut terms = String::with_capacity(self.letters.len() + 6 * self.parts.len());
        let mut push = |term: &str| terms.extend([term, " "]);
        for word in self.words() {
            // A name such as GitHub is two humps of a longer identifier.
            word.chunks(1)
                .chain(word.windows(2))
                .chain((word.len() > 2).then_some(word))
                .for_each(|parts| push(self.term(parts)));
        }
        (1..self.parts.len()).flat_map(|at| self.seams(at)).for_each(|seam| push(seam.term()));
        terms
    }
}
