//! `session/update`, the one message that comes by the million.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use std::borrow::Cow;

/// A `session/update` notification of the usual form, borrowed from its line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Update<'a> {
    /// The agent's id for the session.
    pub session_id: &'a str,
    /// Valid JSON.
    pub update: &'a str,
}

impl<'a> Update<'a> {
    /// Reads the line in one pass and with no allocation. `None` for any other message, and for an update that
    /// nests too deeply or has further fields or escapes in its envelope: [`Message::parse`](crate::Message::parse)
    /// reads those.
    pub fn parse(line: &'a str) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Envelope<'a> {
            jsonrpc: &'a str,
            method: &'a str,
            params: Params<'a>,
        }
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        struct Params<'a> {
            session_id: &'a str,
            update: &'a RawValue,
        }
        let Envelope { jsonrpc, method, params } = serde_json::from_str(line.starts_with('{').then_some(line)?).ok()?;
        let update = Update { session_id: params.session_id, update: params.update.get() };
        (jsonrpc == "2.0" && method == crate::method::UPDATE && !crate::structure::is_too_deep(line)).then_some(update)
    }
}

/// Parses a run of lines as [`Update::parse`] does. The chunks of a streamed message differ only in their text, so
/// once two have come in a row, a line that has the same bytes around its text needs only that text checked.
#[derive(Default)]
pub struct UpdateParser<'a> {
    shape: Option<Shape<'a>>,
    after_a_chunk: bool,
}

/// A line, cut around the text of its chunk.
struct Shape<'a> {
    before: &'a str,
    after: &'a str,
    session_id: &'a str,
    /// How much of the line lies before the update, and after it.
    margins: (usize, usize),
}

impl<'a> UpdateParser<'a> {
    /// Reads the next line of the run.
    pub fn parse(&mut self, line: &'a str) -> Option<Update<'a>> {
        if let Some(Shape { before, after, session_id, margins }) = &self.shape
            && line.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).is_some_and(is_one_string)
        {
            return Some(Update { session_id, update: &line[margins.0..line.len() - margins.1] });
        }
        let update = Update::parse(line);
        let chunk = update.filter(|update| update_kind(update.update).ends_with("_chunk"));
        if let Some(chunk) = chunk.filter(|_| self.after_a_chunk) {
            self.shape = Shape::of(line, chunk);
        }
        self.after_a_chunk = chunk.is_some() && !self.after_a_chunk;
        update
    }
}

impl<'a> Shape<'a> {
    fn of(line: &'a str, Update { session_id, update }: Update<'a>) -> Option<Self> {
        let chunk = TextChunk::parse(update)?;
        let start = update.as_ptr().addr() - line.as_ptr().addr();
        // The quotes stay with the text.
        let text_start = start + chunk.before.len() - 1;
        let (before, after) = (&line[..text_start], &line[text_start + chunk.text.len() + 2..]);
        Some(Shape { before, after, session_id, margins: (start, line.len() - start - update.len()) })
    }
}

fn is_one_string(json: &str) -> bool {
    json.starts_with('"') && (is_simple_string(json.as_bytes()) || serde_json::from_str::<IgnoredAny>(json).is_ok())
}

/// Whether it is a string whose only escapes are the commonest. Each byte is judged by the one before it, with no
/// branch, so the compiler takes many at a time. That is several times as fast as the parser on a long text.
fn is_simple_string(json: &[u8]) -> bool {
    let [b'"', inside @ .., b'"'] = json else { return false };
    let is_odd = |(&before, &byte): (&u8, &u8)| {
        let is_escape = (byte == b'n') | (byte == b't') | (byte == b'r') | (byte == b'"');
        (before == b'\\') & !is_escape | (before != b'\\') & (byte == b'"') | (byte < b' ')
    };
    json.iter().zip(inside).fold(0, |odd, pair| odd | u8::from(is_odd(pair))) == 0 && !inside.ends_with(b"\\")
}

