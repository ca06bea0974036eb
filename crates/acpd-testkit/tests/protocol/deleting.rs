//! A deleted session is gone from the list, and from the agent where the agent allows.

use crate::{begin, listed};
use acpd_bridge::{Caller, Settings};
use acpd_testkit::{Daemon, Embedded, Transport};
use serde_json::json;
use std::time::Duration;

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn a_deleted_session_stays_deleted_even_if_the_agent_still_has_it() {
    for can in [json!(["load", "list", "delete"]), json!(["load", "list"])] {
        let mut daemon = Daemon::builder().agent(json!({"can": can})).start().await;
        let (mut client, session) = begin(&daemon, json!({})).await;
        let prompt = client.prompt(&session, "echo doomed ;; hang").await;
        client.until_text(&session, "doomed").await;
        daemon.acp(Transport::Http1).await.ok("session/delete", json!({"sessionId": session})).await;
        assert!(!client.response(&prompt).await.is_ok_and(|result| result["stopReason"] == "end_turn"));
        if can[2] == "delete" {
            assert_eq!(daemon.agent_receives("session/delete", 1).await["params"]["sessionId"], session);
        }

        daemon.restart().await;
        let mut later = daemon.acp(Transport::WebSocket).await;
        assert!(listed(&mut later, json!({"cwd": daemon.workspace}), "sessionId").await.is_empty());
        assert_eq!(later.err("session/load", later.setup(Some(&session))).await["code"], -32002);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sleeping_session_is_deleted_in_an_agent_that_runs_only_for_that() {
    let bridge = Embedded::start(Settings::default(), json!({"can": ["load", "delete"]})).await;
    let (session, blank) = (bridge.begin().await, bridge.begin().await);
    session.turn("echo secret").await;
    bridge.pass(40 * MINUTE).await;
    assert_eq!(bridge.stats().agent_processes, 0);
    for doomed in [&blank, &session] {
        bridge.delete(&Caller::owner(), doomed.id()).await.unwrap();
    }
    assert_eq!(bridge.agent_receives("session/delete", 1).await["params"]["sessionId"], session.id().as_str());
    bridge.pass(2 * MINUTE).await;
    assert_eq!((bridge.stats().agent_processes, bridge.agent.received("session/delete").len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn retention_leaves_the_agents_own_copy() {
    let settings = Settings { retain_bytes: Some(1), ..Settings::default() };
    let bridge = Embedded::start(settings, json!({"can": ["load", "delete"]})).await;
    let session = bridge.begin().await;
    session.turn("echo kept").await;
    bridge.pass(35 * MINUTE).await;
    while bridge.stored_session(&Caller::owner(), session.id()).await.is_ok() {
        bridge.pass(MINUTE).await;
    }
    bridge.pass(MINUTE).await;
    assert!(bridge.agent.received("session/delete").is_empty());
}

#[tokio::test]
async fn whatever_is_listed_can_be_deleted_and_what_is_not_there_is_no_error() {
    for can in [json!(["load", "list", "delete"]), json!(["load", "list"])] {
        let daemon = Daemon::builder().agent(json!({"can": can})).start().await;
        daemon.agent.seed("from-terminal", &daemon.workspace, &[("question", "answer")]);
        let mut client = daemon.acp(Transport::WebSocket).await;
        assert_eq!(listed(&mut client, json!({}), "sessionId").await, ["from-terminal"]);
        for id in ["../elsewhere", "from-terminal"] {
            client.ok("session/delete", json!({"sessionId": id})).await;
        }
        if can[2] == "delete" {
            assert_eq!(daemon.agent_receives("session/delete", 1).await["params"]["sessionId"], "from-terminal");
        }
        for id in ["from-terminal", "never-was"] {
            client.ok("session/delete", json!({"sessionId": id})).await;
        }
        assert!(listed(&mut client, json!({}), "sessionId").await.is_empty());
    }
}
