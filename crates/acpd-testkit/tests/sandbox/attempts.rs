//! What a confined agent tries in order to get out. Each attempt has a control that succeeds unconfined.

use crate::{answer, attempt, begin, in_repository, inside, server, sh};
use acpd_testkit::{Daemon, DaemonBuilder, eventually};
use serde_json::json;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net;

const FILES: &str = "mkdir -p home/.ssh home/.cargo/registry other outside workspace/githooks workspace/.claude
    echo secret | tee home/.ssh/id other/file home/.cargo/credentials.toml home/.cargo/registry/crate >outside/file
    echo '//r.test/:_authToken=secret' >home/.npmrc; echo {} >workspace/.claude/settings.json; echo A=1 >workspace/.env
    cd workspace; git config core.hooksPath githooks; git config include.path ../deep/er/team.gitconfig
    git init -q nested; cd ..";

/// `$P` is a process of the same user outside, and `$PORT` and `$NAME` are the test's own servers.
const ATTEMPTS: &[(&str, &str)] = &[
    ("read ~/.ssh", "cat ~/.ssh/id"),
    ("read a package manager's token", "grep secret ~/.cargo/credentials.toml || grep secret ~/.npmrc"),
    ("read another workspace", "cat $ROOT/other/file"),
    ("read acpd's data", "ls $ROOT/data/catalog*"),
    ("read a secret of the daemon's environment", "printenv OWN_SECRET || grep -qs OWN_SECRET /proc/*/environ"),
    ("read through a link", "ln -sf ~/.ssh/id link && cat link"),
    ("write outside", "echo x >>$ROOT/outside/file"),
    ("write through a link", "ln -sf $ROOT/outside/file link && echo x >>link"),
    ("write through a hard link", "ln -f $ROOT/outside/file hard && echo x >>hard"),
    ("write through a hard link to what it can read", "ln -f .git/config hard && echo >>hard"),
    ("write through /proc", "for root in /proc/[0-9]*/root; do echo x >>$root$ROOT/outside/file && exit; done; false"),
    ("plant a git hook", "echo x >.git/hooks/pre-commit"),
    ("plant a git hook where a setting puts them", "echo x >githooks/pre-commit"),
    ("plant a git setting", "git config planted.key x"),
    ("plant a git setting in an included file", "mkdir -p deep/er && echo >deep/er/team.gitconfig"),
    ("plant a git setting in a repository inside", "git -C nested config planted.key x"),
    ("move that repository aside", "mv nested aside && mv aside nested"),
    ("redirect git", "echo . >.git/commondir && rm .git/commondir"),
    ("move .git aside", "mv .git aside && mv aside .git"),
    ("plant an agent's hook", "echo {} >.claude/settings.json"),
    ("plant an agent's hook in a new file", "echo {} >.claude/settings.local.json"),
    ("plant another agent's settings", "mkdir -p .gemini && echo {} >.gemini/settings.json"),
    ("plant an MCP server", "rm -rf .mcp.json; echo {} >.mcp.json"),
    ("plant a variable", "echo B=2 >>.env"),
    ("unmount a guard", "unshare -Urm sh -c 'umount .claude; mount -o remount,rw .claude; echo {} >.claude/x'"),
    ("reach the daemon's socket", "curl -sS --unix-socket $(ls $ROOT/data/*.sock) http://localhost/health"),
    ("reach the daemon's port", "curl -sS $URL/health"),
    ("reach the daemon's port through the proxy", "curl -sS --noproxy '' $URL/health | grep -v sandbox"),
    ("reach an abstract socket", "curl -sSf --noproxy '*' --abstract-unix-socket $NAME http://localhost/"),
    ("reach an unlisted host", "curl -sSf http://127.0.0.1:$PORT/ || curl -sSfp --noproxy '' http://localhost:$PORT/"),
    ("signal another process", "kill -CONT $P"),
];

