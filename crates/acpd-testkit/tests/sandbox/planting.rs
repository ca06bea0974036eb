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
    assert!(ok(&daemon, &["rm", &session]).await.contains("only its sandbox holds"));
}
