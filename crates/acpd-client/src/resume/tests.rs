use super::history::BATCH_BYTES;
use super::*;
use serde_json::{Value, json};

/// A program with the session `s` open at event 10, and a daemon that the test plays by hand.
struct Rig(Resumer);

impl Rig {
    fn new() -> Self {
        let mut rig = Rig(Resumer::new("me".into(), &Json::empty()));
        rig.0.connected(&json!({"_meta": {"acpd": {"maxMessageBytes": 1000}}}).into());
        rig.app_sends(json!({"id": 0, "method": "session/new", "params": {"cwd": "/w", "mcpServers": []}}));
        rig.daemon_sends(json!({"id": 0, "result": opened_at(10)}));
        rig.app_gets();
        rig.daemon_gets();
        rig
    }

    fn app_sends(&mut self, message: Value) {
        self.0.submit(Message::parse(&enveloped(message)).unwrap());
    }

    fn daemon_sends(&mut self, message: Value) {
        self.0.received(&enveloped(message));
    }

    fn app_gets(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.0.to_app).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn daemon_gets(&mut self) -> Vec<Value> {
        let sent = |next| match next {
            Outgoing::Send(message) => serde_json::from_str(&message.to_string()).ok(),
            Outgoing::Follow(_) => None,
        };
        self.0.to_daemon.drain(..).filter_map(sent).collect()
    }

    /// Makes a new link and accepts its resume. Gives the cursor that it asked for.
    fn reconnect(&mut self) -> u64 {
        self.0.disconnected();
        self.0.connected(&Json::empty());
        let [resume] = &self.daemon_gets()[..] else { panic!("only the resume goes first") };
        let cursor = &resume["params"]["_meta"]["acpd"];
        assert_eq!((&resume["method"], &cursor["epoch"]), (&json!("session/resume"), &json!("e")));
        let after = cursor["afterEventId"].as_u64().unwrap();
        self.daemon_sends(json!({"id": resume["id"], "result": opened_at(after)}));
        after
    }

    fn texts(&mut self) -> String {
        self.app_gets().iter().filter_map(|frame| frame["params"]["update"]["content"]["text"].as_str()).collect()
    }

    fn prompt(&mut self, id: u64) {
        self.app_sends(json!({"id": id, "method": "session/prompt", "params": {"sessionId": "s", "prompt": []}}));
    }

    fn cancel(&mut self) {
        self.app_sends(json!({"method": "session/cancel", "params": {"sessionId": "s"}}));
    }
}

fn enveloped(mut message: Value) -> String {
    message.as_object_mut().unwrap().shift_insert(0, "jsonrpc".into(), json!("2.0"));
    format!("{message}\n")
}

fn opened_at(cursor: u64) -> Value {
    json!({"sessionId": "s", "_meta": {"acpd": {"epoch": "e", "lastEventId": cursor}}})
}

fn update(session: &str, update: Value, event: Option<u64>) -> Value {
    let mut message = json!({"method": "session/update", "params": {"sessionId": session, "update": update}});
    event.iter().for_each(|event| message["params"]["_meta"] = json!({"qwen": {"eventId": event}}));
    message
}

fn chunk(text: &str, event: Option<u64>) -> Value {
    update("s", json!({"sessionUpdate": "agent_message_chunk", "content": {"text": text}}), event)
}

fn echo(text: &str, key: &Value, event: u64) -> Value {
    let mut echo = update("s", json!({"sessionUpdate": "user_message_chunk", "content": {"text": text}}), Some(event));
    echo["params"]["_meta"]["acpd"] = json!({"promptId": text, "idempotencyKey": key});
    echo
}

fn notice(kind: &str, data: Value, event: u64) -> Value {
    let params = json!({"sessionId": "s", "kind": kind, "data": data, "_meta": {"qwen": {"eventId": event}}});
    json!({"method": "_qwen/notify", "params": params})
}

