//! Limits on sockets, headers and bodies.

use crate::support::*;
use acpd_testkit::{Acp, Daemon, Endpoint, Reply, Sse, TOKEN, Transport, eventually, sequence};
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
        until_closed(daemon.send(opening).await).await;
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
    until_closed(daemon.send("GET /").await).await;
    until_closed(daemon.send("GET /").await).await;
    daemon.agent.open_gate("later");
    for (prompt, mut client) in clients {
        assert_eq!(client.stop_reason(&prompt).await, "end_turn");
    }
}

#[tokio::test]
async fn a_body_that_stops_coming_is_refused() {
    let daemon = Daemon::builder().args(["--stall-timeout-ms", "100"]).start().await;
    let answer = until_closed(daemon.send(post_head(100) + "{").await).await;
    assert_has(answer, &[" 408 ", "--stall-timeout-ms"]);
}

#[tokio::test]
async fn what_is_too_large_gets_its_refusal_though_the_client_sends_it_all() {
    let daemon = Daemon::builder().args(["--max-body-bytes", "1000"]).start().await;
    let large = vec![b' '; 16 << 20];
    let mut socket = daemon.send(post_head(large.len())).await;
    socket.write_all(&large).await.unwrap();
    assert_has(until_closed(socket).await, &[" 413 ", "--max-body-bytes"]);

    for transport in [Transport::Http1, Transport::Http2] {
        let pieces = futures_util::stream::iter([Ok::<_, std::io::Error>(vec![b' '; 600]), Ok(vec![b' '; 600])]);
        let request = daemon.over(transport).request("POST", "/acp").header("content-type", "application/json");
        Reply::of(request.body(reqwest::Body::wrap_stream(pieces))).await.expect(413);
    }
    let long_header = format!("GET /health HTTP/1.1\r\nHost: localhost\r\nX-Long: {}\r\n\r\n", "x".repeat(200_000));
    assert_has(until_closed(daemon.send(long_header).await).await, &[" 431 "]);
}

#[tokio::test]
async fn strangers_cannot_fill_the_connections() {
    let daemon = Daemon::builder().args(["--max-connections", "2"]).start().await;
    let mut early = daemon.acp(Transport::WebSocket).await;
    let mut strangers = Vec::new();
    for _ in 0..300 {
        strangers.push(daemon.send("GET /health HTTP/1.1\r\n").await);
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

#[tokio::test]
async fn an_http2_stream_that_takes_no_bytes_is_reset_alone_and_can_resume() {
    let daemon = Daemon::builder().args(["--stall-timeout-ms", "3000"]).start().await;
    let client = daemon.over(Transport::Http2);
    let made = client.post("/session", json!({})).await.expect(200);
    let path = |rest: &str| format!("/session/{}/{rest}", made["sessionId"].as_str().unwrap());
    let (mut stalled, mut quiet) = (client.events(&path("events"), Some(0)).await, quiet_stream(&client).await);
    let flood = json!({"prompt": [{"type": "text", "text": "flood 80 50000"}]});
    client.post(&path("prompt"), flood).await.expect(202);
    let is_dropped = async || daemon.get("/metrics").await.text.contains(r#"acpd_drops_total{cause="stalled"} 1"#);
    eventually("the reset", is_dropped).await;
    assert_eq!(metric(&daemon, "acpd_readers").await, 1.0);

    let mut events = stalled.rest().await;
    events.extend(client.events(&path("events"), stalled.last_id.or(Some(0))).await.until_type("turn_complete").await);
    assert_eq!(sequence(&String::from_iter(events.into_iter().map(|event| event.data))), Vec::from_iter(0..80));
    client.delete(&quiet.0).await.expect(204);
    quiet.1.until_type("session_closed").await;
}

/// A new session's path and its stream.
async fn quiet_stream(client: &Endpoint) -> (String, Sse) {
    let made = client.post("/session", json!({"sessionScope": "thread"})).await.expect(200);
    let path = format!("/session/{}", made["sessionId"].as_str().unwrap());
    let stream = client.events(&format!("{path}/events"), None).await;
    (path, stream)
}

#[tokio::test]
async fn a_browser_that_is_not_signed_in_gets_all_the_consoles_files_at_once() {
    let daemon = Daemon::start().await;
    let browser = daemon.without_token().over(Transport::Http2);
    browser.get("/health").await.expect(200);
    let files =
        ["/assets/app.js", "/assets/highlight.js", "/assets/app.css", "/assets/icon.png", "/sw.js", "/icon.svg"];
    let replies = futures_util::future::join_all(files.map(|file| browser.get(file))).await;
    assert_eq!(Vec::from_iter(replies.iter().map(|reply| reply.status)), [200; 6]);
}

#[tokio::test]
async fn what_http_does_not_allow_is_refused_with_its_cause() {
    let daemon = Daemon::start().await;
    for hosts in ["", "Host: localhost\r\nHost: other.example\r\n"] {
        let socket = daemon.send(format!("GET /health HTTP/1.1\r\n{hosts}Connection: close\r\n\r\n")).await;
        assert_has(until_closed(socket).await, &[" 400 ", "one Host"]);
    }
    let compressed = daemon.with_header("content-encoding", "gzip").post("/session", json!({})).await;
    assert_has(compressed.expect(415), &["Content-Encoding"]);
    for path in ["/capabilities", "/acpd/status"] {
        let reply = daemon.delete(path).await;
        assert_eq!(reply.header("allow"), Some("GET,HEAD"));
        assert_eq!(reply.expect(405)["code"], "method_not_allowed");
    }
    assert_eq!(daemon.delete("/acpd/tokens/%FF").await.expect(400)["code"], "invalid_request");
}

#[tokio::test]
async fn a_connection_outlives_a_body_that_comes_late_or_says_that_it_will_not() {
    let daemon = Daemon::start().await;
    // As Python's client does, to a route that has no use for the body.
    let mut socket = daemon.send(post_head(2).replace("/acp", "/session/none/cancel")).await;
    daemon.get("/health").await.expect(200);
    socket.write_all(b"{}GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").await.unwrap();
    assert_has(until_closed(socket).await, &[" 404 ", " 200 "]);

    let unread = daemon.post("/session/none/cancel", json!({"padding": " ".repeat(100_000)})).await;
    assert_eq!((unread.status, unread.header("connection")), (404, Some("close")));
}
