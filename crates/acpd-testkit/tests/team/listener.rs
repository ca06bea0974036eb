//! Limits on sockets, headers and bodies.

use crate::support::*;
use acpd_testkit::{Acp, Daemon, Reply, TOKEN, Transport, eventually};
use serde_json::json;
use tokio::io::AsyncWriteExt;

fn post_head(length: usize) -> String {
    format!(
        "POST /acp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\
         Content-Type: application/json\r\nAccept: application/json\r\nContent-Length: {length}\r\n\r\n"
    )
}

#[tokio::test]
async fn a_socket_that_never_gets_to_a_request_is_closed() {
    let daemon = Daemon::builder().args(["--header-timeout-ms", "100"]).start().await;
    let h2_preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    let whole_then_half = format!("{}{{}}GET /hea", post_head(2));
    for opening in ["", "PRI * HT", "GET /health HTTP/1.1\r\nHost: loc", h2_preface, &whole_then_half] {
        until_closed(send(&daemon, opening).await).await;
    }
}

#[tokio::test]
async fn the_deadline_for_headers_spares_a_connection_that_has_shown_a_token() {
    let daemon = Daemon::builder().args(["--header-timeout-ms", "1000"]).start().await;
    let mut clients = Vec::new();
    for transport in Transport::ALL {
        let mut client = daemon.acp(transport).await;
        let session = client.new_session().await;
        clients.push((client.prompt(&session, "gate later").await, client));
    }
    until_closed(send(&daemon, "GET /").await).await;
    until_closed(send(&daemon, "GET /").await).await;
    daemon.agent.open_gate("later");
    for (prompt, mut client) in clients {
        assert_eq!(client.stop_reason(&prompt).await, "end_turn");
    }
}

#[tokio::test]
async fn a_body_that_stops_coming_is_refused() {
    let daemon = Daemon::builder().args(["--stall-timeout-ms", "100"]).start().await;
    let answer = until_closed(send(&daemon, post_head(100) + "{").await).await;
    assert_has(answer, &[" 408 ", "--stall-timeout-ms"]);
}

#[tokio::test]
async fn what_is_too_large_gets_its_refusal_though_the_client_sends_it_all() {
    let daemon = Daemon::builder().args(["--max-body-bytes", "1000"]).start().await;
    let large = vec![b' '; 16 << 20];
    let mut socket = send(&daemon, post_head(large.len())).await;
    socket.write_all(&large).await.unwrap();
    assert_has(until_closed(socket).await, &[" 413 ", "--max-body-bytes"]);

    for transport in [Transport::Http1, Transport::Http2] {
        let pieces = futures_util::stream::iter([Ok::<_, std::io::Error>(vec![b' '; 600]), Ok(vec![b' '; 600])]);
        let request = daemon.over(transport).request("POST", "/acp").header("content-type", "application/json");
        Reply::of(request.body(reqwest::Body::wrap_stream(pieces))).await.expect(413);
    }
    let long_header = format!("GET /health HTTP/1.1\r\nHost: localhost\r\nX-Long: {}\r\n\r\n", "x".repeat(200_000));
    assert_has(until_closed(send(&daemon, long_header).await).await, &[" 431 "]);
    daemon.without_token().post("/acpd/sign-in", json!({"code": "x".repeat(10_000)})).await.expect(413);
}

#[tokio::test]
async fn strangers_cannot_fill_the_connections() {
    let daemon = Daemon::builder().args(["--max-connections", "2"]).start().await;
    let mut early = daemon.acp(Transport::WebSocket).await;
    let mut strangers = Vec::new();
    for _ in 0..300 {
        strangers.push(send(&daemon, "GET /health HTTP/1.1\r\n").await);
    }
    let late = daemon.acp(Transport::WebSocket).await;
    early.new_session().await;
    until_closed(strangers.swap_remove(0)).await;

    let refused = Acp::open(&daemon, Transport::WebSocket).await.err().unwrap();
    assert_has(refused.expect(503), &["--max-connections"]);
    drop(late);
    eventually("a free seat", async || daemon.get("/acpd/me").await.status == 200).await;
}

#[tokio::test]
async fn a_stranger_can_keep_only_a_few_requests_waiting_on_one_connection() {
    let daemon = Daemon::start().await;
    let stranger = daemon.without_token().over(Transport::Http2);
    stranger.get("/health").await.expect(200);
    let waiting = (0..5).map(|_| {
        let never = reqwest::Body::wrap_stream(futures_util::stream::pending::<std::io::Result<Vec<u8>>>());
        stranger.request("POST", "/acpd/sign-in").header("content-type", "application/json").body(never).send()
    });
    assert_eq!(futures_util::future::select_all(waiting).await.0.unwrap().status(), 429);
}

#[tokio::test]
async fn a_client_that_takes_no_bytes_is_dropped_and_its_turn_runs_on() {
    let stall = async |transport| {
        let daemon = Daemon::builder().args(["--stall-timeout-ms", "1000"]).start().await;
        let mut stalled = daemon.acp(transport).await;
        let session = stalled.new_session().await;
        stalled.prompt(&session, "flood 300 50000").await;
        // A WebSocket's unanswered ping may come first, and ends its reader with no word in the log.
        let is_dropped = async || match transport {
            Transport::WebSocket => metric(&daemon, "acpd_readers").await == 0.0,
            _ => daemon.stderr().contains("took no bytes"),
        };
        eventually("the drop", is_dropped).await;
        stalled.ended().await;
        eventually("the turn's end", async || metric(&daemon, "acpd_turn_duration_seconds_count").await == 1.0).await;
        assert_eq!(metric(&daemon, r#"acpd_turns_total{outcome="completed"}"#).await, 1.0);
    };
    tokio::join!(stall(Transport::WebSocket), stall(Transport::Http1));
}
