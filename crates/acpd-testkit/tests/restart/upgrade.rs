//! `acpd restart`.

use crate::{Session, allow, durable, keepers, stops_and_leaves_nothing};
use acpd_testkit::{Daemon, DaemonBuilder, TOKEN, acpd_binary, eventually, process, sequence};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

async fn restart(daemon: &Daemon) -> Result<(), String> {
    let output = daemon.run(&["restart"]).await;
    output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into())
}

/// Another process writes it: a file that this one has open for writing leaks into the children of other tests, and
/// cannot be executed meanwhile.
fn install(source: &Path, target: &Path) {
    assert!(Command::new("install").args([source, target]).status().unwrap().success());
}

/// Starts it through the link `$ROOT/acpd`, which leads to the copy `$ROOT/v1`.
async fn installed(builder: DaemonBuilder) -> Daemon {
    let mut daemon = builder.program(&["$ROOT/acpd"]).stopped();
    install(&acpd_binary(), &daemon.root.join("v1"));
    symlink("v1", daemon.root.join("acpd")).unwrap();
    daemon.start_again().await;
    daemon
}

fn replace_with_script(daemon: &Daemon, script: &str) {
    fs::write(daemon.root.join("script"), format!("#!/bin/sh\nreal='{}'\n{script}\n", acpd_binary().display()))
        .unwrap();
    install(&daemon.root.join("script"), &daemon.root.join("v1"));
}

#[track_caller]
fn assert_runs(daemon: &Daemon, binary: &Path) {
    if process::can_inspect_daemons() {
        assert_eq!(fs::read_link(format!("/proc/{}/exe", daemon.pid())).unwrap(), binary);
    }
}

#[tokio::test]
async fn a_restart_interrupts_no_turn_even_with_no_adopt_window() {
    let daemon = Daemon::start().await;
    let (mut streaming, mut asking) = (Session::create(&daemon).await, Session::create(&daemon).await);
    let stream = streaming.prompt(&daemon, "pace 2000 2000").await;
    let ask = asking.prompt(&daemon, "ask").await;
    let request = asking.until_type(&daemon, "permission_request").await;
    let before = daemon.get("/acpd/status").await.expect(200);
    restart(&daemon).await.unwrap();
    restart(&daemon).await.unwrap();

    let after = daemon.at(&daemon.url).get("/acpd/status").await.expect(200);
    assert!(after["pid"] == before["pid"] && after["startedAt"] != before["startedAt"]);
    let vote = asking.path(&format!("/permission/{}", request["requestId"].as_str().unwrap()));
    asking.at(&daemon).post(&vote, allow()).await.expect(200);
    asking.completes(&daemon, &ask).await;
    streaming.completes(&daemon, &stream).await;
    assert_eq!(sequence(&streaming.text()), Vec::from_iter(0..2000));
    assert_eq!(daemon.agent.received("$start").len(), 1);
    stops_and_leaves_nothing(daemon).await;
}

#[tokio::test]
async fn every_new_connection_is_answered_during_restarts() {
    let daemon = durable().start().await;
    let status = Session::create(&daemon).await.path("/status");
    let finished = std::cell::Cell::new(false);
    let ask = async || {
        while !finished.get() {
            daemon.at(&daemon.url).get(&status).await.expect(200);
        }
    };
    let restarts = async {
        for _ in 0..8 {
            restart(&daemon).await.unwrap();
        }
        finished.set(true);
    };
    tokio::join!(ask(), ask(), ask(), restarts);
}

#[tokio::test]
async fn restarts_leave_no_descriptor_or_zombie_behind() {
    let daemon = durable().args(["--no-preheat", "--channel-idle-timeout-ms", "0"]).start().await;
    let mut counts = Vec::new();
    for _ in 0..4 {
        let session = Session::create(&daemon).await;
        restart(&daemon).await.unwrap();
        session.at(&daemon).delete(&session.path("")).await.expect(204);
        eventually("the keeper to be reaped", async || process::descendants(daemon.pid()).is_empty()).await;
        counts.push(daemon.descriptors());
    }
    eventually("every descriptor to close", async || daemon.descriptors() <= counts[0]).await;
}

#[tokio::test]
async fn an_agent_can_restart_its_own_daemon() {
    let daemon = durable().start().await;
    let mut session = Session::create(&daemon).await;
    let script = format!("run '{}' restart --url {} --token {TOKEN}", acpd_binary().display(), daemon.url);
    let prompt = session.prompt(&daemon, &script).await;
    eventually("the restart", async || daemon.stdout().matches("acpd listening").count() == 2).await;
    session.completes(&daemon, &prompt).await;
    assert!(session.text().starts_with("exit 0 "), "{}", session.text());
    session.turn(&daemon, "echo next").await;
    assert_eq!(session.ends(&prompt), ["end_turn"]);
}

