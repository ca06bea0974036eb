//! Sessions in worktrees, from their creation to their merge and removal.

use crate::{events, in_repository, ok, refused, run, sh};
use acpd_testkit::{Daemon, Transport};
use serde_json::{Value, json};
use std::path::PathBuf;

async fn summary(daemon: &Daemon, session: &str) -> Value {
    daemon.acp(Transport::WebSocket).await.ok("_acpd/session/get", json!({"sessionId": session})).await["session"]
        .take()
}

async fn directory(daemon: &Daemon, session: &str) -> PathBuf {
    summary(daemon, session).await["cwd"].as_str().unwrap().into()
}

/// A prompt that runs a command in its session's directory.
fn in_session(script: &str) -> String {
    format!("run cd $CWD && {script}")
}

#[tokio::test]
async fn of_three_tasks_in_one_process_one_is_merged_one_undone_and_one_conflicts() {
    let mut daemon = in_repository(Daemon::builder()).await;
    for task in ["one", "two", "three"] {
        ok(&daemon, &["prompt", "--worktree", "--branch", task, &in_session(&format!("sed -i 1s/1/{task}/ a"))]).await;
    }
    assert_eq!(daemon.agent.received("initialize").len(), 1);
    assert_eq!(sh(&daemon.workspace, "git status -s"), "");
    daemon.stop().await;
    daemon.start_again().await;

    let mut client = daemon.acp(Transport::WebSocket).await;
    let listed = client.ok("_acpd/session/list", json!({"cwd": daemon.workspace})).await["sessions"].take();
    let first = listed.as_array().unwrap().iter().find(|session| session["sessionId"] == "s1").unwrap();
    assert_eq!(
        first["worktree"],
        json!({"path": first["cwd"], "branch": "one", "base": "main", "repository": daemon.workspace})
    );
    assert!(ok(&daemon, &["commit", "s1", "-m", "First"]).await.starts_with("Committed to one as "));
    ok(&daemon, &["prompt", "-s", "s1", &in_session("echo more >b")]).await;
    assert!(ok(&daemon, &["merge", "s1", "-m", "Second"]).await.starts_with("Merged into main as "));
    assert_eq!(sh(&daemon.workspace, "head -1 a; cat b; git log --format=%s"), "one\nmore\nSecond\nFirst\nfirst\n");
    ok(&daemon, &["undo", "s2"]).await;
    let (_, patch, stderr) = run(&daemon, &["diff", "s3"]).await;
    assert!(patch.contains("-1\n+three\n") && stderr.ends_with("conflict with main: a\n"), "{patch}{stderr}");
    let conflict = refused(&daemon, &["merge", "s3"]).await;
    assert!(conflict.contains("Have the agent merge main") && conflict.ends_with("conflict with main:\n  a\n"));

    let third = directory(&daemon, "s3").await;
    let (_, _, stderr) = run(&daemon, &["rm", "s1", "s2", "s3"]).await;
    assert_eq!(stderr, format!("acpd: {} stays, since it has uncommitted changes: a\n", third.display()));
    assert_eq!(ok(&daemon, &["worktree", "ls"]).await.lines().count(), 2);
    assert!(ok(&daemon, &["worktree", "prune"]).await.starts_with("Kept "));
    sh(&third, "git checkout a");
    assert!(ok(&daemon, &["worktree", "prune"]).await.starts_with("Removed "));
    assert_eq!(sh(&daemon.workspace, "git branch; git worktree list | wc -l"), "* main\n1\n");
}

#[tokio::test]
async fn the_first_prompt_waits_for_the_set_up_whose_output_shows_and_a_fork_gets_the_same_files() {
    let settings = "worktree-setup = 'git submodule status | cut -c1; echo installed | tee ready; exit 3'\n";
    let git = "[protocol \"file\"]\nallow = always\n";
    let daemon = in_repository(Daemon::builder().config(settings)).await;
    std::fs::write(daemon.home.join(".gitconfig"), git).unwrap();
    sh(
        &daemon.workspace,
        "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library sub; git commit -qm sub; echo mine >>a",
    );
    let (_, stdout, stderr) =
        run(&daemon, &["prompt", "--worktree", &in_session("cat ready; head -1 sub/a; echo 1 >new")]).await;
    assert!(
        stdout.contains("installed\n1") && stderr.contains("lacks the uncommitted edits to a."),
        "{stdout}{stderr}"
    );
    let output = events(&daemon, "s1", "user_shell_output").await;
    assert!(output.iter().any(|it| it["output"].as_str().unwrap().contains("installed")));
    assert!(events(&daemon, "s1", "session_warning").await.iter().any(|it| it["code"] == "worktree_setup_failed"));
    assert_eq!(ok(&daemon, &["diff", "s1", "--turn", "1", "--stat"]).await.lines().count(), 1);

    let fork = ok(&daemon, &["fork", "s1"]).await;
    let (source, copy) = (directory(&daemon, "s1").await, directory(&daemon, fork.trim()).await);
    assert!(source != copy && copy.join("new").exists());
}

