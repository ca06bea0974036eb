//! Quiet connections are kept alive, and dead ones are dropped. These checks wait for real timers.

use crate::{assert_says, assert_whole, begin};
use acpd_testkit::Transport::{Http1, Http2, WebSocket};
use acpd_testkit::{Acp, Daemon, Flow, Proxy, Reply, eventually};
use serde_json::json;

/// One test, so that the waits overlap.
#[tokio::test]
async fn quiet_connections_live_and_dead_ones_are_dropped() {
    tokio::join!(
        a_quiet_stream_is_kept_alive_by_comments_alone(),
        a_connection_with_no_reader_expires_even_if_it_never_had_one(),
        a_client_that_answers_no_pings_is_dropped_and_gives_its_place_back(),
        a_stream_whose_socket_takes_no_bytes_is_dropped_and_can_be_resumed()
    );
}

async fn a_quiet_stream_is_kept_alive_by_comments_alone() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    client.turn(&session, "echo before").await;
    let mut stream = client.close_stream(Some(&session)).unwrap();
    assert_eq!(stream.headers["content-type"], "text/event-stream");
    assert!(stream.headers["cache-control"].to_str().unwrap().contains("no-cache"));
    assert_eq!(stream.headers["x-accel-buffering"], "no");

    // One comes at once, and the next 15 s later.
    while stream.comments < 2 {
        stream.comment().await;
    }
    client.opens_streams = false;
    let prompt = client.prompt(&session, "echo after").await;
    for event in stream.until(|event| event.json["id"] == prompt).await {
        assert_eq!((&event.json["jsonrpc"], &event.event), (&json!("2.0"), &None));
    }
}

async fn a_connection_with_no_reader_expires_even_if_it_never_had_one() {
    let daemon = Daemon::builder().args(["--stall-timeout-ms", "4000"]).start().await;
    let (mut reading, session) = begin(&daemon, Http1).await;
    let mut left = daemon.acp(Http1).await;
    left.close_stream(None);
    let mut never = Acp::open(&daemon, Http1).await.unwrap();
    never.opens_streams = false;
    never.ok("initialize", json!({"protocolVersion": 1})).await;
    for client in [left, never] {
        let stray_answer = json!({"jsonrpc": "2.0", "id": "stray", "result": {}});
        eventually("the expiry", async || Reply::of(client.http("POST", None).json(&stray_answer)).await.status == 404)
            .await;
    }
    assert_eq!(reading.turn(&session, "echo kept").await, "kept");
}

async fn a_client_that_answers_no_pings_is_dropped_and_gives_its_place_back() {
    let daemon = Daemon::builder().args(["--stall-timeout-ms", "4000", "--max-readers-per-session", "1"]).start().await;
    for transport in [WebSocket, Http2] {
        let proxy = Proxy::start(&daemon).await;
        let mut vanishing = proxy.acp(transport).await;
        let session = vanishing.new_session().await;
        vanishing.prompt(&session, "echo begun ;; hang").await;
        vanishing.until_text(&session, "begun").await;
        proxy.set(Flow::Freeze, Flow::Freeze);
        let mut next = daemon.acp(Http1).await;
        eventually("a free place", async || {
            let resumed = next.call("session/resume", next.setup(Some(&session))).await;
            resumed.inspect_err(|error| assert_says(error, "--max-readers-per-session")).is_ok()
        })
        .await;
        let present =
            next.ok("_acpd/session/get", json!({"sessionId": session})).await["session"]["participants"].take();
        assert_eq!(present.as_array().unwrap().len(), 1, "{present}");
    }
    assert!(daemon.agent.received("session/cancel").is_empty());
}

async fn a_stream_whose_socket_takes_no_bytes_is_dropped_and_can_be_resumed() {
    let daemon = Daemon::builder().args(["--stall-timeout-ms", "4000"]).start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    let prompt = client.prompt(&session, "flood 300 65536").await;
    eventually("the drop", async || daemon.stderr().contains("took no bytes")).await;
    client.ended().await;
    let last = client.frames.iter().rev().find_map(|frame| frame.sse_id);
    client.open_stream(Some(&session), last).await;
    assert_eq!(client.stop_reason(&prompt).await, "end_turn");
    assert_whole(&client.text(&session), 300);
}
