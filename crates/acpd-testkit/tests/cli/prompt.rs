//! `acpd prompt` and `acpd wait` in scripts.

use crate::{Ran, finish, numbered_daemon, run, spawn, transcript, until_state};
use acpd_testkit::{Daemon, Flow, Proxy, Signal, Transport, process, sequence, within};
use insta::assert_snapshot;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::test]
async fn each_ending_has_its_exit_code_and_stdout_has_only_the_reply() {
    let daemon = numbered_daemon().await;
    let tool = r#"update {"sessionUpdate":"tool_call","toolCallId":"t","title":"Read a.rs"}"#;
    let thought = r#"update {"sessionUpdate":"agent_thought_chunk","content":{"type":"text","text":"hm"}}"#;
    let commands: &[&[&str]] = &[
        &["prompt", &format!("{thought} ;; echo Looking. ;; {tool} ;; echo Found ;; echo .")],
        &["wait", "s1"],
        &["prompt", "--continue", "recall"],
        &["prompt", "-s", "s1", "end refusal"],
        &["prompt", "-s", "s1", "end max_tokens"],
        &["prompt", "-s", "s1", "end cancelled"],
        &["prompt", "-s", "s1", "echo partly ;; fail -32603 out of credit"],
        &["wait", "s1"],
        &["prompt", "-s", "s1", "--on-permission", "allow", "ask"],
        &["prompt", "-s", "s1", "--on-permission", "deny", "ask"],
        &["prompt", "-s", "s9", "echo a"],
        &["prompt", " "],
        &["prompt", "--file", "missing.txt", "echo a"],
        &["prompt", "--cwd", "$ROOT", "echo a"],
        &["prompt", "--data-dir", "$ROOT/none", "echo a"],
    ];
    assert_snapshot!(transcript(&daemon, commands).await);
    assert_eq!(run(&daemon, &["prompt", "exit 3"]).await.code, 4);
}