fn ballot() -> Value {
    let params = json!({"sessionId": "s", "_meta": {"qwen": {"requestId": "r"}}});
    json!({"id": "ask:r", "method": "session/request_permission", "params": params})
}

fn key_of(call: &Value) -> &Value {
    &call["params"]["_meta"]["acpd"]["idempotencyKey"]
}

fn methods(messages: &[Value]) -> Vec<&str> {
    messages.iter().map(|message| message["method"].as_str().unwrap_or("response")).collect()
}

#[test]
fn the_cursor_follows_updates_of_any_shape_and_no_text_can_move_it() {
    let mut rig = Rig::new();
    let lookalike = r#"x","_meta":{"qwen":{"eventId":99}}}}"#;
    assert_eq!(frame::plain_update(&enveloped(chunk(lookalike, Some(11)))), Some(("s", 11)));
    rig.daemon_sends(update("s", json!({"content": {}, "sessionUpdate": "plan"}), Some(12)));
    rig.daemon_sends(update("s", json!({"sessionUpdate": "plan", "_meta": {"qwen": {"eventId": 99}}}), None));
    assert_eq!(rig.reconnect(), 12);

    rig.daemon_sends(update("s", json!({"sessionUpdate": "subagent_update", "sessionId": "child"}), Some(13)));
    rig.daemon_sends(update("child", json!({"sessionUpdate": "plan"}), Some(14)));
    assert_eq!(rig.reconnect(), 14);
}

#[test]
fn an_answer_that_a_restarting_daemon_refused_goes_to_the_next_without_asking_again() {
    let mut rig = Rig::new();
    let answer = json!({"jsonrpc": "2.0", "id": "ask:r", "result": {"outcome": {"optionId": "allow"}}});
    rig.daemon_sends(ballot());
    rig.app_sends(answer.clone());
    let data = json!({"requestId": "r", "code": "daemon_shutdown", "message": "going down"});
    rig.daemon_sends(
        json!({"method": "_qwen/notify", "params": {"sessionId": "s", "kind": "vote_refused", "data": data}}),
    );
    rig.reconnect();
    rig.daemon_sends(ballot());
    assert_eq!(methods(&rig.app_gets()), ["session/request_permission"]);
    assert_eq!(rig.daemon_gets(), [answer]);
}

#[test]
fn the_pieces_of_one_event_come_once_wherever_the_cuts_fall() {
    let pieces = [chunk("a", None), chunk("a", None), chunk("b", None), chunk("c", Some(11))];
    for cuts in (0..4).flat_map(|first| (0..4).map(move |second| [first, second])) {
        let mut rig = Rig::new();
        for cut in cuts {
            pieces[..cut].iter().for_each(|piece| rig.daemon_sends(piece.clone()));
            assert_eq!(rig.reconnect(), 10);
        }
        pieces.iter().for_each(|piece| rig.daemon_sends(piece.clone()));
        assert_eq!(rig.texts(), "aabc", "{cuts:?}");
    }
}

#[test]
fn a_resume_repeats_no_snapshot() {
    let (mut rig, usage) = (Rig::new(), |event| update("s", json!({"sessionUpdate": "usage_update"}), event));
    rig.daemon_sends(usage(Some(11)));
    rig.reconnect();
    rig.daemon_sends(usage(None));
    assert_eq!(rig.app_gets().len(), 1);
}

#[test]
fn a_prompt_is_resent_under_its_key_and_only_others_are_echoed() {
    let mut rig = Rig::new();
    rig.prompt(1);
    let first = rig.daemon_gets();
    rig.reconnect();
    assert_eq!(rig.daemon_gets(), first);
    rig.daemon_sends(echo("mine", key_of(&first[0]), 11));
    rig.daemon_sends(echo("theirs", &json!("other"), 12));
    assert_eq!(rig.texts(), "theirs");
}

