//! Several clients in one session: who sees what, and whose close or cancel touches what.

use crate::{USER_TEXT, begin, daemon_with, join, settle};
use acpd_testkit::Transport::{Http1, Http2, WebSocket};
use acpd_testkit::{Acp, Daemon, Transport};
use serde_json::json;

#[tokio::test]
async fn a_watcher_sees_the_prompt_the_output_and_the_end_and_the_sender_no_echo() {
    let daemon = Daemon::start().await;
    for (sending, watching) in [(WebSocket, Http1), (Http1, Http2), (Http2, WebSocket)] {
        let (mut sender, session) = begin(&daemon, sending).await;
        let mut watcher = join(&daemon, watching, &session).await;
        sender.turn(&session, "echo hello").await;
        assert_eq!(watcher.notice("turn_complete").await["stopReason"], "end_turn");
        assert_eq!((watcher.chunks(&session, USER_TEXT), watcher.text(&session)), (vec!["echo hello"], "hello".into()));
        assert!(sender.chunks(&session, USER_TEXT).is_empty());
        sender.load(&session).await;
        assert_eq!(sender.chunks(&session, USER_TEXT), ["echo hello"]);
    }
}

#[tokio::test]
async fn loading_a_session_again_does_not_double_what_follows() {
    let daemon = Daemon::start().await;
    for transport in Transport::ALL {
        let (mut client, session) = begin(&daemon, transport).await;
        let running = client.prompt(&session, "gate $SESSION").await;
        client.load(&session).await;
        client.resume(&session).await;
        daemon.agent.open_gate(&session);
        assert_eq!(client.stop_reason(&running).await, "end_turn");
        assert_eq!(client.turn(&session, "echo once").await, "once");
    }
}

#[tokio::test]
async fn close_detaches_only_the_caller() {
    let daemon = Daemon::start().await;
    for transport in [WebSocket, Http1] {
        let (mut leaver, session) = begin(&daemon, transport).await;
        let mut stayer = join(&daemon, WebSocket, &session).await;
        let prompt = leaver.prompt(&session, "gate $SESSION ;; echo later").await;
        leaver.ok("session/close", json!({"sessionId": session})).await;
        daemon.agent.open_gate(&session);
        assert_eq!(stayer.notice("turn_complete").await["stopReason"], "end_turn");
        assert_eq!(stayer.text(&session), "later");
        // Its request still gets its one response.
        leaver.stop_reason(&prompt).await;
        leaver.resume(&session).await;
        assert_eq!(leaver.text(&session), "");
    }
    assert!(daemon.agent.received("session/cancel").is_empty() && daemon.agent.received("session/close").is_empty());
}

#[tokio::test]
async fn delete_ends_the_session_for_everyone_and_for_good_though_the_agent_still_lists_it() {
    let mut daemon = daemon_with(json!({"can": ["load", "list"]})).await;
    let (mut owner, session) = begin(&daemon, Http1).await;
    let prompt = owner.prompt(&session, "echo begun ;; hang").await;
    owner.until_text(&session, "begun").await;
    daemon.acp(WebSocket).await.ok("session/delete", json!({"sessionId": session})).await;
    owner.notice("session_closed").await;
    assert!(owner.response(&prompt).await.is_ok_and(|result| result["stopReason"] == "cancelled"));
    for _ in 0..2 {
        let mut client = daemon.acp(WebSocket).await;
        assert_eq!(client.ok("session/list", json!({"cwd": daemon.workspace})).await["sessions"], json!([]));
        assert_eq!(client.err("session/load", client.setup(Some(&session))).await["code"], -32002);
        daemon.restart().await;
    }
}

