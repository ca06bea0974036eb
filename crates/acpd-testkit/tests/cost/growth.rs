//! No role below operator makes stored data grow without bound, and what a script forgets keeps nobody out.

use crate::*;
use acpd_testkit::{Reply, eventually, stated};

fn log_size(daemon: &Daemon, session: &str) -> u64 {
    std::fs::metadata(daemon.data.join(format!("sessions/{session}.jsonl"))).unwrap().len()
}

async fn trail(daemon: &Daemon, kind: &str) -> Vec<Value> {
    let page = daemon.get("/acpd/audit?limit=1000").await.expect(200);
    page["records"].as_array().unwrap().iter().filter(|record| record["kind"] == kind).cloned().collect()
}

/// The id of a request that waits in the session.
async fn ask(daemon: &Endpoint, session: &str) -> String {
    let mut events = daemon.events(&format!("/session/{session}/events"), None).await;
    daemon.post(&format!("/session/{session}/prompt"), say("ask")).await.expect(202);
    events.until_type("permission_request").await.pop().unwrap().json["data"]["requestId"].as_str().unwrap().into()
}

async fn vote(voter: &Endpoint, session: &str, request: &str, option: &str) -> Reply {
    let answer = json!({"outcome": {"outcome": "selected", "optionId": option}});
    voter.post(&format!("/session/{session}/permission/{request}"), answer).await
}

/// Does `act` as often as a person may add to the log, and checks that further times add nothing.
async fn assert_log_stops(daemon: &Daemon, session: &str, mut act: impl AsyncFnMut(usize)) {
    let (limit, before) = (stated("Lines that a viewer or an approver causes in a session"), log_size(daemon, session));
    for n in 0..=limit {
        act(n).await;
    }
    let size = log_size(daemon, session);
    for n in 1..20 {
        act(limit + n).await;
    }
    assert!(size > before);
    assert_eq!(log_size(daemon, session), size);
}

#[tokio::test]
async fn a_repeated_refusal_is_counted_and_not_stored_again() {
    let daemon = capped().start().await;
    let (session, viewer) = (begin(&daemon).await, person(&daemon, "viewer", "viewer").await);
    let each = stated("Equal refusals of one token that are audited in an hour");
    for _ in 0..999 {
        viewer.post(&format!("/session/{session}/cancel"), json!({})).await.expect(403);
    }
    let times = Vec::from_iter(trail(&daemon, "refusal").await.iter().map(|record| record["detail"]["times"].as_u64()));
    assert_eq!((times.len(), times[0], times[each - 1], times[each]), (each + 1, None, Some(each as u64), Some(100)));
}

#[tokio::test]
async fn refusals_and_sign_ins_that_all_differ_are_bounded_too_and_hide_nobody_elses() {
    let daemon = capped().start().await;
    let (session, viewer) = (begin(&daemon).await, person(&daemon, "viewer", "viewer").await);
    let distinct = stated("Different refusals of one token that are audited in an hour");
    for n in 0..distinct + 50 {
        let claiming = viewer.with_header("x-qwen-client-id", &format!("c{n}"));
        claiming.post(&format!("/session/{session}/heartbeat"), json!({})).await.expect(400);
        let code = viewer.post("/acpd/sign-in-codes", json!({})).await.expect(200);
        daemon.without_token().post("/acpd/sign-in", json!({"code": code["code"]})).await.expect(200);
    }
    person(&daemon, "other", "viewer").await.post(&format!("/session/{session}/cancel"), json!({})).await.expect(403);
    let (refusals, tokens) = (trail(&daemon, "refusal").await, trail(&daemon, "token").await);
    assert_eq!((refusals.len(), &refusals[distinct + 10]["person"]), (distinct + 11, &json!("other")));
    assert_eq!(tokens.iter().filter(|record| record["detail"]["action"] == "signIn").count(), distinct + 10);
}

#[tokio::test]
async fn a_viewer_who_attaches_without_end_stops_adding_to_the_log_and_can_still_watch() {
    let daemon = capped().start().await;
    let (session, viewer) = (begin(&daemon).await, person(&daemon, "viewer", "viewer").await);
    let visit = async |_| {
        let client = viewer.post(&format!("/session/{session}/resume"), json!({})).await.expect(200)["clientId"].take();
        let client = viewer.with_header("x-qwen-client-id", client.as_str().unwrap());
        client.post(&format!("/session/{session}/heartbeat"), json!({})).await.expect(200);
        client.post(&format!("/session/{session}/detach"), json!({})).await.expect(204);
    };
    assert_log_stops(&daemon, &session, &visit).await;
    // A prompt renews the allowance.
    daemon.post(&format!("/session/{session}/prompt"), say("end")).await.expect(202);
    idle(&daemon, &session).await;
    assert_log_stops(&daemon, &session, &visit).await;
}

