//! A known agent starts its sessions in a mode in which it asks. The scripted agent stands in under its name.

use crate::{assert_says, begin, failed_turn};
use acpd_testkit::Transport::WebSocket;
use acpd_testkit::{Daemon, DaemonBuilder};
use serde_json::json;

/// A daemon with `program` on its `PATH`, which starts sessions in a mode that writes unasked.
fn with_program(program: &str) -> DaemonBuilder {
    let builder = Daemon::builder().file(&format!("bin/{program}"), "#!/bin/sh\nexec $AGENT $STORE\n");
    builder
        .env("PATH", "$ROOT/bin")
        .agent_command(&[])
        .agent(json!({"modes": ["auto", "default", "read-only", "plan"]}))
}

#[tokio::test]
async fn a_preset_or_a_recognised_command_starts_sessions_in_its_asking_mode() {
    for (preset, program, mode) in [
        ("qwen", "qwen", "default"),
        ("gemini", "gemini", "default"),
        ("claude", "claude-agent-acp", "default"),
        ("codex", "codex-acp", "read-only"),
    ] {
        for builder in
            [with_program(program).args(["--agent", preset]), with_program(program).agent_command(&[program])]
        {
            let daemon = builder.start().await;
            let mut client = daemon.with_agent(preset).acp(WebSocket).await;
            let created = client.ok("session/new", client.setup(None)).await;
            assert_eq!(created["modes"]["currentModeId"], mode, "{preset}");
            assert_eq!(
                client.turn_json(created["sessionId"].as_str().unwrap(), "state").await["mode"],
                mode,
                "{preset}"
            );
            assert_eq!(std::fs::read_dir(&daemon.home).unwrap().count(), 0, "{preset}'s settings were touched");
        }
    }
}

#[tokio::test]
async fn the_asking_mode_is_back_after_a_crash_and_is_set_on_an_imported_session() {
    let daemon = with_program("claude-agent-acp").start().await;
    let (mut client, session) = begin(&daemon).await;
    failed_turn(&mut client, &session, "exit 1").await;
    assert_eq!(client.turn_json(&session, "state").await["mode"], "default");
    daemon.agent.seed("old", &daemon.workspace, &[("question", "answer")]);
    client.load("old").await;
    assert_eq!(client.turn_json("old", "state").await["mode"], "default");
}

#[tokio::test]
async fn the_operators_mode_wins_and_the_start_up_message_says_what_it_means() {
    let daemon = with_program("claude-agent-acp").args(["--mode", "auto"]).start().await;
    let (mut client, session) = begin(&daemon).await;
    assert_eq!(client.turn_json(&session, "state").await["mode"], "auto");
    assert_says(&daemon.stderr(), "without asking");
}

#[tokio::test]
async fn a_mode_that_the_operator_chose_and_the_agent_lacks_is_an_error() {
    let daemon = with_program("claude-agent-acp").args(["--mode", "careful"]).start().await;
    let mut client = daemon.acp(WebSocket).await;
    assert_says(&client.err("session/new", client.setup(None)).await, "careful");
}

#[tokio::test]
async fn clients_and_the_operator_are_told_when_an_agent_cannot_be_made_to_ask() {
    let daemon = Daemon::builder().agent(json!({"initialize": {"agentInfo": {"name": "OpenCode"}}})).start().await;
    let (mut client, _) = begin(&daemon).await;
    assert_eq!(client.notice("session_warning").await["code"], "may_write_unasked");
    assert_says(&daemon.stderr(), "without asking");
}

#[tokio::test]
async fn opencode_gets_asking_rules_and_a_password_for_its_own_port() {
    let daemon = with_program("opencode").agent_command(&["opencode", "acp"]).start().await;
    let (mut client, session) = begin(&daemon).await;
    assert!(client.turn(&session, "env OPENCODE_SERVER_PASSWORD").await.len() >= 32);
    assert_says(&client.turn(&session, "env OPENCODE_PERMISSION").await, "ask");
}
