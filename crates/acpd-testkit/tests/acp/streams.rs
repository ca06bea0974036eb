//! The event streams of Streamable HTTP: when they open, what they hold, and that they never end by themselves.

use crate::{assert_whole, begin, daemon_with, join, settle};
use acpd_testkit::Transport::{Http1, Http2, WebSocket};
use acpd_testkit::{Acp, Daemon, Reply, Sse, Transport, eventually, stated};
use serde_json::json;

#[tokio::test]
async fn one_port_holds_a_conversation_on_every_transport_without_cookies() {
    let daemon = Daemon::start().await;
    for transport in Transport::ALL {
        let (mut client, session) = begin(&daemon, transport).await;
        assert!(client.connection_id().is_some(), "{transport:?}");
        assert!(!client.handshake.contains_key("set-cookie"));
        assert_eq!(client.turn(&session, "echo héllo").await, "héllo");
        client.close().await;
    }
    assert_eq!(daemon.agent.received("$start").len(), 1);
    let health = daemon.over(Http2).request("GET", "/health").send().await.unwrap();
    assert_eq!(health.version(), reqwest::Version::HTTP_2);
}

#[tokio::test]
async fn a_stream_opens_at_once_for_any_session_id_and_there_is_room_for_many() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http2).await;
    for n in 0..300 {
        client.open_stream(Some(&format!("unknown-{n}")), None).await;
    }
    assert_eq!(client.turn(&session, "echo through").await, "through");
}

#[tokio::test]
async fn opening_a_stream_is_not_attaching() {
    let daemon = Daemon::start().await;
    let (mut owner, session) = begin(&daemon, WebSocket).await;
    let mut other = daemon.acp(Http1).await;
    other.open_stream(Some(&session), None).await;
    owner.turn(&session, "echo private").await;
    other.resume(&session).await;
    owner.turn(&session, "echo shared").await;
    other.until_text(&session, "shared").await;
    assert_eq!(other.text(&session), "shared");
}

#[tokio::test]
async fn a_stream_outlives_a_close_a_crash_a_delete_and_a_failed_load() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    // Any wait of this client fails if one of its streams has ended.
    client.ok("session/close", json!({"sessionId": session})).await;
    client.load(&session).await;
    client.err("session/prompt", Acp::prompt_params(&session, "crash")).await;
    assert_eq!(client.turn(&session, "echo back").await, "back");
    client.ok("session/delete", json!({"sessionId": session})).await;
    for _ in 0..2 {
        client.err("session/load", client.setup(Some(&session))).await;
        assert_eq!(
            client.frames.iter().rfind(|frame| frame.get("error").is_some()).unwrap().stream,
            Some(session.clone())
        );
    }
}

#[tokio::test]
async fn messages_wait_in_order_for_a_stream_that_opens_late() {
    let daemon = daemon_with(json!({"sessionId": "late"})).await;
    let mut client = Acp::open(&daemon, Http1).await.unwrap();
    client.opens_streams = false;
    client.ok("initialize", json!({"protocolVersion": 1})).await;
    let created = client.request("session/new", client.setup(None)).await;
    daemon.agent_receives("session/new", 1).await;
    client.open_stream(None, None).await;
    client.response(&created).await.unwrap();

    let mut watcher = join(&daemon, WebSocket, "late").await;
    let prompt = client.prompt("late", "flood 500 64").await;
    watcher.notice("turn_complete").await;
    client.open_stream(Some("late"), None).await;
    assert_eq!(client.stop_reason(&prompt).await, "end_turn");
    assert_whole(&client.text("late"), 500);
}

#[tokio::test]
async fn a_connection_whose_replies_pile_up_unread_is_dropped_whole() {
    let share = stated("Unread replies of an `/acp` connection") / 16;
    // A reply's envelope counts too.
    for (bytes, status) in [(share - 512, 202), (share, 404)] {
        let daemon = daemon_with(json!({"results": {"_large": {"text": "x".repeat(bytes)}}})).await;
        let mut client = Acp::open(&daemon, Http1).await.unwrap();
        client.opens_streams = false;
        client.ok("initialize", json!({"protocolVersion": 1})).await;
        for sent in 1..=16 {
            let request = json!({"jsonrpc": "2.0", "id": sent, "method": "_large", "params": {}});
            Reply::of(client.http("POST", None).json(&request)).await;
            daemon.agent_receives("_large", sent).await;
        }
        // The agent's output is read in order, so this turn ends after those replies.
        let (mut other, session) = begin(&daemon, Http1).await;
        assert_eq!(other.turn(&session, "echo fine").await, "fine");
        assert_eq!(post_status(&client).await, status);
    }
}

#[tokio::test]
async fn the_oldest_of_too_many_connections_that_lost_their_stream_expires() {
    let daemon = Daemon::builder().args(["--stall-timeout-ms", "600000"]).start().await;
    let (mut owner, session) = begin(&daemon, WebSocket).await;
    let mut lose_stream = async || {
        let mut client = join(&daemon, Http1, &session).await;
        client.close_stream(None);
        settle(&mut owner).await;
        client
    };
    let mut lost = Vec::new();
    for _ in 0..stated("`/acp` connections that have lost their stream") {
        lost.push(lose_stream().await);
    }
    assert_eq!(post_status(&lost[0]).await, 202);
    let _one_more = lose_stream().await;
    eventually("the oldest to expire", async || post_status(&lost[0]).await == 404).await;
    assert_eq!(post_status(&lost[1]).await, 202);
}

/// 202 while the connection lives, and 404 after.
async fn post_status(client: &Acp) -> u16 {
    let harmless = json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": "none"}});
    Reply::of(client.http("POST", None).json(&harmless)).await.status
}

#[tokio::test]
async fn a_second_reader_of_a_stream_replaces_the_first() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    for stream in [None, Some(session.as_str())] {
        let mut half_dead = client.close_stream(stream).unwrap();
        client.open_stream(stream, None).await;
        half_dead.rest().await;
    }
    client.new_session().await;
    assert_eq!(client.turn(&session, "echo new").await, "new");
}

#[tokio::test]
async fn a_stream_request_that_cannot_be_served_gets_the_status_that_says_why() {
    let daemon = Daemon::start().await;
    let client = daemon.acp(Http1).await;
    assert_eq!(Reply::of(client.http("GET", None).header("accept", "application/json")).await.status, 406);
    assert_eq!(Sse::of(daemon.request("GET", "/acp")).await.unwrap_err().status, 400);
    let unknown = daemon.request("GET", "/acp").header("acp-connection-id", "unknown");
    assert_eq!(Sse::of(unknown).await.unwrap_err().status, 404);
}