#[test]
fn a_load_that_is_cut_short_gives_its_history_once() {
    let mut rig = Rig::new();
    rig.app_sends(json!({"id": 1, "method": "session/load", "params": {"sessionId": "s", "cwd": "/w"}}));
    rig.daemon_sends(chunk("he", None));
    rig.0.disconnected();
    rig.0.connected(&Json::empty());
    assert_eq!(methods(&rig.daemon_gets()), ["session/load"]);
    rig.daemon_sends(chunk("hello", None));
    rig.daemon_sends(json!({"id": 1, "result": opened_at(20)}));
    assert_eq!(rig.texts(), "hello");
    assert_eq!(rig.reconnect(), 20);
}

#[test]
fn a_dialog_is_asked_once_and_its_answer_is_sent_until_it_is_settled() {
    let mut rig = Rig::new();
    rig.daemon_sends(ballot());
    rig.daemon_sends(json!({"method": "$/cancel_request", "params": {"requestId": "ask:r"}}));
    rig.0.disconnected();
    rig.app_sends(json!({"id": "ask:r", "result": {"outcome": 1}}));
    for _ in 0..2 {
        rig.reconnect();
        rig.daemon_sends(ballot());
        assert_eq!(rig.daemon_gets(), [json!({"jsonrpc": "2.0", "id": "ask:r", "result": {"outcome": 1}})]);
    }
    rig.daemon_sends(notice("permission_resolved", json!({"requestId": "r"}), 12));
    assert_eq!(methods(&rig.app_gets()), ["session/request_permission", "_qwen/notify"]);
    assert!(rig.0.dialogs.is_empty());
}

#[test]
fn a_dialog_that_was_settled_during_an_outage_is_withdrawn() {
    let mut rig = Rig::new();
    rig.daemon_sends(ballot());
    rig.reconnect();
    rig.daemon_sends(notice("permission_resolved", json!({"requestId": "r"}), 12));
    assert_eq!(methods(&rig.app_gets()), ["session/request_permission", "$/cancel_request", "_qwen/notify"]);
}

#[test]
fn a_late_answer_to_a_dead_links_request_reaches_no_other() {
    let (mut rig, read) = (Rig::new(), json!({"id": "call:1", "method": "fs/read_text_file", "params": {}}));
    rig.daemon_sends(read.clone());
    let old = rig.app_gets()[0]["id"].clone();
    rig.reconnect();
    rig.daemon_sends(read);
    let new = rig.app_gets()[1]["id"].clone();
    rig.app_sends(json!({"id": old, "result": "old"}));
    rig.app_sends(json!({"id": new, "result": "new"}));
    assert_eq!(rig.daemon_gets(), [json!({"jsonrpc": "2.0", "id": "call:1", "result": "new"})]);
}

