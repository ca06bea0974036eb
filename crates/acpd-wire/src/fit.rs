//! Keeps a frame under 16 MiB, where several clients fail, and would fail again on every reload.

use crate::{Json, Object, TextChunk};
use serde_json::json;
use std::borrow::Cow;

/// The most JSON that one frame carries; the rest of 16 MiB is room for its envelope.
pub const MAX_PAYLOAD_BYTES: usize = 16 * 1024 * 1024 - 64 * 1024;

/// Below this depth a value is replaced whole, which bounds the passes over it.
const MAX_DEPTH: usize = 8;

/// Several updates of at most `limit` bytes if `update` is a text chunk, else one that is [shrunk](shrink).
pub fn split_or_shrink(update: &str, limit: usize) -> Vec<Cow<'_, str>> {
    let chunk = TextChunk::parse(update).filter(|chunk| chunk.before.len() + chunk.after.len() < limit / 4);
    let Some((chunk, text)) = chunk.and_then(|chunk| Some((chunk, chunk.decode()?))) else {
        return vec![shrink(update, limit)];
    };
    // An escape takes up to six bytes for one.
    let (mut pieces, mut rest) = (Vec::new(), text.as_str());
    while !rest.is_empty() {
        let (piece, more) = rest.split_at(rest.ceil_char_boundary(limit / 8));
        let quoted = Json::of(piece);
        pieces.push([chunk.before, &quoted.text()[1..quoted.text().len() - 1], chunk.after].concat().into());
        rest = more;
    }
    pieces
}

/// `json` in at most about `limit` bytes, with its largest parts replaced by stubs that say so.
pub fn shrink(json: &str, limit: usize) -> Cow<'_, str> {
    match json.len() <= limit {
        true => json.into(),
        false => shrunk(&serde_json::from_str(json).unwrap_or_default(), limit, 0).text().to_owned().into(),
    }
}

fn shrunk(value: &Json, limit: usize, depth: usize) -> Json {
    let bytes = value.text().len();
    if bytes <= limit {
        return value.clone();
    }
    let note = format!("[{bytes} bytes left out: too large to send. An export has them.]");
    let marker = json!({"acpd": {"omittedBytes": bytes}});
    let smaller = match value.text().as_bytes().first() {
        Some(b'{') if depth < MAX_DEPTH => {
            let mut fields = value.fields();
            let kind = fields.string("type").unwrap_or_default();
            if matches!(kind.as_str(), "text" | "image" | "audio" | "resource") {
                return json!({"type": "text", "text": note, "_meta": marker}).into();
            }
            let share = share(limit, fields.iter().map(|(_, field)| field));
            for (key, field) in fields.clone().iter() {
                fields.insert(key, shrunk(field, share, depth + 1));
            }
            fields.set_path(&["_meta", "acpd", "omittedBytes"], bytes);
            fields.into()
        }
        Some(b'[') if depth < MAX_DEPTH => {
            let items: Vec<Json> = value.parse().unwrap_or_default();
            let share = share(limit, items.iter());
            Json::of(&items.iter().map(|item| shrunk(item, share, depth + 1)).collect::<Vec<_>>())
        }
        _ => value.clone(),
    };
    match smaller.text().as_bytes().first() {
        _ if smaller.text().len() <= limit => smaller,
        Some(b'{') => Object::default().with("_meta", marker).into(),
        Some(b'[') => json!([]).into(),
        _ => Json::of(&note),
    }
}

/// What each large part may keep: half the limit, divided among them.
fn share<'a>(limit: usize, parts: impl Iterator<Item = &'a Json>) -> usize {
    const SMALL_BYTES: usize = 1024;
    (limit / 2 / parts.filter(|part| part.text().len() > SMALL_BYTES).count().max(1)).max(SMALL_BYTES)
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
        let pieces = split_or_shrink(&update, 4096);
        assert!(pieces.iter().all(|piece| piece.len() <= 4096));
        assert_eq!(
            pieces.iter().map(|piece| TextChunk::parse(piece).unwrap().decode().unwrap()).collect::<String>(),
            text
        );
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
