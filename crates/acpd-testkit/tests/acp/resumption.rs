//! Outages: a turn outlives its socket, and a cursor gives exactly what was missed.

use crate::{assert_whole, begin, join, settle};
use acpd_testkit::Transport::{Http1, Http2, WebSocket};
use acpd_testkit::{Acp, Daemon, Frame, Proxy, Transport, eventually};
use serde_json::{Value, json};

fn cursor(client: &Acp) -> u64 {
    client.frames.iter().rev().find_map(|frame| frame.event_id()).unwrap()
}

async fn resume_after(client: &mut Acp, session: &str, epoch: &Value, cursor: u64) -> Value {
    let mut params = client.setup(Some(session));
    params["_meta"] = json!({"acpd": {"afterEventId": cursor, "epoch": epoch}});
    client.ok("session/resume", params).await
}

/// A new session and its epoch.
async fn create(client: &mut Acp) -> (String, Value) {
    let created = client.ok("session/new", client.setup(None)).await;
    (created["sessionId"].as_str().unwrap().into(), created["_meta"]["acpd"]["epoch"].clone())
}

#[tokio::test]
async fn a_turn_outlives_a_reset_socket_and_its_rest_can_be_had() {
    let daemon = Daemon::start().await;
    for transport in Transport::ALL {
        let proxy = Proxy::start(&daemon).await;
        let mut client = proxy.acp(transport).await;
        let (session, epoch) = create(&mut client).await;
        let mut watcher = join(&daemon, WebSocket, &session).await;
        client.prompt(&session, "mix 10 ;; gate $SESSION ;; mix 90 10").await;
        client.until_text(&session, "~5:").await;
        proxy.cut();
        daemon.agent.open_gate(&session);
        watcher.notice("turn_complete").await;

        let mut again = daemon.acp(transport).await;
        resume_after(&mut again, &session, &epoch, cursor(&client)).await;
        assert_eq!(again.notice("turn_complete").await["stopReason"], "end_turn");
        assert_eq!(client.text(&session) + &again.text(&session), watcher.text(&session));
        assert_whole(&watcher.text(&session), 100);
    }
    assert!(daemon.agent.received("session/cancel").is_empty());
}

#[tokio::test]
async fn last_event_id_gives_what_was_missed_and_then_the_response() {
    let daemon = Daemon::start().await;
    // The larger size is more than the daemon keeps in memory.
    for (transport, chunks, bytes) in [(Http1, 100, 64), (Http2, 100, 64), (Http1, 500, 16_384)] {
        let (mut client, session) = begin(&daemon, transport).await;
        let mut watcher = join(&daemon, WebSocket, &session).await;
        let prompt = client.prompt(&session, &format!("flood {chunks} {bytes}")).await;
        let seen = client.until_text(&session, "~19:").await;
        assert_eq!(seen.sse_id, seen["params"]["_meta"]["qwen"]["eventId"].as_u64());
        // The rest, the response included, may already be in the socket that is now lost.
        watcher.notice("turn_complete").await;
        client.open_stream(Some(&session), seen.sse_id).await;
        assert_eq!(client.stop_reason(&prompt).await, "end_turn");
        assert_whole(&client.text(&session), chunks);
    }
}

#[tokio::test]
async fn reopening_after_every_single_frame_loses_and_doubles_nothing() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    let mut watcher = join(&daemon, WebSocket, &session).await;
    let prompts = [client.prompt(&session, "flood 5 64").await, client.prompt(&session, "echo second").await];
    watcher.until_text(&session, "second").await;
    watcher.turn(&session, "echo end").await;
    let (mut last, mut seen) = (0, Vec::<Frame>::new());
    while seen.last().is_none_or(|frame| frame.chunk(&session, "agent_message_chunk") != Some("end")) {
        let frame = client.read().await.unwrap();
        if let Some(id) = frame.sse_id {
            assert!(id > last, "{frame:?} follows {last}");
            last = id;
            client.open_stream(Some(&session), Some(id)).await;
        }
        seen.push(frame);
    }
    for prompt in &prompts {
        assert_eq!(seen.iter().filter(|frame| frame.is_response_to(prompt)).count(), 1, "{seen:#?}");
    }
    let text: String = seen.iter().filter_map(|frame| frame.chunk(&session, "agent_message_chunk")).collect();
    assert_eq!(text, watcher.text(&session));
}

