//! `--fs client` and `--terminal client`.

use crate::{agent_calls, begin, join};
use acpd_testkit::{Daemon, Transport};
use serde_json::{Value, json};

const READ: &str = "fs/read_text_file";

fn capable() -> Value {
    json!({"fs": {"readTextFile": true, "writeTextFile": true}, "terminal": true})
}

async fn daemon() -> Daemon {
    Daemon::builder().args(["--fs", "client", "--terminal", "client"]).file("workspace/a", "on the host").start().await
}

#[tokio::test]
async fn a_request_goes_to_the_prompting_client_and_to_nobody_else() {
    let daemon = daemon().await;
    for transport in Transport::ALL {
        let (mut watcher, session) = begin(&daemon, capable()).await;
        let mut editor = daemon.acp_with(transport, capable()).await;
        editor.resume(&session).await;
        let script = r#"read $CWD/a ;; write $CWD/a new ;; request terminal/create {"command":"ls"} ;; request terminal/output {"terminalId":"$terminalId"} ;; echo over"#;
        let prompt = editor.prompt(&session, script).await;
        let read = editor.incoming(READ).await;
        assert_eq!(read["params"], json!({"sessionId": session, "path": daemon.workspace.join("a")}));
        editor.answer(&read, json!({"content": "in the editor"})).await;
        let write = editor.incoming("fs/write_text_file").await;
        editor.send(json!({"id": write["id"], "error": {"code": 7, "message": "read-only"}})).await;
        let create = editor.incoming("terminal/create").await;
        editor.answer(&create, json!({"terminalId": "mine"})).await;
        let output = editor.incoming("terminal/output").await;
        assert_eq!(output["params"]["terminalId"], "mine");
        editor.answer(&output, json!({"output": "listed", "truncated": false})).await;
        editor.stop_reason(&prompt).await;

        watcher.until_text(&session, "over").await;
        let told = watcher.text(&session);
        assert!(
            ["in the editor", r#"error {"code":7,"message":"read-only"}"#, "listed"]
                .iter()
                .all(|part| told.contains(part)),
            "{told}"
        );
        assert!(watcher.frames.iter().all(|frame| frame.get("method").is_none() || frame.get("id").is_none()));
    }
    assert_eq!(std::fs::read_to_string(daemon.workspace.join("a")).unwrap(), "on the host");
}

#[tokio::test]
async fn the_host_serves_what_the_prompting_client_cannot() {
    let daemon = daemon().await;
    let (mut watcher, session) = begin(&daemon, capable()).await;
    let mut phone = join(&daemon, &session, json!({"fs": {"writeTextFile": true}})).await;
    assert!(phone.turn(&session, "read $CWD/a").await.contains("on the host"));
    let terminal = agent_calls(&mut phone, &session, "terminal/create", json!({"command": "exit 4"})).await.unwrap();

    // A terminal stays where it was made, whoever prompts next.
    watcher.until_text(&session, "terminalId").await;
    let exit = agent_calls(&mut watcher, &session, "terminal/wait_for_exit", terminal).await.unwrap();
    assert_eq!((&exit["exitCode"], watcher.count(READ), phone.count(READ)), (&json!(4), 0, 0));
}

#[tokio::test]
async fn when_the_client_leaves_its_request_is_answered_once_and_the_host_takes_over() {
    for leaving in ["vanishes", "closes"] {
        let daemon = daemon().await;
        let (mut editor, session) = begin(&daemon, capable()).await;
        let mut watcher = join(&daemon, &session, capable()).await;
        editor.prompt(&session, "read $CWD/a ;; read $CWD/a ;; echo over").await;
        let read = editor.incoming(READ).await;
        if leaving == "closes" {
            editor.ok("session/close", json!({"sessionId": session})).await;
            daemon.agent_is_answered(1).await;
            editor.answer(&read, json!({"content": "too late"})).await;
        } else {
            drop(editor);
        }
        watcher.until_text(&session, "over").await;
        let answers = daemon.agent.answers();
        assert_eq!((answers.len(), &answers[1]["result"]["content"]), (2, &json!("on the host")), "{answers:?}");
        assert!(answers[0]["result"]["content"] != "too late" && watcher.count(READ) == 0);
    }
}

#[tokio::test]
async fn a_command_is_not_run_again_on_the_host_when_its_client_leaves() {
    let daemon = daemon().await;
    let (mut editor, session) = begin(&daemon, capable()).await;
    editor.prompt(&session, r#"request terminal/create {"command":"touch twice"}"#).await;
    editor.incoming("terminal/create").await;
    drop(editor);
    assert!(daemon.agent_is_answered(1).await["error"].is_object());
}

#[tokio::test]
async fn a_clients_terminal_is_never_asked_of_the_next_prompter() {
    let daemon = daemon().await;
    let (mut editor, session) = begin(&daemon, capable()).await;
    let prompt = editor.prompt(&session, r#"request terminal/create {"command":"ls"}"#).await;
    let create = editor.incoming("terminal/create").await;
    editor.answer(&create, json!({"terminalId": "mine"})).await;
    editor.stop_reason(&prompt).await;

    let mut other = join(&daemon, &session, capable()).await;
    let prompt = other.prompt(&session, r#"request terminal/kill {"terminalId":"mine"}"#).await;
    let kill = editor.incoming("terminal/kill").await;
    editor.answer(&kill, json!({})).await;
    other.stop_reason(&prompt).await;
    assert_eq!(other.count("terminal/kill"), 0);
}

#[tokio::test]
async fn the_agent_can_withdraw_a_forwarded_request() {
    let daemon = daemon().await;
    let (mut editor, session) = begin(&daemon, capable()).await;
    let script = r#"post read $CWD/a ;; gate g ;; notify $/cancel_request {"requestId":$REQUEST} ;; collect"#;
    let prompt = editor.prompt(&session, script).await;
    let read = editor.incoming(READ).await;
    daemon.agent.open_gate("g");
    assert_eq!(editor.incoming("$/cancel_request").await["params"]["requestId"], read["id"]);
    editor.send(json!({"id": read["id"], "error": {"code": -32800, "message": "cancelled"}})).await;
    editor.stop_reason(&prompt).await;
    editor.turn(&session, "echo later").await;
    assert_eq!(daemon.agent.answers().iter().map(|answer| &answer["error"]["code"]).collect::<Vec<_>>(), [-32800]);
}