#[tokio::test]
async fn a_worktree_stays_while_any_session_is_in_it_and_none_is_left_by_a_failure() {
    let daemon = in_repository(Daemon::builder()).await;
    sh(&daemon.workspace, "mkdir app");
    let app = daemon.workspace.join("app");
    ok(&daemon, &["prompt", "--worktree", "--cwd", app.to_str().unwrap(), "echo hello"]).await;
    let inside = directory(&daemon, "s1").await;
    assert!(inside.ends_with("app") && !inside.starts_with(&daemon.workspace) && !inside.starts_with(&daemon.data));
    assert!(ok(&daemon, &["worktree", "prune"]).await.contains("session s1"));
    ok(&daemon, &["prompt", "--cwd", inside.to_str().unwrap(), "echo hello"]).await;
    assert!(run(&daemon, &["rm", "s1"]).await.2.contains("stays") && inside.exists());

    refused(&daemon, &["prompt", "--worktree", "--branch", "main", "echo hello"]).await;
    assert_ne!(run(&daemon, &["prompt", "--worktree", "--agent", "nobody", "echo hello"]).await.0, 0);
    assert_eq!(sh(&daemon.workspace, "git branch | wc -l"), "2\n");
    assert!(
        refused(&Daemon::start().await, &["prompt", "--worktree", "echo hello"])
            .await
            .contains("not in a git work tree")
    );
}

#[tokio::test]
async fn diff_shows_all_that_a_merge_brings_in_and_a_reviewed_merge_takes_no_more() {
    for flags in [&[][..], &["--no-checkpoints"]] {
        let daemon = in_repository(Daemon::builder().args(flags)).await;
        sh(&daemon.workspace, "mkdir app");
        let app = daemon.workspace.join("app");
        ok(&daemon, &["prompt", "--worktree", "--cwd", app.to_str().unwrap(), &in_session("echo 1 >inherited")]).await;
        let fork = ok(&daemon, &["fork", "s1"]).await;
        let (fork, inside) = (fork.trim(), directory(&daemon, fork.trim()).await);
        sh(&inside, "echo 1 >../outside; git add ..; git commit -qm outside; echo 1 >mine");
        let review = async || {
            let (_, patch, stderr) = run(&daemon, &["diff", fork]).await;
            (patch, stderr.split('`').nth(1).unwrap().split(' ').skip(1).map(String::from).collect::<Vec<_>>())
        };
        let (_, stale) = review().await;
        sh(&inside, "echo 2 >mine");
        assert!(refused(&daemon, &Vec::from_iter(stale.iter().map(|it| &it[..]))).await.contains("Review them again"));
        let (patch, merge) = review().await;
        ok(&daemon, &Vec::from_iter(merge.iter().map(|it| &it[..]))).await;
        assert_eq!(sh(&daemon.workspace, "git diff --name-only main@{1}"), "app/inherited\napp/mine\noutside\n");
        assert_eq!(sh(&daemon.workspace, "git diff main@{1}"), patch);
        assert!(run(&daemon, &["diff", fork]).await.2.contains("nothing to merge into main"));
    }
}

#[tokio::test]
async fn a_worktree_whose_directory_was_deleted_is_said_to_be_so() {
    let daemon = in_repository(Daemon::builder()).await;
    ok(&daemon, &["prompt", "--worktree", "--branch", "task", &in_session("echo 1 >b")]).await;
    std::fs::remove_dir_all(directory(&daemon, "s1").await).unwrap();
    for command in [&["diff", "s1"][..], &["diff", "s1", "--turn", "1"], &["undo", "s1"], &["merge", "s1"]] {
        let said = refused(&daemon, command).await;
        assert!(said.contains("has been deleted") && said.contains("branch task"), "{said}");
    }
    assert!(ok(&daemon, &["worktree", "ls"]).await.contains("its directory has been deleted"));
}
