//! A frozen client on HTTP/1.1, whose kernel still takes heartbeats, holds up no vote. A quiet one keeps its seat.

use crate::*;
use acpd_testkit::{Acp, Sse, within};

async fn consensus() -> (Daemon, Acp, String) {
    let daemon = capped().args(["--permission-policy", "consensus", "--stall-timeout-ms", "2000"]).start().await;
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    (daemon, client, session)
}

/// Raises a request and votes for it, which does not decide it. Gives the prompt and the request's id.
async fn vote_first(client: &mut Acp, session: &str) -> (Value, Value) {
    let prompt = client.prompt(session, "ask").await;
    let request = client.permission().await["params"]["_meta"]["qwen"]["requestId"].clone();
    let vote =
        json!({"sessionId": session, "requestId": request, "outcome": {"outcome": "selected", "optionId": "allow"}});
    assert_eq!(client.ok("session/permission", vote).await["decided"], false);
    (prompt, request)
}

async fn join_by_rest(daemon: &Daemon, session: &str) -> (Endpoint, Sse) {
    let client = daemon.post(&format!("/session/{session}/resume"), json!({})).await.expect(200)["clientId"].take();
    let client = daemon.over(Transport::Http1).with_header("x-qwen-client-id", client.as_str().unwrap());
    let events = client.events(&format!("/session/{session}/events"), None).await;
    (client, events)
}

async fn assert_decided_without_the_other(mut client: Acp, session: &str) {
    let (prompt, _) = vote_first(&mut client, session).await;
    assert_eq!(client.stop_reason(&prompt).await, "end_turn");
    assert!(client.text(session).contains("allow"));
    // It has no seat in the next vote either.
    client.clear();
    let prompt = client.prompt(session, "ask").await;
    let request = client.permission().await;
    client.choose(&request, "allow").await;
    assert_eq!(client.stop_reason(&prompt).await, "end_turn");
}

#[tokio::test]
async fn a_frozen_rest_client_loses_its_seat() {
    let (daemon, client, session) = consensus().await;
    let _frozen = join_by_rest(&daemon, &session).await;
    assert_decided_without_the_other(client, &session).await;
}

#[tokio::test]
async fn a_frozen_acp_client_loses_its_seat() {
    let (daemon, client, session) = consensus().await;
    let mut frozen = daemon.acp(Transport::Http1).await;
    frozen.load(&session).await;
    assert_decided_without_the_other(client, &session).await;
}

#[tokio::test]
async fn a_client_that_reads_and_takes_its_time_keeps_its_seat() {
    let (daemon, mut client, session) = consensus().await;
    let (slow, mut events) = join_by_rest(&daemon, &session).await;
    let (prompt, request) = vote_first(&mut client, &session).await;
    let think = async {
        // Eight rounds of comments take twice the time in which a frozen client is dropped.
        while events.comments < 8 * 512 {
            events.comment().await;
        }
        assert!(daemon.agent.answers().is_empty());
        let answer = json!({"outcome": {"outcome": "selected", "optionId": "allow"}});
        slow.post(&format!("/session/{session}/permission/{}", request.as_str().unwrap()), answer).await.expect(200);
    };
    assert_eq!(within("the vote", async { tokio::join!(client.stop_reason(&prompt), think).0 }).await, "end_turn");
}
