//! An editor behind `acpd connect`, which keeps prompts queued and must never notice an outage.

use super::{Heard, Run, WINDOW};
use crate::allow;
use acpd_testkit::within;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::sync::mpsc;

pub async fn drive(run: &Run, name: &str, mut connect: Command) {
    let cwd = connect.as_std().get_current_dir().unwrap().to_owned();
    let mut child = connect.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut stdin, mut lines) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    // An editor reads on while it writes.
    let (outbox, mut unsent) = mpsc::channel::<Value>(64);
    tokio::spawn(async move {
        while let Some(mut message) = unsent.recv().await {
            message["jsonrpc"] = json!("2.0");
            stdin.write_all(format!("{message}\n").as_bytes()).await.unwrap();
        }
    });
    let send = |message| outbox.try_send(message).unwrap();
    let (mut session, mut heard, mut sent, mut asked) = (None::<String>, Heard::default(), 0, HashSet::new());
    send(json!({"id": "hello", "method": "initialize", "params": {"protocolVersion": 1}}));
    while run.goes_on() || heard.finished < sent {
        let line = within("acpd connect", lines.next_line()).await.unwrap().expect("acpd connect runs on");
        let message: Value = serde_json::from_str(&line).unwrap();
        assert!(message.get("error").is_none(), "{name} got {message}");
        match (message["method"].as_str(), &message["id"]) {
            (Some("session/update"), _) => heard.update(&message["params"]["update"]),
            (Some("session/request_permission"), id) => {
                assert!(
                    asked.insert(message["params"]["toolCall"]["toolCallId"].to_string()),
                    "asked again: {message}"
                );
                send(json!({"id": id, "result": allow()}));
            }
            (Some(_), _) => {}
            (None, id) if id == "hello" => {
                send(json!({"id": "new", "method": "session/new", "params": {"cwd": cwd, "mcpServers": []}}));
            }
            (None, id) if id == "new" => session = message["result"]["sessionId"].as_str().map(Into::into),
            (None, id) => {
                assert_eq!(id, heard.finished, "for {name}");
                heard.turn_ends(run, session.as_ref().unwrap(), &message["result"]);
                run.note_progress(name);
                run.rest(1).await;
            }
        }
        while let Some(session) = session.as_ref().filter(|_| run.goes_on() && sent < heard.finished + WINDOW) {
            let params = json!({"sessionId": session, "prompt": run.next_turn(name, session).prompt()});
            send(json!({"id": sent, "method": "session/prompt", "params": params}));
            sent += 1;
        }
    }
    drop(outbox);
    assert!(within("acpd connect to end", child.wait()).await.unwrap().success());
}
