//! The parsers of messages agree with `serde_json`, the fast ones with the general one, and what they read can be
//! written and read again.

#![no_main]

use acpd_wire::{
    MAX_DEPTH, Message, OverLimit, TextChunk, Update, UpdateParser, check_limits, clean, flatten, one_line, update_kind,
};
use serde_json::Value;
use serde_json::value::RawValue;

fn value(json: &str) -> Option<Value> {
    serde_json::from_str(json).ok()
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn check_text(bytes: &[u8], line: &str) {
    assert_eq!(clean(line.as_bytes()), line);
    if let Ok(sound) = serde_json::from_slice::<Value>(bytes) {
        assert_eq!(value(line), Some(sound));
    }
    if !is_json(line) {
        return;
    }
    let (single, flat) = (one_line(line), flatten(line));
    assert!(!single.contains(['\r', '\n', '\u{2028}', '\u{2029}']));
    assert_eq!(value(&single), value(line));
    assert_ne!(check_limits(&flat), Err(OverLimit::Depth));
    assert_eq!(flat == line, check_limits(line) != Err(OverLimit::Depth));
    // A strict parser reads it, unless a number is too large for it.
    match serde_json::from_str(&flat) {
        Ok(strict) => assert!(depth(&strict) <= MAX_DEPTH),
        Err(error) => assert!(error.to_string().contains("number out of range"), "{error}"),
    }
}

fn check_message(line: &str) {
    let Ok(message) = Message::parse(line) else { return };
    assert!(is_json(line));
    assert_eq!(Message::parse(&message.to_string()).unwrap(), message);
    let Some((read, written)) = value(line).zip(value(&message.to_string())) else { return };
    let answer = if read["error"].is_null() { "result" } else { "id" };
    let kept: &[_] = if matches!(message, Message::Response { .. }) { &[answer] } else { &["method", "params"] };
    for key in kept.iter().chain(&["id", "jsonrpc"]) {
        assert_eq!(read[key], written[key], "{key}");
    }
}

fn check_update(line: &str, Update { session_id, update }: Update) {
    let Ok(Message::Notification { method, params }) = Message::parse(line) else { panic!("no notification") };
    let params = params.fields();
    assert_eq!((method.as_str(), params.get("sessionId")), ("session/update", Some(session_id)));
    assert_eq!(params.raw("update").map_or("null", |update| update.text()), update);
    let Some(mut parsed) = value(update) else { return };
    // What a repeated key means is open, so only an update that `serde_json` would write the same way is compared.
    if serde_json::to_string(&parsed).unwrap() == update {
        assert_eq!(update_kind(update), parsed["sessionUpdate"].as_str().unwrap_or_default());
    }
    if let Some(chunk) = TextChunk::parse(update) {
        assert_eq!([chunk.before, chunk.text, chunk.after].concat(), update);
        let text = parsed.pointer_mut("/content/text").expect("a chunk has a text");
        assert_eq!(chunk.decode().as_deref(), text.as_str());
        *text = "other".into();
        assert_eq!(value(&[chunk.before, "other", chunk.after].concat()), Some(parsed));
    }
}

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let lines: Vec<_> = stream.split(|&byte| byte == b'\n').map(|bytes| (bytes, clean(bytes))).collect();
    let mut run = UpdateParser::default();
    for (bytes, line) in &lines {
        check_text(bytes, line);
        check_message(line);
        let update = Update::parse(line);
        assert_eq!(run.parse(line), update);
        update.inspect(|&update| check_update(line, update));
    }
});
