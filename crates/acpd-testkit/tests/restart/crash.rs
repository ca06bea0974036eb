//! The daemon is killed or stopped in mid-turn, and started again.

use crate::{Session, agents_end, allow, durable, is_turn_end, keepers, stops_and_leaves_nothing};
use acpd_testkit::{Daemon, Reply, Signal, Transport, eventually, process, sequence};
use serde_json::json;

#[tokio::test]
async fn a_turn_and_the_prompt_behind_it_run_once_across_a_kill() {
    let mut daemon = durable().start().await;
    let mut session = Session::create(&daemon).await;
    let running = session.prompt(&daemon, "echo before ;; gate down ;; flood 5000 64 ;; gate up").await;
    let queued = session.prompt(&daemon, "echo queued").await;
    session.until_text(&daemon, "before").await;
    daemon.kill().await;
    daemon.agent.open_gate("down");
    daemon.start_again().await;
    daemon.agent.open_gate("up");

    session.completes(&daemon, &running).await;
    session.completes(&daemon, &queued).await;
    assert_eq!(sequence(&session.text()), Vec::from_iter(0..5000));
    assert!(session.text().starts_with("before~") && session.text().ends_with(";queued"));
    let counts = ["$start", "initialize", "session/prompt", "session/cancel"].map(|m| daemon.agent.received(m).len());
    assert_eq!(counts, [1, 1, 2, 0]);
    stops_and_leaves_nothing(daemon).await;
}

#[tokio::test]
async fn a_question_can_be_answered_after_a_kill_by_a_client_that_never_saw_it() {
    let mut daemon = durable().start().await;
    let mut session = Session::create(&daemon).await;
    let prompt = session.prompt(&daemon, "ask").await;
    session.until_type(&daemon, "permission_request").await;
    daemon.kill().await;
    daemon.start_again().await;

    let mut phone = daemon.acp(Transport::WebSocket).await;
    phone.load(&session.id).await;
    let question = phone.permission().await;
    phone.choose(&question, "allow").await;
    session.completes(&daemon, &prompt).await;
    assert_eq!(daemon.agent.answers().iter().map(|answer| &answer["result"]).collect::<Vec<_>>(), [&allow()]);
}

#[tokio::test]
async fn votes_and_client_ids_outlive_a_kill() {
    let mut daemon = durable().args(["--permission-policy", "consensus"]).start().await;
    let mut session = Session::create(&daemon).await;
    let joined = daemon.post(&session.path("/resume"), json!({})).await.expect(200);
    let prompt = session.prompt(&daemon, "ask").await;
    let request = session.until_type(&daemon, "permission_request").await;
    let vote = session.path(&format!("/permission/{}", request["requestId"].as_str().unwrap()));
    session.at(&daemon).post(&vote, allow()).await.expect(200);
    session.until_type(&daemon, "permission_partial_vote").await;
    daemon.kill().await;
    daemon.start_again().await;

    daemon.with_header("x-qwen-client-id", joined["clientId"].as_str().unwrap()).post(&vote, allow()).await.expect(200);
    session.completes(&daemon, &prompt).await;
    assert_eq!(daemon.agent.answers().len(), 1);
}

#[tokio::test]
async fn an_idempotency_key_outlives_a_kill() {
    let mut daemon = durable().start().await;
    let mut session = Session::create(&daemon).await;
    let submit = async |daemon: &Daemon, path: String| {
        let body = json!({"prompt": [{"type": "text", "text": "gate go"}]});
        let request = daemon.request("POST", &path).header("idempotency-key", "once").json(&body);
        Reply::of(request).await.expect(202)["promptId"].clone()
    };
    let prompt = submit(&daemon, session.path("/prompt")).await;
    daemon.kill().await;
    daemon.start_again().await;
    assert_eq!(submit(&daemon, session.path("/prompt")).await, prompt);
    daemon.agent.open_gate("go");
    session.completes(&daemon, &prompt).await;
    session.turn(&daemon, "echo last").await;
    assert_eq!(daemon.agent.received("session/prompt").len(), 2);
}

#[tokio::test]
async fn a_turn_can_be_cancelled_after_a_kill() {
    let mut daemon = durable().start().await;
    let mut session = Session::create(&daemon).await;
    let prompt = session.prompt(&daemon, "echo begun ;; hang").await;
    session.until_text(&daemon, "begun").await;
    daemon.kill().await;
    daemon.start_again().await;
    daemon.post(&session.path("/cancel"), json!({})).await.expect(204);
    session.turn_after(&daemon, &prompt, "echo next").await;
    assert_eq!((session.ends(&prompt), daemon.agent.received("$start").len()), (vec!["cancelled"], 1));
}

