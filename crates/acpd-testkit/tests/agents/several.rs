//! Several agents and workspaces in one daemon, and which sessions share a process.

use crate::{agent_pid, assert_says, begin};
use acpd_testkit::Transport::{Http1, WebSocket};
use acpd_testkit::{Acp, Daemon, process};
use serde_json::json;

const TWO_AGENTS: &str = r#"
[agents.first]
command = "$AGENT"
args = ["$STORE"]
env = { WHO = "first" }

[agents.second]
command = "$AGENT"
args = ["$STORE"]
env = { WHO = "second" }
"#;

#[tokio::test]
async fn each_agent_has_its_own_path_and_a_session_stays_with_its_agent() {
    let mut daemon = Daemon::builder().config(TWO_AGENTS).agent_command(&[]).start().await;
    let (mut client, usual) = begin(&daemon).await;
    assert_eq!(client.turn(&usual, "env WHO").await, "first");
    let mut session = String::new();
    for (name, transport) in [("first", WebSocket), ("second", WebSocket), ("second", Http1)] {
        let mut client = daemon.with_agent(name).acp(transport).await;
        session = client.new_session().await;
        assert_eq!(client.turn(&session, "env WHO").await, name);
    }
    assert_eq!(daemon.agent.received("$start").len(), 2);
    let unknown = Acp::open(&daemon.with_agent("third"), WebSocket).await.err().unwrap();
    assert_says(&unknown.expect(404), "first, second");

    daemon.restart().await;
    let mut client = daemon.acp(WebSocket).await;
    client.resume(&session).await;
    assert_eq!(client.turn(&session, "env WHO").await, "second");
}

#[tokio::test]
async fn sessions_share_a_process_only_within_a_directory_which_it_runs_in() {
    let builder = Daemon::builder().file("second/sub/x", "");
    let daemon = builder.args(["--workspace", "$WORKSPACE", "--workspace", "$ROOT/second"]).start().await;
    let mut pids = Vec::new();
    for cwd in [daemon.workspace.clone(), daemon.workspace.clone(), daemon.root.join("second/sub")] {
        let mut client = daemon.with_workspace(&cwd).acp(WebSocket).await;
        let session = client.new_session().await;
        assert_eq!(client.turn(&session, "run pwd").await, format!("exit 0 {}\n", cwd.display()));
        pids.push(agent_pid(&mut client, &session).await);
    }
    assert!(pids[0] == pids[1] && pids[1] != pids[2], "{pids:?}");
}

#[tokio::test]
async fn clients_that_come_at_once_share_one_start() {
    let daemon = Daemon::builder().args(["--no-preheat"]).start().await;
    futures_util::future::join_all((0..8).map(|_| begin(&daemon))).await;
    assert_eq!(daemon.agent.received("$start").len(), 1);
}

#[tokio::test]
async fn at_the_limit_of_agents_an_idle_one_makes_room_and_busy_ones_do_not() {
    let daemon = Daemon::builder().args(["--isolation", "session", "--max-agents", "2"]).start().await;
    let (mut leaver, idle) = begin(&daemon).await;
    let idle_pid = agent_pid(&mut leaver, &idle).await;
    leaver.ok("session/close", json!({"sessionId": idle})).await;
    let (mut client, mut busy) = (daemon.acp(WebSocket).await, Vec::new());
    for _ in 0..2 {
        let session = client.new_session().await;
        busy.push((client.prompt(&session, "echo begun ;; hang").await, session.clone()));
        client.until_text(&session, "begun").await;
    }
    assert!(!process::is_running(idle_pid));
    let refusal = client.err("session/new", client.setup(None)).await;
    assert_eq!(refusal["code"], -32004);
    assert_says(&refusal, "--max-agents");

    let (prompt, session) = &busy[0];
    client.cancel(session).await;
    client.stop_reason(prompt).await;
    client.ok("session/close", json!({"sessionId": session})).await;
    client.resume(&idle).await;
    assert_eq!(client.turn(&idle, "recall").await, r#"["pid"]"#);
}

#[tokio::test]
async fn at_the_limit_of_sessions_an_idle_one_with_no_client_sleeps_and_a_busy_one_does_not() {
    let daemon = Daemon::builder().args(["--max-sessions", "1"]).start().await;
    let (mut client, first) = begin(&daemon).await;
    client.turn(&first, "echo one").await;
    client.ok("session/close", json!({"sessionId": first})).await;
    let second = client.new_session().await;
    assert_eq!(daemon.agent_receives("session/close", 1).await["params"]["sessionId"], first);
    client.prompt(&second, "echo begun ;; hang").await;
    client.until_text(&second, "begun").await;
    assert_says(&client.err("session/new", client.setup(None)).await, "--max-sessions");
}
