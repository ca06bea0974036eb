//! Forks and subagents.

use crate::{begin, join, offered_to_agent, text_update};
use acpd_testkit::{Acp, Daemon, Transport};
use serde_json::{Value, json};

fn with_subagents() -> Value {
    json!({"subagents": {}})
}

/// Script steps in which the subagent `child` is announced, speaks twice and asks.
fn subagent_script() -> String {
    let says = |text| json!({"sessionId": "child", "update": text_update("agent_message_chunk", text)});
    format!(
        "update {} ;; notify session/update {} ;; notify session/update {} ;; ask {} ;; update {} ;; echo root",
        json!({"sessionUpdate": "subagent_update", "sessionId": "child", "title": "Research"}),
        says("one "),
        says("two"),
        json!({"sessionId": "child"}),
        json!({"sessionUpdate": "subagent_update", "sessionId": "child", "description": "Done"}),
    )
}

#[tokio::test]
async fn a_fork_starts_from_the_sources_history_and_then_goes_its_own_way() {
    let mut daemon = Daemon::builder().agent(json!({"can": ["load", "resume", "fork", "delete"]})).start().await;
    let (mut client, source) = begin(&daemon, json!({})).await;
    assert!(client.initialized["agentCapabilities"]["sessionCapabilities"]["fork"].is_object());
    client.turn(&source, "echo past;").await;
    let fork = client.ok("session/fork", client.setup(Some(&source))).await["sessionId"].as_str().unwrap().to_owned();
    client.turn(&source, "echo source;").await;
    client.turn(&fork, "echo fork;").await;
    assert_eq!(join(&daemon, &source, json!({})).await.text(&source), "past;source;");
    client.ok("session/delete", json!({"sessionId": source})).await;

    daemon.restart().await;
    let mut later = join(&daemon, &fork, json!({})).await;
    assert_eq!(later.text(&fork), "past;fork;");
    assert_eq!(later.chunks(&fork, "user_message_chunk"), ["echo past;", "echo fork;"]);
    assert_eq!(later.turn_json(&fork, "recall").await, json!(["echo past;", "echo fork;"]));
}

#[tokio::test]
async fn a_fork_inherits_no_turn_and_no_open_request() {
    let daemon = Daemon::builder().agent(json!({"can": ["load", "fork"]})).start().await;
    let (mut client, source) = begin(&daemon, json!({})).await;
    let prompt = client.prompt(&source, "ask").await;
    let question = client.permission().await;
    let mut other = daemon.acp(Transport::Http1).await;
    let fork = other.ok("session/fork", other.setup(Some(&source))).await["sessionId"].as_str().unwrap().to_owned();
    assert_eq!(other.turn(&fork, "echo free").await, "free");
    assert_eq!(other.count("session/request_permission"), 0);
    client.choose(&question, "allow").await;
    assert_eq!((client.stop_reason(&prompt).await.as_str(), daemon.agent.answers().len()), ("end_turn", 1));
}

#[tokio::test]
async fn a_subagent_travels_on_the_roots_stream_and_folds_into_its_history() {
    for transport in [Transport::WebSocket, Transport::Http1] {
        let mut daemon = Daemon::start().await;
        let mut client = daemon.acp_with(transport, with_subagents()).await;
        let root = client.new_session().await;
        assert!(offered_to_agent(&daemon)["subagents"].is_object());
        let prompt = client.prompt(&root, &subagent_script()).await;
        assert_eq!(client.update(&root, "subagent_update").await["sessionId"], "child");
        let question = client.permission().await;
        assert_eq!(question["params"]["sessionId"], "child");
        assert_eq!(question.stream.as_ref(), (transport == Transport::Http1).then_some(&root));
        client.choose(&question, "allow").await;
        client.stop_reason(&prompt).await;
        assert_eq!(client.text("child"), "one two");
        assert_eq!(daemon.agent.answers()[0]["result"]["outcome"]["optionId"], "allow");

        daemon.restart().await;
        let mut later = join(&daemon, &root, with_subagents()).await;
        let announced = later.update(&root, "subagent_update").await;
        assert_eq!((&announced["title"], &announced["description"]), (&json!("Research"), &json!("Done")));
        assert_eq!(later.chunks("child", "agent_message_chunk"), ["one two"]);
        assert!(!later.text(&root).contains("one"));
        let listed = later.ok("session/list", json!({})).await;
        assert_eq!(listed["sessions"].as_array().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_client_that_knows_no_subagents_is_still_asked_their_permissions() {
    let daemon = Daemon::start().await;
    let (mut client, root) = begin(&daemon, json!({})).await;
    let prompt = client.prompt(&root, &subagent_script()).await;
    let question = client.permission().await;
    assert_eq!(question["params"]["sessionId"], root);
    client.choose(&question, "allow").await;
    client.stop_reason(&prompt).await;
    for reader in [client, join(&daemon, &root, json!({})).await] {
        assert!(reader.updates("child").is_empty());
        assert!(reader.updates(&root).iter().all(|update| update["sessionUpdate"] != "subagent_update"));
    }
}

#[tokio::test]
async fn a_subagent_can_be_cancelled_but_not_prompted() {
    let daemon = Daemon::start().await;
    let (mut client, root) = begin(&daemon, with_subagents()).await;
    let prompt = client.prompt(&root, &subagent_script()).await;
    client.permission().await;
    client.err("session/prompt", Acp::prompt_params("child", "echo no")).await;
    client.cancel("child").await;
    assert_eq!(daemon.agent_receives("session/cancel", 1).await["params"]["sessionId"], "child");
    assert_eq!(client.stop_reason(&prompt).await, "end_turn");
    assert_eq!(daemon.agent.answers()[0]["result"]["outcome"]["outcome"], "cancelled");
}

#[tokio::test]
async fn the_set_up_of_a_fork_does_not_pass_through_the_process_of_the_sources_owner() {
    let daemon = Daemon::builder().agent(json!({"can": ["load", "fork"]})).start().await;
    let (mut owner, source) = begin(&daemon, json!({})).await;
    owner.turn(&source, "echo past").await;
    let made = daemon.post("/acpd/tokens", json!({"name": "bob", "role": "operator"})).await.expect(201);
    let mut bob = daemon.with_token(made["token"].as_str().unwrap()).acp(Transport::WebSocket).await;
    let mut setup = bob.setup(Some(&source));
    setup["mcpServers"] = json!([{"type": "http", "name": "bobs-secret", "url": "http://localhost", "headers": []}]);
    let fork = bob.ok("session/fork", setup).await["sessionId"].as_str().unwrap().to_owned();
    assert!(!daemon.agent.raw_journal().contains("bobs-secret"));
    assert_eq!(bob.turn_json(&fork, "state").await["setup"]["mcpServers"][0]["name"], "bobs-secret");
}
