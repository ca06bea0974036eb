//! What a session takes on the disk once it is at rest.

use crate::storage::{contents, log};
use crate::{Session, durable, is_turn_end};
use acpd_testkit::{Daemon, DaemonBuilder, Transport, eventually};
use serde_json::{Value, json};
use std::fs;

/// A daemon that packs a log as soon as its session sleeps.
pub fn eager() -> DaemonBuilder {
    durable().args(["--session-reap-interval-ms", "40"])
}

pub fn is_packed(log: &[u8]) -> bool {
    log.starts_with(b"\xffap2")
}

/// Waits until no plain line is left in the session's log.
pub async fn is_all_packed(daemon: &Daemon, session: &Session) {
    let is_done = |log: Vec<u8>| is_packed(&log) && !log.ends_with(b"\"}\n");
    eventually("the log to be packed", async || fs::read(log(daemon, session)).is_ok_and(is_done)).await;
}

/// Closes the session, and gives the size of all sessions' files once it is packed.
pub async fn size_at_rest(daemon: &Daemon, session: &Session) -> usize {
    daemon.delete(&session.path("")).await.expect(204);
    is_all_packed(daemon, session).await;
    contents(&daemon.data.join("sessions")).values().map(Vec::len).sum()
}

async fn reopen(daemon: &Daemon, session: &mut Session) {
    let resumed = daemon.post(&session.path("/resume"), json!({})).await.expect(200);
    session.client = resumed["clientId"].as_str().unwrap().into();
}

/// Runs a turn, and reads only that.
async fn run(daemon: &Daemon, session: &Session, prompt: Value) {
    let admitted = daemon.post(&session.path("/prompt"), json!({"prompt": prompt})).await.expect(202);
    let mut stream = daemon.events(&session.path("/events"), admitted["lastEventId"].as_u64()).await;
    while !is_turn_end(&stream.next().await.unwrap().json) {}
}

fn script(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

/// Text that hardly compresses.
fn noise(bytes: usize) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let states =
        std::iter::successors(Some(1u64), |state| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1)));
    states.take(bytes).map(|state| char::from(DIGITS[(state >> 58) as usize])).collect()
}

/// Writes updates for the step `cat`.
fn write_updates(daemon: &Daemon, session: &Session, updates: impl Iterator<Item = String>) -> String {
    let head =
        format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"{}","update":"#, session.id);
    let path = daemon.root.join("updates");
    fs::write(&path, String::from_iter(updates.map(|update| format!("{head}{update}}}}}\n")))).unwrap();
    format!("cat {}", path.display())
}

