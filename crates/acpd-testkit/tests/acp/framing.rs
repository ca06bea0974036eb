//! The untidy bytes that agents and clients really send.

use crate::{USER_TEXT, begin, daemon_with, join};
use acpd_testkit::Transport::{Http1, WebSocket};
use acpd_testkit::{Acp, Daemon, Transport};
use serde_json::json;

/// A step that writes `bytes` as they are.
fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().fold("hex ".into(), |step, byte| format!("{step}{byte:02x}"))
}

/// A message chunk's line, without its end, with `text` put between the quotes as it is.
fn chunk(session: &str, text: &str) -> String {
    let update = format!(r#"{{"sessionUpdate":"agent_message_chunk","content":{{"type":"text","text":"{text}"}}}}"#);
    format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"{session}","update":{update}}}}}"#)
}

#[tokio::test]
async fn noise_on_stdout_is_logged_and_skipped_and_settles_nothing() {
    let daemon = daemon_with(json!({"start": "raw Welcome to the agent!"})).await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    client.clear();
    let script = [
        hex("\x1b[32mready\x1b[0m\n\n\r\n  \n42\nnull\n[]\n{\"unfinished\n"),
        hex(b"\xff\xfe\n"),
        r#"raw {"level":"info","id":$ID,"msg":"working"}"#.into(),
        r#"raw {"jsonrpc":"2.0","id":987654,"result":{"stopReason":"refusal"}}"#.into(),
        hex(chunk(&session, "a") + "\r\n"),
        hex(format!("\u{feff}{}\n", chunk(&session, "b"))),
        hex(format!("  {}  \n", chunk(&session, "c"))),
        hex(format!("\x1b[0m{}\x1b[0m\n", chunk(&session, "d"))),
        hex(format!("[debug] {}\n", chunk(&session, "logged"))),
    ];
    assert_eq!(client.turn(&session, &script.join(" ;; ")).await, "abcd");
    let expected =
        |frame: &&acpd_testkit::Frame| frame.update(&session).is_some() || frame["params"]["kind"] == "turn_complete";
    assert_eq!(client.frames.iter().filter(|frame| !expected(frame)).count(), 1, "{:#?}", client.frames);
    assert!(daemon.stderr().contains("skipping a line"));
    assert!(!daemon.stderr().contains("\x1b[32mready"));
}

#[tokio::test]
async fn half_a_character_is_repaired_everywhere_and_the_log_stays_readable() {
    let mut daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let ask = r#"{"jsonrpc":"2.0","id":"q","method":"session/request_permission","params":{"sessionId":"$SESSION","toolCall":{"toolCallId":"t","title":"b\ud83d"},"options":[{"optionId":"allow","name":"Allow","kind":"allow_once"}]}}"#;
    let end = r#"{"jsonrpc":"2.0","id":$ID,"result":{"stopReason":"end_turn","_meta":{"note":"c\ud83d"}}}"#;
    let invalid =
        chunk(&session, "?").into_bytes().into_iter().map(|byte| if byte == b'?' { 0xc3 } else { byte }).chain(*b"\n");
    let script = format!(
        "raw {} ;; {} ;; raw {ask} ;; gate go ;; raw {end} ;; hang",
        chunk(&session, r"a\ud83d"),
        hex(invalid.collect::<Vec<_>>())
    );
    let prompt = client.prompt(&session, &script).await;
    let question = client.permission().await;
    assert_eq!(question["params"]["toolCall"]["title"], "b\u{fffd}");
    client.choose(&question, "allow").await;
    assert_eq!(daemon.agent_is_answered(1).await["id"], "q");
    daemon.agent.open_gate("go");
    assert_eq!(client.response(&prompt).await.unwrap()["_meta"]["note"], "c\u{fffd}");

    let request = json!({"jsonrpc": "2.0", "id": "p", "method": "session/prompt", "params": Acp::prompt_params(&session, "echo d?")});
    client.send_text(&request.to_string().replace('?', r"\udc00"), None).await;
    client.stop_reason(&json!("p")).await;
    daemon.restart().await;
    let later = join(&daemon, Http1, &session).await;
    assert_eq!([client.text(&session), later.text(&session)], ["a\u{fffd}\u{fffd}d\u{fffd}"; 2]);
}

