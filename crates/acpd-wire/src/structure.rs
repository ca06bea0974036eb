//! Limits on the structure of JSON. Many parsers recurse, and one value that they cannot read would fail every load of
//! its session.

use std::borrow::Cow;
use std::ops::Range;

/// Leaves room for any envelope under the 128 levels that serde_json, and so the official Rust SDK, accepts.
pub const MAX_DEPTH: usize = 100;

/// A parsed value takes about a hundred bytes, however short its text.
pub const MAX_VALUES: usize = 100_000;

/// Why a client's JSON is refused.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum OverLimit {
    /// See [`MAX_DEPTH`].
    #[error("JSON may nest {MAX_DEPTH} levels deep, and this nests deeper")]
    Depth,
    /// See [`MAX_VALUES`].
    #[error("JSON may hold {MAX_VALUES} values, and this holds more")]
    Values,
}

/// For JSON from a client, which can be refused.
pub fn check_limits(json: &str) -> Result<(), OverLimit> {
    if is_too_deep(json) {
        Err(OverLimit::Depth)
    } else if json.len() >= MAX_VALUES && count_values(json) > MAX_VALUES {
        Err(OverLimit::Values)
    } else {
        Ok(())
    }
}

/// It stops at one more than [`MAX_VALUES`].
pub(crate) fn count_values(json: &str) -> usize {
    // Each value inside another follows one of these.
    structure(json.as_bytes()).filter(|(_, byte)| matches!(byte, b',' | b'{' | b'[')).take(MAX_VALUES + 1).count()
}

pub(crate) fn is_too_deep(json: &str) -> bool {
    deep_values(json).next().is_some()
}

/// For JSON from an agent, which must be kept: each value below [`MAX_DEPTH`] becomes a string that holds its text.
///
/// ```
/// let deep = format!("{}7{}", "[".repeat(102), "]".repeat(102));
/// assert!(acpd_wire::flatten(&deep).contains(r#"["[[7]]"]"#));
/// ```
pub fn flatten(json: &str) -> Cow<'_, str> {
    let (mut flat, mut copied) = (Vec::new(), 0);
    for value in deep_values(json) {
        flat.extend_from_slice(&json.as_bytes()[copied..value.start]);
        // Neither a string nor a `Vec` can fail.
        let _ = serde_json::to_writer(&mut flat, &json[value.clone()]);
        copied = value.end;
    }
    if copied == 0 {
        return json.into();
    }
    flat.extend_from_slice(&json.as_bytes()[copied..]);
    String::from_utf8(flat).unwrap_or_default().into()
}

/// The values in what lies between the brackets of a valid array. For an object, its keys and values by turns.
pub(crate) fn items(inside: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (inside.as_bytes(), 0);
    let is_gap = |byte: u8| matches!(byte, b',' | b':' | b' ' | b'\t' | b'\r' | b'\n');
    std::iter::from_fn(move || {
        while is_gap(*bytes.get(at)?) {
            at += 1;
        }
        let (start, mut depth) = (at, 0usize);
        while at < bytes.len() && (depth > 0 || !is_gap(bytes[at])) {
            match bytes[at] {
                b'"' => at = end_of_string(bytes, at + 1) - 1,
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            at += 1;
        }
        inside.get(start..at)
    })
}

/// The keys, with their quotes, and the values in what lies between the braces of a valid object.
pub fn members(inside: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut items = items(inside);
    std::iter::from_fn(move || Some((items.next()?, items.next()?)))
}

/// A key without its quotes and escapes.
pub(crate) fn key_text(quoted: &str) -> Cow<'_, str> {
    match quoted.contains('\\') {
        true => serde_json::from_str::<String>(quoted).unwrap_or_default().into(),
        false => quoted.trim_matches('"').into(),
    }
}

/// The arrays and objects at the first level past the limit.
fn deep_values(json: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = json.as_bytes();
    // Nearly all JSON has too few brackets to be worth reading.
    let suspect = memchr::memchr2_iter(b'{', b'[', bytes).nth(MAX_DEPTH).is_some();
    let (mut structure, mut depth, mut start) = (structure(if suspect { bytes } else { &[] }), 0usize, 0);
    std::iter::from_fn(move || {
        for (at, byte) in &mut structure {
            match byte {
                b'{' | b'[' => {
                    depth += 1;
                    if depth == MAX_DEPTH + 1 {
                        start = at;
                    }
                }
                b'}' | b']' => {
                    depth = depth.saturating_sub(1);
                    if depth == MAX_DEPTH {
                        return Some(start..at + 1);
                    }
                }
                _ => {}
            }
        }
        (std::mem::take(&mut depth) > MAX_DEPTH).then_some(start..bytes.len())
    })
}

/// Each byte with its offset, leaving out all of a string but its first quote.
fn structure(bytes: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (at, byte) = (next, *bytes.get(next)?);
        next = if byte == b'"' { end_of_string(bytes, at + 1) } else { at + 1 };
        Some((at, byte))
    })
}

fn end_of_string(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found + 1;
        if bytes[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    bytes.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Json;
    use serde_json::Value;

    fn nested(levels: usize, inner: &str) -> String {
        format!("{}{inner}{}", r#"{"a":"#.repeat(levels), "}".repeat(levels))
    }

    #[test]
    fn the_limit_counts_levels_and_not_brackets() {
        let brackets_in_text = Json::of(&r#"[{\"["#.repeat(200)).to_string();
        for (json, verdict) in [
            (nested(MAX_DEPTH, "1"), Ok(())),
            (nested(MAX_DEPTH, "[]"), Err(OverLimit::Depth)),
            (nested(MAX_DEPTH, &brackets_in_text), Ok(())),
            (format!("[{}]", vec!["[]"; 500].join(",")), Ok(())),
            ("[".repeat(MAX_DEPTH + 1), Err(OverLimit::Depth)),
        ] {
            assert_eq!(check_limits(&json), verdict, "{json}");
            assert_eq!(flatten(&json) == json, verdict.is_ok());
        }
    }

    #[test]
    fn values_are_counted_and_commas_in_text_are_not() {
        let list = |values| format!("[{}]", vec![r#"",""#; values].join(","));
        assert_eq!(check_limits(&list(MAX_VALUES)), Ok(()));
        assert_eq!(check_limits(&list(MAX_VALUES + 1)), Err(OverLimit::Values));
        let chains = format!("[{}]", vec![nested(50, "1"); MAX_VALUES / 50].join(","));
        assert_eq!(check_limits(&chains), Err(OverLimit::Values));
    }

    #[test]
    fn flattening_loses_nothing() {
        let below = nested(100_000, r#""\"}é""#);
        let flat = flatten(&nested(MAX_DEPTH - 1, &format!("[{below},1,{below}]"))).into_owned();
        let value: Value = serde_json::from_str(&flat).unwrap();
        assert_eq!(value.pointer(&"/a".repeat(MAX_DEPTH - 1)), Some(&serde_json::json!([below, 1, below])));
    }
}
