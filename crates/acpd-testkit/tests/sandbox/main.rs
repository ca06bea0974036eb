//! Confined and unattended sessions through a real daemon. They need `bwrap`, `git` and `curl`.
//!
//! Every attempt is aimed at a file, a process or a server that the test has made.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod attempts;
mod guide;
mod network;
mod planting;
mod refusals;
mod services;
mod unattended;

use acpd_testkit::{Acp, Daemon, DaemonBuilder, Transport};
use serde_json::{Value, json};
use std::path::Path;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

/// Runs a script outside any sandbox, and gives its output.
fn sh(directory: &Path, script: &str) -> String {
    let mut sh = std::process::Command::new("sh");
    sh.args(["-ec", script]).current_dir(directory).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = sh.env("GIT_CONFIG_PARAMETERS", "'safe.directory=*'").output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// Its workspace is a repository with the file `a`, and `script` then runs in its root.
async fn in_repository(builder: DaemonBuilder, script: &str) -> Daemon {
    let builder = builder.agent(json!({"can": ["load", "resume", "close"]})).args(["--sandbox-write", "$STORE"]);
    let builder =
        builder.args(["--no-preheat"]).file("home/.gitconfig", "[user]\nname = A \\\"B\\\" C\nemail = a@example.com\n");
    let mut daemon = builder.stopped();
    let first =
        "git init -q -b main; seq 20 >a; git add -A; git -c user.name=A -c user.email=a@example.com commit -qm first";
    sh(&daemon.root, &format!("(cd workspace; {first}); {script}"));
    daemon.start_again().await;
    daemon
}

async fn begin(daemon: &Daemon, wishes: Value) -> (Acp, String) {
    let mut client = daemon.acp(Transport::WebSocket).await;
    let made = client.ok("session/new", setup(daemon, wishes)).await;
    (client, made["sessionId"].as_str().unwrap().into())
}

fn setup(daemon: &Daemon, wishes: Value) -> Value {
    json!({"cwd": daemon.workspace, "mcpServers": [], "_meta": {"acpd": wishes}})
}

/// Has the agent run a script in its session's directory. Says whether that succeeded, and what it printed.
async fn attempt(client: &mut Acp, session: &str, script: &str) -> (bool, String) {
    let said = client.turn(session, &format!("run cd $CWD && ({script}) 2>&1")).await;
    let (code, output) = said.strip_prefix("exit ").unwrap().split_once(' ').unwrap();
    (code == "0", output.trim().into())
}

async fn inside(client: &mut Acp, session: &str, script: &str) -> String {
    let (is_done, output) = attempt(client, session, script).await;
    assert!(is_done, "{script}: {output}");
    output
}

/// A command's exit code, and all that it printed.
async fn run(daemon: &Daemon, args: &[&str]) -> (i32, String) {
    let output = daemon.run(args).await;
    (output.status.code().unwrap(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

async fn ok(daemon: &Daemon, args: &[&str]) -> String {
    let (code, printed) = run(daemon, args).await;
    assert_eq!(code, 0, "{args:?}: {printed}");
    printed
}

async fn summary(client: &mut Acp, session: &str) -> Value {
    client.ok("_acpd/session/get", json!({"sessionId": session})).await["session"].take()
}

/// The messages of the session's warnings with this code.
async fn warnings(client: &mut Acp, session: &str, code: &str) -> Vec<String> {
    let page = client.ok("_acpd/session/history", json!({"sessionId": session})).await;
    let wanted = page["entries"].as_array().unwrap().iter().filter(|it| it["data"]["code"] == code);
    wanted.map(|it| it["data"]["message"].as_str().unwrap().into()).collect()
}

/// Answers each request with its first line and its `Host`. After a CONNECT it does so again, as a proxy's target.
async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let (mut seen, mut line) = (String::new(), String::new());
        while stream.read_line(&mut line).await? > 2 {
            if seen.is_empty() || ["host:", "proxy-auth"].iter().any(|name| line.to_lowercase().starts_with(name)) {
                seen += &(line.trim().to_lowercase() + ";");
            }
            line.clear();
        }
        if !seen.starts_with("connect") {
            let reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{seen}", seen.len());
            return stream.write_all(reply.as_bytes()).await;
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
}

/// Gives its port on loopback.
async fn server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(stream));
        }
    });
    port
}
