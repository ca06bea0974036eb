//! `acpd serve` with nothing set up: closed to strangers, and with an agent to talk to.

use crate::begin;
use acpd_testkit::Transport::{Http1, WebSocket};
use acpd_testkit::{Acp, Daemon, Reply};
use serde_json::json;

#[tokio::test]
async fn a_token_takes_one_command_and_is_needed() {
    let mut daemon = Daemon::builder().without("--token").start().await;
    let made = daemon.run_as_owner(&["token", "create", "me", "--role", "operator"]).await;
    let token = String::from_utf8(made.stdout).unwrap().trim().to_owned();
    daemon.restart().await;
    for stranger in [daemon.without_token(), daemon.with_token("guess")] {
        let refusal = Acp::open(&stranger, WebSocket).await.err().unwrap();
        assert!(refusal.status == 401 && refusal.text.contains("acpd token create"), "{refusal:?}");
    }
    let mut client = daemon.with_token(&token).acp(Http1).await;
    client.new_session().await;
    assert!(![daemon.stdout(), daemon.stderr(), daemon.agent.raw_journal()].concat().contains(&token));
}

#[tokio::test]
async fn a_foreign_host_or_origin_and_oversized_headers_are_refused_before_any_agent_starts() {
    let daemon = Daemon::builder().args(["--no-preheat"]).start().await;
    let initialize = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": 1}});
    for (name, value) in [("host", "elsewhere.test"), ("origin", "http://elsewhere.test")] {
        let stranger = daemon.with_header(name, value);
        assert_eq!(stranger.post("/acp", initialize.clone()).await.status, 403);
        assert_eq!(Acp::open(&stranger, WebSocket).await.err().unwrap().status, 403);
    }
    let padded = (0..200).fold(daemon.request("POST", "/acp"), |request, n| request.header(format!("x-{n}"), "x"));
    assert_eq!(Reply::of(padded.json(&initialize)).await.status, 431);
    assert!(daemon.agent.journal().is_empty());
}

#[tokio::test]
async fn with_no_command_a_known_agent_on_the_path_is_used() {
    let builder = Daemon::builder().agent_command(&[]).env("PATH", "$ROOT/bin").agent(json!({"modes": ["default"]}));
    let daemon = builder.file("bin/gemini", "#!/bin/sh\nexec $AGENT $STORE\n").start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    assert_eq!(client.turn(&session, "echo found").await, "found");
    assert!((daemon.stdout() + &daemon.stderr()).contains("gemini"));
}

#[tokio::test]
async fn with_nothing_installed_the_demo_agent_says_what_it_is_streams_and_asks() {
    let daemon = Daemon::builder().agent_command(&[]).env("PATH", "$ROOT/empty").start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    assert!(client.turn(&session, "hello").await.contains("demo"));
    assert!(client.chunks(&session, "agent_message_chunk").len() > 1);
    let prompt = client.prompt(&session, "ask").await;
    let question = client.permission().await;
    client.choose(&question, question["params"]["options"][0]["optionId"].as_str().unwrap()).await;
    assert_eq!(client.stop_reason(&prompt).await, "end_turn");
    let printed = daemon.stdout() + &daemon.stderr();
    assert!(printed.contains("demo") && printed.contains("acpd prompt"), "{printed}");
}
