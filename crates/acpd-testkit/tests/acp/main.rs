//! `/acp` from outside: the real daemon, the scripted agent, and raw clients on real sockets.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod alive;
mod backpressure;
mod first_run;
mod framing;
mod history;
mod methods;
mod permissions;
mod posts;
mod quorum;
mod resumption;
mod routing;
mod sharing;
mod shuffle;
mod size;
mod streams;

use acpd_testkit::{Acp, Daemon, Frame, Transport, sequence};
use serde_json::{Value, json};

const USER_TEXT: &str = "user_message_chunk";
const MIB: usize = 1024 * 1024;

async fn daemon_with(agent: Value) -> Daemon {
    Daemon::builder().agent(agent).start().await
}

/// A new client with a new session.
async fn begin(daemon: &Daemon, transport: Transport) -> (Acp, String) {
    let mut client = daemon.acp(transport).await;
    let session = client.new_session().await;
    (client, session)
}

/// A new client that has loaded `session`.
async fn join(daemon: &Daemon, transport: Transport, session: &str) -> Acp {
    let mut client = daemon.acp(transport).await;
    client.load(session).await;
    client
}

/// Returns once the daemon has taken in all that `client` sent before.
async fn settle(client: &mut Acp) {
    client.ok("session/list", json!({})).await;
}

#[track_caller]
fn assert_whole(text: &str, chunks: u64) {
    let seen = sequence(text);
    let fault = (0..chunks).zip(&seen).find(|(expected, seen)| expected != *seen);
    assert!(fault.is_none() && seen.len() as u64 == chunks, "{} of {chunks} chunks; first fault {fault:?}", seen.len());
}

#[track_caller]
fn assert_says(error: &Value, words: &str) {
    assert!(error.to_string().contains(words), "{error} does not say {words:?}");
}

/// Where the first frame that is `wanted` stands among those read.
#[track_caller]
fn position(client: &Acp, wanted: impl Fn(&Frame) -> bool) -> usize {
    client.frames.iter().position(wanted).expect("such a frame")
}
