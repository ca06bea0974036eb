//! Data that is kept for long, and data that is let go.

use crate::packing::{eager, is_all_packed};
use crate::storage::listed;
use crate::{Session, durable};
use acpd_testkit::{Daemon, eventually, sequence};
use serde_json::json;
use std::path::Path;
use std::process::Command;

/// A named token that exists only in the catalog of `format-1`.
const GUEST_TOKEN: &str = "acpd_8bf87ecad027473a80b145c789c294548b3fea2817c649888418f39cfbf8bedb";

#[tokio::test]
async fn retention_deletes_what_is_old_or_over_the_size_and_nothing_in_use() {
    for rule in [["--retain-bytes", "1"], ["--retain-for", "1s"]] {
        let mut daemon = durable().start().await;
        let (mut busy, mut closed) = (Session::create(&daemon).await, Session::create(&daemon).await);
        let prompt = busy.prompt(&daemon, "gate go").await;
        closed.turn(&daemon, "echo old").await;
        daemon.delete(&closed.path("")).await.expect(204);
        daemon.kill().await;
        daemon.start_again().await;
        assert_eq!(listed(&daemon).await.len(), 2);
        let last_used = std::time::SystemTime::now();

        daemon.args.extend(rule.map(Into::into));
        // Retention is applied at start-up, by the wall clock.
        eventually("it to be a second old", async || last_used.elapsed().is_ok_and(|age| age.as_millis() > 1001)).await;
        daemon.kill().await;
        daemon.start_again().await;
        eventually("the closed session to expire", async || listed(&daemon).await == [busy.id.clone()]).await;
        daemon.post(&closed.path("/load"), json!({})).await.expect(404);
        daemon.agent.open_gate("go");
        busy.completes(&daemon, &prompt).await;
    }
}

/// `format-1` was left by a daemon that was killed with a question open and a prompt queued. It must never change.
#[tokio::test]
async fn a_data_directory_of_format_1_opens() {
    opens_format_1(false).await;
}

#[tokio::test]
async fn a_data_directory_of_format_1_is_packed_and_stays_whole() {
    opens_format_1(true).await;
}

async fn opens_format_1(is_packed: bool) {
    let workspace = Path::new("/tmp");
    let mut daemon = if is_packed { eager() } else { Daemon::builder() }.args(["--workspace", "/tmp"]).stopped();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/restart/format-1");
    assert!(Command::new("cp").arg("-R").args([&fixture, &daemon.data]).status().unwrap().success());
    daemon.agent.seed("session-2", workspace, &[("echo remembered", "remembered")]);
    daemon.start_again().await;
    for id in ["session-1", "session-2"].into_iter().filter(|_| is_packed) {
        is_all_packed(&daemon, &Session { id: id.into(), client: String::new(), epoch: None, events: Vec::new() })
            .await;
    }

    let guest = daemon.with_workspace(workspace).with_token(GUEST_TOKEN);
    let mut sessions = listed(&guest).await;
    sessions.sort();
    assert_eq!(sessions, ["session-1", "session-2"]);
    let history = daemon.post("/session/session-1/load", json!({})).await.expect(200).to_string();
    assert!(["finished ✓", "permission_resolved", "turn_complete"].iter().all(|part| history.contains(part)));
    assert_eq!(daemon.get("/session/session-1/status").await.expect(200)["displayName"], "A closed session");
    daemon.post("/session/session-3/load", json!({})).await.expect(404);

    let resumed = daemon.post("/session/session-2/resume", json!({})).await.expect(200);
    let client = resumed["clientId"].as_str().unwrap().into();
    let mut open = Session { id: "session-2".into(), client, epoch: None, events: Vec::new() };
    let prompt = open.prompt(&daemon, "recall").await;
    open.until(&daemon, |event| event.json["type"] == "turn_complete" && event.json["data"]["promptId"] == prompt)
        .await;
    assert_eq!(open.text(), r#"rememberedhalf["echo remembered"]"#);
    let count = |kind: &str| open.events.iter().filter(|event| event.json["type"] == kind).count();
    assert_eq!([count("permission_resolved"), count("turn_error")], [1, 2]);
}

/// `format-2` holds one log: packed blocks with an image and a shared list of commands, and then the plain lines of a
/// daemon that was killed with a question open and a prompt queued. It must never change.
#[tokio::test]
async fn a_data_directory_of_format_2_opens() {
    const ID: &str = "f9a19e52-0001-4000-8000-0000000026e1";
    let mut daemon = Daemon::builder().args(["--workspace", "/tmp"]).stopped();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/restart/format-2");
    assert!(Command::new("cp").arg("-R").args([&fixture, &daemon.data]).status().unwrap().success());
    daemon.start_again().await;

    assert_eq!(listed(&daemon.with_workspace(Path::new("/tmp"))).await, [ID]);
    let history = daemon.post(&format!("/session/{ID}/load"), json!({})).await.expect(200).to_string();
    let image = "iVBORw0K".repeat(2500);
    assert!(["finished ✓", "skill-30", &image, "half"].iter().all(|part| history.contains(part)));
    assert_eq!(sequence(&history), Vec::from_iter((0..3000).chain(0..2)));
    assert_eq!(["\"turn_error\"", "log_damaged"].map(|text| history.matches(text).count()), [2, 0]);
}
