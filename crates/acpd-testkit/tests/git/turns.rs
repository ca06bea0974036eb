//! The checkpoints around turns, and `diff`, `undo` and `redo`.

use crate::{begin, events, in_repository, ok, refused, run, sh};
use acpd_testkit::{Daemon, eventually};
use serde_json::json;
use std::os::unix::fs::PermissionsExt;

fn first_block(daemon: &Daemon) -> String {
    daemon.agent.received("session/prompt").pop().unwrap()["params"]["prompt"][0]["text"].as_str().unwrap().into()
}

/// Its `git` waits for a line in the pipe `gate` whenever the file `hold` exists, which it then renames to `held`.
async fn with_slow_git(flags: &[&str]) -> (Daemon, tempfile::TempDir) {
    let tools = tempfile::tempdir().unwrap();
    let (place, git) = (tools.path().display(), sh(tools.path(), "mkfifo gate; command -v git"));
    let script = format!(
        "#!/bin/sh\nif mv {place}/hold {place}/held 2>/dev/null; then read go <{place}/gate; fi\nexec {} \"$@\"\n",
        git.trim()
    );
    sh(tools.path(), &format!("cat >git <<'END'\n{script}END\nchmod +x git"));
    let path = format!("{place}:{}", std::env::var("PATH").unwrap());
    (in_repository(Daemon::builder().without("--adopt-window-ms").env("PATH", &path).args(flags)).await, tools)
}

#[tokio::test]
async fn a_turn_says_what_it_changed_and_is_shown_undone_and_redone() {
    let daemon = in_repository(Daemon::builder()).await;
    let (_, _, stderr) = run(&daemon, &["prompt", r"run sed -i 1d a; printf 'caf\351\033[2J\n' >new"]).await;
    assert!(stderr.contains("Turn 1 changed 2 files: +1 -1"), "{stderr}");
    sh(&daemon.workspace, "echo mine >>a");
    assert_eq!(ok(&daemon, &["diff", "s1", "--stat"]).await, "modified  +0 -1        a\nadded     +1 -0        new\n");
    let json: serde_json::Value = serde_json::from_str(&ok(&daemon, &["diff", "s1", "--json"]).await).unwrap();
    assert!(json["files"][1]["path"] == "new" && json["patch"].is_string(), "{json}");
    std::fs::write(daemon.root.join("patch"), daemon.run(&["diff", "s1", "--turn", "1"]).await.stdout).unwrap();
    sh(
        &daemon.root,
        &format!("git clone -q {0} copy; cd copy; git apply ../patch; cmp new {0}/new", daemon.workspace.display()),
    );

    assert_eq!(ok(&daemon, &["undo", "s1"]).await, "Undid turn 1 in 2 files\n  a\n  new\n");
    assert_eq!(sh(&daemon.workspace, "git status -s; git diff --numstat"), " M a\n1\t0\ta\n");
    ok(&daemon, &["prompt", "-s", "s1", "echo on"]).await;
    assert!(first_block(&daemon).contains("undid") && first_block(&daemon).contains("a, new"));
    ok(&daemon, &["prompt", "-s", "s1", "echo more"]).await;
    assert_eq!(first_block(&daemon), "echo more");
    ok(&daemon, &["close", "s1"]).await;
    ok(&daemon, &["redo", "s1"]).await;
    assert!(daemon.workspace.join("new").exists());
    assert!(refused(&daemon, &["diff", "s1", "--turn", "9"]).await.contains("Turn 9 has no checkpoint"));
    let audit = String::from_utf8(daemon.run_as_owner(&["audit"]).await.stdout).unwrap();
    assert!(audit.contains("undo") && audit.contains("redo"), "{audit}");
}

#[tokio::test]
async fn a_conflict_is_named_and_what_force_replaces_outlives_the_session() {
    let daemon = in_repository(Daemon::builder()).await;
    ok(&daemon, &["prompt", "run echo turn >a"]).await;
    sh(&daemon.workspace, "echo mine >a");
    assert!(refused(&daemon, &["undo", "s1"]).await.contains(":\n  a\nNothing has changed. With --force"));
    ok(&daemon, &["undo", "s1", "--force"]).await;
    assert_eq!(sh(&daemon.workspace, "git status -s"), "");
    let (_, _, stderr) = run(&daemon, &["rm", "s1"]).await;
    let kept = stderr.split(' ').nth(1).unwrap();
    assert_eq!(sh(&daemon.data, &format!("cat {kept}/*/a; ls checkpoints/stores")), "mine\n");
}

#[tokio::test]
async fn undo_is_refused_during_a_turn_and_after_one_that_had_company() {
    let daemon = in_repository(Daemon::builder()).await;
    let (mut client, session) = begin(&daemon).await;
    let prompt = client.prompt(&session, "run echo 1 >one ;; hang").await;
    client.until_text(&session, "exit 0").await;
    assert!(refused(&daemon, &["undo", "s1", "--force"]).await.contains("in a turn"));
    assert!(run(&daemon, &["diff", "s1"]).await.2.contains("a turn is under way"));
    ok(&daemon, &["prompt", "run echo 2 >two"]).await;
    client.cancel(&session).await;
    assert_eq!(client.stop_reason(&prompt).await, "cancelled");
    assert!(refused(&daemon, &["undo", "s1"]).await.contains("Another session"));
}

