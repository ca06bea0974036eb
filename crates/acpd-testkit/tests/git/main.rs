//! Checkpoints and worktrees through a real daemon. They need `git`.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod rest;
mod turns;
mod worktrees;

use acpd_testkit::{Acp, Daemon, DaemonBuilder, Transport};
use serde_json::{Value, json};
use std::path::Path;

/// Runs a script, and gives its output.
fn sh(directory: &Path, script: &str) -> String {
    let mut sh = std::process::Command::new("sh");
    sh.args(["-ec", script]).current_dir(directory).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = sh.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// Its workspace is a repository with the file `a`, and its sessions are `s1`, `s2` and so on.
async fn in_repository(builder: DaemonBuilder) -> Daemon {
    let daemon = builder.agent(json!({"sessionId": "s$N", "can": ["load", "resume", "close"]})).start().await;
    let setup = "git init -q -b main; git config user.name A; git config user.email a@example.com";
    sh(&daemon.workspace, &format!("{setup}; seq 20 >a; git add -A; git commit -qm first"));
    daemon
}

async fn begin(daemon: &Daemon) -> (Acp, String) {
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    (client, session)
}

/// A command's exit code, stdout and stderr.
async fn run(daemon: &Daemon, args: &[&str]) -> (i32, String, String) {
    let output = daemon.run(args).await;
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    (output.status.code().unwrap(), stdout, stderr)
}

async fn ok(daemon: &Daemon, args: &[&str]) -> String {
    let (code, stdout, stderr) = run(daemon, args).await;
    assert_eq!(code, 0, "{args:?}: {stderr}");
    stdout
}

async fn refused(daemon: &Daemon, args: &[&str]) -> String {
    let (code, _, stderr) = run(daemon, args).await;
    assert_eq!(code, 1, "{args:?}: {stderr}");
    stderr
}

/// The data of the session's events of one kind.
async fn events(daemon: &Daemon, session: &str, kind: &str) -> Vec<Value> {
    let mut client = daemon.acp(Transport::WebSocket).await;
    let page = client.ok("_acpd/session/history", json!({"sessionId": session})).await;
    page["entries"].as_array().unwrap().iter().filter(|it| it["kind"] == kind).map(|it| it["data"].clone()).collect()
}
