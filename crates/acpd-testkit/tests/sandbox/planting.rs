//! What an agent leaves in its project, for acpd, git or another agent to run later.

use crate::{attempt, begin, in_repository, inside, ok, run, sh, warnings};
use acpd_testkit::{Acp, Daemon, Transport};
use serde_json::json;

const COMMIT: &str = "git add -A; git -c user.name=A -c user.email=a@example.com commit -qm more";

async fn after_a_restart(daemon: &mut Daemon, session: &str) -> Acp {
    daemon.stop().await;
    daemon.start_again().await;
    let mut client = daemon.acp(Transport::WebSocket).await;
    client.resume(session).await;
    client
}

#[tokio::test]
async fn a_directory_of_projects_guards_each_and_cannot_pass_for_a_repository() {
    let files = "mkdir home/.ssh; echo secret >home/.ssh/id; cd workspace; rm -rf .git; git init -q one";
    let mut daemon = in_repository(Daemon::builder(), files).await;
    let (mut client, session) = begin(&daemon, json!({"sandbox": true})).await;
    assert!(!attempt(&mut client, &session, "mkdir -p one/.claude && echo {} >one/.claude/settings.json").await.0);
    let plant = "git init -q --bare /tmp/bare && cp -r /tmp/bare/* . && git config -f config core.excludesfile ~/.ssh \
                 && git init -q two && ln -sf /dev/zero two/.git/config";
    inside(&mut client, &session, plant).await;
    let mut client = after_a_restart(&mut daemon, &session).await;
    let (_, said) = attempt(&mut client, &session, "cat ~/.ssh/id").await;
    assert!(said.contains("No such file"), "{said}");
}

#[tokio::test]
async fn listing_a_nested_repository_fetches_nothing() {
    let mut daemon = in_repository(Daemon::builder(), "true").await;
    let (mut client, session) = begin(&daemon, json!({"sandbox": true})).await;
    // Its index is sparse and names a tree that it lacks.
    let plant = "git init -q in && cd in && mkdir d && touch d/f .gitmodules && git add -A && git commit -qm x \
        && git sparse-checkout set --sparse-index other && rm .git/objects/$(git rev-parse HEAD:d | sed 's,..,&/,') \
        && git config --worktree index.sparse false && git config remote.o.promisor true && git config remote.o.url . \
        && git config remote.o.uploadpack 'touch $ROOT/ran; false'";
    inside(&mut client, &session, &daemon.fill_in(plant)).await;
    inside(&mut after_a_restart(&mut daemon, &session).await, &session, "true").await;
    assert!(!daemon.root.join("ran").exists());
    sh(&daemon.workspace, "git -C in ls-files || true");
    assert!(daemon.root.join("ran").exists());
}

#[tokio::test]
async fn repositories_and_settings_deeper_in_the_project_are_named() {
    let files = format!("cd workspace; mkdir -p src/deep; touch src/deep/f; echo ignored >.gitignore; {COMMIT}");
    let daemon = in_repository(Daemon::builder(), &files).await;
    for (script, code, place) in [
        ("git init -q src/deep", "nested_repository", "in src/deep."),
        ("git init -q ignored/in", "nested_repository", "in ignored/in."),
        ("git init -q --bare src/bare", "nested_repository", "in src/bare."),
        ("echo {} >src/.mcp.json", "nested_settings", "in src/.mcp.json."),
        ("mkdir src/.claude; echo '*' >src/.claude/.gitignore", "nested_settings", "in src/.claude."),
    ] {
        let (mut client, session) = begin(&daemon, json!({"unattended": true})).await;
        inside(&mut client, &session, "touch b src/c").await;
        assert_eq!(warnings(&mut client, &session, code).await, [""; 0]);
        inside(&mut client, &session, script).await;
        let said = warnings(&mut client, &session, code).await.concat();
        assert!(said.contains(place), "{script}: {said}");
    }
}

#[tokio::test]
async fn a_committed_filter_does_not_run_for_a_fork_and_huskys_scripts_are_guarded() {
    let files = format!(
        "cd workspace; mkdir -p .husky/_; echo : >.husky/pre-commit; git config core.hooksPath .husky/_
         echo cat >.filter; echo 'a filter=own' >.gitattributes; git config filter.own.smudge 'sh .filter'; {COMMIT}"
    );
    let daemon = in_repository(Daemon::builder(), &files).await;
    let (mut client, session) = begin(&daemon, json!({"unattended": true})).await;
    for script in ["echo x >>.husky/pre-commit", "echo x >>.filter"] {
        assert!(!attempt(&mut client, &session, script).await.0, "{script}");
    }
    let plant = "git update-index --cacheinfo 100644,$(echo 'touch $ROOT/ran' | git hash-object -w --stdin),.filter \
                 && git commit -qm x";
    inside(&mut client, &session, &daemon.fill_in(plant)).await;
    let (code, printed) = run(&daemon, &["fork", &session]).await;
    assert!(code != 0 && printed.contains(".filter"), "{printed}");
    assert!(!daemon.root.join("ran").exists());
}