#[tokio::test]
async fn escapes_and_the_order_of_keys_do_not_change_routing() {
    let daemon = daemon_with(json!({"sessionId": "s$N"})).await;
    for transport in [WebSocket, Http1] {
        let (mut client, session) = begin(&daemon, transport).await;
        let escaped = session.replace('s', r"\u0073");
        let reversed = format!(
            r#"{{ "params": {{"update": {{"content": {{"text": "c", "type": "text"}}, "sessionUpdate": "agent_message_chunk"}}, "sessionId": "{session}"}}, "method": "session/update", "jsonrpc": "2.0" }}"#
        );
        let script = format!(
            "raw {} ;; raw {} ;; raw {reversed}",
            chunk(&session, "a").replace('/', r"\/"),
            chunk(&escaped, "b")
        );
        let blocks = json!([{"type": "text", "text": script}]);
        let request = format!(
            r#"{{"jsonrpc":"2.0","id":"p","method":"session\/prompt","params":{{"sessionId":"{escaped}","prompt":{blocks}}}}}"#
        );
        client.send_text(&request, Some(&session)).await;
        assert_eq!(client.stop_reason(&json!("p")).await, "end_turn");
        assert_eq!(client.text(&session), "abc");
        assert_eq!(join(&daemon, transport, &session).await.chunks(&session, USER_TEXT), [script]);
    }
}

#[tokio::test]
async fn a_message_is_one_line_by_any_readers_idea_of_a_line() {
    let daemon = Daemon::start().await;
    for transport in Transport::ALL {
        let (mut client, session) = begin(&daemon, transport).await;
        let mut watcher = join(&daemon, Http1, &session).await;
        let text = "a\u{2028}b\u{2029}c\r\n\ndata: d";
        let request = json!({"jsonrpc": "2.0", "id": "p", "method": "session/prompt", "params": Acp::prompt_params(&session, &format!("echo {text}"))});
        client.send_text(&format!("{request:#}").replace('\n', "\r\n"), None).await;
        assert_eq!(client.stop_reason(&json!("p")).await, "end_turn");
        client.turn(&session, &hex(chunk(&session, "e").replace(",", ",\r") + "\n")).await;
        watcher.notice("turn_complete").await;
        assert_eq!(watcher.text(&session), text);
        let mut stream = watcher.close_stream(Some(&session)).unwrap();
        assert!(
            stream
                .until(|event| event.data.contains("turn_complete"))
                .await
                .iter()
                .all(|event| !event.data.contains('\r'))
        );
    }
    assert!(!daemon.agent.raw_journal().contains(['\r', '\u{2028}', '\u{2029}']));
}

#[tokio::test]
async fn an_agent_that_exits_loses_none_of_its_last_output_and_fails_the_turn_with_its_code() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    let script = format!("flood 5000 64 ;; {} ;; stderr out of cheese ;; exit 3", hex(chunk(&session, "no newline")));
    let error = client.err("session/prompt", Acp::prompt_params(&session, &script)).await;
    assert_eq!(error["data"]["exitCode"], 3);
    crate::assert_says(&error["message"], "out of cheese");
    crate::assert_whole(&client.text(&session), 5000);
    assert!(client.text(&session).ends_with("no newline"));
}

