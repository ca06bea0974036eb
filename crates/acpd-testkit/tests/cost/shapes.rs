//! One event of any shape takes at most four times its size, on every way that it goes.

use crate::*;
use acpd_testkit::{Reply, within};
use futures_util::{SinkExt, StreamExt};

/// What threads, buffers and code that runs for the first time take, whatever the event's size.
const SLACK: usize = 12 * MIB;

const SHAPES: [&str; 8] = ["numbers", "objects", "keys", "deep", "escapes", "string", "strings", "invalid"];

/// Each is a line from the agent. `@` is a value of some shape, and `#` is that shape as the fields of an object.
const LINES: [(&str, &str); 15] = [
    ("output", r#"U{"sessionUpdate":"tool_call","toolCallId":"t","title":"T","rawOutput":@}"#),
    ("content", r#"U{"sessionUpdate":"tool_call","toolCallId":"t","title":"terminal","content":@}"#),
    ("fields", r#"U{#,"sessionUpdate":"tool_call","toolCallId":"t","title":"terminal"}"#),
    ("meta", r#"U{"sessionUpdate":"tool_call_update","toolCallId":"t","_meta":{"terminal_output":{"data":@}}}"#),
    ("text", r#"U{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":@}}"#),
    ("plan", r#"U{"sessionUpdate":"plan","entries":@}"#),
    ("notice", r#"U{"sessionUpdate":"notice","title":"T","description":@}"#),
    ("options", r#"U{"sessionUpdate":"config_option_update","configOptions":@}"#),
    ("notification", r#""method":"_x/y","params":{"sessionId":"$SESSION",#}"#),
    ("permission", r#"P"toolCall":{"toolCallId":"t","title":"T","rawInput":@}"#),
    ("request", r#"P"toolCall":{"toolCallId":"t"},#"#),
    (
        "form",
        r#""id":"q","method":"elicitation/create","params":{"sessionId":"$SESSION","requestedSchema":{"properties":{#}}}"#,
    ),
    ("result", r#""id":$ID,"result":{"stopReason":"end_turn","_meta":{#}}"#),
    ("error", r#""id":$ID,"error":{"code":1,"message":"M","data":{"details":@}}"#),
    ("message", r#""id":$ID,"error":{"code":1,"message":@}"#),
];

/// A JSON value of about `bytes`.
pub fn value(shape: &str, bytes: usize) -> Vec<u8> {
    let repeated = |open: &str, part: &[u8], close: &str| {
        [open.as_bytes(), &part.repeat(bytes / part.len()), close.as_bytes()].concat()
    };
    match shape {
        "numbers" => repeated("[", b"0,", "0]"),
        "objects" => repeated("[", br#"{"a":[]},"#, "{}]"),
        "keys" => {
            format!(r#"{{{}"z":0}}"#, String::from_iter((0..bytes / 11).map(|n| format!(r#""{n:06x}":0,"#)))).into()
        }
        "deep" => ["[".repeat(bytes / 2), "]".repeat(bytes / 2)].concat().into(),
        "escapes" => repeated("\"", br#"\n\"<*\u00e9\ud800"#, "\""),
        "string" => repeated("\"", b"A", "\""),
        "strings" => repeated("[", format!(r#""{}","#, "A".repeat(700)).as_bytes(), "0]"),
        _ => repeated("\"", b"\xff", "\""),
    }
}

fn line(template: &str, shape: &str, bytes: usize) -> Vec<u8> {
    let options = r#""options":[{"optionId":"allow","name":"Allow","kind":"allow_once"}]"#;
    let body = match template.split_at(1) {
        ("U", update) => format!(r#""method":"session/update","params":{{"sessionId":"$SESSION","update":{update}}}"#),
        ("P", rest) => {
            format!(
                r#""id":"q","method":"session/request_permission","params":{{"sessionId":"$SESSION",{options},{rest}}}"#
            )
        }
        _ => template.into(),
    };
    let (mut value, (before, after)) = (value(shape, bytes), body.split_once(['@', '#']).unwrap());
    if body.contains('#') {
        value = if shape == "keys" { value[1..value.len() - 1].into() } else { [br#""x":"#, &value[..]].concat() };
    }
    // The padding keeps the value out of the part in which the agent fills in variables.
    [br#"{"jsonrpc":"2.0","#, before.as_bytes(), &[b' '; 200], &value, after.as_bytes(), b"}\n"].concat()
}

/// Reads a response, and keeps none of it. It stops after `end`, if that is given.
async fn read(daemon: &Endpoint, method: &str, path: &str, end: Option<&str>) {
    let request = daemon.request(method, path).header("last-event-id", "0");
    let (mut response, mut seen) = (within(path, request.send()).await.unwrap(), Vec::new());
    assert_eq!(response.status(), 200, "{path}");
    while let Some(chunk) = within(path, response.chunk()).await.unwrap() {
        seen = [&seen[seen.len().saturating_sub(64)..], &chunk[..]].concat();
        if end.is_some_and(|end| String::from_utf8_lossy(&seen).contains(end)) {
            return;
        }
    }
    assert_eq!(end, None, "{path} ended early");
}

/// Calls a method, and reads frames unparsed until its response.
async fn call(client: &mut acpd_testkit::Acp, method: &str, params: Value) {
    let id = client.request(method, params).await;
    let response = format!(r#"{{"jsonrpc":"2.0","id":{id},"#);
    while !within(method, client.socket().next()).await.unwrap().unwrap().into_data().starts_with(response.as_bytes()) {
    }
}

async fn read_in_every_way(daemon: &Endpoint, session: &str) {
    read(daemon, "GET", &format!("/session/{session}/events"), Some("replay_complete")).await;
    read(daemon, "POST", &format!("/session/{session}/load"), None).await;
    let exports = ["html", "md", "json"].map(|format| format!("export?format={format}"));
    let others = ["transcript", "transcript?direction=backward", "status", "stats"].map(String::from);
    for route in exports.into_iter().chain(others) {
        read(daemon, "GET", &format!("/session/{session}/{route}"), None).await;
    }
    let mut client = daemon.acp(Transport::WebSocket).await;
    let setup = client.setup(Some(session));
    call(&mut client, "session/load", setup).await;
    call(&mut client, "_acpd/session/history", json!({"sessionId": session})).await;
    call(&mut client, "_acpd/session/get", json!({"sessionId": session})).await;
}

/// Gives the peak, as a multiple of `bytes`, of a daemon that does `work` and of the next one, which recovers from it.
async fn cost_of(what: &str, bytes: usize, work: impl AsyncFn(&Daemon, &str, usize)) -> f64 {
    let mut daemon = capped().start().await;
    let whole_life = async |daemon: &Daemon, session: &str, bytes| {
        work(daemon, session, bytes).await;
        read_in_every_way(daemon, session).await;
    };
    whole_life(&daemon, &begin(&daemon).await, 100).await;
    let (before, session) = (peak(&daemon), begin(&daemon).await);
    let wait = longest_wait(&daemon, whole_life(&daemon, &session, bytes)).await;
    let first = peak(&daemon);
    daemon.kill().await;
    daemon.start_again().await;
    daemon.post(&format!("/session/{session}/cancel"), json!({})).await.expect(204);
    idle(&daemon, &session).await;
    read(&daemon, "GET", &format!("/session/{session}/export?format=md"), None).await;
    let [first, second] = [first, peak(&daemon)].map(|peak| peak.saturating_sub(before + SLACK) as f64 / bytes as f64);
    println!("{what}: {first:.1} times its size, {second:.1} after a restart; the longest wait was {wait:.0?}");
    first.max(second)
}

async fn from_the_agent(name: &str, shape: &str, bytes: usize) -> f64 {
    let template = LINES.iter().find(|(other, _)| *other == name).unwrap().1;
    let work = async |daemon: &Daemon, session: &str, bytes| {
        let path = daemon.root.join("line");
        std::fs::write(&path, line(template, shape, bytes)).unwrap();
        let first = r#"update {"sessionUpdate":"tool_call","toolCallId":"t","title":"T"}"#;
        let last = if template.contains("$ID") { "" } else { " ;; echo logged ;; hang" };
        let mut client = daemon.acp(Transport::WebSocket).await;
        client.load(session).await;
        let script = format!("{first} ;; cat {}{last}", path.display());
        daemon.post(&format!("/session/{session}/prompt"), say(&script)).await.expect(202);
        // A live client is there, which takes every form as a plain one.
        let is_last = |frame: &[u8]| {
            let start = String::from_utf8_lossy(&frame[..frame.len().min(300)]);
            [r#""text":"logged""#, r#""kind":"turn_"#].iter().any(|end| start.contains(end))
        };
        while !is_last(&within("the event", client.socket().next()).await.unwrap().unwrap().into_data()) {}
    };
    cost_of(&format!("{name} of {shape}"), bytes, work).await
}

async fn from_a_client(transport: Transport, shape: &str, bytes: usize) -> f64 {
    let work = async |daemon: &Daemon, session: &str, bytes| {
        let data = String::from_utf8(value(shape, bytes)).unwrap();
        let block = match shape {
            "string" => format!(r#"{{"type":"image","mimeType":"image/png","data":{data}}}"#),
            _ => format!(r#"{{"type":"text","text":"","_meta":{{"x":{data}}}}}"#),
        };
        let params = format!(r#"{{"sessionId":"{session}","prompt":[{block},{{"type":"text","text":"end"}}]}}"#);
        if transport == Transport::WebSocket {
            let mut client = daemon.acp(transport).await;
            let message = format!(r#"{{"jsonrpc":"2.0","id":"p","method":"session/prompt","params":{params}}}"#);
            client.socket().send(message.into()).await.unwrap();
            client.response(&json!("p")).await.unwrap();
        } else {
            Reply::of(daemon.request("POST", &format!("/session/{session}/prompt")).body(params)).await.expect(202);
            idle(daemon, session).await;
        }
    };
    cost_of(&format!("prompt of {shape} over {transport:?}"), bytes, work).await
}

#[tokio::test]
async fn an_array_of_small_numbers_takes_four_times_its_size_at_most() {
    assert!(from_the_agent("output", "numbers", 4 * MIB).await <= 4.0);
}

#[tokio::test]
async fn an_array_of_small_numbers_that_fits_no_frame_becomes_a_cheap_stub() {
    let daemon = capped().start().await;
    let (path, mut client) = (daemon.root.join("line"), daemon.acp(Transport::WebSocket).await);
    std::fs::write(&path, line(LINES[0].1, "numbers", 20 * MIB)).unwrap();
    let (session, before) = (client.new_session().await, peak(&daemon));
    client.turn(&session, &format!("cat {}", path.display())).await;
    let call = client.update(&session, "tool_call").await;
    assert_eq!((&call["title"], &call["rawOutput"]), (&json!("T"), &json!([])));
    assert!(call["_meta"]["acpd"]["omittedBytes"].as_u64().unwrap() > 20 * MIB as u64);
    assert!(peak(&daemon) - before <= 4 * 20 * MIB, "{} MiB", (peak(&daemon) - before) / MIB);
}

#[tokio::test]
async fn so_do_samples_of_other_shapes_in_other_places() {
    for (name, shape) in [("fields", "keys"), ("permission", "objects"), ("plan", "numbers"), ("message", "escapes")] {
        assert!(from_the_agent(name, shape, 2 * MIB).await <= 4.0, "{name} of {shape}");
    }
}

#[tokio::test]
async fn so_does_an_image_in_a_prompt() {
    assert!(from_a_client(Transport::Http1, "string", 10 * MIB).await <= 4.0);
}

#[tokio::test]
async fn a_body_that_is_not_utf8_is_refused_and_leaves_no_trace() {
    let daemon = capped().start().await;
    let (session, client) = (begin(&daemon).await, daemon.acp(Transport::Http1).await);
    let (log, before) = (daemon.data.join(format!("sessions/{session}.jsonl")), peak(&daemon));
    let size = std::fs::metadata(&log).unwrap().len();
    for (request, bytes) in
        [(daemon.request("POST", &format!("/session/{session}/prompt")), 30 * MIB), (client.http("POST", None), 1)]
    {
        let head = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"session/prompt","sessionId":"{session}","prompt":"#);
        let body = [head.as_bytes(), br#"[{"type":"text","text":"#, &value("invalid", bytes), b"}]}"].concat();
        let refusal = Reply::of(request.header("content-type", "application/json").body(body)).await.expect(400);
        assert!(refusal.to_string().contains("not UTF-8"), "{refusal}");
    }
    assert_eq!(std::fs::metadata(&log).unwrap().len(), size);
    assert!(peak(&daemon) - before < 2 * 30 * MIB);
}

/// `COST_ONLY` picks the cases whose name has that text.
#[tokio::test]
#[ignore = "it takes minutes, and wants a release build in TESTED_ACPD"]
async fn every_shape_in_every_place() {
    let mib = std::env::var("COST_MIB").map_or(60, |mib| mib.parse().unwrap());
    let (only, mut dear) = (std::env::var("COST_ONLY").unwrap_or_default(), Vec::new());
    let is_picked = |name: &str, shape| only.split(',').any(|only| format!("{name} of {shape}").contains(only));
    for (name, shape) in LINES.iter().flat_map(|(name, _)| SHAPES.map(|shape| (*name, shape))) {
        if is_picked(name, shape) && from_the_agent(name, shape, mib * MIB).await > 4.0 {
            dear.push((name, shape));
        }
    }
    for shape in ["string", "escapes", "strings"].into_iter().filter(|shape| is_picked("prompt", shape)) {
        for transport in [Transport::Http1, Transport::WebSocket] {
            if from_a_client(transport, shape, mib.min(31) * MIB).await > 4.0 {
                dear.push(("prompt", shape));
            }
        }
    }
    assert_eq!(dear, []);
}
