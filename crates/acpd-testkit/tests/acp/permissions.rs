//! A question waits for a person, gets one answer, and then disappears everywhere.

use crate::{begin, join, position, settle};
use acpd_testkit::Transport::{Http1, Http2, WebSocket};
use acpd_testkit::{Acp, Daemon, Frame, Transport};
use serde_json::{Value, json};

const ASK: &str = "session/request_permission";

fn outcomes(daemon: &Daemon) -> Vec<Value> {
    let outcome = |answer: Value| {
        answer["result"]["outcome"].get("optionId").cloned().unwrap_or(answer["result"]["outcome"]["outcome"].clone())
    };
    daemon.agent.answers().into_iter().map(outcome).collect()
}

async fn assert_withdrawn(client: &mut Acp, question: &Frame) {
    assert_eq!(client.incoming("$/cancel_request").await["params"]["requestId"], question["id"]);
}

#[tokio::test]
async fn a_request_made_to_nobody_reaches_a_later_client_after_its_history_and_only_while_it_is_open() {
    let daemon = Daemon::start().await;
    for (n, transport) in Transport::ALL.into_iter().enumerate() {
        let (mut owner, session) = begin(&daemon, WebSocket).await;
        owner.prompt(&session, "gate $SESSION ;; post ask ;; flood 3000 1024 ;; request _sent ;; collect").await;
        settle(&mut owner).await;
        owner.close().await;
        daemon.agent.open_gate(&session);
        daemon.agent_is_answered(2 * n + 1).await;

        let mut later = daemon.acp(transport).await;
        later.load(&session).await;
        assert_eq!(later.count(ASK), 0);
        let question = later.permission().await;
        assert_eq!(
            question["params"]["options"][1],
            json!({"optionId": "reject", "name": "Reject", "kind": "reject_once"})
        );
        assert_eq!(question["params"]["_meta"]["qwen"]["policy"], "first-responder");
        later.choose(&question, "allow").await;
        later.until_text(&session, "allow").await;

        let mut last = join(&daemon, transport, &session).await;
        last.turn(&session, "echo done").await;
        assert_eq!(last.count(ASK), 0);
    }
}

#[tokio::test]
async fn the_first_valid_answer_wins_and_the_other_dialogs_are_withdrawn() {
    let daemon = Daemon::start().await;
    let (mut first, session) = begin(&daemon, WebSocket).await;
    let mut others = [
        join(&daemon, Http1, &session).await,
        join(&daemon, Http2, &session).await,
        join(&daemon, WebSocket, &session).await,
    ];
    let prompt = first.prompt(&session, "ask ;; gate end").await;
    let question = first.permission().await;
    first.choose(&question, "reject").await;
    for other in &mut others {
        let question = other.permission().await;
        assert_withdrawn(other, &question).await;
        other.choose(&question, "allow").await;
        let request = &question["params"]["_meta"]["qwen"]["requestId"];
        let vote = json!({"sessionId": session, "requestId": request, "outcome": {"outcome": "selected", "optionId": "allow"}});
        let error = other.err("session/permission", vote).await;
        assert_eq!(error["data"], json!({"errorKind": "request_already_settled", "httpStatus": 404}));
    }
    daemon.agent.open_gate("end");
    first.stop_reason(&prompt).await;
    first.turn(&session, "echo done").await;
    assert_eq!(outcomes(&daemon), ["reject"]);
    assert_eq!(first.count("$/cancel_request"), 0);
}

#[tokio::test]
async fn an_error_a_dismissal_and_an_option_that_was_not_offered_decide_nothing() {
    let daemon = Daemon::start().await;
    let (mut owner, session) = begin(&daemon, Http1).await;
    let prompt = owner.prompt(&session, "ask").await;
    let question = owner.permission().await;
    for mut answer in [
        json!({"error": {"code": -32601, "message": "no dialogs here"}}),
        json!({"result": {"outcome": {"outcome": "cancelled"}}}),
        json!({"result": {"outcome": {"outcome": "selected", "optionId": "invented"}}}),
        json!({"result": null}),
    ] {
        let mut watcher = join(&daemon, WebSocket, &session).await;
        answer["id"] = watcher.permission().await["id"].clone();
        watcher.send(answer).await;
        settle(&mut watcher).await;
    }
    owner.choose(&question, "allow").await;
    assert_eq!(owner.stop_reason(&prompt).await, "end_turn");
    assert_eq!(outcomes(&daemon), ["allow"]);
}

#[tokio::test]
async fn an_answer_counts_only_from_a_connection_that_was_asked() {
    let daemon = Daemon::start().await;
    let (mut owner, session) = begin(&daemon, WebSocket).await;
    let (mut stranger, _) = begin(&daemon, WebSocket).await;
    let prompt = owner.prompt(&session, "ask").await;
    let question = owner.permission().await;
    stranger.choose(&question, "allow").await;
    settle(&mut stranger).await;
    owner.choose(&question, "reject").await;
    owner.stop_reason(&prompt).await;
    assert_eq!(outcomes(&daemon), ["reject"]);
}

