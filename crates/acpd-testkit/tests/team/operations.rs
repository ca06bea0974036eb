//! Workspaces at run time, stopping, metrics and logs.

use crate::support::*;
use acpd_testkit::{Daemon, Signal, Transport, eventually};
use serde_json::Value;

#[tokio::test]
async fn a_workspace_that_is_added_is_kept_until_it_is_removed() {
    let mut daemon = Daemon::builder().file("other project/.keep", "").start().await;
    let other = daemon.root.join("other project");
    let opens = async |daemon: &Daemon| {
        let mut client = daemon.with_workspace(&other).acp(Transport::WebSocket).await;
        client.call("session/new", client.setup(None)).await.is_ok()
    };
    assert!(!opens(&daemon).await);
    stdout(daemon.run(&["workspace", "add", "../other project/"]).await);
    assert!(opens(&daemon).await);
    daemon.kill().await;
    daemon.start_again().await;
    let both = format!("{}\n{}\n", daemon.workspace.display(), other.display());
    assert_eq!(stdout(daemon.run(&["workspace", "ls"]).await), both);

    assert_has(complaint(daemon.run(&["workspace", "add", "absent"]).await), &["absent"]);
    assert_has(complaint(daemon.run(&["workspace", "rm", "absent"]).await), &["absent"]);
    stdout(daemon.run(&["workspace", "rm", "../other project"]).await);
    assert!(!opens(&daemon).await);
    daemon.restart().await;
    assert!(!opens(&daemon).await);
}

#[tokio::test]
async fn however_it_is_stopped_clients_hear_how_their_turn_ended() {
    for (signal, transport) in [Some(Signal::TERM), Some(Signal::INT), None].into_iter().zip(Transport::ALL) {
        let mut daemon = Daemon::start().await;
        let mut client = daemon.acp(transport).await;
        let session = client.new_session().await;
        let prompt = client.prompt(&session, "echo begun ;; hang").await;
        client.until_text(&session, "begun").await;
        // The streams of one connection end in no order, and this client stops at the first.
        client.close_stream(None);
        match signal {
            Some(signal) => daemon.signal(signal),
            None => drop(stdout(daemon.run(&["stop"]).await)),
        }
        assert_has(client.response(&prompt).await.unwrap_err(), &["daemon_shutdown"]);
        assert!(daemon.exited().await.success());
        eventually("no process to be left", async || daemon.processes().is_empty()).await;
    }
}

#[tokio::test]
async fn a_second_signal_kills_the_agents_with_no_sigterm_first() {
    let wrapper =
        "#!/bin/sh\ntrap 'touch $ROOT/termed' TERM\n$AGENT $STORE\ntouch $ROOT/stopping\nwhile :; do sleep 1; done";
    let mut daemon = Daemon::builder().file("agent.sh", wrapper).agent_command(&["$ROOT/agent.sh"]).start().await;
    daemon.acp(Transport::WebSocket).await.new_session().await;
    daemon.signal(Signal::INT);
    eventually("the stop to begin", async || daemon.root.join("stopping").exists()).await;
    daemon.signal(Signal::INT);
    daemon.exited().await;
    eventually("no process to be left", async || daemon.processes().is_empty()).await;
    assert!(!daemon.root.join("termed").exists());
}

#[tokio::test]
async fn the_log_is_json_on_request_and_names_sessions_but_quotes_no_prompt() {
    let mut daemon = Daemon::builder().args(["--log-format", "json", "--log-level", "debug"]).start().await;
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    client.turn(&session, "echo private words").await;
    let prompt = client.prompt(&session, "exit 3").await;
    client.response(&prompt).await.unwrap_err();
    daemon.stop().await;
    let lines = Vec::from_iter(daemon.stderr().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert!(lines.iter().all(|line| line["level"].is_string() && line["message"].is_string()));
    assert_has(daemon.stderr(), &[&session]);
    assert!(!daemon.stderr().contains("private words"));
}

#[tokio::test]
async fn metrics_follow_what_happens_and_name_no_session() {
    let daemon = Daemon::start().await;
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    client.turn(&session, "echo one").await;
    let prompt = client.prompt(&session, "ask ;; exit 3").await;
    let question = client.permission().await;
    for series in ["acpd_open_requests", "acpd_readers", "acpd_agent_starts_total", "acpd_turn_duration_seconds_count"]
    {
        assert_eq!(metric(&daemon, series).await, 1.0, "{series}");
    }
    client.choose(&question, "allow").await;
    client.response(&prompt).await.unwrap_err();
    daemon.without_token().get("/metrics").await.expect(401);
    eventually("the crash to count", async || metric(&daemon, "acpd_agent_crashes_total").await == 1.0).await;
    for (series, value) in [
        ("acpd_open_requests", 0.0),
        ("acpd_turn_duration_seconds_count", 2.0),
        (r#"acpd_turn_duration_seconds_bucket{le="+Inf"}"#, 2.0),
        (r#"acpd_http_refusals_total{cause="unauthorized"}"#, 1.0),
    ] {
        assert_eq!(metric(&daemon, series).await, value, "{series}");
    }
    assert!(metric(&daemon, "acpd_log_written_bytes_total").await > 0.0);
    assert!(!daemon.get("/metrics").await.text.contains(&session));
}

#[tokio::test]
async fn a_refusal_counts_under_its_cause_and_no_series_comes_twice() {
    let daemon = Daemon::start().await;
    daemon.get("/no/such/route").await.expect(404);
    daemon
        .with_header("acp-connection-id", "none")
        .with_header("accept", "text/event-stream")
        .get("/acp")
        .await
        .expect(404);
    daemon.get("/session/none/status").await.expect(404);
    until_closed(daemon.send("GET / HTTP/9\r\n\r\n").await).await;
    assert_eq!(metric(&daemon, r#"acpd_http_refusals_total{cause="not_found"}"#).await, 2.0);
    assert_eq!(metric(&daemon, r#"acpd_http_refusals_total{cause="session_not_found"}"#).await, 1.0);
    let page = async || daemon.get("/metrics").await.text;
    eventually("the drop to count", async || page().await.contains(r#"acpd_drops_total{cause="malformed"} 1"#)).await;
    let page = page().await;
    let series = Vec::from_iter(page.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(' ').next()));
    assert_eq!(std::collections::BTreeSet::from_iter(&series).len(), series.len(), "{page}");
}
