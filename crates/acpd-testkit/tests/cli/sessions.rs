//! The commands that list, decide, cancel, export and delete.

use crate::{Ran, finish, numbered_daemon, run, run_in, spawn, transcript, until_state};
use acpd_testkit::{Daemon, Transport};
use insta::assert_snapshot;
use serde_json::{Value, json};
use std::collections::HashSet;
use tokio::io::AsyncWriteExt;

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
        let update = json!({"sessionUpdate": "session_info_update", "title": title});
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
    assert_eq!(list(&["ls", "--json"]).await, json!([]));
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

#[tokio::test]
async fn a_long_list_is_cut_to_its_limit_or_read_to_its_end() {
    let daemon = Daemon::builder().args(["--max-sessions", "0"]).start().await;
    let mut maker = daemon.acp(Transport::WebSocket).await;
    for _ in 0..210 {
        maker.new_session().await;
        maker.clear();
    }
    for (args, rows) in [(&["ls"][..], 50), (&["ls", "-n", "205"], 205), (&["ls", "-n", "0"], 210)] {
        let ran = run(&daemon, args).await;
        assert_eq!(ran.stderr.contains("more"), rows < 210);
        let ids = HashSet::<&str>::from_iter(ran.stdout.lines().skip(1).filter_map(|row| row.split(' ').next()));
        assert_eq!(ids.len(), rows);
    }
}

#[tokio::test]
async fn attach_takes_prompts_from_a_pipe() {
    let daemon = numbered_daemon().await;
    run(&daemon, &["prompt", "echo a"]).await.ok();
    let mut child = spawn(&daemon, &["attach"]);
    child.stdin.take().unwrap().write_all(b"gate on\r\n\r\necho last").await.unwrap();
    assert!(finish(child).await.ok().ends_with("Detached; the turn goes on.\n"));
    daemon.agent.open_gate("on");
    assert_eq!(run(&daemon, &["wait", "s1"]).await.ok(), "last\n");
}

#[tokio::test]
async fn an_agent_is_picked_by_flag_or_by_address() {
    let config = "[agents.first]\ncommand = [\"$AGENT\"]\n[agents.second]\ncommand = [\"$AGENT\"]";
    let daemon = Daemon::builder().config(config).agent_command(&[]).start().await;
    run(&daemon, &["prompt", "echo a"]).await.ok();
    run(&daemon, &["prompt", "--agent", "second", "echo a"]).await.ok();
    for args in [&["--agent", "second"][..], &[&format!("{}/agents/second/acp", daemon.url)]] {
        let mut editor = crate::editor::Editor::start(&daemon, args).await;
        let session = editor.new_session().await;
        editor.turn(&session, "echo a").await;
    }
    for (agent, sessions) in [("first", 1), ("second", 3)] {
        assert_eq!(run(&daemon, &["ls", "--agent", agent]).await.ok().lines().count() - 1, sessions);
    }
}

#[tokio::test]
async fn a_failed_turn_a_missing_vote_and_the_turns_that_a_stop_ends_are_told() {
    let flags = ["--permission-policy", "consensus", "--consensus-quorum", "3"];
    let daemon = Daemon::builder().args(flags).start().await;
    run(&daemon, &["prompt", "fail -32603 no credit"]).await;
    assert!(run(&daemon, &["ls"]).await.ok().contains("  failed  "));
    let token = run(&daemon, &["token", "create", "ann", "--role", "operator"]).await.ok();
    run(&daemon, &["prompt", "-d", "ask", "--token", token.trim()]).await.ok();
    until_state(&daemon, "waiting", 1).await;
    assert!(run(&daemon, &["approve", "--token", token.trim()]).await.ok().contains("where 2 more must agree"));
    assert!(run(&daemon, &["stop"]).await.stderr.contains("the turns of 1 session"));
}

#[tokio::test]
async fn a_bare_answer_stays_in_its_project() {
    let projects = ["workspace/a/src", "workspace/b/src", "workspace/b/nested", "second", "unserved"];
    let builder = projects.iter().fold(Daemon::builder(), |builder, dir| builder.file(&format!("{dir}/file"), ""));
    let daemon = builder.start().await;
    for workspace in ["$ROOT/second", "$WORKSPACE/b/nested"] {
        run(&daemon, &["workspace", "add", workspace]).await.ok();
    }
    let ask_in = async |directory| run_in(&daemon, directory, &["prompt", "-d", "ask"]).await.ok().trim().to_owned();
    let in_b = ask_in("workspace/b").await;
    until_state(&daemon, "waiting", 1).await;
    let named = format!("{in_b} in {:?}", daemon.workspace.join("b"));
    for directory in ["workspace/a", "workspace/b/nested", "second", "unserved"] {
        for args in [&["approve"][..], &["deny"], &["approve", "--data-dir", "$ROOT/data"]] {
            let ran = run_in(&daemon, directory, args).await;
            assert!(ran.code == 1 && ran.stderr.contains(&named), "{args:?} in {directory}: {ran:?}");
        }
        assert_eq!(run_in(&daemon, directory, &["prompt", "--continue", "echo a"]).await.code, 1);
    }
    assert!(daemon.agent.answers().is_empty());

    let (in_a, in_second) = (ask_in("workspace/a/src").await, ask_in("second").await);
    until_state(&daemon, "waiting", 3).await;
    let Ran { code, stderr, .. } = run(&daemon, &["approve"]).await;
    assert!(code == 1 && stderr.contains(&named) && stderr.contains(&in_a) && !stderr.contains(&in_second), "{stderr}");
    assert!(run_in(&daemon, "workspace/b/src", &["deny"]).await.ok().contains(&in_b));
    assert!(run_in(&daemon, "workspace/a", &["approve"]).await.ok().contains(&in_a));
    assert!(run(&daemon, &["approve", &in_second]).await.ok().contains(&in_second));
}

#[tokio::test]
async fn a_listed_id_is_told_from_those_that_are_not_listed() {
    let daemon = Daemon::builder().agent(json!({"sessionId": "ses_0123456789_$N_and_the_rest"})).start().await;
    let mut ids = Vec::new();
    for _ in 0..12 {
        ids.push(run(&daemon, &["prompt", "-d", "echo a"]).await.ok());
    }
    for session in &ids {
        run(&daemon, &["wait", session.trim()]).await.ok();
    }
    run(&daemon, &["prompt", "-s", ids[0].trim(), "echo first"]).await.ok();
    let table = run(&daemon, &["ls", "-n", "1"]).await.ok();
    let id = table.lines().nth(1).unwrap().split(' ').next().unwrap();
    assert_eq!(id, "ses_0123456789_1_");
    assert_eq!(run(&daemon, &["wait", id]).await.ok(), "first\n");
}