#[tokio::test]
async fn an_agent_that_exited_meanwhile_keeps_its_last_output_and_fails_its_turn_once() {
    let mut daemon = durable().start().await;
    let mut session = Session::create(&daemon).await;
    let prompt = session.prompt(&daemon, "gate down ;; echo last words ;; stderr the cause ;; exit 3").await;
    let agent = daemon.agent_receives("session/prompt", 1).await["pid"].as_u64().unwrap() as u32;
    daemon.kill().await;
    daemon.agent.open_gate("down");
    eventually("the agent to exit", async || !process::is_running(agent)).await;
    daemon.start_again().await;

    let message = session.until_type(&daemon, "turn_error").await["message"].to_string();
    assert!(message.contains("code 3") && message.contains("the cause"), "{message}");
    session.turn(&daemon, "echo !").await;
    assert_eq!((session.text().as_str(), session.ends(&prompt).len()), ("last words!", 1));
    stops_and_leaves_nothing(daemon).await;
}

#[tokio::test]
async fn when_the_agent_is_gone_its_question_is_cancelled_and_no_prompt_is_rerun_or_forgotten() {
    for signal in [Signal::KILL, Signal::TERM, Signal::INT] {
        let mut daemon = Daemon::builder().args(["--adopt-window-ms", "50"]).start().await;
        let mut session = Session::create(&daemon).await;
        let running = session.prompt(&daemon, "ask ;; hang").await;
        let queued = session.prompt(&daemon, "echo queued").await;
        session.until_type(&daemon, "permission_request").await;
        daemon.signal(signal);
        daemon.exited().await;
        agents_end(&daemon).await;
        daemon.start_again().await;

        daemon.post(&session.path("/resume"), json!({})).await.expect(200);
        session.turn_after(&daemon, &queued, "echo next").await;
        let resolved = session.events.iter().filter(|event| event.json["type"] == "permission_resolved");
        let outcomes: Vec<_> = resolved.map(|event| &event.json["data"]["outcome"]["outcome"]).collect();
        assert_eq!(outcomes, ["cancelled"], "{signal:?}");
        let (running, queued) = (session.ends(&running), session.ends(&queued));
        assert!(running.len() == 1 && running != ["end_turn"] && queued.len() == 1, "{running:?} {queued:?}");
        assert!(signal == Signal::KILL || (running == ["daemon_shutdown"] && queued == ["daemon_shutdown"]));
        let prompts = daemon.agent.received("session/prompt");
        assert_eq!(prompts.iter().filter(|prompt| prompt.to_string().contains("ask ;; hang")).count(), 1);
    }
}

#[tokio::test]
async fn what_a_killed_keeper_left_is_cleared_and_reported_and_no_pid_is_stored() {
    let mut daemon = durable().start().await;
    let mut session = Session::create(&daemon).await;
    let prompt = session.prompt(&daemon, "stubborn setsid ;; echo . ;; hang").await;
    session.until_text(&daemon, ".").await;
    let stubborn = process::Process::find(session.text().trim_end_matches('.').parse().unwrap()).unwrap();
    daemon.kill().await;
    process::signal(keepers(&daemon)[0].pid, Signal::KILL);
    eventually("the keeper to end", async || keepers(&daemon).is_empty()).await;
    assert!(stubborn.is_running());

    // The only pid on disk is the daemon's own, which a stranger may have by now.
    let mut stranger = tokio::process::Command::new("sleep").arg("600").kill_on_drop(true).spawn().unwrap();
    let address = daemon.data.join("daemon.json");
    let mut stored: serde_json::Value = serde_json::from_slice(&std::fs::read(&address).unwrap()).unwrap();
    stored["pid"] = json!(stranger.id());
    std::fs::write(address, stored.to_string()).unwrap();
    for entry in std::fs::read_dir(daemon.data.join("keepers")).unwrap() {
        assert!(!entry.unwrap().file_type().unwrap().is_file());
    }

    daemon.start_again().await;
    assert!(!stubborn.is_running() && stranger.try_wait().unwrap().is_none());
    eventually("the report", async || daemon.stderr().contains("cannot be adopted")).await;
    session.turn_after(&daemon, &prompt, "echo next").await;
    assert_eq!(session.ends(&prompt).len(), 1);
    stops_and_leaves_nothing(daemon).await;
}

#[tokio::test]
async fn a_second_signal_kills_a_stubborn_tree_at_once() {
    let wrapper = "trap 'touch terminated' TERM; $AGENT $STORE; sleep 600";
    let mut daemon = durable().agent_command(&["sh", "-c", wrapper]).start().await;
    let mut session = Session::create(&daemon).await;
    session.turn(&daemon, "stubborn setsid").await;
    daemon.signal(Signal::TERM);
    daemon.agent_receives("$eof", 1).await;
    daemon.signal(Signal::TERM);
    daemon.exited().await;
    agents_end(&daemon).await;
    assert!(!daemon.workspace.join("terminated").exists());
}

impl Session {
    /// Waits for `earlier` to end in any way, and runs a turn.
    async fn turn_after(&mut self, daemon: &Daemon, earlier: &serde_json::Value, script: &str) {
        self.until(daemon, |event| is_turn_end(&event.json) && event.json["data"]["promptId"] == *earlier).await;
        self.turn(daemon, script).await;
    }
}