#[tokio::test]
async fn json_is_one_event_a_line() {
    let daemon = numbered_daemon().await;
    let stdout = run(&daemon, &["prompt", "--json", "--on-permission", "allow", "echo a\u{9b} ;; ask"]).await.ok();
    assert!(!stdout.contains('\u{9b}'));
    let events = Vec::from_iter(stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let kinds = Vec::from_iter(events.iter().map(|event| event["kind"].as_str().unwrap())).join(" ");
    assert_snapshot!(kinds, @"session session_update session_update permission_request permission_resolved session_update turn_complete end");
    assert_eq!(events[2]["data"]["content"]["text"], "a\u{9b}");
}

#[tokio::test]
async fn stdin_files_model_and_mode_reach_the_agent() {
    let abilities = json!({"agentCapabilities": {"promptCapabilities": {"image": true, "embeddedContext": true}}});
    let agent = json!({"modes": ["ask", "plan"], "models": ["small", "large"], "initialize": abilities});
    let daemon = Daemon::builder().agent(agent).file("workspace/notes.md", "\u{feff}hello").start().await;
    std::fs::write(daemon.workspace.join("dot.png"), b"\x89PNG").unwrap();
    let mut child =
        spawn(&daemon, &["prompt", "-f", "notes.md", "-f", "dot.png", "--model", "large", "--mode", "plan", "-"]);
    child.stdin.take().unwrap().write_all(b"state\r\n").await.unwrap();
    let state: Value = serde_json::from_str(&finish(child).await.ok()).unwrap();
    assert_eq!([&state["model"], &state["mode"]], ["large", "plan"]);
    assert_eq!(state["prompt"][1]["resource"]["text"], "hello");
    assert_eq!(state["prompt"][2], json!({"type": "image", "mimeType": "image/png", "data": "iVBORw=="}));
}

#[tokio::test]
async fn a_timeout_and_ctrl_c_cancel_the_turn() {
    let daemon = numbered_daemon().await;
    let child = spawn(&daemon, &["prompt", "hang"]);
    daemon.agent_receives("session/prompt", 1).await;
    assert_eq!(run(&daemon, &["wait", "s1", "--timeout", "0.2"]).await.code, 124);
    assert_eq!(run(&daemon, &["prompt", "-s", "s1", "--timeout", "0.5", "echo queued"]).await.code, 124);
    assert!(daemon.agent.received("session/cancel").is_empty());
    process::signal(child.id().unwrap(), Signal::INT);
    assert_eq!(finish(child).await.code, 130);
    assert_eq!(run(&daemon, &["wait", "s1"]).await.code, 130);
    assert_eq!(daemon.agent.received("session/prompt").len(), 1);
}

#[tokio::test]
async fn a_closed_pipe_ends_it_quietly() {
    let daemon = numbered_daemon().await;
    let mut child = spawn(&daemon, &["prompt", "echo a ;; gate closed ;; echo b ;; hang"]);
    within("the reply", child.stdout.take().unwrap().read_u8()).await.unwrap();
    daemon.agent.open_gate("closed");
    let ran = finish(child).await;
    assert_eq!((ran.code, ran.stderr.as_str()), (0, "session s1\n"));
}

#[tokio::test]
async fn without_a_terminal_it_waits_for_someone_else_and_says_so() {
    let daemon = numbered_daemon().await;
    let child = spawn(&daemon, &["prompt", "ask"]);
    until_state(&daemon, "waiting", 1).await;
    run(&daemon, &["approve"]).await.ok();
    let ran = finish(child).await;
    assert!(ran.stderr.contains("acpd approve s1"), "{ran:?}");
    assert!(ran.ok().contains(r#""optionId":"allow""#));
}

#[tokio::test]
async fn in_a_shared_session_it_prints_and_decides_only_its_own_turn() {
    let daemon = Daemon::start().await;
    let mut other = daemon.acp(Transport::WebSocket).await;
    let session = other.new_session().await;
    other.prompt(&session, "ask ;; echo theirs").await;
    let dialog = other.permission().await;
    let child = spawn(&daemon, &["prompt", "-s", &session[..6], "--on-permission", "allow", "echo mine"]);
    other.notice("pending_prompt_added").await;
    other.prompt(&session, "echo theirs again").await;
    other.choose(&dialog, "reject").await;
    assert_eq!(finish(child).await.ok(), "mine\n");
    assert_eq!(daemon.agent.answers()[0]["result"]["outcome"]["optionId"], "reject");
}

#[tokio::test]
async fn a_reply_is_whole_after_a_cut() {
    let daemon = Daemon::start().await;
    let proxy = Proxy::start(&daemon).await;
    proxy.set(Flow::Pass, Flow::CutAfter(50_000));
    let stdout = run(&daemon, &["prompt", "--url", &proxy.url, "flood 1000 64"]).await.ok();
    assert_eq!((sequence(&stdout), proxy.cuts()), (Vec::from_iter(0..1000), 1));
}

#[tokio::test]
async fn a_detached_turn_can_be_waited_for_across_a_restart() {
    let daemon = Daemon::builder().args(["--adopt-window-ms", "60000"]).start().await;
    let id = run(&daemon, &["prompt", "--detach", "gate go ;; echo first"]).await.ok();
    assert_eq!(run(&daemon, &["prompt", "--detach", "-c", "mix 300"]).await.ok(), id);
    let waiter = spawn(&daemon, &["wait", id.trim()]);
    run(&daemon, &["restart"]).await.ok();
    daemon.agent.open_gate("go");
    assert_eq!(sequence(&finish(waiter).await.ok()), Vec::from_iter(0..300));
}

#[tokio::test]
async fn a_model_that_cannot_be_chosen_leaves_no_session() {
    let daemon = Daemon::start().await;
    let ran = run(&daemon, &["prompt", "--model", "large", "echo a"]).await;
    assert_eq!((ran.code, ran.stderr.as_str()), (1, "acpd: this agent has no models\n"));
    assert_eq!(run(&daemon, &["ls", "--json"]).await.ok(), "[]\n");
}

#[tokio::test]
async fn a_cancel_that_cannot_be_delivered_is_reported() {
    let daemon = numbered_daemon().await;
    let proxy = Proxy::start(&daemon).await;
    let child = spawn(&daemon, &["prompt", "--url", &proxy.url, "hang"]);
    daemon.agent_receives("session/prompt", 1).await;
    proxy.set_offline(true);
    proxy.cut();
    process::signal(child.id().unwrap(), Signal::INT);
    let ran = finish(child).await;
    assert!(ran.code == 130 && ran.stderr.contains("may go on: `acpd cancel s1`"), "{ran:?}");
}

#[tokio::test]
async fn wait_prints_the_reply_that_prompt_does_and_nothing_of_a_subagent() {
    let daemon = numbered_daemon().await;
    let child = |kind: &str| {
        let update = json!({"sessionUpdate": kind, "content": {"type": "text", "text": "inner"}});
        format!("notify session/update {}", json!({"sessionId": "child", "update": update}))
    };
    let announcement = json!({"sessionUpdate": "subagent_update", "sessionId": "child"});
    let (asked, said) = (child("user_message_chunk"), child("agent_message_chunk"));
    let script = format!("echo one ;; update {announcement} ;; {asked} ;; {said} ;; echo two");
    assert_eq!(run(&daemon, &["prompt", &script]).await.ok(), "one\ntwo\n");
    assert_eq!(run(&daemon, &["wait", "s1"]).await.ok(), "one\ntwo\n");
}

/// The data of the `end` line, which must be the only one and the last.
fn end_of(ran: &Ran) -> Value {
    let mut events = Vec::from_iter(ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let first_end = events.iter().position(|event| event["kind"] == "end");
    assert_eq!(first_end.map(|at| at + 1), Some(events.len()), "{ran:?}");
    events.pop().unwrap()["data"].take()
}

#[tokio::test]
async fn json_ends_with_one_end_whatever_fails() {
    let daemon = Daemon::builder().args(["--max-body-bytes", "10000"]).start().await;
    let mute = Proxy::start(&daemon).await;
    mute.set(Flow::Swallow, Flow::Swallow);
    for (args, code, words) in [
        (&["--agent", "nope", "echo a"][..], 1, "nope"),
        (&["--agent", "nope", "--detach", "echo a"], 1, "nope"),
        (&[" "], 1, "empty"),
        (&["--file", "missing.txt", "echo a"], 1, "missing.txt"),
        (&["--session", "nope", "echo a"], 1, "nope"),
        (&["--cwd", "$ROOT", "echo a"], 1, "workspace"),
        (&["--model", "large", "echo a"], 1, "no models"),
        (&["--token", "wrong", "echo a"], 1, "token"),
        (&[&"x".repeat(10_000)], 1, "--max-body-bytes"),
        (&["--data-dir", "$ROOT/none", "echo a"], 3, "no daemon"),
        (&["--url", &mute.url, "--timeout", "0.2", "echo a"], 124, "time ran out"),
        (&["fail -32603 out of credit"], 4, "out of credit"),
        (&["exit 3"], 4, "agent"),
    ] {
        let ran = run(&daemon, &[&["prompt", "--json"], args].concat()).await;
        let error = end_of(&ran)["error"].take();
        assert!(ran.code == code && error["message"].as_str().unwrap().contains(words), "{args:?}: {ran:?}");
    }
}

#[tokio::test]
async fn json_ends_after_a_ctrl_c_before_the_turn() {
    let daemon = Daemon::start().await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let child = spawn(&daemon, &["prompt", "--json", "--url", &silent.local_addr().unwrap().to_string(), "echo a"]);
    let _connection = within("a connection", silent.accept()).await.unwrap();
    process::signal(child.id().unwrap(), Signal::INT);
    let ran = finish(child).await;
    assert!(ran.code == 130 && end_of(&ran)["error"].is_object(), "{ran:?}");
}

#[tokio::test]
async fn an_agents_error_kind_is_not_taken_for_acpds() {
    let daemon = numbered_daemon().await;
    let kinds = [(-32603, "server_error"), (-32603, "invalid_request"), (-32602, "bad_model"), (-32001, "interrupted")];
    for (number, (code, kind)) in (1..).zip(kinds) {
        let error = json!({"code": code, "message": "the model failed", "data": {"errorKind": kind}});
        let script = format!(r#"raw {{"jsonrpc":"2.0","id":$ID,"error":{error}}} ;; hang"#);
        let ran = run(&daemon, &["prompt", "--json", &script]).await;
        assert_eq!((ran.code, &end_of(&ran)["error"]), (4, &error));
        assert_eq!(run(&daemon, &["wait", &format!("s{number}")]).await.code, 4);
    }
}

#[tokio::test]
async fn a_token_that_is_revoked_in_a_turn_is_no_error_of_the_agent() {
    let daemon = Daemon::start().await;
    let token = run(&daemon, &["token", "create", "ann", "--role", "operator"]).await.ok();
    let child = spawn(&daemon, &["prompt", "--json", "--token", token.trim(), "hang"]);
    daemon.agent_receives("session/prompt", 1).await;
    run(&daemon, &["token", "revoke", "ann"]).await.ok();
    let ran = finish(child).await;
    assert!(ran.code == 1 && end_of(&ran)["error"].to_string().contains("token"), "{ran:?}");
}
