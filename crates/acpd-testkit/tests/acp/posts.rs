//! What a POST is answered with, and what malformed input costs.

use crate::{assert_says, begin, daemon_with, join};
use acpd_testkit::Transport::{Http1, WebSocket};
use acpd_testkit::{Acp, Daemon, Reply, Sse, Transport};
use serde_json::{Value, json};

fn message(id: Value, method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
}

#[tokio::test]
async fn a_post_is_accepted_at_once_and_empty_however_long_the_agent_takes() {
    let daemon = daemon_with(json!({"on": {"session/new": ["", "gate never"]}})).await;
    let (mut client, session) = begin(&daemon, Http1).await;
    let prompt = message(json!("p"), "session/prompt", Acp::prompt_params(&session, "echo begun ;; hang"));
    for text in [prompt, message(json!("n"), "session/new", client.setup(None))] {
        let reply = client.send_text(&text, None).await.unwrap();
        assert_eq!((reply.status, reply.text.as_str()), (202, ""));
    }
    client.until_text(&session, "begun").await;
    client.cancel(&session).await;
    assert_eq!(client.stop_reason(&json!("p")).await, "cancelled");
    client.turn(&session, "echo next").await;
    assert_eq!(client.frames.iter().filter(|frame| frame.is_response_to(&json!("p"))).count(), 1);
}

#[tokio::test]
async fn application_failures_are_json_rpc_errors_behind_a_202() {
    let daemon = Daemon::builder().args(["--max-pending-prompts-per-session", "1"]).start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    // `Acp::send` fails on any status but 200 and 202.
    assert_eq!(client.err("session/prompt", Acp::prompt_params("unknown", "echo")).await["code"], -32002);
    assert_eq!(client.err("no/such/method", json!({})).await["code"], -32601);
    assert_eq!(client.err("session/prompt", json!({"sessionId": session, "prompt": 7})).await["code"], -32602);
    assert_eq!(client.err("session/prompt", Acp::prompt_params(&session, "exit 3")).await["code"], -32603);
    client.prompt(&session, "hang").await;
    let full = client.err("session/prompt", Acp::prompt_params(&session, "echo")).await;
    assert_eq!(full["code"], -32004);
    assert_says(&full, "--max-pending-prompts-per-session");
}

#[tokio::test]
async fn transport_failures_are_http_errors() {
    let daemon = Daemon::builder().args(["--max-body-bytes", "100000"]).start().await;
    let client = daemon.acp(Http1).await;
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "session/list", "params": {}});
    let unknown = daemon.with_header("acp-connection-id", "unknown");
    assert_eq!(daemon.without_token().post("/acp", list.clone()).await.status, 401);
    assert_eq!(daemon.post("/acp", list.clone()).await.status, 400);
    assert_eq!(unknown.post("/acp", list.clone()).await.status, 404);
    assert_eq!(daemon.delete("/acp").await.status, 400);
    let plain = client.http("POST", None).header("content-type", "text/plain").body(list.to_string());
    assert_eq!(Reply::of(plain).await.status, 415);
    let charset = client.http("POST", None).header("content-type", "application/json; charset=utf-8");
    assert_eq!(Reply::of(charset.body(list.to_string())).await.status, 202);
    let large = Reply::of(client.http("POST", None).json(&json!({"pad": "x".repeat(100_000)}))).await;
    assert_says(&large.expect(413), "--max-body-bytes");
}

#[tokio::test]
async fn a_call_is_routed_by_its_parameters_and_only_a_contradicting_header_is_refused() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    let prompt = message(json!("p"), "session/prompt", Acp::prompt_params(&session, "ask"));
    client.send_text(&prompt, Some("another")).await;
    assert_says(&client.response(&json!("p")).await.unwrap_err(), "Acp-Session-Id");
    assert_eq!(client.send_text(&prompt, None).await.unwrap().status, 202);

    let question = client.permission().await;
    let outcome = json!({"outcome": {"outcome": "selected", "optionId": "allow"}});
    for id in [&question["id"], &question["id"], &json!("never-asked")] {
        let answer = json!({"jsonrpc": "2.0", "id": id, "result": outcome}).to_string();
        assert_eq!(client.send_text(&answer, Some("another")).await.unwrap().status, 202);
    }
    client.notice("turn_complete").await;
    assert_eq!(daemon.agent.answers().iter().map(|answer| &answer["result"]).collect::<Vec<_>>(), [&outcome]);
}

#[tokio::test]
async fn malformed_input_gets_one_error_and_harms_nobody() {
    let daemon = Daemon::start().await;
    let (mut bystander, other) = begin(&daemon, WebSocket).await;
    let waiting = bystander.prompt(&other, "gate go ;; echo unharmed").await;
    let deep = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"x","params":{}"#, "[".repeat(100_000));
    let cases = [
        (r#"[{"jsonrpc":"2.0","id":1,"method":"session/list"}]"#, -32600),
        ("[]", -32600),
        ("42", -32600),
        ("{}", -32600),
        (r#"{"jsonrpc":"2.0","id":{},"method":"session/list"}"#, -32600),
        (r#"{"jsonrpc":"2.0","method":7}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":1,"#, -32700),
        ("not JSON", -32700),
        (&deep, -32700),
    ];
    for transport in Transport::ALL {
        let (mut client, session) = begin(&daemon, transport).await;
        for (text, code) in cases {
            if let Some(reply) = client.send_text(text, None).await {
                assert_eq!(reply.status, 400, "{text:.60}");
            }
            assert_eq!(client.response(&Value::Null).await.unwrap_err()["code"], code, "{text:.60}");
        }
        assert_eq!(client.turn(&session, "echo alive").await, "alive");
    }
    let client = daemon.acp(Http1).await;
    let bad_text = client.http("POST", None).header("content-type", "application/json").body(b"\"\xff\"".to_vec());
    assert_eq!(Reply::of(bad_text).await.status, 400);
    daemon.agent.open_gate("go");
    assert_eq!(bystander.stop_reason(&waiting).await, "end_turn");
}

#[tokio::test]
async fn an_agent_that_cannot_start_still_gives_a_connection_and_then_the_cause() {
    let daemon = daemon_with(json!({"start": "stderr no licence ;; exit 1"})).await;
    let mut client = daemon.acp(Http1).await;
    assert!(client.connection_id().is_some());
    assert_says(&client.err("session/new", client.setup(None)).await, "no licence");
}

#[tokio::test]
async fn a_websocket_must_initialize_first() {
    let daemon = Daemon::start().await;
    let mut client = Acp::open(&daemon, WebSocket).await.unwrap();
    assert_says(&client.err("session/new", client.setup(None)).await, "initialize");
    assert!(daemon.agent.received("session/new").is_empty());
}

#[tokio::test]
async fn a_goodbye_detaches_and_the_turn_runs_on() {
    let daemon = Daemon::start().await;
    for transport in Transport::ALL {
        let (mut client, session) = begin(&daemon, transport).await;
        client.prompt(&session, "echo begun, ;; gate $SESSION ;; echo done").await;
        client.until_text(&session, "begun").await;
        let reopen = client.http("GET", None);
        client.close().await;
        assert_eq!(Sse::of(reopen).await.unwrap_err().status, 404);
        let mut later = join(&daemon, transport, &session).await;
        daemon.agent.open_gate(&session);
        assert_eq!(later.notice("turn_complete").await["stopReason"], "end_turn");
        assert_eq!(later.text(&session), "begun,done");
    }
    assert!(daemon.agent.received("session/cancel").is_empty() && daemon.agent.received("session/close").is_empty());
}