#[tokio::test]
async fn cancel_takes_the_callers_queued_prompts_first_and_anothers_turn_only_if_there_were_none() {
    let daemon = Daemon::start().await;
    let (mut first, session) = begin(&daemon, WebSocket).await;
    let mut second = join(&daemon, Http1, &session).await;
    let running = first.prompt(&session, "echo begun, ;; hang").await;
    let kept = first.prompt(&session, "echo kept").await;
    first.until_text(&session, "begun").await;
    let queued = [second.prompt(&session, "echo no").await, second.prompt(&session, "echo no").await];
    second.cancel(&session).await;
    for id in &queued {
        assert_eq!(second.stop_reason(id).await, "cancelled");
    }
    second.new_session().await;
    assert!(daemon.agent.received("session/cancel").is_empty());

    second.cancel(&session).await;
    assert_eq!([first.stop_reason(&running).await, first.stop_reason(&kept).await], ["cancelled", "end_turn"]);
    assert_eq!(first.text(&session), "begun,kept");
}

#[tokio::test]
async fn cancel_takes_the_callers_turn_and_queue_and_leaves_the_prompts_of_others() {
    let daemon = Daemon::start().await;
    let (mut first, session) = begin(&daemon, Http1).await;
    let mut second = join(&daemon, WebSocket, &session).await;
    let own = [first.prompt(&session, "echo begun, ;; hang").await, first.prompt(&session, "echo no").await];
    second.until_text(&session, "begun").await;
    let theirs = second.prompt(&session, "echo theirs").await;
    settle(&mut second).await;
    first.cancel(&session).await;
    for id in &own {
        assert_eq!(first.stop_reason(id).await, "cancelled");
    }
    assert_eq!(second.stop_reason(&theirs).await, "end_turn");
    assert_eq!(second.text(&session), "begun,theirs");
}

#[tokio::test]
async fn a_cancel_right_behind_its_prompt_stops_it_and_one_with_no_turn_does_nothing() {
    let daemon = Daemon::start().await;
    for transport in Transport::ALL {
        let (mut client, session) = begin(&daemon, transport).await;
        let prompt = client.prompt(&session, "hang").await;
        client.cancel(&session).await;
        assert_eq!(client.stop_reason(&prompt).await, "cancelled");
        client.cancel(&session).await;
        assert_eq!(client.turn(&session, "echo a ;; echo b").await, "ab");
    }
}

#[tokio::test]
async fn cancel_request_touches_only_that_prompt_of_that_sender() {
    let daemon = Daemon::start().await;
    let (mut first, session) = begin(&daemon, WebSocket).await;
    let mut second = join(&daemon, Http1, &session).await;
    let running = first.prompt(&session, "echo begun, ;; hang").await;
    let (dropped, kept) = (first.prompt(&session, "echo no").await, first.prompt(&session, "echo kept").await);
    first.until_text(&session, "begun").await;
    second.notify("$/cancel_request", json!({"requestId": kept})).await;
    first.notify("$/cancel_request", json!({"requestId": kept.to_string()})).await;
    for id in [&dropped, &running] {
        assert!(daemon.agent.received("session/cancel").is_empty());
        first.notify("$/cancel_request", json!({"requestId": id})).await;
        match first.response(id).await {
            Ok(result) => assert_eq!(result["stopReason"], "cancelled"),
            Err(error) => assert_eq!(error["code"], -32800),
        }
    }
    assert_eq!(first.stop_reason(&kept).await, "end_turn");
    assert_eq!(first.text(&session), "begun,kept");
}

