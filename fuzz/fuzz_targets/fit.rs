//! What is too large for a frame becomes JSON that fits, and text that is split loses nothing.

#![no_main]

use acpd_wire::{TextChunk, clean, flatten, shrink, split_or_shrink};
use serde_json::Value;

const LIMIT: usize = 4096;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Each `@` stands for a long text, so that a short input is over the limit.
    let json = clean(input).replacen('@', &r"é\u0001x".repeat(250), 20);
    let json = flatten(json.trim());
    let Ok(whole @ Value::Object(_)) = serde_json::from_str(&json) else { return };
    let parse = |piece: &str| {
        assert!(piece.len() <= LIMIT, "{} bytes", piece.len());
        serde_json::from_str::<Value>(piece).unwrap()
    };

    let small = parse(&shrink(&json, LIMIT));
    assert!(small.is_object());
    if json.len() <= LIMIT {
        return assert_eq!(small, whole);
    }
    assert_eq!(small["_meta"]["acpd"]["omittedBytes"], json.len());

    let mut pieces: Vec<_> = split_or_shrink(&json, LIMIT).map(|piece| parse(&piece)).collect();
    if pieces != [small] {
        assert!(TextChunk::parse(&json).is_some());
        let text: String = pieces.iter().map(|piece| piece["content"]["text"].as_str().unwrap()).collect();
        for piece in &mut pieces {
            piece["content"]["text"] = text.as_str().into();
            assert_eq!(*piece, whole);
        }
    }
});