#[tokio::test]
async fn a_turn_keeps_its_checkpoints_and_ends_once_wherever_the_daemon_is_killed() {
    for moment in ["before", "during", "after"] {
        let (mut daemon, tools) = with_slow_git(&[]).await;
        let (mut client, session) = begin(&daemon).await;
        // This waits behind the copy that a new session begins.
        ok(&daemon, &["diff", "s1"]).await;
        let hold = format!("touch {}/hold", tools.path().display());
        sh(tools.path(), if moment == "before" { &hold } else { "true" });
        let last = match moment {
            "during" => format!("run touch {}/held ;; gate on", tools.path().display()),
            "after" => format!("run {hold}"),
            _ => "echo done".into(),
        };
        client.prompt(&session, &format!("run echo 1 >>a ;; {last}")).await;
        eventually("the moment", async || tools.path().join("held").exists()).await;
        daemon.kill().await;
        daemon.start_again().await;
        daemon.agent.open_gate("on");
        ok(&daemon, &["wait", "s1"]).await;
        assert_eq!(
            events(&daemon, &session, "turn_changes").await,
            [json!({"turn": 1, "files": 1, "added": 1, "removed": 0})]
        );
        assert_eq!(events(&daemon, &session, "turn_complete").await.len(), 1, "{moment}");
        ok(&daemon, &["undo", "s1"]).await;
        assert_eq!(sh(&daemon.workspace, "git status -s"), "");
        sh(tools.path(), "echo 1<>gate");
    }
}

#[tokio::test]
async fn a_slow_checkpoint_is_reported_and_the_turn_goes_on() {
    let (daemon, tools) = with_slow_git(&["--checkpoint-timeout-ms", "200"]).await;
    sh(tools.path(), "touch hold");
    let (code, _, stderr) = run(&daemon, &["prompt", "run echo 1 >>a"]).await;
    assert!(code == 0 && stderr.contains("Turn 1 has no checkpoint"), "{stderr}");
    sh(tools.path(), "echo >gate");
    assert!(refused(&daemon, &["undo", "s1"]).await.contains("Turn 1 has no checkpoint"));
}

#[tokio::test]
async fn the_changes_of_a_turn_whose_agent_dies_can_be_undone() {
    let daemon = in_repository(Daemon::builder()).await;
    assert_eq!(run(&daemon, &["prompt", "run echo 1 >>a ;; crash"]).await.0, 4);
    eventually("the checkpoint", async || !events(&daemon, "s1", "turn_changes").await.is_empty()).await;
    ok(&daemon, &["undo", "s1"]).await;
    assert_eq!(sh(&daemon.workspace, "git status -s"), "");
}

#[tokio::test]
async fn without_a_repository_or_git_or_checkpoints_turns_work_and_diff_says_why() {
    let plain = Daemon::builder().agent(json!({"sessionId": "s$N"})).start().await;
    let no_git = in_repository(Daemon::builder().env("PATH", "/nonexistent")).await;
    let off = in_repository(Daemon::builder().args(["--no-checkpoints"])).await;
    for (daemon, why) in [(&plain, "not in a git work tree"), (&no_git, "not installed"), (&off, "--no-checkpoints")] {
        let (code, stdout, stderr) = run(daemon, &["prompt", "echo hello"]).await;
        assert!(code == 0 && stdout == "hello\n" && !stderr.contains("checkpoint"), "{stderr}");
        assert!(refused(daemon, &["diff", "s1"]).await.contains(why));
    }
    assert!(!plain.data.join("checkpoints").exists() && !off.data.join("checkpoints").exists());
}

#[tokio::test]
async fn retention_drops_old_checkpoints_before_it_deletes_a_session() {
    let mut daemon = in_repository(Daemon::builder()).await;
    let (mut client, session) = begin(&daemon).await;
    for _ in 0..5 {
        client.turn(&session, "run head -c 300000 /dev/urandom >noise").await;
    }
    daemon.stop().await;
    daemon.args.extend(["--retain-bytes".into(), "2000000".into()]);
    daemon.start_again().await;
    eventually("the drop", async || run(&daemon, &["diff", "s1", "--turn", "1", "--stat"]).await.2.contains("dropped"))
        .await;
    ok(&daemon, &["undo", "s1"]).await;
    assert_eq!(std::fs::metadata(daemon.data.join("checkpoints")).unwrap().permissions().mode() & 0o077, 0);
}

#[tokio::test]
async fn the_files_are_copied_before_the_first_prompt_comes() {
    let daemon = in_repository(Daemon::builder()).await;
    begin(&daemon).await;
    let copies = || sh(&daemon.data, "ls checkpoints/stores/*/caches 2>/dev/null | wc -l");
    eventually("the copy", async || copies() == "1\n").await;
    ok(&daemon, &["rm", "s1"]).await;
    assert_eq!(copies(), "0\n");
}

#[tokio::test]
async fn the_line_of_changes_does_not_join_a_reply_in_the_same_file() {
    let daemon = in_repository(Daemon::builder()).await;
    let file = std::fs::File::create(daemon.root.join("both")).unwrap();
    let mut prompt = daemon.command(&["prompt", "run echo 1 >>a ;; echo done"]);
    prompt.stdout(file.try_clone().unwrap()).stderr(file).status().await.unwrap();
    let both = sh(&daemon.root, "cat both");
    assert!(both.contains("done\nTurn 1 changed"), "{both}");
}
