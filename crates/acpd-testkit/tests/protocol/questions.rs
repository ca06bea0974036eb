//! Elicitation, and the answers that Qwen takes with a vote.

use crate::{begin, join, offered_to_agent, session_with};
use acpd_testkit::{Daemon, Transport};
use serde_json::{Value, json};

const ELICIT: &str = "elicitation/create";
const FORM: &str =
    r#"request elicitation/create {"mode":"form","message":"Name?","requestedSchema":{"type":"object"}}"#;

fn can(mode: &str) -> Value {
    json!({"elicitation": {mode: {}}})
}

#[tokio::test]
async fn a_question_waits_for_a_capable_client_and_is_withdrawn_from_the_others() {
    let (daemon, mut prompter, session) = session_with(&[]).await;
    assert_eq!(offered_to_agent(&daemon)["elicitation"], json!({"form": {}, "url": {}}));
    let mut links_only = join(&daemon, &session, can("url")).await;
    let prompt = prompter.prompt(&session, &format!("post {FORM} ;; echo asked ;; collect")).await;
    prompter.until_text(&session, "asked").await;

    let (mut first, mut second) =
        (join(&daemon, &session, can("form")).await, join(&daemon, &session, can("form")).await);
    let (seen_first, seen_second) = (first.incoming(ELICIT).await, second.incoming(ELICIT).await);
    assert_eq!(
        (&seen_first["params"]["message"], &seen_first["params"]["sessionId"]),
        (&json!("Name?"), &json!(session))
    );
    let answer = json!({"action": "accept", "content": {"name": "Ada"}});
    second.answer(&seen_second, answer.clone()).await;
    assert_eq!(first.incoming("$/cancel_request").await["params"]["requestId"], seen_first["id"]);
    first.answer(&seen_first, json!({"action": "decline"})).await;

    prompter.stop_reason(&prompt).await;
    links_only.until_text(&session, "Ada").await;
    let mut later = join(&daemon, &session, can("form")).await;
    later.turn(&session, "echo next").await;
    assert_eq!(daemon.agent.answers().iter().map(|given| &given["result"]).collect::<Vec<_>>(), [&answer]);
    assert_eq!([&prompter, &links_only, &later].map(|client| client.count(ELICIT)), [0, 0, 0]);
}

#[tokio::test]
async fn cancelling_the_turn_cancels_its_question() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, can("form")).await;
    let prompt = client.prompt(&session, FORM).await;
    client.incoming(ELICIT).await;
    client.cancel(&session).await;
    assert_eq!(client.stop_reason(&prompt).await, "cancelled");
    assert_eq!(daemon.agent_is_answered(1).await["result"], json!({"action": "cancel"}));
}

#[tokio::test]
async fn the_end_of_a_link_question_is_told_to_who_was_asked() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, can("url")).await;
    let mut watcher = join(&daemon, &session, json!({})).await;
    let link = json!({"mode": "url", "message": "Sign in", "elicitationId": "e", "url": "https://example.org"});
    let script = format!(
        r#"request {ELICIT} {link} ;; notify elicitation/complete {{"elicitationId":"e"}} ;; gate g ;; echo over"#
    );
    client.prompt(&session, &script).await;
    let question = client.incoming(ELICIT).await;
    client.answer(&question, json!({"action": "accept"})).await;
    assert_eq!(client.incoming("elicitation/complete").await["params"], json!({"elicitationId": "e"}));
    daemon.agent.open_gate("g");
    watcher.until_text(&session, "over").await;
    assert_eq!(watcher.count("elicitation/complete"), 0);
}

#[tokio::test]
async fn a_question_about_a_request_goes_to_its_sender_under_the_senders_id() {
    let question = r#"request elicitation/create {"sessionId":null,"requestId":$ID,"mode":"url","message":"Sign in","elicitationId":"e","url":"https://example.org"}"#;
    let hook = format!(r#"{question} ;; notify elicitation/complete {{"elicitationId":"e"}} ;; result {{}}"#);
    let daemon = Daemon::builder().agent(json!({"on": {"authenticate": hook}})).start().await;
    let mut bystander = daemon.acp_with(Transport::WebSocket, can("url")).await;
    for (transport, count) in Transport::ALL.into_iter().zip(1..) {
        let mut client = daemon.acp_with(transport, can("url")).await;
        client.send(json!({"id": "mine", "method": "authenticate", "params": {"methodId": "key"}})).await;
        let question = client.incoming(ELICIT).await;
        assert_eq!(question["params"]["requestId"], "mine");
        client.answer(&question, json!({"action": "accept"})).await;
        client.response(&json!("mine")).await.unwrap();
        client.incoming("elicitation/complete").await;
        assert_eq!(daemon.agent_is_answered(count).await["result"], json!({"action": "accept"}));
    }

    daemon.acp(Transport::WebSocket).await.ok("authenticate", json!({"methodId": "key"})).await;
    assert_eq!(daemon.agent_is_answered(4).await["result"], json!({"action": "cancel"}));
    bystander.new_session().await;
    assert_eq!(bystander.count(ELICIT) + bystander.count("elicitation/complete"), 0);
}

#[tokio::test]
async fn answers_travel_with_a_vote_in_both_dialects() {
    let (daemon, mut client, session) = session_with(&[]).await;
    let vote = json!({"outcome": {"outcome": "selected", "optionId": "allow"}, "answers": {"0": "Blue"}});
    client.prompt(&session, "ask ;; ask").await;
    let first = client.permission().await;
    client.answer(&first, vote.clone()).await;
    let second = client.permission().await;
    let request = second["params"]["_meta"]["qwen"]["requestId"].as_str().unwrap();
    daemon.post(&format!("/session/{session}/permission/{request}"), vote.clone()).await.expect(200);
    for count in [1, 2] {
        assert_eq!(daemon.agent_is_answered(count).await["result"], vote);
    }
}
