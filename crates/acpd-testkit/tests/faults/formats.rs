//! A data directory that another version of acpd must still be able to use.

use acpd_testkit::{Daemon, Transport};
use serde_json::json;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn logs(data: &Path) -> BTreeMap<PathBuf, String> {
    let paths = fs::read_dir(data.join("sessions")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn catalog_version(data: &Path) -> u32 {
    let catalog = rusqlite::Connection::open(data.join("catalog.sqlite")).unwrap();
    catalog.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn a_log_with_an_unknown_kind_of_change_is_refused_as_newer_and_left_untouched() {
    for change in [r#"{"steered":{"prompt":"p"}}"#, r#""rewound""#] {
        let mut daemon = Daemon::start().await;
        let mut client = daemon.acp(Transport::WebSocket).await;
        let (newer, sound) = (client.new_session().await, client.new_session().await);
        client.prompt(&newer, "hang").await;
        daemon.agent_receives("session/prompt", 1).await;
        daemon.kill().await;
        let path = daemon.data.join(format!("sessions/{newer}.jsonl"));
        let log = fs::read_to_string(&path).unwrap();
        // The torn tail and the running turn would each make this version write to a log of its own.
        let log = format!("{log}{{\"change\":{change}}}\n{}\n{{\"id\":", log.lines().last().unwrap());
        fs::write(&path, &log).unwrap();
        daemon.start_again().await;

        let refusal = daemon.post(&format!("/session/{newer}/load"), json!({})).await;
        assert!(refusal.json["code"] == "storage_error" && refusal.text.contains("newer"), "{}", refusal.text);
        daemon.post(&format!("/session/{sound}/load"), json!({})).await.expect(200);
        daemon.stop().await;
        assert_eq!(fs::read_to_string(&path).unwrap(), log);
    }
}

#[tokio::test]
async fn a_daemon_that_fails_to_start_leaves_an_older_directory_as_it_was() {
    let mut daemon = Daemon::builder().args(["--workspace", "/tmp"]).without("--token").stopped();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/restart/format-1");
    assert!(Command::new("cp").arg("-R").args([&fixture, &daemon.data]).status().unwrap().success());
    // The token is read late in a start, and this one cannot be.
    fs::write(daemon.data.join("token"), "two\nlines").unwrap();
    let stored = |data: &Path| (fs::read_to_string(data.join("format")).unwrap(), catalog_version(data), logs(data));
    let before = stored(&daemon.data);

    let failure = daemon.try_start_again().await.unwrap_err();
    assert!(failure.stderr.contains("one line only"), "{}", failure.stderr);
    assert!(daemon.data.join("lock").exists(), "it failed before it had opened the directory");
    assert_eq!(stored(&daemon.data), before);
}
