//! `acpd-client` as a program uses it.

#[allow(dead_code, reason = "its `main`")]
#[path = "../../../acpd-client/examples/ask.rs"]
mod example;

use acpd_client::{Client, Endpoint, Transport};
use acpd_testkit::{Daemon, Flow, Proxy, sequence, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::test]
async fn the_example_prints_a_whole_reply_across_a_cut() {
    let daemon = Daemon::start().await;
    let proxy = Proxy::start(&daemon).await;
    proxy.set(Flow::Pass, Flow::CutAfter(20_000));
    let (mut endpoint, mut reply) = (Endpoint::new(&proxy.url).unwrap(), Vec::new());
    endpoint.token.clone_from(&daemon.token);
    let asking = example::ask(endpoint, daemon.workspace.to_str().unwrap(), "flood 300 64", &mut reply);
    within("the example", asking).await.unwrap();
    assert_eq!((sequence(str::from_utf8(&reply).unwrap()), proxy.cuts()), (Vec::from_iter(0..300), 1));
}

#[tokio::test]
async fn an_upgrade_without_its_proof_is_not_taken_for_a_websocket() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut endpoint = Endpoint::new(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
    (endpoint.transport, endpoint.ping_interval) = (Some(Transport::WebSocket), acpd_testkit::PATIENCE);
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            socket.read_buf(&mut Vec::with_capacity(4096)).await.unwrap();
            let answer = "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n";
            socket.write_all(answer.as_bytes()).await.unwrap();
        }
    });
    let refusal = Client::connect(endpoint, serde_json::json!({})).await.err().unwrap().to_string();
    assert!(refusal.contains("101 Switching Protocols, and not as acpd does"), "{refusal}");
}

/// Each is a promise to other programs, so one more is a decision.
#[test]
fn its_public_items_are_these() {
    let root = include_str!("../../../acpd-client/src/lib.rs");
    assert!(root.contains("#![deny(missing_docs)]"));
    let exports = root.split("\npub ").skip(1).map(|item| item.split_once(';').unwrap().0.rsplit("::").next().unwrap());
    let mut names = Vec::from_iter(exports.flat_map(|list| list.split(['{', '}', ',']).map(str::trim)));
    names.sort_unstable();
    assert_eq!(
        names.join(" ").trim(),
        "Client Endpoint Error Event Incoming Locate Receiver Sender Transport Trust error_kind"
    );
}

#[test]
fn the_client_knows_every_name_that_the_bridge_gives_its_errors() {
    let source = include_str!("../../../acpd-bridge/src/error.rs");
    let arms = source.lines().filter(|line| ["Error::", "Limit::"].iter().any(|of| line.trim().starts_with(of)));
    let names =
        arms.filter_map(|arm| arm.split_once("=> ")?.1.trim_start_matches('(').strip_prefix('"')?.split('"').next());
    // An agent's error goes on as it is, without that name.
    let names = Vec::from_iter(names.filter(|name| *name != "agent_error"));
    assert!(names.contains(&"session_not_found") && names.contains(&"busy"));
    for name in names {
        let error = |code| acpd_wire::RpcError::new(code, "").with_data(serde_json::json!({"errorKind": name}));
        assert!(
            (-32700..=-32000).any(|code| acpd_client::error_kind(&error(code)).is_some()),
            "add {name} to `own_kinds`"
        );
    }
}