#[tokio::test]
async fn odd_messages_from_an_agent_cost_only_themselves() {
    let mut daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    let nested = format!("{}{}", "[".repeat(100), "]".repeat(100));
    let updates = [
        "null".into(),
        "7".into(),
        "{}".into(),
        r#"{"sessionUpdate":7}"#.into(),
        r#"{"sessionUpdate":"a\"b\n"}"#.into(),
        r#"{"sessionUpdate":"agent_message_chunk"}"#.into(),
        r#"{"sessionUpdate":"agent_thought_chunk","content":{"type":"text","text":null}}"#.into(),
        r#"{"sessionUpdate":"tool_call"}"#.into(),
        r#"{"sessionUpdate":"tool_call_update","toolCallId":7}"#.into(),
        r#"{"sessionUpdate":"current_mode_update"}"#.into(),
        r#"{"sessionUpdate":"config_option_update","configOptions":[7,{"id":[]}]}"#.into(),
        r#"{"sessionUpdate":"session_info_update","title":{}}"#.into(),
        format!(r#"{{"sessionUpdate":"tool_call","toolCallId":"t","status":"completed","rawInput":{nested}}}"#),
    ];
    let mut steps: Vec<_> = updates.iter().map(|update: &String| format!("update {update}")).collect();
    steps.extend(
        [
            "notify session/update",
            "notify session/update 7",
            "echo kept",
            "end",
            "raw {\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":{}}",
        ]
        .map(String::from),
    );
    assert_eq!(client.turn(&session, &steps.join(" ;; ")).await, "kept");
    client.turn(&session, "echo ,next").await;
    daemon.restart().await;
    let later = join(&daemon, Http1, &session).await;
    for client in [client, later] {
        assert_eq!(client.text(&session), "kept,next");
        assert_eq!(client.frames.iter().filter(|frame| frame["params"]["kind"] == "turn_complete").count(), 2);
    }
}

#[tokio::test]
async fn an_update_keeps_its_own_params_beside_the_event_id_which_it_cannot_forge() {
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, Http1).await;
    let params = json!({
        "sessionId": session,
        "update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "x"}},
        "novel": 1,
        "_meta": {"vendor": 2, "qwen": {"eventId": 999, "other": 3}},
    });
    client.turn(&session, &format!("notify session/update {params}")).await;
    let frame = client.until_text(&session, "x").await;
    let expected = json!({"vendor": 2, "qwen": {"eventId": frame.sse_id, "other": 3}});
    assert_eq!((&frame["params"]["novel"], &frame["params"]["_meta"]), (&json!(1), &expected));
}

#[tokio::test]
async fn json_that_nests_too_deeply_is_refused_from_a_client_and_kept_as_text_from_an_agent() {
    let nested = |levels| format!("{}7{}", "[".repeat(levels), "]".repeat(levels));
    let daemon = Daemon::start().await;
    let (mut client, session) = begin(&daemon, WebSocket).await;
    // The message and its params are two levels.
    for (id, levels) in [("fits", 98), ("deep", 99)] {
        let params = format!(r#"{{"sessionId":"{session}","x":{}}}"#, nested(levels));
        client
            .send_text(&format!(r#"{{"jsonrpc":"2.0","id":"{id}","method":"session/list","params":{params}}}"#), None)
            .await;
    }
    client.response(&json!("fits")).await.unwrap();
    crate::assert_says(&client.response(&json!("deep")).await.unwrap_err(), "100 levels");

    let update = format!(r#"{{"sessionUpdate":"odd","x":{}}}"#, nested(5000));
    let line = format!(
        r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"{session}","update":{update}}}}}"#
    );
    client.turn(&session, &format!("raw {line}")).await;
    for reader in [&client, &join(&daemon, Http1, &session).await] {
        let kept =
            reader.frames.iter().find_map(|frame| frame.pointer(&format!("/params/update/x{}", "/0".repeat(97))));
        assert_eq!(kept, Some(&json!(nested(5000 - 97))));
    }
}

#[tokio::test]
async fn an_answer_that_is_over_a_limit_still_ends_the_agents_request() {
    let daemon = Daemon::builder().args(["--fs", "client"]).start().await;
    let mut client = daemon.acp_with(WebSocket, json!({"fs": {"readTextFile": true, "writeTextFile": true}})).await;
    let session = client.new_session().await;
    client.prompt(&session, "read $CWD/a").await;
    let request = client.incoming("fs/read_text_file").await;
    client.answer(&request, json!(vec![0; 100_000])).await;
    client.until_text(&session, "100000 values").await;
}
