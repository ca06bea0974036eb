//! Makes text from outside safe for every JSON parser and every reader of lines.

use crate::aside;
use memchr::{memchr, memmem};
use std::borrow::Cow;

/// A message for people is cut here.
const MESSAGE_BYTES: usize = 1024 * 1024;
/// How much of a long string is unescaped at a time.
const UNESCAPED_BYTES: usize = 64 * 1024;

/// Replaces invalid UTF-8 and escaped lone surrogates, which many parsers refuse, with U+FFFD, and a raw CR,
/// which would end an SSE line, with a space. Valid JSON has no raw CR inside a string.
pub fn clean(bytes: &[u8]) -> Cow<'_, str> {
    // `from_utf8_lossy` alone is several times slower on valid text.
    mended(str::from_utf8(bytes).map_or_else(|_| lossy(bytes), Cow::Borrowed))
}

/// Like [`clean`], with no copy of bytes that need no change.
pub fn clean_owned(bytes: Vec<u8>) -> String {
    let text = String::from_utf8(bytes).unwrap_or_else(|error| lossy(error.as_bytes()).into_owned());
    mended(text.into()).into_owned()
}

/// Like [`clean`], for text that is UTF-8.
pub fn mend(text: &str) -> Cow<'_, str> {
    mended(text.into())
}

/// U+FFFD takes three bytes, so in a long text one stands for a whole run of invalid ones.
fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    if bytes.len() < aside::LONG_BYTES {
        return String::from_utf8_lossy(bytes);
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        if !chunk.invalid().is_empty() && !text.ends_with(char::REPLACEMENT_CHARACTER) {
            text.push(char::REPLACEMENT_CHARACTER);
        }
    }
    text.into()
}

fn mended(mut text: Cow<'_, str>) -> Cow<'_, str> {
    for at in lone_surrogates(text.as_bytes()) {
        text.to_mut().replace_range(at..at + 6, r"\ufffd");
    }
    if memchr(b'\r', text.as_bytes()).is_some() {
        text = text.replace('\r', " ").into();
    }
    text
}

/// Each line of `bytes`, [cleaned](clean) and trimmed, with the offset of its end.
pub fn clean_lines(bytes: &[u8]) -> Vec<(usize, Cow<'_, str>)> {
    // Nearly always there is nothing to mend, and one look at the whole shows that.
    let whole = match clean(bytes) {
        Cow::Borrowed(text) => Some(text),
        Cow::Owned(_) => None,
    };
    let mut end = 0;
    let lines = crate::LineBuffer::split(bytes).map(|line| {
        end += line.len();
        (end, whole.map_or_else(|| clean(line.trim_ascii()), |text| text[end - line.len()..end].trim_ascii().into()))
    });
    lines.collect()
}

fn lone_surrogates(text: &[u8]) -> Vec<usize> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut lone, mut paired) = (Vec::new(), None);
    if memchr(b'\\', text).is_none() {
        return lone;
    }
    for at in memmem::find_iter(text, br"\u") {
        let escaped = text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        match unit(at) {
            _ if escaped || paired == Some(at) => {}
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => paired = Some(at + 6),
            Some(0xD800..=0xDFFF) => lone.push(at),
            _ => {}
        }
    }
    lone
}

/// The same JSON with no raw CR, LF, U+2028 or U+2029: one line by any reader's idea of a line.
pub fn one_line(json: &str) -> Cow<'_, str> {
    const SEPARATOR_LEAD: u8 = 0xE2;
    aside::run(json.len(), || {
        let (mut line, mut copied) = (String::new(), 0);
        for at in memchr::memchr3_iter(b'\r', b'\n', SEPARATOR_LEAD, json.as_bytes()) {
            let (bytes, replacement) = match json.as_bytes()[at..] {
                [b'\r' | b'\n', ..] => (1, " "),
                [_, 0x80, 0xA8, ..] => (3, r"\u2028"),
                [_, 0x80, 0xA9, ..] => (3, r"\u2029"),
                _ => continue,
            };
            line.reserve(json.len() - copied);
            line.extend([&json[copied..at], replacement]);
            copied = at + bytes;
        }
        if copied == 0 { json.into() } else { (line + &json[copied..]).into() }
    })
}

/// The start of a message for people that is absurdly long, since such a text is copied into many places.
pub(crate) fn cut_message(mut message: String) -> String {
    if message.len() > MESSAGE_BYTES {
        message.truncate(message.floor_char_boundary(MESSAGE_BYTES - '…'.len_utf8()));
        message.push('…');
        message.shrink_to_fit();
    }
    message
}

/// Cuts the inside of a JSON string into pieces of about `bytes`, each of which is the inside of a string too.
pub(crate) fn string_pieces(mut escaped: &str, bytes: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (text, mut end) = (escaped.as_bytes(), 0);
        let goal = bytes.max(1).min(text.len());
        while end < goal {
            end += memchr(b'\\', &text[end..goal]).unwrap_or(goal - end);
            end += match text[end..] {
                _ if end == goal => 0,
                // The two halves of a surrogate pair stay together.
                [_, b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', _, _, b'\\', b'u', ..] => 12,
                [_, b'u', ..] => 6,
                _ => 2,
            };
        }
        let (piece, rest) = escaped.split_at(escaped.ceil_char_boundary(end.min(text.len())));
        escaped = rest;
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

/// The text that the inside of a JSON string stands for. A parser would hold a long one twice.
pub(crate) fn unescape(escaped: &str) -> Option<String> {
    aside::run(escaped.len(), || {
        let mut text = String::with_capacity(escaped.len());
        for piece in string_pieces(escaped, UNESCAPED_BYTES) {
            match memchr(b'\\', piece.as_bytes()) {
                None => text.push_str(piece),
                Some(_) => text.push_str(&serde_json::from_str::<String>(&format!("\"{piece}\"")).ok()?),
            }
        }
        Some(text)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        for (text, cleaned) in [
            (r#""\ud83d""#, r#""\ufffd""#),
            (r#""\uDE00\ud83d\ude00\ud83d""#, r#""\ufffd\ud83d\ude00\ufffd""#),
            (r#""\\ud83d \\\ud83d""#, r#""\\ud83d \\\ufffd""#),
            (r#""\u00e9\ué""#, r#""\u00e9\ué""#),
        ] {
            assert_eq!(clean(text.as_bytes()), cleaned);
        }
        assert_eq!(clean(b"{\r\"a\xff\":1}"), "{ \"a\u{fffd}\":1}");
    }

    #[test]
    fn one_line_keeps_the_value() {
        let json = "{\r\n\"a\": \"x\u{2028}y\u{2029}—\"\n}";
        let line = one_line(json);
        assert!(!line.contains(['\r', '\n', '\u{2028}', '\u{2029}']));
        let value = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(value(&line), value(json));
    }
}
