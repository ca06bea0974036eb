//! Makes text from outside safe for every JSON parser and every reader of lines.

use memchr::{memchr, memchr3, memmem};
use std::borrow::Cow;

/// Replaces invalid UTF-8 and escaped lone surrogates, which many parsers refuse, with U+FFFD, and a raw CR,
/// which would end an SSE line, with a space. Valid JSON has no raw CR inside a string.
pub fn clean(bytes: &[u8]) -> Cow<'_, str> {
    // `from_utf8_lossy` alone is several times slower on valid text.
    let mut text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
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
    if memchr3(b'\r', b'\n', SEPARATOR_LEAD, json.as_bytes()).is_none() {
        return json.into();
    }
    json.replace(['\r', '\n'], " ").replace('\u{2028}', r"\u2028").replace('\u{2029}', r"\u2029").into()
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
