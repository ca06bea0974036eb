//! An agent dies: the turn fails with the cause, and the next prompt finds the session as it was.

use crate::{agent_pid, assert_says, begin, daemon_with, failed_turn};
use acpd_testkit::Transport::{Http1, WebSocket};
use acpd_testkit::{Daemon, Signal, eventually, process};
use serde_json::{Value, json};

/// The methods that the agent's latest process received.
fn last_process(daemon: &Daemon) -> Vec<String> {
    let journal = daemon.agent.journal();
    let since_start = journal.rsplit(|message| message["method"] == "$start").next().unwrap();
    since_start.iter().filter_map(|message| Some(message["method"].as_str()?.to_owned())).collect()
}

#[tokio::test]
async fn a_crash_fails_the_turn_with_its_code_and_stderr_though_a_grandchild_holds_stdout() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    let error = failed_turn(&mut client, &session, "stubborn setsid ;; stderr disk on fire ;; exit 3").await;
    assert_eq!(error["data"]["exitCode"], 3);
    assert_says(&error["message"], "disk on fire");
    let grandchild = client.text(&session).parse().unwrap();
    eventually("the status to show it", async || daemon.get("/acpd/status").await.text.contains("code 3")).await;

    // The old tree is gone before the session is restored, so that two never work on one session.
    assert_eq!(client.turn(&session, "echo back").await, "back");
    assert!(!process::is_running(grandchild));
}

