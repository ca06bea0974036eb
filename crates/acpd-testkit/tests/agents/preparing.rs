//! The first prompt in a process finds the agent with the tools, the attachments and the plan that it had.

use crate::{HOUR, SECOND, assert_says};
use acpd_bridge::{Activity, Caller, Cancel, NewPrompt, Settings};
use acpd_testkit::{Conversation, Embedded, stated, stated_time};
use acpd_wire::Object;
use serde_json::{Value, json};

const RESOURCES: &str = "qwen/status/session/resources";
const STARTING: &str = r#"result {"mcp":{"discoveryState":"in_progress"}}"#;

async fn agent(name: &str, on: Value) -> Embedded {
    let config = json!({"initialize": {"agentInfo": {"name": name}}, "modes": ["default"], "on": on});
    Embedded::start(Settings::default(), config).await
}

fn image(data: &str) -> Value {
    json!({"type": "image", "mimeType": "image/png", "data": data})
}

/// Gives the data of the images that the agent got.
async fn prompt_with(bridge: &Embedded, session: &Conversation, text: &str, images: &[String]) -> Vec<String> {
    let blocks = Vec::from_iter(images.iter().map(|data| image(data)).chain([json!({"type": "text", "text": text})]));
    let prompt = NewPrompt { params: Object::default().with("prompt", blocks), ..NewPrompt::text("") };
    session.end_of(&session.prompt(&Caller::owner(), prompt).unwrap().prompt_id).await;
    let sent = bridge.agent.received("session/prompt").pop().unwrap();
    sent["params"]["prompt"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|block| Some(block["data"].as_str()?.into()))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_stores_no_attachments_gets_them_back_once_after_each_sleep() {
    for (name, kept) in [("qwen-code", &["a"][..]), ("gemini-cli", &[])] {
        let bridge = agent(name, json!({})).await;
        let session = bridge.begin().await;
        assert_eq!(prompt_with(&bridge, &session, "echo", &["a".into()]).await, ["a"]);
        bridge.pass(HOUR).await;
        assert_eq!(prompt_with(&bridge, &session, "/status", &[]).await, [""; 0]);
        assert_eq!(prompt_with(&bridge, &session, "echo", &["b".into()]).await, [kept, &["b"]].concat());
        assert_eq!(prompt_with(&bridge, &session, "echo", &[]).await, [""; 0]);
        bridge.pass(HOUR).await;
        assert_eq!(prompt_with(&bridge, &session, "echo", &[]).await.len(), 2 * kept.len());
        session.turn("/compress").await;
        bridge.pass(HOUR).await;
        assert_eq!(prompt_with(&bridge, &session, "echo", &[]).await, [""; 0]);
        let log = session.log().await;
        assert_eq!(log.iter().filter(|event| event.data["content"]["type"] == "image").count(), 2);
        assert!(log.iter().all(|event| event.kind != "session_warning"));
    }
}

#[tokio::test(start_paused = true)]
async fn attachments_past_the_limit_are_announced_as_lost() {
    let many = |count: usize| Vec::from_iter((0..count).map(|n| n.to_string()));
    let most = stated("Attachments given back after a sleep");
    let large = ["a", "b"].map(|letter| letter.repeat(9 * 1024 * 1024));
    for (images, left_out) in [(many(most), 0), (many(most + 1), 1), (many(most + 99), 99), (large.into(), 1)] {
        let bridge = agent("qwen-code", json!({})).await;
        let session = bridge.begin().await;
        prompt_with(&bridge, &session, "echo", &images).await;
        for _ in 0..2 {
            bridge.pass(HOUR).await;
            assert!(prompt_with(&bridge, &session, "echo", &[]).await == images[left_out..]);
        }
        let log = session.log().await;
        assert_eq!(log.iter().filter(|event| event.data["code"] == "context_lost").count(), left_out.min(1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_prompt_waits_for_mcp_servers_but_not_for_ever() {
    let bridge = agent("qwen-code", json!({RESOURCES: STARTING})).await;
    let session = bridge.begin().await;
    let cancelled = session.send("echo never");
    bridge.agent_receives(RESOURCES, 1).await;
    session.cancel(&Caller::owner(), &Cancel::Running).unwrap();
    assert_eq!(session.end_of(&cancelled).await.data["stopReason"], "cancelled");

    let prompt = session.send("echo late");
    bridge.pass(stated_time("Wait for an agent's MCP servers") - SECOND).await;
    assert!(bridge.agent.received("session/prompt").is_empty());
    bridge.pass(2 * SECOND).await;
    assert_eq!(session.end_of(&prompt).await.data["stopReason"], "end_turn");
    let asked = bridge.agent.received(RESOURCES).len();
    assert_eq!(session.turn("recall").await, r#"["echo late"]"#);
    assert_eq!(bridge.agent.received(RESOURCES).len(), asked);
}

#[tokio::test(start_paused = true)]
async fn claude_replays_only_a_session_that_has_a_plan() {
    let bridge = agent("claude-agent-acp", json!({})).await;
    let session = bridge.begin().await;
    for (script, loads) in [("echo first", 0), (r#"update {"sessionUpdate":"plan","entries":[]}"#, 1)] {
        session.turn(script).await;
        bridge.pass(HOUR).await;
        assert_eq!(session.turn("echo woken").await, "woken");
        assert_eq!(bridge.agent.received("session/load").len(), loads);
    }
}

#[tokio::test(start_paused = true)]
async fn claudes_retries_are_shown_and_a_blocked_prompt_counts_as_refused() {
    let bridge = agent("claude-agent-acp", json!({})).await;
    let session = bridge.begin().await;
    let aside =
        |message: Value| format!("notify _claude/sdkMessage {}", json!({"sessionId": "$SESSION", "message": message}));
    let retry =
        json!({"subtype": "api_retry", "attempt": 2, "max_retries": 10, "retry_delay_ms": 7500.5, "error_status": 429});
    session.turn(&aside(retry)).await;
    let notice = session.until(|event| event.data["sessionUpdate"] == "notice").await.data;
    assert_says(&notice, "status 429");
    assert_says(&notice, "in 8 s (retry 2 of 10)");

    let stop = aside(json!({"subtype": "informational", "prevent_continuation": true}));
    assert_eq!(session.end_of(&session.send(&stop)).await.data["stopReason"], "refusal");
    assert_eq!(session.turn(&format!("echo answered ;; {stop}")).await, "answered");
    assert!(session.log().await.iter().all(|event| event.data["method"].is_null()));
}

#[tokio::test(start_paused = true)]
async fn instructions_that_qwen_does_not_store_keep_it_awake_and_their_loss_is_announced() {
    let config = json!({"initialize": {"agentInfo": {"name": "qwen-code"}}, "modes": ["default"]});
    let bridge = Embedded::start(Settings { max_sessions: 2, ..Settings::default() }, config).await;
    let (local, skilled) = (bridge.begin().await, bridge.begin().await);
    local.turn("/stats").await;
    skilled.turn(r#"/review ;; update {"sessionUpdate":"usage_update","used":1,"size":9}"#).await;
    bridge.pass(HOUR).await;
    assert_eq!([local.summary().state, skilled.summary().state], [Activity::Asleep, Activity::Idle]);

    let others = [bridge.begin().await, bridge.begin().await];
    assert_eq!([skilled.summary().state, others[0].summary().state], [Activity::Idle, Activity::Asleep]);
    let hanging = others[1].send("hang");
    others[0].turn("echo needs the room").await;
    assert_eq!(skilled.summary().state, Activity::Asleep);
    others[1].cancel(&Caller::owner(), &Cancel::Prompt(hanging.into())).unwrap();
    assert_says(&skilled.turn("echo on").await, "such as /review");
    bridge.pass(HOUR).await;
    assert_eq!(skilled.turn("echo on").await, "on");
}
