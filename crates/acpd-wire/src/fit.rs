//! Keeps a frame under 16 MiB, where several clients fail, and would fail again on every reload.

use crate::structure::{items, key_text, members};
use crate::text::string_pieces;
use crate::{Json, Object, TextChunk, aside};
use serde_json::json;
use std::borrow::Cow;

/// The most JSON that one frame carries; the rest of 16 MiB is room for its envelope.
pub const MAX_PAYLOAD_BYTES: usize = 16 * 1024 * 1024 - 64 * 1024;

/// Below this depth a value is replaced whole, which bounds the passes over it.
const MAX_DEPTH: usize = 8;

/// A part of this size is kept whole or not at all.
const SMALL_BYTES: usize = 1024;
/// An object with too many small fields keeps these, which say what it is.
const NAMING_KEYS: [&str; 12] = [
    "jsonrpc",
    "id",
    "method",
    "sessionId",
    "sessionUpdate",
    "requestId",
    "promptId",
    "toolCallId",
    "title",
    "status",
    "options",
    "stopReason",
];

/// Several updates of at most `limit` bytes if `update` is a text chunk, else one that is [shrunk](shrink).
pub fn split_or_shrink(update: &str, limit: usize) -> impl Iterator<Item = Cow<'_, str>> {
    let chunk = TextChunk::parse(update).filter(|chunk| chunk.before.len() + chunk.after.len() < limit / 4);
    let chunk = chunk.filter(|_| update.len() > limit);
    let pieces = chunk.into_iter().flat_map(move |chunk| {
        string_pieces(chunk.text, limit / 8).map(move |piece| [chunk.before, piece, chunk.after].concat().into())
    });
    pieces.chain(chunk.is_none().then(|| shrink(update, limit)))
}

/// `json` in at most about `limit` bytes, with its largest parts replaced by stubs that say so.
pub fn shrink(json: &str, limit: usize) -> Cow<'_, str> {
    match json.len() <= limit {
        true => json.into(),
        false => aside::run(json.len(), || shrunk(json.trim(), limit, 0)),
    }
}

/// Does the same for a value. Its parts must be put together for that, so one value at a time is shrunk.
pub fn shrink_json(json: Json, limit: usize) -> Json {
    static TURN: aside::Mutex<()> = aside::Mutex::new(());
    if json.size() <= limit {
        return json;
    }
    let _turn = TURN.lock();
    aside::run(json.size(), move || serde_json::from_str(&shrink(json.text(), limit)).unwrap_or_default())
}

/// It walks the text and parses none of it, so that its cost does not depend on how many values there are.
fn shrunk(value: &str, limit: usize, depth: usize) -> Cow<'_, str> {
    let bytes = value.len();
    if bytes <= limit {
        return value.into();
    }
    let note = format!("[{bytes} bytes left out: too large to send. An export has them.]");
    let marker = json!({"acpd": {"omittedBytes": bytes}});
    let inside = value.get(1..bytes - 1).unwrap_or_default();
    let (smaller, stub) = match value.as_bytes()[0] {
        b'{' if is_content_block(inside) => (None, json!({"type": "text", "text": note, "_meta": marker})),
        b'{' => ((depth < MAX_DEPTH).then(|| shrunk_object(inside, limit, depth)), json!({"_meta": marker})),
        b'[' => ((depth < MAX_DEPTH).then(|| shrunk_list(inside, limit, depth)).flatten(), json!([])),
        _ => (None, note.into()),
    };
    smaller.filter(|smaller| smaller.len() <= limit).unwrap_or_else(|| stub.to_string()).into()
}

fn is_content_block(inside: &str) -> bool {
    let kind = members(inside).filter(|(key, _)| key_text(key) == "type").last();
    kind.is_some_and(|(_, kind)| matches!(kind.trim_matches('"'), "text" | "image" | "audio" | "resource"))
}

