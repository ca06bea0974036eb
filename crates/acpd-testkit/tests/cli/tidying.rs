//! The commands with which a person keeps track of many sessions.

use crate::terminal::Terminal;
use crate::{finish, numbered_daemon, run, run_in, spawn, until_state};
use acpd_testkit::Daemon;
use serde_json::{Value, json};

async fn listed(daemon: &Daemon, flags: &[&str], field: &str) -> Vec<String> {
    let list: Vec<Value> = serde_json::from_str(&run(daemon, &[&["ls", "--json"], flags].concat()).await.ok()).unwrap();
    let mut values = Vec::from_iter(list.iter().map(|session| session[field].as_str().unwrap().to_owned()));
    values.sort();
    values
}

async fn with_directories() -> Daemon {
    let builder = Daemon::builder().file("workspace/app/src/deep/file", "");
    builder.file("workspace/apple/file", "").start().await
}

#[tokio::test]
async fn a_list_is_narrowed_to_a_directory_and_to_states() {
    let daemon = with_directories().await;
    let mut ids = Vec::new();
    for (directory, script) in [("app", "echo a"), ("app/src", "fail -32603"), ("apple", "hang"), ("", "ask")] {
        ids.push(run_in(&daemon, &format!("workspace/{directory}"), &["prompt", "-d", script]).await.ok());
    }
    let [idle, failed, running, waiting] = [0, 1, 2, 3].map(|at| ids[at].trim());
    run(&daemon, &["wait", idle, failed]).await;
    until_state(&daemon, "waiting", 1).await;
    for (flags, mut expected) in [
        (&["--cwd", "app"][..], vec![idle, failed]),
        (&["--cwd", "app", "--state", "idle", "-n", "1"], vec![idle]),
        (&["--state", "failed"], vec![failed]),
        (&["--state", "running,waiting"], vec![running, waiting]),
        (&["--cwd", "app/src/deep"], vec![]),
    ] {
        expected.sort();
        assert_eq!(listed(&daemon, flags, "sessionId").await, expected, "{flags:?}");
    }
    assert_eq!(run(&daemon, &["ls", "--state", "busy"]).await.code, 2);
}

#[tokio::test]
async fn the_nearest_session_above_a_directory_is_continued() {
    let daemon = with_directories().await;
    run_in(&daemon, "workspace/app", &["prompt", "echo app"]).await.ok();
    run(&daemon, &["prompt", "echo top"]).await.ok();
    let recalled = async |directory| run_in(&daemon, directory, &["prompt", "-c", "recall"]).await.ok();
    assert_eq!(recalled("workspace/app/src/deep").await, "[\"echo app\"]\n");
    assert_eq!(recalled("workspace/apple").await, "[\"echo top\"]\n");
}

#[tokio::test]
async fn several_sessions_are_waited_for_together_or_until_one_is_done() {
    let daemon = numbered_daemon().await;
    for script in ["gate a ;; echo one", "gate b ;; echo two ;; fail -32603 no credit", "echo three"] {
        run(&daemon, &["prompt", "-d", script]).await.ok();
    }
    assert_eq!(run(&daemon, &["wait", "--any", "s1", "s2", "s3"]).await.ok(), "==> s3 <==\nthree\n");
    assert_eq!(run(&daemon, &["wait", "s1", "s9"]).await.code, 1);
    let cut_short = run(&daemon, &["wait", "s1", "s3", "--timeout", "1"]).await;
    assert_eq!((cut_short.code, cut_short.stdout.as_str()), (124, "==> s3 <==\nthree\n"));

    let all = spawn(&daemon, &["wait", "--json", "s1", "s2"]);
    daemon.agent.open_gate("b");
    assert_eq!(run(&daemon, &["wait", "--any", "s1", "s2"]).await.code, 4);
    daemon.agent.open_gate("a");
    let all = finish(all).await;
    let mut lines = Vec::from_iter(all.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    lines.sort_by_key(|line| line["sessionId"].to_string());
    assert_eq!((all.code, lines.len()), (4, 2));
    assert_eq!(
        lines[0],
        json!({"sessionId": "s1", "exitCode": 0, "stopReason": "end_turn", "error": null, "reply": "one"})
    );
    assert_eq!([&lines[1]["exitCode"], &lines[1]["reply"]], [&json!(4), &json!("two")]);
    assert!(lines[1]["error"]["message"].as_str().unwrap().contains("no credit"));
}

#[tokio::test]
async fn sessions_are_renamed_closed_and_archived() {
    let daemon = numbered_daemon().await;
    run(&daemon, &["prompt", "-d", "hang"]).await.ok();
    run(&daemon, &["prompt", "echo a"]).await.ok();
    run(&daemon, &["rename", "s2", "Fix", "the login"]).await.ok();
    assert_eq!(run(&daemon, &["rename", "s2", " "]).await.code, 1);
    assert_eq!(run(&daemon, &["close", "s1", "s9"]).await.code, 1);
    assert_eq!(listed(&daemon, &[], "state").await, ["idle", "running"]);
    assert_eq!(run(&daemon, &["close", "s1"]).await.ok(), "Closed s1\n");
    assert_eq!(listed(&daemon, &[], "state").await, ["closed", "idle"]);
    run(&daemon, &["archive", "s1", "s2"]).await.ok();
    assert_eq!(listed(&daemon, &[], "title").await, [""; 0]);
    run(&daemon, &["archive", "--undo", "s2"]).await.ok();
    assert_eq!(listed(&daemon, &[], "title").await, ["Fix the login"]);
}

#[tokio::test]
async fn on_a_terminal_rm_asks_first() {
    let daemon = numbered_daemon().await;
    for script in ["echo a", "echo b"] {
        run(&daemon, &["prompt", script]).await.ok();
    }
    for (keys, code, left) in [("\n", 1, 2), ("\x04", 1, 2), ("y\n", 0, 1)] {
        let mut terminal = Terminal::start(&daemon, &["rm", "s1"], &[]);
        terminal.at("s1  echo a\nDelete this session and its history, for everyone? [y/N]", keys).await;
        assert_eq!((terminal.exit().await, listed(&daemon, &[], "sessionId").await.len()), (Some(code), left));
    }
    assert_eq!(Terminal::start(&daemon, &["rm", "--yes", "s2"], &[]).exit().await, Some(0));
    assert_eq!(listed(&daemon, &[], "sessionId").await, [""; 0]);
}

#[tokio::test]
async fn an_empty_list_names_an_unknown_agent() {
    let daemon = numbered_daemon().await;
    assert_eq!(run(&daemon, &["ls", "--agent", "script-agent"]).await.stderr, "No session matches.\n");
    let said = run(&daemon, &["ls", "--agent", "codx"]).await.stderr;
    assert!(said.contains("no agent \"codx\"; it has script-agent"), "{said}");
}
