//! Cursors, slow readers and the ends of streams.

use crate::*;
use acpd_testkit::{Proxy, Transport, eventually, sequence};

async fn until_idle(talk: &Talk) {
    eventually("the turn's end", async || talk.get("/status").await.json["hasActivePrompt"] == false).await;
}

#[tokio::test]
async fn a_cut_stream_resumes_with_nothing_missed_or_doubled() {
    let daemon = Daemon::start().await;
    let (talk, proxy) = (Talk::begin(&daemon).await, Proxy::start(&daemon).await);
    let mut stream = proxy.events(&talk.path("/events"), Some(0)).await;
    let admitted = talk.prompt("flood 20 64 ;; gate cut ;; mix 80 20").await;
    let mut events = stream.until(|event| event.id == Some(10)).await;
    proxy.cut();
    daemon.agent.open_gate("cut");
    until_idle(&talk).await;

    let mut stream = talk.events(Some(10)).await;
    events.extend(stream.until(ends(&admitted)).await);
    assert_eq!(sequence(&said(&events)), (0..100).collect::<Vec<_>>());
    let last = stream.last_id.unwrap();
    assert!(events.iter().filter_map(|event| event.id).eq(1..=last));
    let complete = stream.next().await.unwrap();
    assert_eq!((complete.id, name(&complete.json)), (None, "replay_complete"));
    assert_eq!([&complete.json["data"]["replayedCount"], &complete.json["data"]["lastEventId"]], [last - 10, last]);
    assert!(daemon.agent.received("session/cancel").is_empty());
}

#[tokio::test]
async fn a_cursor_holds_after_a_stop_and_after_a_kill() {
    let mut daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let admitted = talk.prompt("flood 9000 64").await;
    until_idle(&talk).await;
    for killed in [false, true] {
        match killed {
            true => daemon.kill().await,
            false => drop(daemon.stop().await),
        }
        daemon.start_again().await;
        let endpoint = talk.endpoint.at(&daemon.url).with_header("x-qwen-event-epoch", &text(&admitted["eventEpoch"]));
        let events = endpoint.events(&talk.path("/events"), Some(5)).await.until(ends(&admitted)).await;
        assert!(events.iter().map(|event| event.id).eq((6..=9002).map(Some)));
    }
}

#[tokio::test]
async fn a_cursor_that_cannot_hold_gets_a_resync_and_then_everything() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    talk.turn("echo all").await;
    let stranger = talk.with_header("x-qwen-event-epoch", "another");
    for (talk, cursor, detail) in [(&talk, 99, Value::Null), (&stranger, 2, json!("epoch_mismatch"))] {
        let events = talk.events(Some(cursor)).await.until_type("replay_complete").await;
        let resync = &events[0].json["data"];
        assert_eq!((name(&events[0].json), events[0].id), ("state_resync_required", None));
        assert_eq!((&resync["detail"], &resync["lastDeliveredId"]), (&detail, &json!(cursor)));
        assert_eq!((events[1].id, said(&events).as_str()), (Some(1), "all"));
    }
}

#[tokio::test]
async fn with_no_cursor_a_stream_is_live_and_may_begin_with_a_snapshot() {
    let daemon = daemon_with(json!({"modes": ["plan"], "models": ["small"]})).await;
    let talk = Talk::begin(&daemon).await;
    talk.turn("echo old").await;
    let mut stream = talk.endpoint.events(&talk.path("/events?snapshot=1&connectReason=initial"), None).await;
    assert_eq!(stream.headers["x-accel-buffering"], "no");
    let events = stream.until(ends(&talk.prompt("echo new").await)).await;
    let snapshot = &events[0].json["data"];
    assert_eq!([&snapshot["currentModelId"], &snapshot["currentApprovalMode"]], ["small", "plan"]);
    assert_eq!((events.len(), said(&events).as_str()), (4, "new"));
}

#[tokio::test]
async fn a_stalled_reader_is_warned_and_loses_nothing() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    for transport in [Transport::Http1, Transport::Http2] {
        let mut stalled = talk.endpoint.over(transport).events(&talk.path("/events?maxQueued=16"), None).await;
        let admitted = talk.prompt("flood 1500 16000").await;
        until_idle(&talk).await;
        let events = stalled.until(ends(&admitted)).await;
        assert_eq!(sequence(&said(&events)), (0..1500).collect::<Vec<_>>());
        let warnings: Vec<_> = events.iter().filter(|event| event.id.is_none()).map(|event| &event.json).collect();
        assert!(!warnings.is_empty() && warnings.iter().all(|warning| name(warning) == "slow_client_warning"));
        assert_eq!(warnings[0]["data"]["maxQueued"], 16);
    }
    for bad in ["15", "2049", "many"] {
        refused(talk.get(&format!("/events?maxQueued={bad}")).await, 400, "invalid_max_queued");
    }
}

#[tokio::test]
async fn a_text_too_long_for_a_frame_comes_in_pieces_and_only_the_last_has_the_id() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let events = talk.turn("big 17000000").await;
    let pieces: Vec<_> = events.iter().filter(|event| name(&event.json) == "agent_message_chunk").collect();
    let (last, earlier) = pieces.split_last().unwrap();
    assert!(last.id.is_some() && earlier.iter().all(|piece| piece.id.is_none() && piece.json["id"].is_null()));
    assert!(pieces.iter().all(|piece| piece.data.len() < 16 << 20));
    assert_eq!(said(&events).len(), 17_000_000);
}

#[tokio::test]
async fn updates_pass_whole_but_for_the_details_of_skills() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let commands = r#"{"sessionUpdate":"available_commands_update","availableCommands":[],"_meta":{"availableSkillDetails":[1],"kept":2}}"#;
    let novel = r#"{"update":{"sessionUpdate":"novel","n":1.50},"sessionId":"$SESSION","more":true}"#;
    let events = talk.turn(&format!("update {commands} ;; notify session/update {novel}")).await;
    let find = |kind| events.iter().find(|event| name(&event.json) == kind).unwrap();
    assert_eq!(find("available_commands_update").json["data"]["update"]["_meta"], json!({"kept": 2}));
    assert_eq!(
        find("novel").json["data"],
        json!({"sessionId": talk.id, "more": true, "update": {"sessionUpdate": "novel", "n": 1.5}})
    );
}

#[tokio::test]
async fn a_stop_ends_each_prompt_and_then_the_stream() {
    let mut daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let mut stream = talk.events(None).await;
    let prompts = [talk.prompt("hang").await, talk.prompt("echo queued").await];
    daemon.agent_receives("session/prompt", 1).await;
    daemon.stop().await;
    let events = stream.rest().await;
    for prompt in &prompts {
        let codes: Vec<_> =
            events.iter().filter(|event| ends(prompt)(event)).map(|end| &end.json["data"]["code"]).collect();
        assert_eq!(codes, ["daemon_shutdown"]);
    }
    assert_eq!(names(&events).last(), Some(&"session_died"));
}

#[tokio::test]
async fn a_revoked_token_loses_its_stream_and_its_seat() {
    let daemon = Daemon::builder().args(["--max-readers-per-session", "1"]).start().await;
    let talk = Talk::begin(&daemon).await;
    let mut stream = person(&daemon, "guest", "viewer").await.events(&talk.path("/events"), None).await;
    refused(talk.get("/events").await, 429, "subscriber_limit_exceeded");
    daemon.delete("/acpd/tokens/guest").await.expect(204);
    assert_eq!(stream.next().await, None);
    assert_eq!(said(&talk.turn("echo free").await), "free");
}
