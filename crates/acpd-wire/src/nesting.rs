//! The limit on how deeply JSON nests. Many parsers recurse, and one value that they cannot read would fail every load
//! of its session.

use crate::Json;
use std::borrow::Cow;
use std::ops::Range;

/// Leaves room for any envelope under the 128 levels that serde_json, and so the official Rust SDK, accepts.
pub const MAX_DEPTH: usize = 100;

/// Some JSON nests more than [`MAX_DEPTH`] levels.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("JSON may nest {MAX_DEPTH} levels deep, and this nests deeper")]
pub struct TooDeep;

/// For JSON from a client, which can be refused.
pub fn check_depth(json: &str) -> Result<(), TooDeep> {
    deep_values(json).next().map_or(Ok(()), |_| Err(TooDeep))
}

/// For JSON from an agent, which must be kept: each value below [`MAX_DEPTH`] becomes a string that holds its text.
///
/// ```
/// let deep = format!("{}7{}", "[".repeat(102), "]".repeat(102));
/// assert!(acpd_wire::flatten(&deep).contains(r#"["[[7]]"]"#));
/// ```
pub fn flatten(json: &str) -> Cow<'_, str> {
    let (mut flat, mut copied) = (String::new(), 0);
    for value in deep_values(json) {
        flat.extend([&json[copied..value.start], Json::of(&json[value.clone()]).text()]);
        copied = value.end;
    }
    if copied == 0 { json.into() } else { (flat + &json[copied..]).into() }
}

/// The arrays and objects at the first level past the limit.
fn deep_values(json: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = json.as_bytes();
    // Nearly all JSON has too few brackets to be worth reading.
    let suspect = memchr::memchr2_iter(b'{', b'[', bytes).nth(MAX_DEPTH).is_some();
    let (mut at, mut depth, mut start) = (if suspect { 0 } else { bytes.len() }, 0usize, 0);
    std::iter::from_fn(move || {
        while let Some(byte) = bytes.get(at) {
            at += 1;
            match byte {
                b'"' => at = end_of_string(bytes, at),
                b'{' | b'[' => {
                    depth += 1;
                    if depth == MAX_DEPTH + 1 {
                        start = at - 1;
                    }
                }
                b'}' | b']' => {
                    depth = depth.saturating_sub(1);
                    if depth == MAX_DEPTH {
                        return Some(start..at);
                    }
                }
                _ => {}
            }
        }
        (std::mem::take(&mut depth) > MAX_DEPTH).then_some(start..bytes.len())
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
    use serde_json::Value;

    fn nested(levels: usize, inner: &str) -> String {
        format!("{}{inner}{}", r#"{"a":"#.repeat(levels), "}".repeat(levels))
    }

    #[test]
    fn the_limit_counts_levels_and_not_brackets() {
        let brackets_in_text = Json::of(&r#"[{\"["#.repeat(200)).to_string();
        for (json, verdict) in [
            (nested(MAX_DEPTH, "1"), Ok(())),
            (nested(MAX_DEPTH, "[]"), Err(TooDeep)),
            (nested(MAX_DEPTH, &brackets_in_text), Ok(())),
            (format!("[{}]", vec!["[]"; 500].join(",")), Ok(())),
            ("[".repeat(MAX_DEPTH + 1), Err(TooDeep)),
        ] {
            assert_eq!(check_depth(&json), verdict, "{json}");
            assert_eq!(flatten(&json) == json, verdict.is_ok());
        }
    }

    #[test]
    fn flattening_loses_nothing() {
        let below = nested(100_000, r#""\"}é""#);
        let flat = flatten(&nested(MAX_DEPTH - 1, &format!("[{below},1,{below}]"))).into_owned();
        let value: Value = serde_json::from_str(&flat).unwrap();
        assert_eq!(value.pointer(&"/a".repeat(MAX_DEPTH - 1)), Some(&serde_json::json!([below, 1, below])));
    }
}