#[tokio::test]
async fn a_crash_fails_every_turn_of_that_process_once_and_queued_prompts_run_on_the_next() {
    let daemon = Daemon::start().await;
    let (mut client, first) = begin(&daemon).await;
    let second = client.new_session().await;
    let pid = agent_pid(&mut client, &first).await;
    let turns = [client.prompt(&first, "echo a ;; hang").await, client.prompt(&second, "echo b ;; hang").await];
    let queued = client.prompt(&first, "recall").await;
    // The agent has stored a prompt once it has begun to answer it.
    for text in ["a", "b"] {
        client.wait("a reply", |frame| frame["params"]["update"]["content"]["text"] == text).await;
    }
    client.clear();
    process::signal(pid, Signal::KILL);
    for turn in &turns {
        assert_eq!(client.response(turn).await.unwrap_err()["data"]["signalCode"], "SIGKILL");
    }
    assert_eq!(client.stop_reason(&queued).await, "end_turn");
    assert_eq!(client.text(&first), r#"["pid","echo a ;; hang"]"#);
    assert_eq!(client.turn(&second, "recall").await, r#"["echo b ;; hang"]"#);
    assert_eq!(client.frames.iter().filter(|frame| frame["params"]["kind"] == "turn_error").count(), 2);
    assert_eq!(daemon.agent.received("$start").len(), 2);
}

#[tokio::test]
async fn a_restore_never_doubles_history() {
    for (agent, method) in [
        (json!({}), "session/resume"),
        (json!({"replayOn": ["session/resume"]}), "session/resume"),
        (json!({"can": ["load"]}), "session/load"),
        (json!({"can": ["load"], "on": {"session/load": "echo invented ;; usual null"}}), "session/load"),
    ] {
        let mut daemon = daemon_with(agent.clone()).await;
        let (mut client, session) = begin(&daemon).await;
        for script in ["echo a", "echo b", "echo c"] {
            client.turn(&session, script).await;
        }
        failed_turn(&mut client, &session, "exit 1").await;
        client.turn(&session, "echo d").await;
        assert_eq!(client.text(&session), "abcd", "{agent}");
        assert_eq!(last_process(&daemon), ["initialize", method, "session/prompt"], "{agent}");
        assert_eq!(daemon.agent.received(method)[0]["params"]["cwd"], json!(daemon.workspace));

        daemon.restart().await;
        let mut later = daemon.acp(Http1).await;
        later.load(&session).await;
        assert_eq!(later.text(&session), "abcd", "{agent}");
        assert_eq!(later.chunks(&session, "user_message_chunk"), ["echo a", "echo b", "echo c", "exit 1", "echo d"]);
        assert_eq!(later.turn_json(&session, "recall").await.as_array().unwrap().len(), 5);
    }
}

#[tokio::test]
async fn a_restore_repeats_the_set_up_and_what_differs_of_mode_model_and_options_and_logs_no_text() {
    let option =
        |id: &str, value: &str| json!({"id": id, "name": id, "type": "select", "currentValue": value, "options": []});
    let hooks = json!({"session/set_mode": "echo [MODE_UPDATE]"});
    let options = [option("effort", "low"), option("colour", "red")];
    let daemon = daemon_with(
        json!({"modes": ["ask", "plan"], "models": ["small", "large"], "configOptions": options, "on": hooks}),
    )
    .await;
    let mut client = daemon.acp(WebSocket).await;
    let servers = json!([{"type": "http", "name": "m", "url": "http://mcp.invalid", "headers": []}]);
    let created = client.ok("session/new", json!({"cwd": daemon.workspace, "mcpServers": servers})).await;
    let session = created["sessionId"].as_str().unwrap();
    client.ok("session/set_config_option", json!({"sessionId": session, "configId": "effort", "value": "high"})).await;
    failed_turn(&mut client, session, "mode plan ;; exit 1").await;

    let state = client.turn_json(session, "state").await;
    assert_eq!([&state["mode"], &state["model"], &state["options"]["effort"]], ["plan", "small", "high"]);
    assert_eq!(state["setup"]["mcpServers"], servers);
    let mut calls = last_process(&daemon);
    calls[2..4].sort();
    assert_eq!(
        calls,
        ["initialize", "session/resume", "session/set_config_option", "session/set_mode", "session/prompt"]
    );
}

#[tokio::test]
async fn no_prompt_runs_in_a_mode_that_could_not_be_restored() {
    let daemon =
        daemon_with(json!({"modes": ["auto", "plan"], "on": {"session/set_mode": ["fail -32603 not now"]}})).await;
    let (mut client, session) = begin(&daemon).await;
    failed_turn(&mut client, &session, "mode plan ;; exit 1").await;
    assert_says(&failed_turn(&mut client, &session, "echo unguarded").await, "not now");
    assert_eq!(client.turn_json(&session, "state").await["mode"], "plan");
}

#[tokio::test]
async fn dangling_tool_calls_are_closed_at_a_turns_end_and_at_a_crash() {
    let daemon = Daemon::start().await;
    for ending in ["end", "exit 1"] {
        let (mut client, session) = begin(&daemon).await;
        let script = [
            r#"update {"sessionUpdate":"tool_call","toolCallId":"open","title":"Open","status":"in_progress"}"#,
            r#"update {"sessionUpdate":"tool_call","toolCallId":"done","title":"Done"}"#,
            r#"update {"sessionUpdate":"tool_call_update","toolCallId":"done","status":"completed"}"#,
            r#"update {"sessionUpdate":"tool_call_update","toolCallId":"unannounced","status":"failed"}"#,
            ending,
        ];
        let prompt = client.prompt(&session, &script.join(" ;; ")).await;
        assert_eq!(client.response(&prompt).await.is_ok(), ending == "end");
        let mut later = daemon.acp(Http1).await;
        later.load(&session).await;
        for client in [client, later] {
            let last = |id| {
                client.updates(&session).into_iter().rfind(|update| update["toolCallId"] == id).unwrap()["status"]
                    .clone()
            };
            assert_eq!(["open", "done", "unannounced"].map(last), ["failed", "completed", "failed"]);
        }
    }
}

#[tokio::test]
async fn a_failed_restore_keeps_the_link_and_the_retry_works() {
    let daemon =
        daemon_with(json!({"on": {"session/resume": ["fail -32603 locked"], "session/load": ["fail -32603 locked"]}}))
            .await;
    let (mut client, session) = begin(&daemon).await;
    client.turn(&session, "echo first").await;
    failed_turn(&mut client, &session, "exit 1").await;
    assert_says(&failed_turn(&mut client, &session, "echo lost").await, "locked");
    assert_eq!(client.turn(&session, "recall").await, r#"["echo first","exit 1"]"#);
    assert_eq!(daemon.agent.received("session/new").len(), 1);
}

#[tokio::test]
async fn a_session_that_cannot_be_restored_says_so_live_and_in_its_history() {
    let daemon = daemon_with(json!({"can": []})).await;
    let (mut client, session) = begin(&daemon).await;
    failed_turn(&mut client, &session, "exit 1").await;
    client.turn(&session, "echo afresh").await;
    let mut later = daemon.acp(Http1).await;
    later.load(&session).await;
    for client in [client, later] {
        // In the text, since a plain ACP client shows nothing else.
        let text = client.text(&session);
        assert!(text.contains("does not remember") && text.ends_with("afresh"), "{text}");
    }
}

#[tokio::test]
async fn a_session_that_was_never_prompted_is_made_anew_under_its_old_id() {
    let mut daemon = daemon_with(json!({"forgetUnprompted": true})).await;
    let (_, session) = begin(&daemon).await;
    daemon.restart().await;
    let mut client = daemon.acp(WebSocket).await;
    client.load(&session).await;
    let renamed = client.turn_json(&session, "state").await["sessionId"].clone();
    assert_ne!(renamed, session);
    failed_turn(&mut client, &session, "exit 1").await;
    assert_eq!(client.turn(&session, "recall").await, r#"["state","exit 1"]"#);
    assert!(client.frames.iter().all(|frame| frame["params"]["sessionId"] != renamed));
}

#[tokio::test]
async fn a_session_that_dies_inside_a_living_agent_is_resumed_unnoticed() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    client.turn(&session, "forget").await;
    assert_eq!(client.turn(&session, "recall").await, r#"["forget"]"#);
    assert_eq!(daemon.agent.received("$start").len(), 1);

    // An agent that always says so is not asked for ever.
    assert_eq!(failed_turn(&mut client, &session, "fail -32002 gone").await["code"], -32002);
}

#[tokio::test]
async fn a_process_whose_login_has_lapsed_is_replaced() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    let lapsed = agent_pid(&mut client, &session).await;
    let error: Value = failed_turn(&mut client, &session, "fail -32000 Authentication required").await;
    assert_eq!(error["code"], -32000);
    assert_ne!(agent_pid(&mut client, &session).await, lapsed);
    assert_eq!(client.turn_json(&session, "recall").await[0], "pid");
}

#[tokio::test]
async fn a_frozen_agent_with_a_full_pipe_blocks_nobody_and_a_cancel_gets_rid_of_it() {
    let daemon = Daemon::builder()
        .args(["--cancel-grace-ms", "50", "--restart-grace-ms", "50"])
        .file("workspace/other/x", "")
        .start()
        .await;
    let (mut client, session) = begin(&daemon).await;
    let frozen = agent_pid(&mut client, &session).await;
    process::signal(frozen, Signal::STOP);
    let prompt = client.prompt(&session, &format!("echo {}", "x".repeat(3_000_000))).await;

    assert_eq!(daemon.get("/acpd/status").await.status, 200);
    let mut other = daemon.with_workspace(daemon.workspace.join("other")).acp(Http1).await;
    let elsewhere = other.new_session().await;
    assert_eq!(other.turn(&elsewhere, "echo served").await, "served");

    client.cancel(&session).await;
    if let Ok(result) = client.response(&prompt).await {
        assert_eq!(result["stopReason"], "cancelled");
    }
    assert_eq!(client.turn(&session, "recall").await, r#"["pid"]"#);
    assert!(!process::is_running(frozen));
}

#[tokio::test]
async fn a_passing_failure_to_restore_does_not_cost_an_interrupted_first_turn_its_context() {
    let daemon = daemon_with(json!({"on": {"session/resume": ["fail -32603 locked"]}})).await;
    let (mut client, session) = begin(&daemon).await;
    failed_turn(&mut client, &session, "echo working ;; exit 1").await;
    assert_says(&failed_turn(&mut client, &session, "echo lost").await, "locked");
    assert_eq!(client.turn(&session, "recall").await, r#"["echo working ;; exit 1"]"#);
}

#[tokio::test]
async fn an_agent_that_closes_a_pipe_and_lives_on_is_replaced() {
    // The shell holds no pipe of its own, and outlives the agent.
    let daemon = Daemon::builder()
        .agent_command(&["sh", "-c", "exec 3<&0; $AGENT $STORE <&3 & exec sleep 600 <&- >&- 3<&-"])
        .start()
        .await;
    let (mut client, session) = begin(&daemon).await;
    assert_says(&failed_turn(&mut client, &session, "echo before ;; exit 0").await, "closed its stdout");
    assert_eq!(client.turn(&session, "recall").await, r#"["echo before ;; exit 0"]"#);
}

#[tokio::test]
async fn an_idle_agent_that_dies_is_replaced_unnoticed() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon).await;
    process::signal(agent_pid(&mut client, &session).await, Signal::KILL);
    eventually("the status to show it", async || daemon.get("/acpd/status").await.text.contains("SIGKILL")).await;
    client.clear();
    assert_eq!(client.turn(&session, "recall").await, r#"["pid"]"#);
    assert_eq!(client.frames.len(), 3, "{:#?}", client.frames);
}
