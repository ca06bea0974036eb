//! Which stream each message takes, and in what order.

use crate::{assert_whole, begin, daemon_with, position};
use acpd_testkit::Transport::{Http1, WebSocket};
use acpd_testkit::{Acp, Daemon, Transport};
use serde_json::{Value, json};

/// The stream that the response to a call came on.
async fn stream_of(client: &mut Acp, method: &str, params: Value) -> Option<String> {
    let id = client.request(method, params).await;
    client.wait(method, |frame| frame.is_response_to(&id)).await.stream
}

/// A session with 2,000 updates that no fold can merge into one.
async fn long_session(daemon: &Daemon) -> (Acp, String) {
    let (mut owner, session) = begin(daemon, WebSocket).await;
    owner.turn(&session, "mix 1000").await;
    (owner, session)
}

#[tokio::test]
async fn new_fork_and_sessionless_calls_are_answered_on_the_connection_stream() {
    let daemon = daemon_with(json!({"can": ["load", "fork"]})).await;
    let (mut client, session) = begin(&daemon, Http1).await;
    client.turn(&session, "echo one").await;
    let calls = [
        ("session/new", client.setup(None)),
        ("session/fork", client.setup(Some(&session))),
        ("session/list", json!({})),
    ];
    for (method, params) in calls {
        assert_eq!(stream_of(&mut client, method, params).await, None, "{method}");
    }
    assert!(client.frames.iter().all(|frame| frame.get("error").is_none()));
}

#[tokio::test]
async fn other_calls_are_answered_on_the_session_stream_only_when_attached() {
    let daemon = daemon_with(json!({"modes": ["ask", "plan"]})).await;
    let (mut client, session) = begin(&daemon, Http1).await;
    let change = json!({"sessionId": session, "modeId": "plan"});
    assert_eq!(stream_of(&mut client, "session/set_mode", change).await, Some(session));
    client.opens_streams = false;
    assert_eq!(stream_of(&mut client, "session/prompt", Acp::prompt_params("unknown", "echo")).await, None);
}

#[tokio::test]
async fn history_and_its_response_share_the_session_stream_if_it_has_a_reader_and_else_the_connection_stream() {
    let daemon = Daemon::start().await;
    let (_owner, session) = long_session(&daemon).await;
    for stream in [Some(session.clone()), None] {
        let mut client = daemon.acp(Http1).await;
        client.opens_streams = stream.is_some();
        let setup = client.setup(Some(&session));
        assert_eq!(stream_of(&mut client, "session/load", setup).await, stream);
        assert_whole(&client.text(&session), 1000);
        assert!(
            client.frames.iter().filter(|frame| frame.update(&session).is_some()).all(|frame| frame.stream == stream)
        );
    }
}

#[tokio::test]
async fn a_stream_that_opens_in_mid_replay_is_not_used_until_the_next_post() {
    let daemon = daemon_with(json!({"on": {"session/load": "gate replay ;; mix 1000"}})).await;
    daemon.agent.seed("old", &daemon.workspace, &[]);
    let mut client = daemon.acp(Http1).await;
    client.opens_streams = false;
    let load = client.request("session/load", client.setup(Some("old"))).await;
    client.open_stream(Some("old"), None).await;
    daemon.agent.open_gate("replay");
    client.response(&load).await.unwrap();

    let mut other = daemon.acp(WebSocket).await;
    other.resume("old").await;
    other.turn("old", "echo live").await;
    client.until_text("old", "live").await;
    assert!(client.frames.iter().all(|frame| frame.stream.is_none()));
    assert_whole(&client.text("old"), 1000);
    client.prompt("old", "echo mine").await;
    assert_eq!(client.until_text("old", "mine").await.stream.as_deref(), Some("old"));
}

#[tokio::test]
async fn a_client_that_opens_its_stream_after_the_load_response_misses_nothing() {
    let daemon = Daemon::start().await;
    let (mut owner, session) = begin(&daemon, WebSocket).await;
    owner.turn(&session, "echo past,").await;
    let mut client = daemon.acp(Http1).await;
    client.opens_streams = false;
    client.load(&session).await;
    owner.turn(&session, "echo between,").await;
    client.open_stream(Some(&session), None).await;
    owner.turn(&session, "echo after").await;
    client.until_text(&session, "after").await;
    client.until_text(&session, "between").await;
    assert_eq!(client.text(&session), "past,between,after");
}

#[tokio::test]
async fn a_load_in_mid_turn_gives_history_then_the_response_then_the_rest() {
    let daemon = Daemon::start().await;
    for transport in Transport::ALL {
        let (mut owner, session) = begin(&daemon, WebSocket).await;
        owner.prompt(&session, "pace 1500 5000").await;
        owner.until_text(&session, "~100:").await;
        let mut client = daemon.acp(transport).await;
        let cursor = client.load(&session).await["_meta"]["acpd"]["lastEventId"].as_u64().unwrap();
        assert!(client.frames.iter().all(|frame| frame["params"]["_meta"]["qwen"]["eventId"].is_null()));
        let history = client.frames.len();
        client.until_text(&session, "~1499:").await;
        assert_whole(&client.text(&session), 1500);
        let live: Vec<_> = client.frames[history..].iter().filter_map(|frame| frame.event_id()).collect();
        assert_eq!(live, (cursor + 1..).take(live.len()).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn a_stop_reason_never_passes_the_last_chunk() {
    let daemon = Daemon::start().await;
    for transport in Transport::ALL {
        let (mut client, session) = begin(&daemon, transport).await;
        for _ in 0..20 {
            assert_whole(&client.turn(&session, "cork ;; flood 30 64").await, 30);
        }
        assert_whole(&client.turn(&session, "flood 3000 64").await, 3000);
    }
}

#[tokio::test]
async fn an_update_that_precedes_the_new_session_follows_its_reply_and_reaches_later_joiners() {
    for script in ["echo early ;; usual", "cork ;; echo early ;; usual", "cork ;; usual ;; echo early"] {
        let daemon = daemon_with(json!({"on": {"session/new": script}})).await;
        for transport in [WebSocket, Http1] {
            let (mut client, session) = begin(&daemon, transport).await;
            client.until_text(&session, "early").await;
            let reply = position(&client, |frame| frame["result"]["sessionId"] == session);
            assert!(reply < position(&client, |frame| frame.update(&session).is_some()), "{script}");
            assert_eq!(crate::join(&daemon, transport, &session).await.text(&session), "early", "{script}");
        }
    }
}

#[tokio::test]
async fn updates_for_sessions_that_never_come_to_exist_are_not_hoarded() {
    let update =
        format!(r#"{{"sessionId":"ghost-$N","update":{{"sessionUpdate":"_pad","pad":"{}"}}}}"#, "x".repeat(1 << 16));
    let line = format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{update}}}"#);
    let daemon = daemon_with(json!({"on": {"session/new": ["", format!("repeat 600 raw {line} ;; stderr sent ;; request _done ;; gate reply")]}})).await;
    let (mut client, _) = begin(&daemon, WebSocket).await;
    let before = daemon.rss();
    let created = client.request("session/new", client.setup(None)).await;
    daemon.agent_is_answered(1).await;
    let grown = daemon.rss().saturating_sub(before) as usize;
    assert!(grown < 28 * crate::MIB, "38 MiB of updates cost {grown} bytes");
    daemon.agent.open_gate("reply");
    client.response(&created).await.unwrap();
}
