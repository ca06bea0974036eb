//! Success means stored, whatever the disk does, and one part that fails stops no other.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod commands;
mod every_write;
mod formats;
mod packing;
mod slow_agent;
mod state;
mod unstored;
mod world;

use acpd_testkit::{Acp, Daemon, DaemonBuilder, Disk};
use serde_json::{Value, json};

/// A daemon whose disk can fail, and whose agents wait for its successor.
fn fallible() -> DaemonBuilder {
    Disk::under(Daemon::builder().without("--adopt-window-ms"))
}

/// The summaries of all sessions.
async fn listed(client: &mut Acp) -> Vec<Value> {
    items(&client.ok("_acpd/session/list", json!({})).await["sessions"]).cloned().collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}")).into()
}

fn prompt_body(script: &str) -> Value {
    json!({"prompt": [{"type": "text", "text": script}]})
}
