//! The recap that stands in for a context which the agent cannot copy.

use crate::{begin, details, join, updates_script};
use acpd_testkit::{Acp, Daemon};
use serde_json::{Value, json};

async fn fork(client: &mut Acp, source: &str) -> String {
    client.ok("session/fork", client.setup(Some(source))).await["sessionId"].as_str().unwrap().to_owned()
}

fn last_blocks(daemon: &Daemon) -> Vec<String> {
    let prompt = daemon.agent.received("session/prompt").pop().unwrap();
    let blocks = prompt["params"]["prompt"].as_array().unwrap();
    blocks.iter().map(|block| block["text"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn an_agent_that_cannot_fork_gets_a_recap_until_it_has_finished_a_turn() {
    let mut daemon = Daemon::start().await;
    let (mut client, source) = begin(&daemon, json!({})).await;
    assert!(client.initialized["agentCapabilities"]["sessionCapabilities"]["fork"].is_object());
    let plan =
        json!({"sessionUpdate": "plan", "entries": [{"content": "Add tests", "status": "pending", "priority": "low"}]});
    let edit = |id, status| json!({"sessionUpdate": "tool_call", "toolCallId": id, "title": "Edit", "kind": "edit", "status": status, "locations": [{"path": id}]});
    client.turn(&source, "echo first;").await;
    client.turn(&source, &updates_script(&[plan, edit("/made.rs", "completed"), edit("/refused.rs", "failed")])).await;
    client.turn(&source, "echo last;").await;
    let fork = fork(&mut client, &source).await;
    daemon.restart().await;

    let mut client = join(&daemon, &fork, json!({})).await;
    assert_eq!(client.text(&fork), "first;last;");
    assert_eq!(details(&mut client, &fork).await["session"]["forkedFrom"], source);
    client.turn(&fork, "/command").await;
    assert_eq!(last_blocks(&daemon), ["/command"]);
    client.err("session/prompt", Acp::prompt_params(&fork, "fail 500 down")).await;
    client.turn(&fork, "echo on").await;
    let recap = last_blocks(&daemon).remove(0);
    for part in ["User: echo first;", "Agent: last;", "- [pending] Add tests", "latest turns:\n- /made.rs\n\n"] {
        assert_eq!(recap.matches(part).count(), 1, "{part} in {recap}");
    }
    let history = client.ok("_acpd/session/history", json!({"sessionId": fork})).await;
    let is_recap = |entry: &Value| entry["kind"] == "recap_sent" && entry["data"]["text"] == recap;
    assert!(history["entries"].as_array().unwrap().iter().any(is_recap));
    let titled = updates_script(&[json!({"sessionUpdate": "session_info_update", "title": recap[..40]})]);
    client.turn(&fork, &titled).await;
    assert_eq!(last_blocks(&daemon), [titled]);
    assert_eq!(details(&mut client, &fork).await["session"]["title"], "echo first;");

    let export = recap.split_once("in the file ").unwrap().1.split_once(']').unwrap().0;
    acpd_testkit::eventually("the export", async || std::fs::read_to_string(export).unwrap().contains("last;")).await;
    client.ok("session/delete", json!({"sessionId": fork})).await;
    assert!(!std::fs::exists(export).unwrap());
}

#[tokio::test]
async fn a_recap_of_any_history_is_bounded_and_has_the_first_and_the_latest_request() {
    let daemon = Daemon::start().await;
    let (mut client, source) = begin(&daemon, json!({})).await;
    client.turn(&source, &format!("end ;; opening {} closing", "€".repeat(50_000))).await;
    let call =
        json!({"sessionUpdate": "tool_call", "toolCallId": "$N", "title": "t".repeat(200), "status": "completed"});
    client.turn(&source, &format!("repeat 6000 update {call} ;; flood 2000 64 ;; echo goodbye")).await;
    let fork = fork(&mut client, &source).await;
    client.turn(&fork, "echo on").await;
    let recap = last_blocks(&daemon).remove(0);
    assert!((50_000..=64_000).contains(&recap.len()), "{}", recap.len());
    for part in ["User: end ;; opening €", "€ closing\n", "User: repeat 6000 ", ";goodbye"] {
        assert_eq!(recap.matches(part).count(), 1, "{part}");
    }
}

#[tokio::test]
async fn a_fork_to_an_unknown_agent_makes_nothing() {
    let daemon = Daemon::start().await;
    let (mut client, source) = begin(&daemon, json!({})).await;
    let mut params = client.setup(Some(&source));
    params["_meta"] = json!({"acpd": {"agent": "nobody"}});
    assert!(client.err("session/fork", params).await["message"].as_str().unwrap().contains("nobody"));
    assert_eq!(daemon.agent.received("session/new").len(), 1);
}
