//! A hub on SQLite, with real daemons as its hosts. `replicas.rs` has the tests that need PostgreSQL.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod commands;
mod hostile;
mod list;
mod people;
mod push;
mod tunnel;

use acpd_testkit::Daemon;

/// The stdout of a command that must succeed.
async fn ok(at: &Daemon, args: &[&str]) -> String {
    succeeded(at.run(args).await)
}

async fn as_owner(at: &Daemon, args: &[&str]) -> String {
    succeeded(at.run_as_owner(args).await)
}

fn succeeded(ran: std::process::Output) -> String {
    assert!(ran.status.success(), "{ran:?}");
    String::from_utf8(ran.stdout).unwrap().trim_end().into()
}

#[track_caller]
fn fails(ran: std::process::Output, words: &str) {
    assert!(!ran.status.success() && String::from_utf8_lossy(&ran.stderr).contains(words), "{ran:?}");
}