#[tokio::test]
async fn answers_find_their_requests_when_two_agents_use_the_same_ids() {
    let daemon = Daemon::builder().args(["--isolation", "session"]).start().await;
    let (mut client, one) = begin(&daemon, WebSocket).await;
    let two = client.new_session().await;
    client.prompt(&one, "ask").await;
    let first = client.permission().await;
    client.prompt(&two, "ask").await;
    let second = client.permission().await;
    assert_ne!(first["id"], second["id"]);
    client.choose(&second, "allow").await;
    client.choose(&first, "reject").await;
    client.until_text(&one, "reject").await;
    client.until_text(&two, "allow").await;
}

#[tokio::test]
async fn a_cancel_answers_every_open_request_and_later_approvals_are_discarded() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let prompt = client.prompt(&session, "post ask ;; post ask ;; collect").await;
    let questions = [client.permission().await, client.permission().await];
    client.cancel(&session).await;
    for question in &questions {
        assert_withdrawn(&mut client, question).await;
        client.choose(question, "allow").await;
    }
    assert_eq!(client.stop_reason(&prompt).await, "cancelled");
    client.turn(&session, "echo done").await;
    assert_eq!(outcomes(&daemon), ["cancelled"; 2]);
    assert_eq!(daemon.agent.received("session/cancel").len(), 1);
}

#[tokio::test]
async fn a_request_that_the_agent_withdraws_or_dies_with_disappears() {
    let daemon = Daemon::start().await;
    for ending in [r#"notify $/cancel_request {"requestId":$REQUEST} ;; collect"#, "exit 1"] {
        let (mut client, session) = begin(&daemon, Http1).await;
        let prompt = client.prompt(&session, &format!("post ask ;; gate $SESSION ;; {ending}")).await;
        let question = client.permission().await;
        daemon.agent.open_gate(&session);
        assert_withdrawn(&mut client, &question).await;
        assert_eq!(client.response(&prompt).await.is_err(), ending == "exit 1");
        let mut later = join(&daemon, WebSocket, &session).await;
        later.turn(&session, "echo done").await;
        assert_eq!(later.count(ASK), 0);
    }
    assert_eq!(daemon.agent.answers().len(), 1);
}

#[tokio::test]
async fn text_a_tool_call_and_a_request_outside_any_turn_are_kept_and_delivered() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    let call = r#"{"sessionUpdate":"tool_call","toolCallId":"late","title":"Late"}"#;
    client.turn(&session, &format!("end ;; gate later ;; echo afterthought ;; update {call} ;; ask")).await;
    daemon.agent.open_gate("later");
    client.permission().await;
    let mut later = join(&daemon, WebSocket, &session).await;
    let question = later.permission().await;
    for client in [&client, &later] {
        assert_eq!(client.text(&session), "afterthought");
        assert!(
            position(client, |frame| frame["params"]["update"]["toolCallId"] == "late")
                < position(client, |frame| frame["method"] == ASK)
        );
    }
    later.choose(&question, "allow").await;
    client.until_text(&session, "allow").await;
}

#[tokio::test]
async fn a_dialog_is_asked_again_on_a_stream_that_lost_it_and_can_still_be_answered() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    let prompt = client.prompt(&session, "echo before ;; ask").await;
    let before = client.until_text(&session, "before").await;
    let mut late = join(&daemon, WebSocket, &session).await;
    late.permission().await;
    client.open_stream(Some(&session), before.sse_id).await;
    let question = client.permission().await;
    client.choose(&question, "allow").await;
    assert_eq!(client.stop_reason(&prompt).await, "end_turn");
    assert_eq!(client.count(ASK), 1);
}

#[tokio::test]
async fn a_request_that_nobody_could_answer_is_answered_at_once() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    for patch in [r#"{"sessionId":"unknown"}"#, r#"{"sessionId":null}"#, r#"{"options":[]}"#, r#"{"options":7}"#] {
        let answer = client.turn(&session, &format!("ask {patch}")).await;
        assert!(answer.starts_with("error") || answer.contains("cancelled"), "{patch}: {answer}");
    }
    assert_eq!(client.count(ASK), 0);
}

#[tokio::test]
async fn a_dialog_that_was_decided_while_the_stream_was_down_is_withdrawn() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    let mut other = join(&daemon, WebSocket, &session).await;
    client.prompt(&session, "ask").await;
    let (question, theirs) = (client.permission().await, other.permission().await);
    other.choose(&theirs, "allow").await;
    other.notice("turn_complete").await;
    client.open_stream(Some(&session), question.sse_id).await;
    assert_withdrawn(&mut client, &question).await;
}

#[tokio::test]
async fn a_dialog_that_followed_a_load_is_asked_again_on_a_reopened_stream() {
    let daemon = Daemon::start().await;
    let (mut owner, session) = begin(&daemon, WebSocket).await;
    owner.prompt(&session, "ask").await;
    owner.permission().await;
    let mut late = daemon.acp(Http1).await;
    let cursor = late.load(&session).await["_meta"]["acpd"]["lastEventId"].as_u64();
    late.open_stream(Some(&session), cursor).await;
    let question = late.permission().await;
    late.choose(&question, "allow").await;
    owner.until_text(&session, "allow").await;
}