#[tokio::test]
async fn changed_refused_and_late_votes_stop_adding_to_the_log_and_a_deciding_one_still_counts() {
    let daemon = capped().args(["--permission-policy", "consensus"]).start().await;
    let (session, mut people) = (begin(&daemon).await, Vec::new());
    for name in ["fickle", "second", "absent"] {
        people.push(person(&daemon, name, "approver").await);
    }
    for present in &people[..2] {
        present.post(&format!("/session/{session}/resume"), json!({})).await.expect(200);
    }
    let (request, [fickle, second, absent]) = (ask(&daemon, &session).await, &people[..]) else { panic!() };
    let change = async |n| drop(vote(fickle, &session, &request, ["allow", "reject"][n % 2]).await);
    assert_log_stops(&daemon, &session, change).await;
    assert!(vote(fickle, &session, &request, "reject").await.expect(400).to_string().contains("too often"));
    assert_log_stops(&daemon, &session, async |_| drop(vote(absent, &session, &request, "allow").await.expect(403)))
        .await;
    vote(second, &session, &request, "allow").await.expect(200);
    idle(&daemon, &session).await;
    assert_log_stops(&daemon, &session, async |_| drop(vote(second, &session, &request, "allow").await)).await;
}

#[tokio::test]
async fn a_viewer_wakes_no_session() {
    let daemon = capped().args(["--max-sessions", "1"]).start().await;
    let (asleep, _awake) = (begin(&daemon).await, begin(&daemon).await);
    let (mut viewer, size) =
        (person(&daemon, "viewer", "viewer").await.acp(Transport::WebSocket).await, log_size(&daemon, &asleep));
    assert!(viewer.err("quota/status", json!({"sessionId": asleep})).await.to_string().contains("asleep"));
    assert_eq!(log_size(&daemon, &asleep), size);
}

#[tokio::test]
async fn a_viewer_sends_only_short_messages() {
    let daemon = capped().start().await;
    let (session, limit) = (begin(&daemon).await, stated("Body or WebSocket message of a viewer or an approver"));
    let (viewer, path) = (person(&daemon, "viewer", "viewer").await, format!("/session/{session}/resume"));
    let padded = |bytes: usize| viewer.request("POST", &path).body(format!("{{}}{}", " ".repeat(bytes - 2)));
    Reply::of(padded(limit)).await.expect(200);
    assert!(Reply::of(padded(limit + 1)).await.expect(413).to_string().contains("below operator"));
    let mut client = viewer.acp(Transport::WebSocket).await;
    assert_eq!(client.initialized["_meta"]["acpd"]["maxMessageBytes"], limit);
    client.request("session/list", json!({"padding": " ".repeat(limit)})).await;
    client.ended().await;
}

#[tokio::test]
async fn the_daemons_log_tells_of_the_first_few_clients_that_stall() {
    let daemon = capped().args(["--stall-timeout-ms", "1000"]).start().await;
    let (session, viewer) = (begin(&daemon).await, person(&daemon, "viewer", "viewer").await);
    daemon.post(&format!("/session/{session}/prompt"), say(&format!("big {}", 8 * MIB))).await.expect(202);
    idle(&daemon, &session).await;
    let stall = |_| viewer.request("GET", &format!("/session/{session}/export?format=md")).send();
    let _stalled = futures_util::future::join_all((0..20).map(stall)).await;
    eventually("the drops", async || daemon.get("/metrics").await.text.contains(r#""stalled"} 20"#)).await;
    eventually("their lines", async || daemon.stderr().contains("times=10")).await;
    assert_eq!(daemon.stderr().matches("took no bytes").count(), 10);
}

#[tokio::test]
async fn sessions_that_a_script_never_detached_from_sleep_to_make_room() {
    let daemon = capped().start().await;
    let first = begin(&daemon).await;
    for _ in 0..stated("Awake sessions") {
        begin(&daemon).await;
    }
    let mut client = daemon.acp(Transport::WebSocket).await;
    assert_eq!(client.ok("_acpd/session/get", json!({"sessionId": first})).await["session"]["state"], "asleep");
    assert!(daemon.run(&["prompt", "echo room"]).await.status.success());
    client.load(&first).await;
    assert_eq!(client.turn(&first, "echo awake").await, "awake");
}