#[tokio::test]
async fn an_upgrade_may_replace_or_remove_the_running_binary() {
    let daemon = installed(durable().args(["--isolation", "session"])).await;
    let mut session = Session::create(&daemon).await;
    let prompt = session.prompt(&daemon, "echo before ;; gate go ;; echo after").await;
    let [link, v1, v2] = ["acpd", "v1", "v2"].map(|name| daemon.root.join(name));

    install(&acpd_binary(), &v1);
    Session::create(&daemon).await.turn(&daemon, "echo replaced").await;
    restart(&daemon).await.unwrap();
    assert_runs(&daemon, &v1);

    install(&acpd_binary(), &v2);
    [&link, &v1].into_iter().for_each(|path| fs::remove_file(path).unwrap());
    symlink("v2", link).unwrap();
    Session::create(&daemon).await.turn(&daemon, "echo removed").await;
    restart(&daemon).await.unwrap();
    assert_runs(&daemon, &v2);
    assert_eq!(keepers(&daemon).len(), 3);

    daemon.agent.open_gate("go");
    session.completes(&daemon, &prompt).await;
    assert_eq!(session.text(), "beforeafter");
    stops_and_leaves_nothing(daemon).await;
}

#[tokio::test]
async fn a_successor_that_fails_its_trial_disturbs_nothing() {
    let daemon = installed(durable().config("")).await;
    let session = Session::create(&daemon).await;
    session.prompt(&daemon, "gate go").await;
    let mut stream = session.subscribe(&daemon).await;
    let refused = async |cause: &str| {
        let error = restart(&daemon).await.unwrap_err();
        assert!(error.contains(cause) && error.contains("goes on serving"), "{error}");
    };
    fs::write(daemon.root.join("acpd.toml"), "max-sesions = 1\n").unwrap();
    refused("max-sesions").await;
    fs::write(daemon.root.join("acpd.toml"), "").unwrap();
    fs::write(daemon.data.join("format"), "99\n").unwrap();
    refused("format 99").await;
    replace_with_script(&daemon, "echo missing library >&2; exit 127");
    refused("missing library").await;
    replace_with_script(&daemon, "exit 0");
    refused("not acpd").await;
    fs::remove_file(daemon.root.join("v1")).unwrap();
    refused("No such file").await;

    daemon.agent.open_gate("go");
    stream.until_type("turn_complete").await;
}

#[tokio::test]
async fn the_old_binary_comes_back_when_a_successor_fails_after_its_trial() {
    let daemon = installed(durable()).await;
    let mut session = Session::create(&daemon).await;
    let prompt = session.prompt(&daemon, "echo before ;; gate go ;; echo after").await;
    let vanishes = r#"rm "$0"; exec "$real" "$@""#;
    let fails_later =
        r#"[ -e tried ] && shift && set -- serve --config /absent.toml "$@"; touch tried; exec "$real" "$@""#;
    for (script, cause) in [(fails_later, "/absent.toml"), (vanishes, "cannot execute")] {
        replace_with_script(&daemon, script);
        let error = restart(&daemon).await.unwrap_err();
        assert!(error.contains(cause) && error.contains("serving again"), "{error}");
    }
    install(&acpd_binary(), &daemon.root.join("acpd"));
    restart(&daemon).await.unwrap();

    daemon.agent.open_gate("go");
    session.completes(&daemon, &prompt).await;
    assert_eq!(session.text(), "beforeafter");
    stops_and_leaves_nothing(daemon).await;
}

#[tokio::test]
async fn a_successor_that_crashes_is_reported_and_the_next_daemon_carries_on() {
    let mut daemon = installed(durable()).await;
    let mut session = Session::create(&daemon).await;
    let prompt = session.prompt(&daemon, "gate go").await;
    replace_with_script(&daemon, r#"[ -e tried ] && exit 1; touch tried; exec "$real" "$@""#);
    assert!(restart(&daemon).await.unwrap_err().contains("has not come back"));
    daemon.exited().await;
    install(&acpd_binary(), &daemon.root.join("v1"));
    daemon.start_again().await;
    daemon.agent.open_gate("go");
    session.completes(&daemon, &prompt).await;
}