async fn printed(daemon: &Daemon, session: &Session) -> String {
    let output = daemon.run(&["print-log", log(daemon, session).to_str().unwrap()]).await;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn prose_in_small_chunks_takes_at_most_twice_its_text_and_reads_as_before() {
    let mut daemon = eager().args(["--session-idle-timeout-ms", "50"]).start().await;
    let prose = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/storage.md");
    let (mut session, text) = (Session::create(&daemon).await, fs::read_to_string(prose).unwrap());
    let mut staying = session.subscribe(&daemon).await;
    session.turn(&daemon, &format!("recite 700 {prose}")).await;
    assert_eq!(session.text(), text);
    is_all_packed(&daemon, &session).await;
    let size = fs::read(log(&daemon, &session)).unwrap().len();
    assert!(size <= 2 * text.len(), "{size} bytes for {}", text.len());

    session.turn(&daemon, "echo awake again").await;
    let live = Vec::from_iter(session.events.iter().map(|event| (event.id, event.data.clone())));
    let stayed = staying.until(|event| event.id == Some(session.cursor())).await;
    assert!(
        stayed.iter().filter(|event| event.id.is_some()).map(|event| (event.id, event.data.clone())).eq(live.clone())
    );
    daemon.kill().await;
    daemon.start_again().await;
    for after in [0, live.len() / 2] {
        let mut stream = daemon.events(&session.path("/events"), Some(after as u64)).await;
        let replayed = stream.until(|event| event.id == Some(session.cursor())).await;
        let replayed = replayed.into_iter().filter(|event| event.id.is_some()).map(|event| (event.id, event.data));
        assert!(replayed.eq(live[after..].iter().cloned()));
    }
    let lines = printed(&daemon, &session).await;
    let records = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(records.filter(|record| record["kind"] == "turn_complete").count(), 2);
}

#[tokio::test]
async fn a_list_of_commands_is_stored_once_for_all_wakes_of_all_sessions_and_goes_with_the_last() {
    let daemon = eager().start().await;
    let (mut sessions, mut size, list) = (Vec::new(), 0, noise(605_000));
    let update =
        format!(r#"{{"sessionUpdate":"available_commands_update","availableCommands":[{{"name":"{list}"}}]}}"#);
    for _ in 0..6 {
        let mut session = Session::create(&daemon).await;
        for _ in 0..2 {
            reopen(&daemon, &mut session).await;
            run(&daemon, &session, script(&write_updates(&daemon, &session, [update.clone()].into_iter()))).await;
            size = size_at_rest(&daemon, &session).await;
        }
        sessions.push(session);
    }
    assert!(size <= list.len(), "{size} bytes");
    let mut client = daemon.acp(Transport::WebSocket).await;
    for session in sessions {
        assert_eq!(printed(&daemon, &session).await.matches(&update).count(), 2);
        client.ok("session/delete", json!({"sessionId": session.id})).await;
    }
    assert_eq!(fs::read_dir(daemon.data.join("sessions/shared")).unwrap().count(), 0);
}

#[tokio::test]
async fn an_output_that_is_sent_again_as_it_grows_takes_at_most_twice_its_last_size() {
    let daemon = eager().start().await;
    let (session, output) = (Session::create(&daemon).await, noise(84_000));
    let update = |step: usize| {
        let content =
            format!(r#"[{{"type":"content","content":{{"type":"text","text":"{}"}}}}]"#, &output[..42 * step]);
        format!(r#"{{"sessionUpdate":"tool_call_update","toolCallId":"build","content":{content}}}"#)
    };
    run(&daemon, &session, script(&write_updates(&daemon, &session, (1..=2000).map(update)))).await;
    let size = size_at_rest(&daemon, &session).await;
    assert!(size <= 2 * output.len(), "{size} bytes");
    assert!(daemon.get(&session.path("/transcript?direction=backward")).await.text.contains(&output));
}

#[tokio::test]
async fn an_image_is_stored_once_however_often_it_is_sent() {
    let daemon = eager().start().await;
    let (mut session, image, mut size) = (Session::create(&daemon).await, noise(6_000_000), 0);
    let prompt = json!([{"type": "image", "mimeType": "image/png", "data": image}, {"type": "text", "text": "end"}]);
    for _ in 0..2 {
        reopen(&daemon, &mut session).await;
        run(&daemon, &session, prompt.clone()).await;
        size = size_at_rest(&daemon, &session).await;
    }
    assert!(size <= image.len(), "{size} bytes");
    assert_eq!(daemon.get(&session.path("/export?format=jsonl")).await.text.matches(&image).count(), 2);
}

#[tokio::test]
async fn after_a_restart_a_running_turn_is_packed_and_goes_on() {
    let mut daemon = eager().start().await;
    let mut session = Session::create(&daemon).await;
    let prompt = session.prompt(&daemon, "flood 500 64 ;; echo before ;; gate go ;; echo after").await;
    session.until_text(&daemon, "before").await;
    daemon.kill().await;
    daemon.start_again().await;
    is_all_packed(&daemon, &session).await;
    daemon.kill().await;
    daemon.agent.open_gate("go");
    daemon.start_again().await;
    session.completes(&daemon, &prompt).await;
    assert!(session.text().ends_with(";beforeafter"));
}
