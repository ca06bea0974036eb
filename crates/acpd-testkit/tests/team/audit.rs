//! The audit trail, and the rules that show up in it.

use crate::support::*;
use acpd_testkit::{Daemon, Transport};
use serde_json::{Value, json};

#[tokio::test]
async fn the_trail_says_who_prompted_voted_decided_and_was_refused() {
    let rules = "[[rule]]\nname = 'reads'\neffect = 'allow'\nkind = 'read'\npath = '**'";
    let mut daemon = Daemon::builder().config(rules).start().await;
    let mut ann = person(&daemon, "ann", "operator").await.acp(Transport::WebSocket).await;
    let mut bob = person(&daemon, "bob", "approver").await.acp(Transport::Http1).await;
    let (other, session) = (ann.new_session().await, ann.new_session().await);
    ann.turn(&other, "echo elsewhere").await;
    bob.load(&session).await;
    bob.err("session/prompt", acpd_testkit::Acp::prompt_params(&session, "echo no")).await;
    let read = r#"ask {"toolCall": {"kind": "read", "locations": [{"path": "$CWD/a.txt"}]}}"#;
    let prompt = ann.prompt(&session, &format!("{read} ;; ask")).await;
    let question = bob.permission().await;
    // A request that is settled before a client has got it is never sent to that client.
    ann.permission().await;
    bob.choose(&question, "reject").await;
    ann.stop_reason(&prompt).await;
    assert_eq!(ann.count("session/request_permission"), 1);

    let args = ["audit", "--session", &session[..8], "--json", "--data-dir", "$ROOT/data"];
    let live = stdout(run_bare(&daemon, &args).await);
    let records = Vec::from_iter(live.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let records = Vec::from_iter(records.iter().filter(|record| record["kind"] != "session"));
    assert_eq!(
        json!(Vec::from_iter(records.iter().map(|record| [&record["kind"], &record["person"]]))),
        json!([["refusal", "bob"], ["prompt", "ann"], ["decision", null], ["vote", "bob"], ["decision", "bob"]])
    );
    assert_has(records[2], &["reads", "allow"]);
    assert_has(records[4], &["reject"]);

    daemon.kill().await;
    assert_eq!(stdout(run_bare(&daemon, &args).await), live);
    assert_has(stdout(run_bare(&daemon, &["audit", "--data-dir", "$ROOT/data"]).await), &["token", "ann", &other]);
}

#[tokio::test]
async fn a_long_trail_is_printed_whole_and_is_safe_for_a_terminal() {
    let daemon = Daemon::start().await;
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    for _ in 0..1001 {
        client.turn(&session, "end").await;
        client.clear();
    }
    std::fs::create_dir(daemon.root.join("a\u{9b}2J\x1b[2J")).unwrap();
    let listed = stdout(daemon.run(&["workspace", "add", "../a\u{9b}2J\x1b[2J"]).await);
    let printed = stdout(daemon.run(&["audit"]).await);
    assert_eq!(printed.lines().count(), 1004);
    assert!(!(printed + &listed).contains(['\x1b', '\u{9b}']));
}
