//! What a person typed: what to ask the index for, and the test of each text that it offers.

use super::words::{Part, Words};
use std::ops::Range;

/// Further words are still required of the text, but not of the index.
const ASKED_WORDS: usize = 32;
/// A text is ranked and marked by this many places of each needle.
const PLACES: usize = 64;

/// What stood between spaces or in quotes. Its parts must follow each other in the text.
struct Needle {
    words: Words,
    /// Its last part may be the start of a longer one.
    may_go_on: bool,
}

pub struct Query(Vec<Needle>);

/// Where a needle is in a text.
pub struct Place {
    pub needle: usize,
    pub source: Range<usize>,
    /// It ends where a part of the text does.
    pub is_whole: bool,
}

/// One word of a query, in the syntax of FTS5. A term has no quote, so it needs no escapes.
pub struct Asked {
    pub whole: String,
    /// It also takes longer words, if the query does.
    pub start: String,
}

impl Query {
    /// Any text is a query. A quote that is never closed counts as a space.
    pub fn parse(text: &str) -> Query {
        let stretches = Vec::from_iter(text.split(['"', '“', '”', '„']));
        let mut needles = Vec::new();
        for (at, stretch) in stretches.iter().enumerate() {
            if at % 2 == 1 && at + 1 < stretches.len() {
                needles.push(Needle { words: Words::of(stretch), may_go_on: false });
                continue;
            }
            for words in stretch.split_whitespace().map(Words::of) {
                // One letter begins too many words to mean any.
                let may_go_on = words.letters.chars().nth(1).is_some() && !words.ends_unspaced();
                needles.push(Needle { words, may_go_on });
            }
        }
        needles.retain(|needle| !needle.words.parts.is_empty());
        Query(needles)
    }

    pub fn needles(&self) -> usize {
        self.0.len()
    }

    /// A text that matches has each of these.
    pub fn asked(&self) -> Vec<Asked> {
        let asked = self.0.iter().flat_map(|Needle { words, may_go_on }| {
            words.words().scan(0, move |end, word| {
                let parts = std::mem::replace(end, *end + word.len())..*end;
                let whole = expression(words, parts.clone(), false);
                Some(Asked { whole, start: expression(words, parts, *may_go_on && *end == words.parts.len()) })
            })
        });
        asked.take(ASKED_WORDS).collect()
    }

    /// The places of all needles, in the order of the text. It is `None` if one is missing.
    pub fn places(&self, text: &Words) -> Option<Vec<Place>> {
        let mut places = Vec::new();
        for (number, needle) in self.0.iter().enumerate() {
            let before = places.len();
            places.extend((0..text.parts.len()).filter_map(|first| needle.place(number, text, first)).take(PLACES));
            if places.len() == before {
                return None;
            }
        }
        places.sort_by_key(|place| place.source.start);
        Some(places)
    }
}

/// A word, and its seam with the word before. `GitHub` is also written `github`, and `parseFile` also `parse_file`.
fn expression(words: &Words, word: Range<usize>, may_go_on: bool) -> String {
    let term = |parts: Range<usize>| {
        let is_open = may_go_on && parts.end == word.end;
        let seams = (parts.start > 0 && (!is_open || words.fills_seam(parts.start))).then(|| words.seams(parts.start));
        let term = format!("\"{}\"{}", words.term(&words.parts[parts]), if is_open { "*" } else { "" });
        match Vec::from_iter(seams.into_iter().flatten())[..] {
            [seam] => format!("\"{}\" AND {term}", seam.term()),
            _ => term,
        }
    };
    if word.len() == 1 {
        return term(word.clone());
    }
    let humps = Vec::from_iter(word.clone().take(ASKED_WORDS).map(|hump| term(hump..hump + 1)));
    format!("({} OR {})", term(word.clone()), humps.join(" AND "))
}

impl Needle {
    /// The letters must be the same, and where one side has a gap, the other must at least begin a part.
    fn place(&self, number: usize, text: &Words, first: usize) -> Option<Place> {
        let (own, start) = (&self.words, text.parts[first].letters.start);
        let rest = &text.letters.as_bytes()[start..];
        if rest.first() != own.letters.as_bytes().first() || !rest.starts_with(own.letters.as_bytes()) {
            return None;
        }
        let end = start + own.letters.len();
        let covered = &text.parts[first..];
        let covered = &covered[..covered.partition_point(|part| part.letters.start < end)];
        let has_part = |parts: &[Part], at| parts.binary_search_by_key(&at, |part| part.letters.start).is_ok();
        let agree = covered.iter().all(|part| part.is_joined || has_part(&own.parts, part.letters.start - start))
            && own.parts.iter().all(|part| part.is_joined || has_part(covered, start + part.letters.start));
        let last = covered.last()?;
        let (source, is_whole) = (covered[0].source.start..last.source.end, last.letters.end == end);
        (agree && (is_whole || self.may_go_on)).then_some(Place { needle: number, source, is_whole })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::snippet::Snippet;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn matches(query: &str, text: &str) -> bool {
        Query::parse(query).places(&Words::of(text)).is_some()
    }

    #[test]
    fn gaps_and_marks_that_change_the_meaning_count() {
        assert!(!matches("therapist", "the rapist"));
        assert!(!matches("\"the rapist\"", "therapist"));
        assert!(!matches("config", "reconfigure"));
        assert!(!matches("a", "apple"));
        assert!(!matches("パス", "バス"));
        assert!(matches("パス", "ハ\u{309a}ス") && matches("パス", "ﾊﾟｽ"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn any_text_finds_itself_and_has_a_snippet(text in "(\\PC|[a-cA-C _.é\u{301}\u{ad}日本ｶﾞ]){0,300}") {
            let query = Query::parse(&text);
            let places = query.places(&Words::of(&text)).unwrap();
            let snippet = Snippet::of(&text, &places, query.needles());
            prop_assert_eq!(snippet.pieces.len() > 1, query.needles() > 0);
        }
    }
}
