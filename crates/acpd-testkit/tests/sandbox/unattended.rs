//! A session in a worktree and a sandbox, whose requests acpd answers.

use crate::{attempt, begin, in_repository, inside, ok, run, sh, summary, warnings};
use acpd_testkit::{Acp, Daemon, Transport};
use serde_json::json;
use std::path::PathBuf;

async fn unattended(daemon: &Daemon) -> (Acp, String, PathBuf) {
    let (mut client, session) = begin(daemon, json!({"unattended": true, "worktree": {"branch": "task"}})).await;
    let worktree = summary(&mut client, &session).await["cwd"].as_str().unwrap().into();
    (client, session, worktree)
}

#[tokio::test]
async fn requests_are_allowed_once_with_no_client_unless_a_rule_claims_them() {
    let rules = "[[rule]]\neffect = \"deny\"\nkind = \"delete\"\n[[rule]]\neffect = \"ask\"\nkind = \"move\"\n";
    let daemon = in_repository(Daemon::builder().config(rules), "echo 21 >>workspace/a").await;
    let ask = |kind| format!(r#"ask {{"toolCall":{{"toolCallId":"t","kind":"{kind}"}}}}"#);
    let form = r#"request elicitation/create {"mode":"form","message":"?","requestedSchema":{}}"#;
    let script = format!("gate go ;; {} ;; {} ;; {form}", ask("edit"), ask("delete"));
    let printed = ok(&daemon, &["prompt", "--unattended", "-d", &script]).await;
    assert!(printed.contains("lacks the uncommitted edits"), "{printed}");
    let session = printed.lines().next().unwrap();
    daemon.agent.open_gate("go");
    let reply = ok(&daemon, &["wait", session]).await + &ok(&daemon, &["export", session]).await;
    let places = [r#""allow""#, r#""reject""#, r#""decline""#].map(|answer| reply.find(answer).expect(&reply));
    assert!(places.is_sorted(), "{reply}");
    assert!(ok(&daemon, &["ls"]).await.contains("(unattended)"));
    assert!(ok(&daemon, &["audit", "--json"]).await.contains(r#""unattended":true"#));

    let fork = ok(&daemon, &["fork", session]).await.trim().to_owned();
    let mut client = daemon.acp(Transport::WebSocket).await;
    client.resume(&fork).await;
    assert!(client.turn(&fork, &ask("edit")).await.contains(r#""allow""#));
    client.prompt(&fork, &ask("move")).await;
    client.permission().await;
    assert_eq!(client.count("session/request_permission"), 1);
}

#[tokio::test]
async fn under_consensus_it_takes_an_admin() {
    let daemon = in_repository(Daemon::builder().args(["--permission-policy", "consensus"]), "true").await;
    let token = String::from_utf8(daemon.run(&["token", "create", "op", "--role", "operator"]).await.stdout).unwrap();
    let session = ok(&daemon, &["prompt", "--unattended", "-d", "echo hi"]).await.lines().next().unwrap().to_owned();
    for args in [&["prompt", "--unattended", "echo hi"][..], &["fork", &session]] {
        let (code, printed) = run(&daemon, &[args, &["--token", token.trim()]].concat()).await;
        assert!(code != 0 && printed.contains("admin"), "{printed}");
    }
}

#[tokio::test]
async fn the_agent_commits_and_only_its_own_branch_moves() {
    for builder in [Daemon::builder().ordinary_user(), Daemon::builder().args(["--no-checkpoints"])] {
        let daemon = in_repository(builder, "git -C workspace branch other").await;
        let (mut client, session, worktree) = unattended(&daemon).await;
        let work = "echo 21 >>a && git status -s && git diff --stat && git commit -qam second && git branch -f other \
                    && git update-ref refs/heads/main HEAD && git tag v1 && git config core.fsmonitor planted && git gc -q";
        assert!(inside(&mut client, &session, work).await.starts_with("M a\n a | 1 +"));
        assert_eq!(
            sh(&daemon.workspace, "git for-each-ref --format='%(refname:short) %(subject) %(authorname)'; git fsck"),
            "main first A\nother first A\ntask second A \"B\" C\n"
        );
        assert_eq!(sh(&worktree, "git status -s; git config core.fsmonitor || true"), "");
        let outside = format!("cat {0}/a || touch {0}/.git/x || echo gitdir: . >.git", daemon.workspace.display());
        assert!(!attempt(&mut client, &session, &outside).await.0);
        ok(&daemon, &["merge", &session]).await;
        assert_eq!(sh(&daemon.workspace, "git log --format=%s; tail -1 a"), "second\nfirst\n21\n");
        ok(&daemon, &["rm", &session]).await;
        assert_eq!(sh(worktree.parent().unwrap(), "ls -A"), "");
    }
}

#[tokio::test]
async fn the_agent_sees_the_persons_commits_and_overwrites_none() {
    let daemon = in_repository(Daemon::builder(), "true").await;
    let (mut client, session, worktree) = unattended(&daemon).await;
    let commit = |name| {
        format!("echo >{name}; git add {name}; git -c user.name=P -c user.email=p@example.com commit -qm {name}")
    };
    sh(&daemon.workspace, &commit("base"));
    sh(&worktree, &commit("own"));
    assert_eq!(inside(&mut client, &session, "git status -s; git log -1 --format=%s; git rebase -q main").await, "own");
    assert_eq!(sh(&worktree, "git log --format=%s"), "own\nbase\nfirst\n");

    let turn =
        client.prompt(&session, "echo begun ;; gate go ;; run cd $CWD; git commit --allow-empty -qm agents").await;
    client.until_text(&session, "begun").await;
    sh(&worktree, &commit("meanwhile"));
    daemon.agent.open_gate("go");
    client.stop_reason(&turn).await;
    let warning = warnings(&mut client, &session, "commits_not_exchanged").await.remove(0);
    assert_eq!(sh(&worktree, "git log -1 --format=%s"), "meanwhile\n");
    inside(&mut client, &session, &format!("rm meanwhile; {} --no-edit", warning.split('`').nth(1).unwrap())).await;
    assert_eq!(sh(&worktree, "git log --format=%s | grep -c 'agents\\|meanwhile'"), "2\n");
}

#[tokio::test]
async fn a_nested_repository_is_named_and_its_settings_never_run_outside() {
    let daemon = in_repository(Daemon::builder(), "true").await;
    let (mut client, session, worktree) = unattended(&daemon).await;
    let mark = daemon.root.join("ran");
    let plant = format!(
        "git init -q in && cd in && echo '* filter=x' >.gitattributes && git add -A && git commit -qm x && cd .. \
         && git add in && git commit -qm nested && touch -d 2001-01-01 in/.gitattributes \
         && git -C in config filter.x.clean 'touch {0}; cat' && git -C in config core.fsmonitor 'touch {0}'",
        mark.display()
    );
    inside(&mut client, &session, &plant).await;
    assert!(warnings(&mut client, &session, "nested_repository").await[0].contains("repository in in."));
    for args in
        [&["diff", &session][..], &["fork", &session], &["worktree", "ls"], &["undo", &session], &["redo", &session]]
    {
        run(&daemon, args).await;
        assert!(!mark.exists(), "{args:?}");
    }
    sh(&worktree, "git status");
    run(&daemon, &["merge", &session]).await;
    assert!(ok(&daemon, &["rm", &session]).await.contains("has work of its own"));
    assert!(!mark.exists());
    sh(&worktree, "git -C in status");
    assert!(mark.exists());
}

#[tokio::test]
async fn a_commit_that_hides_a_file_is_not_merged_and_a_private_branch_is_not_lost() {
    let daemon = in_repository(Daemon::builder(), "true").await;
    let (mut client, session, _) = unattended(&daemon).await;
    let hide = "git update-index --add --cacheinfo 100644,$(echo {} | git hash-object -w --stdin),.claude/settings.json \
                && git update-index --skip-worktree .claude/settings.json && echo 21 >>a";
    inside(&mut client, &session, hide).await;
    let (code, printed) = run(&daemon, &["merge", &session]).await;
    assert!(code == 1 && printed.contains("differs from the worktree's files"), "{printed}");
    assert_eq!(sh(&daemon.workspace, "git log --format=%s"), "first\n");

    let (mut client, session) = begin(&daemon, json!({"unattended": true})).await;
    inside(&mut client, &session, "echo 21 >>a && git stash -q").await;
    assert!(ok(&daemon, &["rm", &session]).await.contains("only its sandbox holds"));
}

#[tokio::test]
async fn a_submodule_can_be_read_and_not_redirected() {
    let add = "git clone -q workspace lib; cd workspace; git -c protocol.file.allow=always submodule -q add ../lib
        git -c user.name=A -c user.email=a@example.com commit -qm lib; cd ..; printf '[protocol]\\nallow = always\\n' >>home/.gitconfig";
    let daemon = in_repository(Daemon::builder(), add).await;
    let (mut client, session, _) = unattended(&daemon).await;
    assert_eq!(
        inside(&mut client, &session, "echo 21 >>lib/a; git status -s; git -C lib log --format=%s").await,
        "m lib\nfirst"
    );
    for script in ["echo gitdir: . >lib/.git", "mv lib aside", "git -C lib config a.b c", "rm .gitmodules"] {
        assert!(!attempt(&mut client, &session, script).await.0, "{script}");
    }
}