#[tokio::test]
async fn an_echo_carries_the_prompts_key_and_whoever_repeats_the_key_becomes_the_sender() {
    let daemon = Daemon::start().await;
    let (mut first, session) = begin(&daemon, WebSocket).await;
    let mut watcher = join(&daemon, Http1, &session).await;
    let blocking = watcher.prompt(&session, "echo begun ;; gate go").await;
    first.until_text(&session, "begun").await;
    let keyed = |text: &str, key: &str| {
        let mut params = Acp::prompt_params(&session, text);
        params["_meta"] = json!({"acpd": {"idempotencyKey": key}});
        params
    };
    first.request("session/prompt", keyed("echo mine ;; hang", "key-1")).await;
    settle(&mut first).await;
    drop(first);

    let mut again = daemon.acp(WebSocket).await;
    again.resume(&session).await;
    let repeat = again.request("session/prompt", keyed("echo mine ;; hang", "key-1")).await;
    settle(&mut again).await;
    daemon.agent.open_gate("go");
    watcher.stop_reason(&blocking).await;
    let echo = watcher.wait("the echo", |frame| frame.chunk(&session, USER_TEXT).is_some()).await;
    assert!(echo.to_string().contains(r#""idempotencyKey":"key-1""#), "{}", echo.message);
    again.until_text(&session, "mine").await;
    let queued = again.prompt(&session, "echo no").await;
    again.cancel(&session).await;
    assert_eq!([again.stop_reason(&repeat).await, again.stop_reason(&queued).await], ["cancelled"; 2]);
    assert!(again.chunks(&session, USER_TEXT).is_empty());
}

#[tokio::test]
async fn a_crash_that_the_session_survives_ends_only_the_turn() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let mut watcher = join(&daemon, Http1, &session).await;
    client.err("session/prompt", Acp::prompt_params(&session, "exit 3")).await;
    client.turn(&session, "echo back").await;
    watcher.notice("turn_complete").await;
    let kinds: Vec<_> = watcher.frames.iter().filter_map(|frame| frame["params"]["kind"].as_str()).collect();
    assert_eq!(kinds, ["prompt_cancelled", "turn_error", "turn_complete"]);
}

#[tokio::test]
async fn calls_that_are_sent_without_waiting_take_effect_in_order() {
    let mut daemon = daemon_with(json!({"modes": ["ask", "plan"]})).await;
    for transport in [WebSocket, Http1] {
        let (mut owner, session) = begin(&daemon, WebSocket).await;
        owner.turn(&session, "echo past,").await;
        daemon.restart().await;
        let mut client = daemon.acp(transport).await;
        let ids = [
            client.request("session/resume", client.setup(Some(&session))).await,
            client.request("session/close", json!({"sessionId": session})).await,
            client.request("session/load", client.setup(Some(&session))).await,
            client.request("session/set_mode", json!({"sessionId": session, "modeId": "plan"})).await,
            client.prompt(&session, "state").await,
        ];
        // The resume may have been overtaken by the close, but it is answered.
        let _ = client.response(&ids[0]).await;
        for id in &ids[1..] {
            client.response(id).await.unwrap();
        }
        let text = client.text(&session);
        assert!(text.starts_with("past,{") && text.contains(r#""mode":"plan""#), "{text}");
    }
}

#[tokio::test]
async fn sessions_that_stream_at_once_through_one_process_and_one_connection_stay_apart() {
    let daemon = Daemon::start().await;
    for transport in Transport::ALL {
        let (mut client, mut turns) = (daemon.acp(transport).await, Vec::new());
        for n in 0..10 {
            let session = client.new_session().await;
            turns.push((
                client.prompt(&session, &format!("gate {transport:?} ;; pace {} 20000", 100 + n)).await,
                session,
            ));
        }
        daemon.agent.open_gate(&format!("{transport:?}"));
        for (n, (prompt, session)) in turns.iter().enumerate() {
            client.stop_reason(prompt).await;
            crate::assert_whole(&client.text(session), 100 + n as u64);
        }
    }
}

#[tokio::test]
async fn deleting_a_closed_session_detaches_its_readers() {
    let daemon = Daemon::start().await;
    let (mut watcher, session) = begin(&daemon, WebSocket).await;
    let mut other = daemon.acp(Http1).await;
    other.ok("_acpd/session/end", json!({"sessionId": session})).await;
    watcher.notice("session_closed").await;
    other.ok("session/delete", json!({"sessionId": session})).await;
    let holds_a_deleted_file = || {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap().flatten();
        let mut files = descriptors.filter_map(|descriptor| std::fs::read_link(descriptor.path()).ok());
        files.any(|file| file.starts_with(&daemon.data) && file.to_string_lossy().ends_with("(deleted)"))
    };
    if acpd_testkit::process::can_inspect_daemons() {
        acpd_testkit::eventually("the log to be let go", async || !holds_a_deleted_file()).await;
    }
    assert_eq!(watcher.err("session/prompt", Acp::prompt_params(&session, "echo")).await["code"], -32002);
}
