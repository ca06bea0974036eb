//! The search of what was said: what it finds, for whom, and how its index is kept.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod command;
mod finding;
mod forgetting;
mod hosts;
mod indexing;
mod people;

use acpd_testkit::{Acp, Endpoint, Transport, eventually};
use serde_json::{Value, json};

async fn begin(daemon: &Endpoint) -> (Acp, String) {
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    (client, session)
}

/// A step that sends an update. Its strings are escaped, so the prompt that holds the step has none of their words.
fn update(update: Value) -> String {
    fn escaped(value: &Value) -> String {
        let string =
            |text: &str| format!("\"{}\"", String::from_iter(text.encode_utf16().map(|it| format!("\\u{it:04x}"))));
        let field = |(name, value): (&String, &Value)| format!("\"{name}\":{}", escaped(value));
        match value {
            Value::String(text) => string(text),
            Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(escaped)).join(",")),
            Value::Object(fields) => format!("{{{}}}", Vec::from_iter(fields.iter().map(field)).join(",")),
            other => other.to_string(),
        }
    }
    format!("update {}", escaped(&update))
}

/// The steps that send these chunks of one message.
fn say(chunks: &[&str]) -> String {
    let chunk =
        |text| update(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}));
    Vec::from_iter(chunks.iter().map(chunk)).join(" ;; ")
}

/// A new session in which the agent has said this.
async fn session_saying(daemon: &Endpoint, text: &str) -> String {
    let (mut client, session) = begin(daemon).await;
    client.turn(&session, &say(&[text])).await;
    session
}

/// The hits, once the index has caught up.
async fn search(client: &mut Acp, params: Value) -> Vec<Value> {
    let mut found = Value::Null;
    eventually("the index", async || {
        found = client.ok("_acpd/search", params.clone()).await;
        found["indexing"] == 0
    })
    .await;
    found["hits"].as_array().unwrap().clone()
}

/// One field of each hit.
async fn find(client: &mut Acp, query: &str, field: &str) -> Vec<String> {
    let hits = search(client, json!({"query": query})).await;
    hits.iter().map(|hit| hit[field].as_str().unwrap().to_owned()).collect()
}