#[tokio::test]
async fn a_frame_for_one_client_alone_does_not_move_its_cursor() {
    let daemon = Daemon::start().await;
    let mut client = daemon.with_header("acp-qwen-max-queued", "16").acp(Http1).await;
    let session = client.new_session().await;
    let mut watcher = join(&daemon, WebSocket, &session).await;
    // A stream counts as blocked after a second.
    let prompt = client.prompt(&session, "flood 300 65536 ;; sleep 3000").await;
    watcher.notice("turn_complete").await;
    let warning = client.wait("a warning", |frame| frame["params"]["kind"] == "slow_client_warning").await;
    assert_eq!(warning.event_id(), None);
    client.open_stream(Some(&session), Some(cursor(&client))).await;
    client.stop_reason(&prompt).await;
    assert_whole(&client.text(&session), 300);
}

#[tokio::test]
async fn a_cursor_holds_across_a_restart_and_a_false_one_is_told_so() {
    let mut daemon = Daemon::start().await;
    let mut client = daemon.acp(WebSocket).await;
    let (session, epoch) = create(&mut client).await;
    client.turn(&session, "echo seen").await;
    let seen = cursor(&client);
    client.turn(&session, "echo missed").await;
    daemon.kill().await;
    daemon.start_again().await;

    let mut again = daemon.acp(Http1).await;
    assert_eq!(resume_after(&mut again, &session, &epoch, seen).await["_meta"]["acpd"]["epoch"], epoch);
    again.until_text(&session, "missed").await;
    assert_eq!(again.text(&session), "missed");
    for (epoch, cursor) in [(&json!("another"), seen), (&epoch, 1_000_000)] {
        let mut lost = daemon.acp(WebSocket).await;
        resume_after(&mut lost, &session, epoch, cursor).await;
        lost.notice("state_resync_required").await;
    }
}

#[tokio::test]
async fn a_prompt_that_is_sent_again_under_its_key_runs_once() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let mut params = Acp::prompt_params(&session, "gate go ;; end max_tokens");
    params["_meta"] = json!({"acpd": {"idempotencyKey": "once"}});
    client.request("session/prompt", params.clone()).await;
    daemon.agent_receives("session/prompt", 1).await;
    drop(client);
    // The first repeat meets a running turn, and the others a finished one.
    for transport in Transport::ALL {
        let mut again = daemon.acp(transport).await;
        again.request("session/resume", again.setup(Some(&session))).await;
        let repeat = again.request("session/prompt", params.clone()).await;
        settle(&mut again).await;
        daemon.agent.open_gate("go");
        assert_eq!(again.stop_reason(&repeat).await, "max_tokens");
    }
    assert_eq!(daemon.agent.received("session/prompt").len(), 1);
}

#[tokio::test]
async fn a_reconnect_storm_costs_the_agent_nothing_and_leaves_nothing() {
    let daemon = Daemon::builder().args(["--max-readers-per-session", "64"]).start().await;
    let (mut owner, session) = begin(&daemon, WebSocket).await;
    owner.turn(&session, "mix 10").await;
    let storm = async |cycles| {
        for _ in 0..cycles {
            drop(join(&daemon, WebSocket, &session).await);
        }
        daemon.acp(WebSocket).await.resume(&session).await["_meta"]["acpd"]["lastEventId"].clone()
    };
    let head = storm(20).await;
    let before = (daemon.agent.journal().len(), daemon.stderr().len(), daemon.descriptors(), daemon.rss());
    assert_eq!(storm(300).await, head);
    assert_eq!((daemon.agent.journal().len(), daemon.stderr().len()), (before.0, before.1));
    eventually("the sockets to close", async || daemon.descriptors() <= before.2).await;
    assert!(daemon.rss() < before.3 + 4 * crate::MIB as u64, "from {} to {}", before.3, daemon.rss());
}