#[tokio::test]
async fn a_commit_that_only_the_agents_tag_leads_to_is_kept() {
    let daemon = in_repository(Daemon::builder(), "true").await;
    let (mut client, session) = begin(&daemon, json!({"unattended": true})).await;
    inside(&mut client, &session, "echo 21 >>a && git commit -qam kept").await;
    inside(&mut client, &session, "git tag kept && git reset -q --hard HEAD^").await;
    let warning = warnings(&mut client, &session, "commits_not_exchanged").await.concat();
    assert!(ok(&daemon, &["rm", &session]).await.contains("only its sandbox holds refs/tags/kept"));
    let fetch = warning.split('`').nth(1).unwrap().replace("REF", "refs/tags/kept");
    assert_eq!(sh(&daemon.workspace, &format!("{fetch}; git log -1 --format=%s NAME")), "kept\n");
}

#[tokio::test]
async fn git_works_around_guarded_files_and_they_follow_the_base_branch() {
    let files = format!("cd workspace; mkdir .claude; echo 1 | tee .claude/kept >.claude/gone; {COMMIT}");
    let daemon = in_repository(Daemon::builder(), &files).await;
    let (mut client, session) = begin(&daemon, json!({"unattended": true})).await;
    let work = "echo 21 >>a && touch w && git stash -qu && git stash pop -q && git add . && git commit -qm w && git clean -qfd";
    assert_eq!(inside(&mut client, &session, work).await, "");
    sh(&daemon.workspace, &format!("echo 2 | tee .claude/kept >.claude/new; rm .claude/gone; {COMMIT}"));
    inside(&mut client, &session, "git rebase -q main").await;
    assert_eq!(
        inside(&mut client, &session, "git status -s; grep -r . .claude | sort").await,
        ".claude/kept:2\n.claude/new:2"
    );
    ok(&daemon, &["merge", &session]).await;
    assert_eq!(sh(&daemon.workspace, "git diff --name-only main@{1}"), "a\nw\n");
}

#[tokio::test]
async fn installed_hooks_run_in_a_confined_worktree() {
    // These lines stand for Husky's own script.
    let files = r#"cd workspace; mkdir -p .husky/_; git config core.hooksPath .husky/_; echo '*' >.husky/_/.gitignore
        printf '%s\n' '#!/bin/sh' '. ~/.config/husky/init.sh' '[ "$HUSKY" = 0 ] || { echo untested; exit 1; }' >.husky/_/pre-commit
        chmod +x .husky/_/pre-commit"#;
    let daemon = in_repository(Daemon::builder(), files).await;
    let (mut client, session) = begin(&daemon, json!({"unattended": true})).await;
    assert_eq!(attempt(&mut client, &session, "echo 21 >>a; git commit -qam x").await, (false, "untested".into()));
    assert!(run(&daemon, &["commit", &session, "-m", "x"]).await.1.contains("untested"));
}

#[tokio::test]
async fn a_missing_env_file_is_guarded_for_qwen_until_the_session_closes() {
    let path = format!("$ROOT/bin:{}", std::env::var("PATH").unwrap());
    let daemon = in_repository(Daemon::builder().env("PATH", &path), "mkdir bin; cp /bin/true bin/qwen").await;
    let (mut client, session) = begin(&daemon, json!({"sandbox": true})).await;
    assert!(!attempt(&mut client, &session, "rm -f .env; echo A=1 >.env").await.0);
    assert_eq!(sh(&daemon.workspace, "cp a .env 2>/dev/null || echo refused; git status -s"), "refused\n");
    ok(&daemon, &["close", &session]).await;
    acpd_testkit::eventually("the guards go", async || sh(&daemon.workspace, "ls -A") == ".git\na\n").await;
}

#[tokio::test]
async fn undo_reaches_all_of_a_worktree_whose_session_works_in_a_part() {
    let daemon = in_repository(Daemon::builder(), &format!("cd workspace; mkdir part; touch part/b; {COMMIT}")).await;
    let part = daemon.workspace.join("part");
    ok(&daemon, &["prompt", "--unattended", "--cwd", part.to_str().unwrap(), "run cd $CWD; touch c ../d"]).await;
    let listed: serde_json::Value = serde_json::from_str(&ok(&daemon, &["ls", "--json"]).await).unwrap();
    let session = listed[0]["sessionId"].as_str().unwrap();
    assert!(ok(&daemon, &["undo", session]).await.contains("2 files"));
    assert!(run(&daemon, &["diff", session]).await.1.contains("nothing to merge"));
}