fn shrunk_object(inside: &str, limit: usize, depth: usize) -> String {
    let all = share(limit, members(inside).map(|(key, value)| (key.len() + 1, value)));
    let kept = members(inside).filter(|(key, _)| all.is_some() || NAMING_KEYS.contains(&&*key_text(key)));
    let mut fields = Object::default();
    match all {
        Some(share) => {
            let mut text = String::new();
            kept.for_each(|(key, value)| text.extend([",", key, ":", &shrunk(value, share, depth + 1)]));
            fields = Object::parse(&format!("{{{}}}", text.trim_start_matches(',')));
        }
        None => {
            // Only the last of a repeated key counts.
            let mut last = indexmap::IndexMap::new();
            kept.for_each(|(key, value)| _ = last.insert(key_text(key), value));
            for (key, value) in last {
                let value = shrunk(value, limit / 2 / NAMING_KEYS.len(), depth + 1);
                fields.insert(&key, serde_json::from_str(&value).unwrap_or_default());
            }
        }
    }
    fields.set_path(&["_meta", "acpd", "omittedBytes"], inside.len() + 2);
    fields.to_string()
}

fn shrunk_list(inside: &str, limit: usize, depth: usize) -> Option<String> {
    let (share, mut text) = (share(limit, items(inside).map(|item| (0, item)))?, String::from("["));
    for item in items(inside) {
        text.extend([if text.len() > 1 { "," } else { "" }, &shrunk(item, share, depth + 1)]);
    }
    Some(text + "]")
}

/// What each large part may keep: half the limit, divided among them. Each part comes with the bytes of its key. It
/// is `None` if the small parts and the stubs alone are too much.
fn share<'a>(limit: usize, parts: impl Iterator<Item = (usize, &'a str)>) -> Option<usize> {
    const STUB_BYTES: usize = 64;
    let (mut least, mut large) = (0, 0);
    for (key_bytes, part) in parts {
        large += usize::from(part.len() > SMALL_BYTES);
        least += key_bytes + 1 + if part.len() > SMALL_BYTES { STUB_BYTES } else { part.len() };
        if least > limit {
            return None;
        }
    }
    Some((limit / 2 / large.max(1)).max(SMALL_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::Value;

    #[test]
    fn long_text_is_split_and_nothing_is_lost() {
        let text = "a\"é\n\u{1}😀".repeat(5000);
        let update =
            json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}).to_string();
        let pieces = Vec::from_iter(split_or_shrink(&update, 4096));
        assert!(pieces.iter().all(|piece| piece.len() <= 4096));
        assert_eq!(
            pieces.iter().map(|piece| TextChunk::parse(piece).unwrap().decode().unwrap()).collect::<String>(),
            text
        );
    }

    #[test]
    fn no_piece_ends_inside_an_escape_or_a_surrogate_pair() {
        let text = r"\\u\ud83d\ude00é\n\u0001x".repeat(500);
        let update =
            format!(r#"{{"sessionUpdate":"agent_message_chunk","content":{{"type":"text","text":"{text}"}}}}"#);
        for limit in (400..600).step_by(8) {
            let texts =
                split_or_shrink(&update, limit).map(|piece| TextChunk::parse(&piece).unwrap().decode().unwrap());
            assert_eq!(String::from_iter(texts), "\\u😀é\n\u{1}x".repeat(500));
        }
    }

    #[test]
    fn an_object_of_too_many_small_fields_keeps_those_that_name_it() {
        let filler = String::from_iter((0..9000).map(|n| format!(r#""{n}":0,"#)));
        let update = format!(r#"{{{filler}"sessionUpdate":"tool_call","toolCallId":"t"}}"#);
        let marker = json!({"acpd": {"omittedBytes": update.len()}});
        let small: Value = serde_json::from_str(&shrink(&update, 50_000)).unwrap();
        assert_eq!(small, json!({"sessionUpdate": "tool_call", "toolCallId": "t", "_meta": marker}));
    }

    #[test]
    fn other_content_becomes_a_marked_stub_and_the_rest_stays() {
        let image = json!({"type": "content", "content": {"type": "image", "data": "A".repeat(100_000)}});
        let update = json!({"sessionUpdate": "tool_call", "toolCallId": "t", "content": [image]}).to_string();
        let small: Value = serde_json::from_str(&shrink(&update, 50_000)).unwrap();
        assert_eq!(small["toolCallId"], "t");
        assert!(small["content"][0]["content"]["text"].as_str().unwrap().contains("left out"));
        assert_eq!(small["_meta"]["acpd"]["omittedBytes"], update.len());
    }
}