#[tokio::test]
async fn a_session_that_is_asked_for_again_under_its_key_is_made_once() {
    let mut daemon = Daemon::builder().agent(json!({"on": {"session/new": "gate go"}})).start().await;
    let params = json!({"cwd": daemon.workspace, "mcpServers": [], "_meta": {"acpd": {"idempotencyKey": "once"}}});
    let mut gone = daemon.acp(WebSocket).await;
    gone.request("session/new", params.clone()).await;
    daemon.agent_receives("session/new", 1).await;
    gone.close().await;
    let mut again = daemon.acp(Http1).await;
    let repeat = again.request("session/new", params.clone()).await;
    daemon.agent.open_gate("go");
    let session = again.response(&repeat).await.unwrap()["sessionId"].clone();
    daemon.restart().await;
    assert_eq!(daemon.acp(WebSocket).await.ok("session/new", params).await["sessionId"], session);
    assert_eq!(daemon.agent.received("session/new").len(), 1);
}

#[tokio::test]
async fn an_ending_that_the_session_has_outlived_is_not_replayed() {
    let mut daemon = Daemon::start().await;
    let mut client = daemon.acp(WebSocket).await;
    let (session, epoch) = create(&mut client).await;
    client.ok("_acpd/session/end", json!({"sessionId": session})).await;
    client.notice("session_closed").await;
    client.load(&session).await;
    daemon.restart().await;
    client.notice("session_died").await;

    let mut again = daemon.acp(Http1).await;
    resume_after(&mut again, &session, &epoch, 0).await;
    again.turn(&session, "echo alive").await;
    assert_eq!(
        again.frames.iter().filter_map(|frame| frame["params"]["kind"].as_str()).collect::<Vec<_>>(),
        ["turn_complete"]
    );
}

#[tokio::test]
async fn clients_that_vanished_from_http_do_not_keep_others_out() {
    let daemon = Daemon::builder().args(["--max-readers-per-session", "200"]).start().await;
    let (_owner, session) = begin(&daemon, WebSocket).await;
    for _ in 0..220 {
        drop(join(&daemon, Http1, &session).await);
    }
    assert_eq!(join(&daemon, Http1, &session).await.turn(&session, "echo in").await, "in");
}

#[tokio::test]
async fn the_response_to_a_prompt_that_ended_while_its_client_was_away_comes_by_cursor() {
    let daemon = Daemon::start().await;
    let ends = [
        (
            r#"result {"stopReason":"refusal","_meta":{"n":1}}"#,
            "result",
            json!({"stopReason": "refusal", "_meta": {"n": 1}}),
        ),
        ("fail -32003 no quota", "error", json!({"code": -32003, "message": "no quota"})),
    ];
    for (gate, (script, field, response)) in ends.into_iter().enumerate() {
        let mut client = daemon.acp(WebSocket).await;
        let (session, epoch) = create(&mut client).await;
        let mut params = Acp::prompt_params(&session, &format!("echo begun ;; gate {gate} ;; {script}"));
        params["_meta"] = json!({"acpd": {"idempotencyKey": "mine"}});
        client.request("session/prompt", params).await;
        let cursor = client.until_text(&session, "begun").await.event_id().unwrap();
        drop(client);
        let is_end = |frame: &acpd_testkit::Frame| {
            frame["params"]["kind"].as_str().is_some_and(|kind| kind.starts_with("turn_"))
        };
        let mut watcher = crate::join(&daemon, WebSocket, &session).await;
        daemon.agent.open_gate(&gate.to_string());
        watcher.wait("the end", is_end).await;

        for transport in Transport::ALL {
            let mut back = daemon.acp(transport).await;
            resume_after(&mut back, &session, &epoch, cursor).await;
            let end = back.wait("the end", is_end).await["params"]["_meta"]["acpd"].clone();
            assert_eq!(end, json!({field: response, "idempotencyKey": "mine"}));
        }
    }
    assert!(daemon.agent.received("session/prompt").iter().all(|sent| sent["params"]["_meta"]["acpd"].is_null()));
}

#[tokio::test]
async fn a_resume_can_leave_a_closed_session_closed_and_import_nothing() {
    let daemon = Daemon::start().await;
    daemon.agent.seed("old", &daemon.workspace, &[("question", "answer")]);
    let (mut client, session) = begin(&daemon, WebSocket).await;
    client.ok("_acpd/session/end", json!({"sessionId": session})).await;
    let resume = |id: &str| json!({"sessionId": id, "_meta": {"acpd": {"reopen": false, "afterEventId": 0}}});
    let mut back = daemon.acp(WebSocket).await;
    back.ok("session/resume", resume(&session)).await;
    back.notice("session_closed").await;
    assert_eq!(back.err("session/resume", resume("old")).await["code"], -32002);
}
