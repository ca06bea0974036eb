//! The commands that list, decide, cancel, export and delete.

use crate::{numbered_daemon, run, transcript, until_state};
use insta::assert_snapshot;
use serde_json::Value;

/// The directory's column is as wide as the scratch path.
fn squeezed(text: &str) -> String {
    let line = |line: &str| match line.split_once("DIRECTORY") {
        Some((before, _)) => format!("{before}DIRECTORY AGE\n"),
        None => format!("{line}\n"),
    };
    text.lines().map(line).collect()
}

#[tokio::test]
async fn sessions_are_listed_decided_cancelled_and_deleted() {
    let daemon = numbered_daemon().await;
    let titled = |title: &str, rest: &str| {
        let update = serde_json::json!({"sessionUpdate": "session_info_update", "title": title});
        format!("update {update} ;; {rest}")
    };
    let empty = transcript(&daemon, &[&["ls"], &["approve"]]).await;
    run(&daemon, &["prompt", "-d", &titled("Tidy up", r#"ask {"toolCall":{"title":"rm -r build"}} ;; ask"#)])
        .await
        .ok();
    until_state(&daemon, "waiting", 1).await;
    run(&daemon, &["prompt", &titled("日本語 and a title that is much too long for its column", "echo done")])
        .await
        .ok();
    run(&daemon, &["prompt", &titled("Busy", "echo a")]).await.ok();
    run(&daemon, &["prompt", "-d", "-s", "s3", "hang"]).await.ok();
    run(&daemon, &["prompt", "-d", "-s", "s3", "hang"]).await.ok();
    let first: &[&[&str]] = &[&["ls"], &["ls", "-n", "1"], &["cancel", "s"], &["approve", "--always"], &["approve"]];
    let first = transcript(&daemon, first).await;
    daemon.agent_is_answered(1).await;
    until_state(&daemon, "waiting", 1).await;
    let second: &[&[&str]] = &[
        &["deny", "s1"],
        &["deny", "s2"],
        &["cancel", "s2"],
        &["cancel", "--all", "s3"],
        &["rm", "s1", "s7"],
        &["rm", "s1", "s3"],
        &["ls"],
    ];
    assert_snapshot!(squeezed(&(empty + &first + &transcript(&daemon, second).await)));
    let chosen =
        Vec::from_iter(daemon.agent.answers().iter().map(|answer| answer["result"]["outcome"]["optionId"].clone()));
    assert_eq!(chosen, ["allow", "reject"]);
}

#[tokio::test]
async fn a_session_from_the_agents_own_terminal_is_listed_and_can_be_continued() {
    let daemon = numbered_daemon().await;
    daemon.agent.seed("from-the-terminal", &daemon.workspace, &[("earlier", "reply")]);
    let list = async |args: &[&str]| serde_json::from_str::<Value>(&run(&daemon, args).await.ok()).unwrap();
    assert_eq!(list(&["ls", "--json"]).await, serde_json::json!([]));
    assert_eq!(list(&["ls", "--json", "--all"]).await[0]["state"], "external");
    assert_eq!(run(&daemon, &["prompt", "-s", "from", "recall"]).await.ok(), "[\"earlier\"]\n");
    assert_eq!(list(&["ls", "--json"]).await[0]["sessionId"], "from-the-terminal");
}

#[tokio::test]
async fn an_export_goes_to_stdout_or_to_a_file_in_the_format_of_its_name() {
    let daemon = numbered_daemon().await;
    run(&daemon, &["prompt", "flood 3 20"]).await.ok();
    assert_eq!(run(&daemon, &["export", "s1"]).await.ok(), daemon.get("/session/s1/export?format=md").await.text);
    run(&daemon, &["export", "s", "-o", "out.html"]).await.ok();
    let page = std::fs::read_to_string(daemon.workspace.join("out.html")).unwrap();
    assert!(page.to_lowercase().starts_with("<!doctype html>") && page.contains("flood 3 20"));
    assert_eq!(run(&daemon, &["export", "s9", "-o", "out.html"]).await.code, 1);
    assert_eq!(std::fs::read_to_string(daemon.workspace.join("out.html")).unwrap(), page);
}
