//! Large messages, and the particulars of WebSocket.

use crate::{MIB, assert_whole, begin, daemon_with, join};
use acpd_testkit::Transport::{Http1, WebSocket};
use acpd_testkit::{Acp, Daemon, stated, within};
use futures_util::{SinkExt, StreamExt};
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;

#[track_caller]
fn assert_frames_fit(client: &Acp) {
    let largest = client.frames.iter().map(|frame| frame.bytes).max().unwrap();
    assert!(largest < stated("Frame to a client"), "a frame of {largest} bytes");
}

#[tokio::test]
async fn long_text_is_split_and_only_its_last_piece_has_the_event_id() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    let content = stated("Frame to a client") - 64 * 1024;
    // The update around the text counts too.
    client.turn(&session, &format!("big {}", content - 256)).await;
    assert_eq!(client.chunks(&session, "agent_message_chunk").len(), 1);
    assert_frames_fit(&client);
    client.clear();

    assert_eq!(client.turn(&session, &format!("big {content}")).await.len(), content);
    assert_frames_fit(&client);
    let pieces = client.frames.iter().filter(|frame| frame.update(&session).is_some());
    let numbered: Vec<_> = pieces.map(|frame| frame.event_id().is_some()).collect();
    assert!(
        matches!(numbered.split_last(), Some((true, earlier)) if !earlier.is_empty() && !earlier.contains(&true)),
        "{numbered:?}"
    );
}

#[tokio::test]
async fn history_is_not_merged_into_a_frame_that_clients_refuse() {
    let daemon = Daemon::start().await;
    let (mut owner, session) = begin(&daemon, WebSocket).await;
    let text = owner.turn(&session, &format!("flood 17 {MIB}")).await;
    let later = join(&daemon, WebSocket, &session).await;
    assert_frames_fit(&later);
    assert!(later.text(&session) == text);
}

#[tokio::test]
async fn other_oversized_content_becomes_a_marked_stub() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let head = r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"$SESSION","update":{"sessionUpdate":"tool_call","toolCallId":"huge","title":"Dump","rawOutput":""#;
    let head: String = head.replace("$SESSION", &session).bytes().map(|byte| format!("{byte:02x}")).collect();
    client.turn(&session, &format!(r#"hex {head} ;; fill {} ;; raw "}}}}}} ;; echo after"#, 17 * MIB)).await;
    for mut client in [client, join(&daemon, WebSocket, &session).await] {
        assert_frames_fit(&client);
        let call = client.update(&session, "tool_call").await;
        assert_eq!((&call["toolCallId"], &call["title"]), (&json!("huge"), &json!("Dump")));
        assert!(call["_meta"]["acpd"].is_object(), "{:.300}", call.to_string());
    }
    assert!(daemon.get(&format!("/session/{session}/export?format=jsonl")).await.text.len() > 17 * MIB);
}

#[tokio::test]
async fn a_cancel_gets_through_a_websocket_whose_writes_are_blocked() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let mut watcher = join(&daemon, Http1, &session).await;
    let prompt = client.prompt(&session, "flood 300 65536 ;; echo sent ;; hang").await;
    watcher.until_text(&session, "sent").await;
    client.cancel(&session).await;
    assert_eq!(watcher.notice("turn_complete").await["stopReason"], "cancelled");
    assert_eq!(client.stop_reason(&prompt).await, "cancelled");
    assert_whole(&client.text(&session), 300);
}

#[tokio::test]
async fn a_websocket_answers_pings_and_ignores_binary_frames() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    client.socket().send(Message::binary(vec![0xff, 0])).await.unwrap();
    client.socket().send(Message::Ping("hello".into())).await.unwrap();
    while within("a pong", client.socket().next()).await.unwrap().unwrap() != Message::Pong("hello".into()) {}
    assert_eq!(client.turn(&session, "echo alive").await, "alive");
}

#[tokio::test]
async fn a_handshake_names_no_subprotocol_or_extension_that_would_fail_a_client() {
    let daemon = Daemon::start().await;
    let client = daemon.with_header("sec-websocket-extensions", "permessage-deflate").acp(WebSocket).await;
    assert!(!client.handshake.contains_key("sec-websocket-protocol"));
    assert!(!client.handshake.contains_key("sec-websocket-extensions"));
    let client = daemon.with_header("sec-websocket-protocol", "other, qwen-ws").acp(WebSocket).await;
    assert_eq!(client.handshake["sec-websocket-protocol"], "qwen-ws");
}

#[tokio::test]
async fn an_oversized_websocket_message_is_refused_with_the_reason() {
    let daemon = Daemon::builder().args(["--max-body-bytes", "10000"]).start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    client.prompt(&session, &"x".repeat(10_000)).await;
    let refusal = within("a refusal", client.socket().next()).await.unwrap().unwrap();
    assert!(refusal.to_text().unwrap().contains("--max-body-bytes"), "{refusal:?}");
    assert!(daemon.agent.received("session/prompt").is_empty());
}

#[tokio::test]
async fn a_large_prompt_reaches_the_agent_whole() {
    let daemon =
        daemon_with(json!({"initialize": {"agentCapabilities": {"promptCapabilities": {"image": true}}}})).await;
    for transport in [WebSocket, Http1] {
        let (mut client, session) = begin(&daemon, transport).await;
        let image = json!({"type": "image", "mimeType": "image/png", "data": "A".repeat(3 * MIB)});
        let prompt = json!([image, {"type": "text", "text": "echo seen"}]);
        client.ok("session/prompt", json!({"sessionId": session, "prompt": prompt})).await;
        assert!(daemon.agent.received("session/prompt").pop().unwrap()["params"]["prompt"] == prompt);
    }
}

#[tokio::test]
async fn a_websocket_in_use_gives_back_what_a_long_message_needed() {
    let daemon = Daemon::start().await;
    let (mut client, _) = begin(&daemon, WebSocket).await;
    client.ok("session/list", json!({})).await;
    let before = daemon.rss();
    for padding in [20 * MIB, 5000, 5000, 5000] {
        client.ok("session/list", json!({"padding": "x".repeat(padding)})).await;
    }
    let kept = daemon.rss().saturating_sub(before) as usize;
    assert!(kept < 10 * MIB, "{kept} bytes are kept");
}
