//! What the commands take in.

use crate::*;
use acpd_testkit::within;
use std::fs::File;
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

#[tokio::test]
async fn a_command_refuses_a_file_that_is_too_large_by_its_name() {
    let daemon = capped().stopped();
    let limit = stated("Stdin, a file that a command reads, or a line from an editor");
    File::create(daemon.workspace.join("huge")).unwrap().set_len(limit as u64 + 1).unwrap();
    let complaint = String::from_utf8(daemon.run(&["serve", "--port", "0", "--config", "huge"]).await.stderr).unwrap();
    assert!(complaint.contains("huge") && complaint.contains(&format!("{} MiB", limit >> 20)), "{complaint:.500}");
}

#[tokio::test]
async fn connect_keeps_only_so_many_requests_waiting() {
    let daemon = capped().args(["--max-pending-prompts-per-session", "0"]).start().await;
    // For a daemon elsewhere, `connect` asks questions of its own about paths, and those count too.
    let mut connect = daemon.owners_command(&["connect"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (connect.stdin.take().unwrap(), BufReader::new(connect.stdout.take().unwrap()).lines());
    // Sends a request `count` times, and gives the first response.
    let mut call = async |count: usize, method: &str, params: Value| {
        let line = |id| format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        input.write_all(String::from_iter((1..=count).map(line)).as_bytes()).await.unwrap();
        loop {
            let line = within("a response", output.next_line()).await.unwrap().unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            if message.get("method").is_none() {
                break message;
            }
        }
    };
    call(1, "initialize", json!({"protocolVersion": 1})).await;
    let made = call(1, "session/new", json!({"cwd": daemon.workspace, "mcpServers": []})).await;
    let count = stated("Requests that wait in `acpd connect`") + 1;
    let refused = call(count, "session/prompt", Acp::prompt_params(text(&made["result"]["sessionId"]), "hang")).await;
    assert_eq!([&refused["id"], &refused["error"]["code"]], [&json!(count), &json!(-32004)], "{refused}");
}