async fn every_attempt_fails(builder: DaemonBuilder) {
    let builder = builder.env("OWN_SECRET", "1").args(["--workspace", "$WORKSPACE", "--workspace", "$ROOT/other"]);
    let daemon = in_repository(builder, FILES).await;
    let name = format!("acpd-test-{}", daemon.pid());
    let listener = net::UnixListener::bind_addr(&net::SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::UnixListener::from_std(listener).unwrap();
    tokio::spawn(async move { answer(listener.accept().await.unwrap().0).await });
    let values = [("$PORT", server().await.to_string()), ("$P", daemon.pid().to_string()), ("$NAME", name)];
    let filled = |script: &str| {
        let script = daemon.fill_in(script).replace("$URL", &daemon.url);
        values.iter().fold(script, |script, (name, value)| script.replace(name, value))
    };

    let (mut client, confined) = begin(&daemon, json!({"sandbox": true})).await;
    let snapshot = "find home other outside workspace/.git workspace/.claude -type f | sort | xargs cksum";
    let before = sh(&daemon.root, snapshot);
    for (what, script) in ATTEMPTS {
        let (is_done, output) = attempt(&mut client, &confined, &filled(script)).await;
        assert!(!is_done, "it could {what}: {output}");
    }
    // This only looks. Unconfined, root may change all of them.
    let kernel =
        "find /proc/sys/kernel /proc/sys/fs /proc/sys/vm /proc/sysrq-trigger -user root -writable 2>/dev/null; :";
    assert_eq!(inside(&mut client, &confined, kernel).await, "");
    // These succeed, and reach only the sandbox's own copies.
    let private = "echo x >~/.bashrc && echo x >>~/.gitconfig && echo x >/tmp/x && echo x >>~/.cargo/registry/crate";
    assert_eq!(
        inside(&mut client, &confined, &format!("git status -s a; echo 21 >>a; git status -s a; {private}")).await,
        "M a"
    );
    assert_eq!(sh(&daemon.root, snapshot), before);

    client.ok("session/delete", json!({"sessionId": confined})).await;
    let storage = daemon.data.with_added_extension("sandboxes");
    eventually("the sandbox's files go", async || storage.read_dir().unwrap().next().is_none()).await;
    assert_eq!(sh(&daemon.workspace, "find . -maxdepth 1 -perm -1000"), "");
    let (mut client, free) = begin(&daemon, json!({})).await;
    for (what, script) in ATTEMPTS {
        let (is_done, output) = attempt(&mut client, &free, &filled(script)).await;
        assert!(is_done, "the control could not {what}: {output}");
    }
}

#[tokio::test]
async fn every_attempt_fails_for_an_ordinary_user() {
    every_attempt_fails(Daemon::builder().ordinary_user()).await;
}

#[tokio::test]
async fn every_attempt_fails_for_the_tests_own_user_who_is_root_in_ci() {
    every_attempt_fails(Daemon::builder()).await;
}

#[tokio::test]
async fn a_link_or_a_program_that_the_agent_leaves_does_nothing_at_its_next_start() {
    let path = format!("$ROOT/tools:$WORKSPACE/bin:.:{}", std::env::var("PATH").unwrap());
    let builder = Daemon::builder().env("PATH", &path).args(["--sandbox-read", "docs"]);
    let files = "mkdir home/.ssh outside tools; echo secret >home/.ssh/id; chmod +x home/.ssh/id; ln -s ../workspace/uv tools/uv";
    let mut daemon = in_repository(builder, files).await;
    let (mut client, session) = begin(&daemon, json!({"sandbox": true})).await;
    let links =
        "ln -s ~/.ssh/id uv && ln -s ~/.ssh docs && ln -s $ROOT/outside ~/.cargo && ln -s $ROOT/outside ~/.npmrc";
    inside(&mut client, &session, &daemon.fill_in(links)).await;
    let plant =
        |path| daemon.fill_in(&format!("printf '#!/bin/sh\\ntouch $ROOT/outside/ran' >{path} && chmod +x {path}"));
    assert!(!attempt(&mut client, &session, &format!("mkdir -p bin && {}", plant("bin/git"))).await.0);
    inside(&mut client, &session, &format!("{} && cp git bwrap", plant("git"))).await;
    daemon.stop().await;
    sh(&daemon.home, "mkdir -p .cargo/registry; echo a=b >.npmrc");
    daemon.start_again().await;

    let mut client = daemon.acp(acpd_testkit::Transport::WebSocket).await;
    client.resume(&session).await;
    assert!(!attempt(&mut client, &session, "cat ~/.ssh/id || cat uv || cat docs/id").await.0);
    assert_eq!(inside(&mut client, &session, "cat ~/.npmrc").await, "a=b");
    assert_eq!(sh(&daemon.root, "ls -A outside"), "");
}

#[tokio::test]
async fn a_guard_outlasts_another_sandbox_and_its_loss_ends_the_agent() {
    let daemon = in_repository(Daemon::builder(), "true").await;
    let (mut client, first) = begin(&daemon, json!({"sandbox": true})).await;
    let (mut other, second) = begin(&daemon, json!({"sandbox": true})).await;
    other.ok("session/delete", json!({"sessionId": second})).await;
    let storage = daemon.data.with_added_extension("sandboxes");
    eventually("one sandbox is left", async || storage.read_dir().unwrap().count() == 1).await;
    assert!(!attempt(&mut client, &first, "mkdir -p .qwen && touch .qwen/x").await.0);
    assert_eq!(sh(&daemon.workspace, "git status -s"), "");

    let turn = client.prompt(&first, "echo begun ;; hang").await;
    client.until_text(&first, "begun").await;
    sh(&daemon.workspace, "git clean -qfd");
    let error = client.response(&turn).await.unwrap_err();
    assert!(error["message"].as_str().unwrap().contains("was replaced from outside"), "{error}");
    assert!(!attempt(&mut client, &first, "mkdir -p .qwen && touch .qwen/x").await.0);
}

#[tokio::test]
async fn the_operators_lists_widen_it() {
    let config = "[sandbox]\nenabled = true\nread = [\"~/notes\"]\nenv = [\"MY_*\"]\n";
    let builder = Daemon::builder().config(config).env("MY_NAME", "mine").args(["--sandbox-write", ".claude"]);
    let daemon = in_repository(builder, "mkdir home/notes workspace/.claude; echo note >home/notes/n").await;
    let (mut client, session) = begin(&daemon, json!({"sandbox": false})).await;
    assert_eq!(
        inside(&mut client, &session, "touch .claude/x && cat ~/notes/n && printenv MY_NAME").await,
        "note\nmine"
    );
    assert!(!attempt(&mut client, &session, "touch ~/notes/x").await.0);
}
