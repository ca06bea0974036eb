//! An agent that cannot start says why, and one that need not start does not.

use crate::{assert_says, begin, daemon_with};
use acpd_testkit::Transport::WebSocket;
use acpd_testkit::{Acp, Daemon, eventually};
use serde_json::{Value, json};

/// The error of `initialize`, or else of `session/new`.
async fn first_error(daemon: &Daemon) -> Value {
    let mut client = Acp::open(daemon, WebSocket).await.unwrap();
    match client.call("initialize", json!({"protocolVersion": 1})).await {
        Ok(_) => client.err("session/new", client.setup(None)).await,
        Err(error) => error,
    }
}

#[tokio::test]
async fn a_command_that_is_not_on_the_path_is_named_with_the_path() {
    let daemon = Daemon::builder().agent_command(&["no-such-agent"]).env("PATH", "$ROOT/nothing").start().await;
    let error = first_error(&daemon).await;
    assert_says(&error, "no-such-agent");
    assert_says(&error, daemon.root.join("nothing").to_str().unwrap());
    eventually("the operator to be told", async || daemon.stderr().contains("/nothing")).await;
}

#[tokio::test]
async fn an_agent_that_exits_at_once_is_named_with_its_stderr_and_can_be_mended() {
    let daemon = daemon_with(json!({"start": "stderr settings.json is broken ;; exit 7"})).await;
    let error = first_error(&daemon).await;
    for words in ["script-agent", "code 7", "settings.json is broken"] {
        assert_says(&error, words);
    }
    daemon.agent.configure(&json!({}));
    begin(&daemon).await;
}

#[tokio::test]
async fn an_agent_that_speaks_only_another_version_is_refused() {
    assert_says(&first_error(&daemon_with(json!({"initialize": {"protocolVersion": 2}})).await).await, "version");
}

#[tokio::test]
async fn an_agent_that_needs_a_sign_in_says_how() {
    let hooks = json!({"session/new": "fail -32000 Authentication required"});
    for (greeting, how) in [
        (json!({"agentInfo": {"name": "@agentclientprotocol/claude-agent-acp"}}), "ANTHROPIC_API_KEY"),
        (json!({"authMethods": [{"id": "key", "name": "Paste a key"}]}), "Paste a key"),
    ] {
        let error = first_error(&daemon_with(json!({"initialize": greeting, "on": hooks})).await).await;
        assert_eq!(error["code"], -32000);
        assert_says(&error, how);
    }
}

#[tokio::test]
async fn the_default_agent_is_preheated_and_serves_the_first_session() {
    for isolation in ["shared", "session"] {
        let daemon = Daemon::builder().args(["--isolation", isolation]).start().await;
        let preheated = daemon.agent_receives("initialize", 1).await;
        begin(&daemon).await;
        assert_eq!(daemon.agent.received("session/new")[0]["pid"], preheated["pid"]);
    }
}

#[tokio::test]
async fn a_restart_with_many_stored_sessions_starts_no_crowd_of_agents() {
    let mut daemon = Daemon::builder().args(["--isolation", "session"]).start().await;
    let (mut client, mut sessions) = (daemon.acp(WebSocket).await, Vec::new());
    for _ in 0..30 {
        sessions.push(client.new_session().await);
        client.turn(&sessions[sessions.len() - 1], "echo stored").await;
    }
    daemon.kill().await;
    let before = daemon.agent.received("$start").len();
    daemon.start_again().await;

    let mut client = daemon.acp(WebSocket).await;
    for session in &sessions {
        client.load(session).await;
        assert_eq!(client.text(session), "stored");
    }
    assert_eq!(client.turn(&sessions[7], "recall").await, r#"["echo stored"]"#);
    assert_eq!(daemon.agent.received("$start").len(), before + 1);
}
