//! Connections, and the size and shape of a request.

use crate::*;
use acpd_testkit::{TOKEN, eventually, within};
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;

const HTTP: [Transport; 2] = [Transport::Http1, Transport::Http2];

async fn status_line(socket: &mut TcpStream) -> String {
    let mut line = String::new();
    within("a status", BufReader::new(socket).read_line(&mut line)).await.unwrap();
    line.trim_end().into()
}

/// `json`, with spaces before its last character.
fn padded(json: &str, bytes: usize) -> String {
    let (start, end) = json.split_at(json.len() - 1);
    [start, &" ".repeat(bytes - json.len()), end].concat()
}

async fn post_text(daemon: &Endpoint, path: &str, body: String) -> Reply {
    Reply::of(daemon.request("POST", path).header("content-type", "application/json").body(body)).await
}

#[tokio::test]
async fn a_url_and_its_headers_have_the_same_limits_in_each_version_of_http() {
    let daemon = capped().start().await;
    for transport in HTTP {
        let client = daemon.without_token().over(transport);
        let url = async |bytes: usize| client.get(&format!("{:x<bytes$}", "/health?")).await.status;
        assert_eq!(around(stated("URL"), url).await, [200, 414]);

        // The client adds `Accept`, and in HTTP/1.1 `Host`.
        let mut own = vec!["accept*/*".to_owned()];
        own.extend((transport == Transport::Http1).then(|| format!("host{}", daemon.address())));
        let headers = async |count: usize| {
            let client = (own.len()..count).fold(client.clone(), |all, n| all.with_header(&format!("x-{n}"), "a"));
            client.get("/health").await.status
        };
        assert_eq!(around(stated("Headers of a request"), headers).await, [200, 431]);
        let head = async |bytes: usize| {
            let padding = "a".repeat(bytes - "/healthx".len() - own.concat().len());
            client.with_header("x", &padding).get("/health").await.status
        };
        assert_eq!(around(stated("URL and headers together"), head).await, [200, 431]);
    }
}

