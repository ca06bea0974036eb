//! `acpd connect` and the session commands, as real processes against a real daemon.
#![allow(clippy::unwrap_used)]

mod chat;
mod connect;
mod docs;
mod drafts;
mod driving;
mod editor;
mod library;
mod limits;
mod links;
mod manual;
mod on_demand;
mod outages;
mod prompt;
mod restarting;
mod saved;
mod service;
mod sessions;
mod settings;
mod status;
mod terminal;
mod tidying;

use acpd_testkit::{Daemon, within};
use std::process::{Output, Stdio};
use tokio::process::Child;

/// What a command did.
#[derive(Debug)]
struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().expect("no signal ended it"), stdout, stderr }
    }
}

impl Ran {
    /// The stdout of a command that must succeed.
    fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout
    }
}

async fn run(daemon: &Daemon, args: &[&str]) -> Ran {
    daemon.run(args).await.into()
}

async fn run_in(daemon: &Daemon, directory: &str, args: &[&str]) -> Ran {
    within("a command to end", daemon.command(args).current_dir(daemon.root.join(directory)).output())
        .await
        .unwrap()
        .into()
}

fn spawn(daemon: &Daemon, args: &[&str]) -> Child {
    daemon.command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

async fn finish(child: Child) -> Ran {
    within("a command to end", child.wait_with_output()).await.unwrap().into()
}

/// Runs each command, and writes down what it did.
async fn transcript(daemon: &Daemon, commands: &[&[&str]]) -> String {
    let mut text = String::new();
    for args in commands {
        let Ran { code, stdout, stderr } = run(daemon, args).await;
        let stderr = String::from_iter(stderr.lines().map(|line| format!("stderr: {line}\n")));
        text += &format!("$ acpd {}\n{stdout}{stderr}exit {code}\n\n", args.join(" "));
    }
    scrubbed(daemon, &text)
}

/// Without what differs from run to run.
fn scrubbed(daemon: &Daemon, text: &str) -> String {
    let text = text.replace(daemon.root.to_str().unwrap(), "$ROOT");
    if daemon.url.is_empty() { text } else { text.replace(&daemon.url, "$URL") }
}

/// A daemon whose sessions are `s1`, `s2` and so on.
async fn numbered_daemon() -> Daemon {
    let agent = serde_json::json!({"sessionId": "s$N", "can": ["load", "resume", "close", "list", "delete"]});
    Daemon::builder().agent(agent).start().await
}

/// Waits until `count` sessions are in `state`.
async fn until_state(daemon: &Daemon, state: &str, count: usize) {
    let mut watcher = daemon.acp(acpd_testkit::Transport::WebSocket).await;
    acpd_testkit::eventually(state, async || {
        let list = watcher.ok("_acpd/session/list", serde_json::json!({})).await;
        list["sessions"].as_array().unwrap().iter().filter(|session| session["state"] == state).count() == count
    })
    .await;
}
