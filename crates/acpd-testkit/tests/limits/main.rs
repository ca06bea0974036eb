//! Each limit of `docs/limits.md`, at the value that the page states and just past it.
//!
//! A test takes its number from the page with [`stated`], so the page cannot drift from the code. The daemon runs under
//! caps on memory and CPU time.

#![allow(clippy::unwrap_used)]

mod access;
mod agents;
mod commands;
mod files;
mod http;
mod page;
mod pages;
mod sessions;

use acpd_testkit::{Acp, Daemon, DaemonBuilder, Endpoint, Reply, Transport, stated};
use serde_json::{Value, json};

fn capped() -> DaemonBuilder {
    Daemon::builder().memory_cap(384 << 20).cpu_cap(40)
}

/// What comes of the limit itself, and of one more.
async fn around<T>(limit: usize, mut attempt: impl AsyncFnMut(usize) -> T) -> [T; 2] {
    [attempt(limit).await, attempt(limit + 1).await]
}

/// The path of a new session, and the id of its client.
async fn begin(daemon: &Endpoint) -> (String, String) {
    let made = daemon.post("/session", json!({"sessionScope": "thread"})).await.expect(200);
    (format!("/session/{}", text(&made["sessionId"])), text(&made["clientId"]).into())
}

async fn begin_acp(daemon: &Endpoint) -> (Acp, String) {
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    (client, session)
}

fn say(script: &str) -> Value {
    json!({"prompt": [{"type": "text", "text": script}]})
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

fn length(list: &Value) -> usize {
    list.as_array().unwrap_or_else(|| panic!("{list} is not a list")).len()
}
