//! Sessions survive whatever their agent does. Tests about time embed the bridge on a paused clock; the others run
//! the real daemon.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod asking;
mod bounds;
mod configuration;
mod crashes;
mod deadlines;
mod embedding;
mod habits;
mod preparing;
mod several;
mod sleep;
mod starting;
mod stopping;
mod waking;

use acpd_testkit::{Acp, Daemon, Transport};
use serde_json::Value;
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

/// A new client with a new session.
async fn begin(daemon: &Daemon) -> (Acp, String) {
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    (client, session)
}

async fn daemon_with(agent: Value) -> Daemon {
    Daemon::builder().agent(agent).start().await
}

/// The error of a turn that must fail.
async fn failed_turn(client: &mut Acp, session: &str, script: &str) -> Value {
    client.err("session/prompt", Acp::prompt_params(session, script)).await
}

async fn agent_pid(client: &mut Acp, session: &str) -> u32 {
    client.turn(session, "pid").await.parse().unwrap()
}

#[track_caller]
fn assert_says(message: &impl ToString, words: &str) {
    let message = message.to_string();
    assert!(message.contains(words), "{message} does not say {words:?}");
}
