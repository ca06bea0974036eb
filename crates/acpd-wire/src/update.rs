//! `session/update`, the one message that comes by the million.

use serde::Deserialize;
use serde_json::value::RawValue;
use std::borrow::Cow;

/// A `session/update` notification of the usual form, borrowed from its line.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Update<'a> {
    pub session_id: &'a str,
    #[serde(borrow)]
    pub update: &'a RawValue,
}

impl<'a> Update<'a> {
    /// Reads the line in one pass and with no allocation. `None` for any other message, and for an update with
    /// further fields or escapes in its envelope: [`Message::parse`](crate::Message::parse) reads those.
    pub fn parse(line: &'a str) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Envelope<'a> {
            jsonrpc: &'a str,
            method: &'a str,
            params: Update<'a>,
        }
        let envelope: Envelope = serde_json::from_str(line.starts_with('{').then_some(line)?).ok()?;
        (envelope.jsonrpc == "2.0" && envelope.method == crate::method::UPDATE).then_some(envelope.params)
    }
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
    pub before: &'a str,
    /// Still escaped, and without its quotes.
    pub text: &'a str,
    pub after: &'a str,
}

impl<'a> TextChunk<'a> {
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
        serde_json::from_str(&format!("\"{}\"", self.text)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