#[tokio::test]
async fn a_body_may_be_as_large_as_its_limit() {
    let daemon = capped().start().await;
    let whole = async |bytes| post_text(&daemon, "/session", padded("{}", bytes)).await.status;
    assert_eq!(around(stated("Request body or WebSocket message"), whole).await, [200, 413]);
    let small =
        async |bytes| post_text(&daemon, "/acpd/tokens", padded(r#"{"name":"a","role":"viewer"}"#, bytes)).await.status;
    assert_eq!(around(stated("Body on `/acpd/*`"), small).await, [201, 413]);
}

#[tokio::test]
async fn the_setting_bounds_a_body_of_no_stated_length_and_a_websocket_message() {
    let daemon = capped().args(["--max-body-bytes", "100000"]).start().await;
    for transport in HTTP {
        let streamed = async |bytes| {
            let pieces = Vec::from_iter(
                padded("{}", bytes).as_bytes().chunks(9000).map(|piece| std::io::Result::Ok(piece.to_vec())),
            );
            let body = reqwest::Body::wrap_stream(futures_util::stream::iter(pieces));
            Reply::of(daemon.over(transport).request("POST", "/session").body(body)).await.status
        };
        assert_eq!(around(100_000, streamed).await, [200, 413]);
    }
    let mut client = daemon.acp(Transport::WebSocket).await;
    let request = |bytes| padded(r#"{"jsonrpc":"2.0","id":"large","method":"_qwen/health"}"#, bytes);
    client.send_text(&request(100_000), None).await;
    client.response(&json!("large")).await.unwrap();
    let _ = client.socket().send(Message::text(request(100_001))).await;
    let code = loop {
        if let Message::Close(frame) = within("a close", client.socket().next()).await.unwrap().unwrap() {
            break frame.unwrap().code;
        }
    };
    assert_eq!(u16::from(code), 1009);
}

#[tokio::test]
async fn large_bodies_that_arrive_together_are_bounded_and_keep_nobody_else_out() {
    let daemon = capped().args(["--max-body-bytes", "100000"]).start().await;
    let head = format!(
        "POST /session HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nExpect: 100-continue\r\n\
         Content-Length: 100000\r\n\r\n"
    );
    let mut uploads = Vec::new();
    for _ in 0..stated("One token's bodies arriving at once, in multiples of the largest") {
        uploads.push(daemon.send(&head).await);
        assert_eq!(status_line(uploads.last_mut().unwrap()).await, "HTTP/1.1 100 Continue");
    }
    let refused = post_text(&daemon, "/session", padded("{}", 70_000)).await;
    assert!(refused.header("retry-after").is_some() && refused.text.contains("--max-body-bytes"));
    refused.expect(503);
    post_text(&daemon, "/session", padded("{}", 64 << 10)).await.expect(200);
    let other = daemon.post("/acpd/tokens", json!({"name": "ann", "role": "operator"})).await.expect(201);
    post_text(&daemon.with_token(text(&other["token"])), "/session", padded("{}", 100_000)).await.expect(200);
    uploads.pop();
    eventually("room", async || post_text(&daemon, "/session", padded("{}", 100_000)).await.status == 200).await;
}

#[tokio::test]
async fn json_from_a_client_is_bounded_in_depth_and_in_values() {
    let daemon = capped().start().await;
    let nested = |depth: usize| format!(r#"{{"code":"","x":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    for (path, statuses) in [("/session", [200, 400]), ("/acpd/sign-in", [401, 400])] {
        let post = async |depth| post_text(&daemon, path, nested(depth)).await.status;
        assert_eq!(around(stated("Nesting of JSON"), post).await, statuses);
    }
    assert!(post_text(&daemon, "/session", nested(1_000_000)).await.expect(400).to_string().contains("100"));

    let limit = stated("Values in a client's JSON message");
    let list = async |items: usize| daemon.post("/session", json!({"x": vec![0; items]})).await.status;
    assert_eq!([list(limit - 3).await, list(limit + 1).await], [200, 400]);
}

#[tokio::test]
async fn one_stranger_too_many_displaces_the_oldest() {
    let daemon = capped().args(["--max-connections", "1", "--header-timeout-ms", "600000"]).start().await;
    let owner = daemon.over(Transport::Http2);
    owner.get("/acpd/me").await.expect(200);
    let mut strangers = Vec::new();
    let displaced = around(stated("Other connections, when those are at their limit"), async |count| {
        while strangers.len() < count {
            strangers.push(daemon.send("GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n").await);
            assert_eq!(status_line(strangers.last_mut().unwrap()).await, "HTTP/1.1 200 OK");
        }
        owner.get("/metrics").await.text.contains(r#"acpd_drops_total{cause="displaced"} 1"#)
    });
    assert_eq!(displaced.await, [false, true]);
    let _ = within("the oldest to close", strangers[0].read_to_end(&mut Vec::new())).await;
}

/// An HTTP/2 connection that heeds none of the daemon's settings, as no library's client does.
struct Frames(BufReader<TcpStream>);

impl Frames {
    const HEADERS: u8 = 1;
    const RESET: u8 = 3;

    async fn open(daemon: &Daemon) -> Frames {
        Frames(BufReader::new(daemon.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").await))
    }

    /// Begins `count` posts whose bodies never come, and gives the id of the last.
    async fn begin_posts(&mut self, path: &str, count: usize) -> u32 {
        let bearer = format!("Bearer {TOKEN}");
        let target = [(":method", "POST"), (":scheme", "http"), (":authority", "localhost"), (":path", path)];
        let mut block = Vec::new();
        for (name, value) in target.into_iter().chain([("authorization", &*bearer)]) {
            block.extend([&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat());
        }
        let (last, end_headers) = (count as u32 * 2 - 1, 4);
        let frame = |id: u32| {
            [&[0, 0, block.len() as u8, Frames::HEADERS, end_headers], &id.to_be_bytes()[..], &block].concat()
        };
        self.0.write_all(&Vec::from_iter((1..=last).step_by(2).flat_map(frame))).await.unwrap();
        last
    }

    /// The type, stream and payload of the first frame on any stream.
    async fn first_answer(&mut self) -> (u8, u32, Vec<u8>) {
        loop {
            let (length_and_type, _flags) = (self.0.read_u32().await.unwrap(), self.0.read_u8().await);
            let (stream, mut payload) = (self.0.read_u32().await.unwrap(), vec![0; length_and_type as usize >> 8]);
            self.0.read_exact(&mut payload).await.unwrap();
            if stream != 0 {
                return (length_and_type as u8, stream, payload);
            }
        }
    }
}

#[tokio::test]
async fn one_http2_stream_too_many_is_refused_alone() {
    let daemon = capped().start().await;
    let mut connection = Frames::open(&daemon).await;
    let last = connection.begin_posts("/session", stated("Streams on an HTTP/2 connection") + 1).await;
    let refused_stream = vec![0, 0, 0, 7];
    assert_eq!(within("a reset", connection.first_answer()).await, (Frames::RESET, last, refused_stream));
}

#[tokio::test]
async fn an_acp_connection_has_streams_for_only_so_many_sessions() {
    let daemon = capped().start().await;
    let client = daemon.acp(Transport::Http1).await;
    // A stream keeps its place after its reader has gone.
    let sockets = daemon.over(Transport::Http2).with_header("acp-connection-id", client.connection_id().unwrap());
    let open = async |n: usize| {
        let request = sockets.request("GET", "/acp").header("accept", "text/event-stream").header("acp-session-id", n);
        within("a stream", request.send()).await.unwrap().status().as_u16()
    };
    let limit = stated("Sessions of an `/acp` connection");
    for n in 1..limit {
        assert_eq!(open(n).await, 200);
    }
    assert_eq!(around(limit, open).await, [200, 429]);
}

#[tokio::test]
async fn a_field_that_acpd_reads_has_a_length() {
    let daemon = capped().start().await;
    let (mut client, limit) =
        (daemon.acp(Transport::WebSocket).await, stated("A field that acpd reads, other than a prompt"));
    let is_refused = async |bytes: usize| {
        let (fields, mut answers) = (json!({"cwd": "/".repeat(bytes - 2)}), Vec::new());
        for method in ["session/list", "_acpd/session/list", "_qwen/health"] {
            answers.push(format!("{:?}", client.call(method, fields.clone()).await));
        }
        answers.push(daemon.post("/session", fields).await.text);
        Vec::from_iter(answers.iter().map(|answer| answer.contains(&format!("`cwd` has at most {limit} bytes"))))
    };
    assert_eq!(around(limit, is_refused).await, [[false; 4], [true; 4]]);
}
