//! Under consensus, nobody decides alone by being alone.

use crate::assert_says;
use acpd_testkit::Transport::{Http1, WebSocket};
use acpd_testkit::{Acp, Daemon, Endpoint};
use serde_json::{Value, json};

async fn person(daemon: &Daemon, name: &str) -> Endpoint {
    let made = daemon.post("/acpd/tokens", json!({"name": name, "role": "operator"})).await.expect(201);
    daemon.with_token(made["token"].as_str().unwrap())
}

/// Joins the session, allows its open request, and says whether that decided it.
async fn allow(person: &Endpoint, session: &str) -> Value {
    let mut client = person.acp(Http1).await;
    client.load(session).await;
    let request = client.permission().await["params"]["_meta"]["qwen"]["requestId"].clone();
    let outcome = json!({"outcome": "selected", "optionId": "allow"});
    let vote = json!({"sessionId": session, "requestId": request, "outcome": outcome});
    client.ok("session/permission", vote).await["decided"].clone()
}

/// A session in which only `person` was when the agent asked.
async fn ask_alone(person: &Endpoint) -> (Acp, String) {
    let mut client = person.acp(WebSocket).await;
    let session = client.new_session().await;
    client.prompt(&session, "ask").await;
    client.permission().await;
    (client, session)
}

fn consensus(args: &[&str]) -> acpd_testkit::DaemonBuilder {
    Daemon::builder().args(["--permission-policy", "consensus"]).args(args)
}

#[tokio::test]
async fn by_default_a_person_who_is_alone_waits_for_a_second() {
    let daemon = consensus(&[]).start().await;
    let (ann, bob) = (person(&daemon, "ann").await, person(&daemon, "bob").await);
    let (_prompter, session) = ask_alone(&ann).await;
    assert_eq!(allow(&ann, &session).await, false);
    assert_eq!(allow(&bob, &session).await, true);
    assert_says(&daemon.agent_is_answered(1).await, "allow");
}

#[tokio::test]
async fn one_decides_alone_under_a_quorum_of_one_or_the_shared_token() {
    let daemon = consensus(&["--consensus-quorum", "1"]).start().await;
    let ann = person(&daemon, "ann").await;
    assert_eq!(allow(&ann, &ask_alone(&ann).await.1).await, true);

    let daemon = consensus(&[]).start().await;
    let mut client = daemon.acp(WebSocket).await;
    let session = client.new_session().await;
    client.prompt(&session, "ask").await;
    let question = client.permission().await;
    client.choose(&question, "allow").await;
    assert_says(&daemon.agent_is_answered(1).await, "allow");
}

#[tokio::test]
async fn a_quorum_that_was_set_is_not_lowered_by_absence_leaving_a_second_device_or_a_restart() {
    let mut daemon = consensus(&["--consensus-quorum", "3"]).without("--adopt-window-ms").start().await;
    let [ann, bob, cy] = [person(&daemon, "ann").await, person(&daemon, "bob").await, person(&daemon, "cy").await];
    let (prompter, session) = ask_alone(&ann).await;
    for voter in [&ann, &ann, &bob] {
        assert_eq!(allow(voter, &session).await, false);
    }
    drop(prompter);
    daemon.kill().await;
    daemon.start_again().await;
    assert_eq!(allow(&bob.at(&daemon.url), &session).await, false);
    assert!(daemon.agent.answers().is_empty());
    assert_eq!(allow(&cy.at(&daemon.url), &session).await, true);
    assert_says(&daemon.agent_is_answered(1).await, "allow");
}

#[tokio::test]
async fn an_editor_can_join_with_its_stdio_servers_since_they_are_not_started() {
    let mut daemon = consensus(&[]).start().await;
    let ann = person(&daemon, "ann").await;
    let mut client = ann.acp(WebSocket).await;
    let session = client.new_session().await;
    let mut setup = client.setup(Some(&session));
    setup["mcpServers"] = json!([{"name": "a", "command": "true", "args": [], "env": []}]);
    client.ok("session/load", setup.clone()).await;

    // A sleeping session would wake with them.
    daemon.restart().await;
    let refused = ann.at(&daemon.url).acp(WebSocket).await.err("session/load", setup).await;
    assert_eq!(refused["data"]["errorKind"], "forbidden");
}

#[tokio::test]
async fn an_option_that_might_switch_the_asking_off_takes_an_admin() {
    let toggle =
        |id, category| json!({"id": id, "name": id, "category": category, "type": "boolean", "currentValue": false});
    let options = [toggle("fast", json!("model_config")), toggle("approve-all", Value::Null)];
    let daemon = consensus(&[]).agent(json!({"configOptions": options})).start().await;
    let (mut operator, mut admin) = (person(&daemon, "ann").await.acp(WebSocket).await, daemon.acp(WebSocket).await);
    let session = operator.new_session().await;
    let set = |id| json!({"sessionId": session, "configId": id, "value": "on"});
    operator.ok("session/set_config_option", set("fast")).await;
    assert_eq!(operator.err("session/set_config_option", set("approve-all")).await["data"]["errorKind"], "forbidden");
    admin.ok("session/set_config_option", set("approve-all")).await;
}
