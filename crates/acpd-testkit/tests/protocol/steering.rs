//! Messages into a running turn, interruptions, and rejections with a message.

use crate::{begin, join, prompt_with, prompts_at_agent};
use acpd_testkit::{Acp, Daemon};
use serde_json::{Value, json};

async fn in_a_turn(agent: Value) -> (Daemon, Acp, String, Value) {
    let daemon = Daemon::builder().agent(agent).start().await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    let turn = client.prompt(&session, "echo begun; ;; gate go ;; echo ended;").await;
    client.until_text(&session, "begun;").await;
    (daemon, client, session, turn)
}

async fn steer(client: &mut Acp, session: &str, text: &str) -> Value {
    prompt_with(client, session, text, json!({"delivery": "steer"})).await
}

#[tokio::test]
async fn a_steer_joins_the_turn_is_shown_once_and_ends_with_it() {
    let (daemon, mut client, session, turn) = in_a_turn(json!({"steering": true})).await;
    let steered = steer(&mut client, &session, "left;").await;
    client.until_text(&session, "steered left;").await;
    daemon.agent.open_gate("go");
    assert_eq!([client.stop_reason(&steered).await, client.stop_reason(&turn).await], ["end_turn"; 2]);
    let sent = daemon.agent.received("_session/steering");
    assert_eq!((sent.len(), prompts_at_agent(&daemon).len()), (1, 1));
    assert_eq!(sent[0]["params"]["_meta"]["steering"]["idleBehavior"], "promptRequired");
    let later = join(&daemon, &session, json!({})).await;
    assert_eq!(later.chunks(&session, "user_message_chunk")[1..], ["left;"]);
    assert_eq!(later.text(&session), "begun;steered left;ended;");
}

#[tokio::test]
async fn a_steer_that_the_agent_cannot_take_runs_next_and_cancels_nothing() {
    let refuses = json!({"steering": true, "on": {"_session/steering": "fail -32603 no"}});
    for agent in [json!({}), refuses] {
        let (daemon, mut client, session, turn) = in_a_turn(agent).await;
        let queued = client.prompt(&session, "echo queued;").await;
        for text in ["echo one;", "echo two;"] {
            steer(&mut client, &session, text).await;
            assert!(client.notice("session_warning").await.to_string().contains("steer_queued"));
        }
        daemon.agent.open_gate("go");
        assert_eq!([client.stop_reason(&turn).await, client.stop_reason(&queued).await], ["end_turn"; 2]);
        assert_eq!(client.text(&session), "begun;ended;one;two;queued;");
    }
}

#[tokio::test]
async fn a_cancel_after_a_steer_warns_and_never_sends_it_again() {
    let (daemon, mut client, session, _) = in_a_turn(json!({"steering": true})).await;
    let steered = steer(&mut client, &session, "left;").await;
    client.until_text(&session, "steered left;").await;
    client.cancel(&session).await;
    assert!(client.notice("session_warning").await.to_string().contains("steer_unread"));
    assert_eq!(client.stop_reason(&steered).await, "cancelled");
    client.turn(&session, "echo next").await;
    assert_eq!(prompts_at_agent(&daemon)[1..], ["echo next"]);
}

#[tokio::test]
async fn a_clients_own_steering_is_logged_and_starts_no_turn_unknown_to_acpd() {
    let (daemon, mut client, session, turn) = in_a_turn(json!({"steering": true})).await;
    let params = |text| Acp::prompt_params(&session, text);
    assert_eq!(client.ok("_session/steering", params("left;")).await["outcome"], "injected");
    daemon.agent.open_gate("go");
    client.stop_reason(&turn).await;
    let mut careful = params("echo never");
    careful["_meta"] = json!({"steering": {"idleBehavior": "promptRequired"}});
    assert_eq!(client.ok("_session/steering", careful).await["outcome"], "promptRequired");
    assert_eq!(client.ok("_session/steering", params("echo new;")).await["outcome"], "startedNewTurn");
    client.until_text(&session, "new;").await;
    assert_eq!(client.chunks(&session, "user_message_chunk"), [""; 0]);
    let later = join(&daemon, &session, json!({})).await;
    assert_eq!(later.chunks(&session, "user_message_chunk")[1..], ["left;", "echo new;"]);
    assert_eq!(daemon.agent.received("_session/steering").len(), 1);
}

#[tokio::test]
async fn an_interruption_cancels_the_turn_and_runs_before_the_queue() {
    let (_daemon, mut client, session, turn) = in_a_turn(json!({})).await;
    let queued = client.prompt(&session, "echo queued;").await;
    prompt_with(&mut client, &session, "echo urgent;", json!({"delivery": "interrupt"})).await;
    assert_eq!([client.stop_reason(&turn).await, client.stop_reason(&queued).await], ["cancelled", "end_turn"]);
    assert_eq!(client.text(&session), "begun;urgent;queued;");
}

#[tokio::test]
async fn a_rejections_message_runs_before_the_queue_and_a_bad_one_casts_no_vote() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    client.prompt(&session, "ask").await;
    let request = client.permission().await.message["params"]["_meta"]["qwen"]["requestId"].clone();
    let queued = client.prompt(&session, "echo queued").await;
    let outcome = json!({"outcome": "selected", "optionId": "reject"});
    let vote = |message| json!({"sessionId": session, "requestId": request, "outcome": outcome, "_meta": {"acpd": {"message": message}}});
    assert_eq!(client.err("session/permission", vote(" ")).await["message"], "The message is empty");
    assert_eq!(client.ok("session/permission", vote("echo why")).await["decided"], true);
    client.stop_reason(&queued).await;
    assert_eq!(prompts_at_agent(&daemon), ["ask", "echo why", "echo queued"]);
    assert!(!daemon.agent.answers()[0].to_string().contains("why"));
}