/// The `sessionUpdate` field of an update; empty if it has none.
pub fn update_kind(update: &str) -> Cow<'_, str> {
    #[derive(Deserialize)]
    struct Tagged<'a> {
        #[serde(borrow, rename = "sessionUpdate")]
        kind: Cow<'a, str>,
    }
    // Agents write the tag first, which spares a second pass over the content.
    let leading = update.strip_prefix(r#"{"sessionUpdate":""#).and_then(|rest| {
        let end = memchr::memchr2(b'"', b'\\', rest.as_bytes())?;
        rest[end..].starts_with('"').then(|| rest[..end].into())
    });
    leading.unwrap_or_else(|| serde_json::from_str::<Tagged>(update).map(|tagged| tagged.kind).unwrap_or_default())
}

/// An update that carries a piece of text, cut around that text. Two chunks that agree on `before` and `after`
/// differ in nothing else, known or unknown, and so may be merged.
#[derive(Clone, Copy, Debug)]
pub struct TextChunk<'a> {
    /// The update up to its text, with the opening quote.
    pub before: &'a str,
    /// Still escaped, and without its quotes.
    pub text: &'a str,
    /// The rest, from the closing quote.
    pub after: &'a str,
}

impl<'a> TextChunk<'a> {
    /// `None` unless `update` is a chunk whose content is text.
    pub fn parse(update: &'a str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Chunk<'a> {
            #[serde(rename = "sessionUpdate")]
            kind: &'a str,
            content: Content<'a>,
        }
        #[derive(Deserialize)]
        struct Content<'a> {
            #[serde(rename = "type")]
            kind: &'a str,
            text: &'a RawValue,
        }
        let Chunk { kind, content } = serde_json::from_str(update).ok()?;
        let text = content.text.get().strip_prefix('"')?.strip_suffix('"')?;
        let start = text.as_ptr().addr() - update.as_ptr().addr();
        let chunk = TextChunk { before: &update[..start], text, after: &update[start + text.len()..] };
        (kind.ends_with("_chunk") && content.kind == "text").then_some(chunk)
    }

    /// The text without its escapes.
    pub fn decode(&self) -> Option<String> {
        crate::text::unescape(self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn a_run_parses_as_its_lines_do_whatever_their_text_holds(
            texts in prop::collection::vec(prop_oneof![
                3 => "[a-c é]{0,5}",
                1 => r#"([a"\\nu0:,{}\t]|","x":"|"\},"sessionUpdate":"plan","y":\{"z":"){0,6}"#,
            ], 1..20),
        ) {
            let line = |text| format!(
                r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"update":{{"sessionUpdate":"agent_message_chunk","content":{{"type":"text","text":"{text}"}}}},"sessionId":"s"}}}}"#
            );
            let (lines, mut parser) = (texts.iter().map(line).collect::<Vec<_>>(), UpdateParser::default());
            for line in &lines {
                prop_assert_eq!(parser.parse(line), Update::parse(line));
            }
        }
    }

    #[test]
    fn no_short_text_passes_for_a_string_unless_the_parser_takes_it() {
        let letters = [b'"', b'\\', b'n', b'u', b'\n'];
        for length in 0..=6 {
            for number in 0..letters.len().pow(length) {
                let inside = (0..length).map(|place| letters[number / letters.len().pow(place) % letters.len()]);
                let json = Vec::from_iter([b'"'].into_iter().chain(inside).chain([b'"']));
                assert!(!is_simple_string(&json) || serde_json::from_slice::<String>(&json).is_ok(), "{json:?}");
            }
        }
        assert!(is_simple_string(br#""say \"a\"\n""#));
    }

    #[test]
    fn the_kind_is_found_however_it_is_written() {
        for update in
            [r#"{"sessionUpdate":"plan"}"#, r#"{"a":1, "sessionUpdate": "plan"}"#, r#"{"sessionUpdate":"pl\u0061n"}"#]
        {
            assert_eq!(update_kind(update), "plan");
        }
        assert_eq!(update_kind("7"), "");
    }

    #[test]
    fn an_update_with_further_fields_is_left_to_the_general_parser() {
        let line = |more| {
            format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"s","update":{{}}{more}}}}}"#)
        };
        assert_eq!(Update::parse(&line("")).unwrap().session_id, "s");
        assert!(Update::parse(&line(r#","_meta":{}"#)).is_none());
    }
}