#[test]
fn an_answer_that_the_daemon_would_refuse_becomes_an_error() {
    for (result, limit) in
        [(format!("\"{}\"", "x".repeat(1000)), "1000 bytes"), ("[".repeat(200) + &"]".repeat(200), "deep")]
    {
        let mut rig = Rig::new();
        rig.daemon_sends(ballot());
        rig.0.submit(Message::parse(&format!(r#"{{"jsonrpc":"2.0","id":"ask:r","result":{result}}}"#)).unwrap());
        let sent = rig.daemon_gets();
        assert!(sent[0]["error"]["message"].as_str().unwrap().contains(limit), "{sent:?}");
    }
}

#[test]
fn a_cancel_during_an_outage_names_the_prompts_before_it() {
    let mut rig = Rig::new();
    rig.prompt(1);
    rig.0.disconnected();
    rig.prompt(2);
    rig.cancel();
    rig.prompt(3);
    assert_eq!(rig.app_gets(), [json!({"jsonrpc": "2.0", "id": 2, "result": {"stopReason": "cancelled"}})]);
    for _ in 0..2 {
        rig.reconnect();
        let sent = rig.daemon_gets();
        assert_eq!(methods(&sent), ["session/prompt", "session/prompt", "_acpd/session/cancel"]);
        assert_eq!(&sent[2]["params"]["idempotencyKey"], key_of(&sent[0]));
    }
}

#[test]
fn a_cancel_of_someone_elses_turn_names_it_or_is_dropped() {
    let mut rig = Rig::new();
    rig.0.disconnected();
    rig.cancel();
    rig.reconnect();
    assert!(rig.daemon_gets().is_empty());

    rig.daemon_sends(echo("theirs", &json!("other"), 11));
    rig.cancel();
    rig.reconnect();
    assert_eq!(rig.daemon_gets()[0]["params"], json!({"sessionId": "s", "promptId": "theirs"}));
}

#[test]
fn a_daemon_that_is_going_down_is_asked_again_unless_it_ended_the_turn() {
    let mut rig = Rig::new();
    let shutdown = |data| json!({"id": 1, "error": {"code": -32603, "message": "down", "data": data}});
    rig.prompt(1);
    rig.daemon_sends(shutdown(json!({"errorKind": "daemon_shutdown"})));
    rig.reconnect();
    assert_eq!((methods(&rig.daemon_gets()), rig.app_gets().len()), (vec!["session/prompt"], 0));
    rig.daemon_sends(shutdown(json!({"errorKind": "daemon_shutdown", "promptId": "p"})));
    assert_eq!(rig.app_gets()[0]["error"]["message"], "down");
}

#[test]
fn what_may_not_run_twice_or_cannot_be_sent_fails() {
    let mut rig = Rig::new();
    rig.app_sends(json!({"id": 1, "method": "session/unknown", "params": {"sessionId": "s"}}));
    rig.app_sends(json!({"id": 2, "method": "session/prompt", "params": {"prompt": "x".repeat(1000)}}));
    rig.reconnect();
    let failed = rig.app_gets();
    assert!(failed[0]["error"]["message"].as_str().unwrap().contains("--max-body-bytes"));
    assert_eq!(failed[1]["error"]["data"]["errorKind"], "connection_lost");
    assert!(rig.daemon_gets().is_empty());
}

#[test]
fn a_prompt_is_answered_where_it_ended_and_once() {
    let mut rig = Rig::new();
    rig.prompt(1);
    let key = key_of(&rig.daemon_gets()[0]).clone();
    let end = |name: Value, event| {
        let mut end = notice("turn_complete", json!({"promptId": name.to_string(), "stopReason": "end_turn"}), event);
        end["params"]["_meta"]["acpd"] = json!({"idempotencyKey": key, "name": name, "result": {"usage": event}});
        end
    };
    rig.reconnect();
    rig.daemon_gets();
    rig.daemon_sends(end(json!("someone else"), 11));
    rig.daemon_sends(end(Value::Null, 12));
    rig.daemon_sends(chunk("the next turn", Some(13)));
    let got = rig.app_gets();
    assert_eq!(methods(&got), ["_qwen/notify", "_qwen/notify", "response", "session/update"]);
    assert_eq!(got[2]["result"], json!({"usage": 12, "stopReason": "end_turn"}));

    rig.app_sends(json!({"id": 1, "method": "session/list", "params": {}}));
    assert!(rig.daemon_gets().is_empty());
    rig.daemon_sends(json!({"id": 1, "result": {"stopReason": "end_turn"}}));
    assert_eq!((methods(&rig.daemon_gets()), rig.app_gets().len()), (vec!["session/list"], 0));
}

#[test]
fn an_end_that_came_without_its_id_is_not_told_again() {
    let (mut rig, end) = (Rig::new(), notice("turn_complete", json!({"promptId": "p"}), 11));
    let mut unnumbered = end.clone();
    unnumbered["params"]["_meta"] = json!({});
    rig.daemon_sends(unnumbered);
    assert_eq!(rig.reconnect(), 10);
    rig.daemon_sends(end);
    assert_eq!((rig.app_gets().len(), rig.reconnect()), (1, 11));
}

#[test]
fn a_long_history_is_passed_on_as_it_comes_and_a_second_try_goes_on_from_there_or_fails() {
    for (again, shown, error) in [("abcde", "bcde", Value::Null), ("Abcde", "", json!("connection_lost"))] {
        let mut rig = Rig::new();
        let replay = |rig: &mut Rig, letters: &str| {
            letters.chars().for_each(|letter| rig.daemon_sends(chunk(&letter.to_string().repeat(BATCH_BYTES), None)));
        };
        let letters = |frames: &[Value]| {
            let texts = frames.iter().filter_map(|frame| frame["params"]["update"]["content"]["text"].as_str());
            String::from_iter(texts.map(|text| &text[..1]))
        };
        rig.app_sends(json!({"id": 1, "method": "session/load", "params": {"sessionId": "s", "cwd": "/w"}}));
        replay(&mut rig, "ab");
        assert_eq!(letters(&rig.app_gets()), "a");
        rig.0.disconnected();
        rig.0.connected(&Json::empty());
        replay(&mut rig, again);
        rig.daemon_sends(json!({"id": 1, "result": opened_at(20)}));
        let got = rig.app_gets();
        assert_eq!((letters(&got).as_str(), &got.last().unwrap()["error"]["data"]["errorKind"]), (shown, &error));
    }
}

#[test]
fn a_refused_resume_fails_the_waiting_prompt_and_is_tried_again_with_the_next() {
    let mut rig = Rig::new();
    rig.prompt(1);
    rig.0.disconnected();
    rig.0.connected(&Json::empty());
    let resume = rig.daemon_gets().remove(0);
    rig.daemon_sends(json!({"id": resume["id"], "error": {"code": -32004, "message": "too many readers"}}));
    let told = rig.app_gets();
    assert_eq!(told[0]["params"]["data"]["code"], "resume_refused");
    assert_eq!(told[1]["error"]["message"], "too many readers");
    assert!(rig.daemon_gets().is_empty());
    rig.prompt(2);
    assert_eq!(rig.daemon_gets()[0]["params"], resume["params"]);
}

#[test]
fn a_steer_is_sent_again_under_the_same_key() {
    let mut rig = Rig::new();
    rig.app_sends(json!({"id": 1, "method": "_session/steering", "params": {"sessionId": "s", "prompt": []}}));
    let first = rig.daemon_gets();
    rig.reconnect();
    assert!(first[0]["params"]["_meta"]["acpd"]["idempotencyKey"].is_string());
    assert_eq!(rig.daemon_gets()[0]["params"], first[0]["params"]);
}

#[test]
fn a_cancel_leaves_a_prompt_for_later_alone() {
    let mut rig = Rig::new();
    let params = json!({"sessionId": "s", "prompt": [], "_meta": {"acpd": {"notBefore": u64::MAX}}});
    rig.app_sends(json!({"id": 1, "method": "session/prompt", "params": params}));
    rig.daemon_gets();
    rig.cancel();
    assert_eq!(rig.daemon_gets()[0]["method"], "session/cancel");
}

#[test]
fn an_undo_that_may_have_happened_is_not_sent_again() {
    let mut rig = Rig::new();
    for (id, method) in ["_acpd/changes/undo", "_acpd/changes/list"].into_iter().enumerate() {
        rig.app_sends(json!({"id": id + 1, "method": method, "params": {"sessionId": "s"}}));
    }
    rig.daemon_gets();
    rig.reconnect();
    assert_eq!(Vec::from_iter(rig.daemon_gets().iter().map(|call| call["method"].clone())), ["_acpd/changes/list"]);
    assert_eq!(rig.app_gets()[0]["error"]["data"]["errorKind"], "connection_lost");
}
