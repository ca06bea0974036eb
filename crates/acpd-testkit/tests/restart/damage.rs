//! Damage to a log is never silent, and costs only its place.

use crate::packing::{eager, size_at_rest};
use crate::storage::log;
use crate::{Session, is_turn_end};
use acpd_testkit::{Daemon, Transport};
use serde_json::{Value, json};
use std::fs;

fn change(daemon: &Daemon, session: &Session, from: &str, to: &str) {
    let text = fs::read_to_string(log(daemon, session)).unwrap();
    assert!(text.contains(from), "{from} is not in {text}");
    fs::write(log(daemon, session), text.replacen(from, to, 1)).unwrap();
}

/// The sessions that `acpd doctor --verify` names.
async fn named_by_doctor(daemon: &Daemon) -> Vec<String> {
    let output = daemon.run_as_owner(&["doctor", "--verify", "--json"]).await;
    let findings = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap);
    let named =
        Vec::from_iter(findings.filter_map(|it| Some(it["subject"].as_str()?.strip_prefix("session ")?.into())));
    assert_eq!(output.status.success(), named.is_empty(), "{}", String::from_utf8_lossy(&output.stdout));
    named
}

/// The history as each front and each export gives it.
async fn in_every_form(daemon: &Daemon, session: &Session) -> Vec<String> {
    let mut forms = vec![daemon.post(&session.path("/load"), json!({})).await.expect(200).to_string()];
    let mut stream = daemon.events(&session.path("/events"), Some(0)).await;
    forms.push(stream.until(|event| event.id == Some(session.cursor())).await.into_iter().map(|it| it.data).collect());
    assert!(forms.iter().all(|form| form.contains("log_damaged")), "{forms:?}");
    let mut editor = daemon.acp(Transport::WebSocket).await;
    editor.load(&session.id).await;
    forms.push(editor.text(&session.id));
    for format in ["html", "md", "json", "jsonl"] {
        forms.push(daemon.get(&session.path(&format!("/export?format={format}"))).await.text);
    }
    forms
}

#[tokio::test]
async fn a_changed_byte_is_marked_in_its_place_and_the_rest_is_served() {
    for damage in ["a digit", "an id", "its JSON"] {
        let mut daemon = Daemon::start().await;
        let (mut session, _sound) = (Session::create(&daemon).await, Session::create(&daemon).await);
        for script in ["run echo 4 + 4", "run echo pay $((99 + 1))", "run echo 5 + 5"] {
            session.turn(&daemon, script).await;
        }
        assert_eq!(named_by_doctor(&daemon).await, [""; 0]);
        daemon.stop().await;
        let id = session.events.iter().find(|event| event.data.contains("pay 100")).unwrap().id.unwrap();
        match damage {
            "a digit" => change(&daemon, &session, "pay 100", "pay 900"),
            "an id" => change(&daemon, &session, &format!("{{\"id\":{id},"), "{\"id\":9,"),
            _ => change(&daemon, &session, "pay 100", "pay \"00"),
        }
        daemon.start_again().await;
        for form in in_every_form(&daemon, &session).await {
            let places = ["exit 0 4 + 4", "An event is missing here", "exit 0 5 + 5"].map(|text| form.find(text));
            assert!(places[0].is_some() && places.is_sorted() && !form.contains("exit 0 pay"), "{damage}: {form}");
        }
        assert_eq!(named_by_doctor(&daemon).await, [session.id.clone()]);
        let printed = daemon.run(&["print-log", log(&daemon, &session).to_str().unwrap()]).await;
        assert!(!printed.status.success() && String::from_utf8_lossy(&printed.stdout).contains("exit 0 5 + 5"));
    }
}

#[tokio::test]
async fn a_damaged_change_is_not_applied_and_is_told_once() {
    let mut daemon = Daemon::start().await;
    let mut session = Session::create(&daemon).await;
    session.turn(&daemon, "echo first").await;
    daemon.run(&["rename", &session.id, "pay 100"]).await;
    daemon.stop().await;
    change(&daemon, &session, r#"{"titled":{"text":"pay 100""#, r#"{"titled":{"text":"pay 900""#);
    for _ in 0..2 {
        daemon.start_again().await;
        let history = daemon.post(&session.path("/load"), json!({})).await.expect(200).to_string();
        assert!(history.matches("log_damaged").count() == 1 && !history.contains("pay 900"), "{history}");
        daemon.stop().await;
    }
}

#[tokio::test]
async fn a_damaged_block_is_marked_and_the_session_goes_on() {
    let mut daemon = eager().start().await;
    let mut session = Session::create(&daemon).await;
    session.turn(&daemon, "run echo 4 + 4 ;; flood 6000 64 ;; run echo 5 + 5").await;
    size_at_rest(&daemon, &session).await;
    daemon.stop().await;
    let mut bytes = fs::read(log(&daemon, &session)).unwrap();
    let third_block = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\xffap2")).nth(2).unwrap();
    bytes[third_block + 50] ^= 1;
    fs::write(log(&daemon, &session), bytes).unwrap();
    daemon.start_again().await;
    for form in in_every_form(&daemon, &session).await {
        let places = ["exit 0 4 + 4", "events are missing here", "exit 0 5 + 5"].map(|text| form.find(text));
        assert!(places[0].is_some() && places.is_sorted() && form.matches(":0:xxx").count() > 4500);
    }

    let prompt = json!({"prompt": [{"type": "text", "text": "flood 100 64"}]});
    let admitted = daemon.post(&session.path("/prompt"), prompt).await.expect(202);
    let mut stream = daemon.events(&session.path("/events"), admitted["lastEventId"].as_u64()).await;
    assert_eq!(stream.until(|event| is_turn_end(&event.json)).await.pop().unwrap().json["type"], "turn_complete");
    // Packing it again hides nothing.
    size_at_rest(&daemon, &session).await;
    assert_eq!(named_by_doctor(&daemon).await, [session.id.clone()]);
}
