//! `acpd status`, `acpd doctor` and `acpd web`.

use crate::{numbered_daemon, run, transcript};
use acpd_testkit::Daemon;
use insta::assert_snapshot;
use serde_json::json;

/// The notes on agents and the sandbox depend on what happens to be installed.
fn without_presets(text: &str) -> String {
    text.split_inclusive('\n')
        .filter(|line| !line.starts_with("note    agent") && !line.contains(" sandbox: "))
        .collect()
}

#[tokio::test]
async fn a_sound_daemon_is_described_and_passes() {
    let daemon = numbered_daemon().await;
    run(&daemon, &["prompt", "echo a"]).await.ok();
    let text = transcript(&daemon, &[&["status"], &["doctor", "--data-dir", "$ROOT/data"]]).await;
    let text =
        text.replace(&format!("pid {}", daemon.pid()), "pid $PID").replace(env!("CARGO_PKG_VERSION"), "$VERSION");
    assert!(text.contains("note    agent codex: "), "{text}");
    assert_snapshot!(without_presets(&text));
    assert_eq!(run(&daemon, &["ls"]).await.ok().lines().count(), 2);
}

#[tokio::test]
async fn the_doctor_names_what_is_broken_and_how_to_mend_it() {
    let config = r#"
        port = 0
        [agents.signed-out]
        command = ["$AGENT", '{"on": {"session/new": "fail -32000 Authentication required"}}']
        [agents.absent]
        command = ["$ROOT/absent"]
    "#;
    let daemon = Daemon::builder().file("home/.config/acpd/acpd.toml", config).file("open/format", "").stopped();
    std::fs::set_permissions(daemon.root.join("open"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let text = transcript(&daemon, &[&["doctor", "--data-dir", "$ROOT/open"]]).await;
    std::fs::write(daemon.home.join(".config/acpd/acpd.toml"), "prot = 1").unwrap();
    assert_snapshot!(without_presets(&(text + &transcript(&daemon, &[&["doctor"]]).await)));
    assert_eq!(std::fs::read_dir(daemon.root.join("tmp")).unwrap().count(), 0);
}

#[tokio::test]
async fn the_doctor_passes_with_no_daemon_and_fails_on_a_wrong_token() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!("port = {}\n[agents.script]\ncommand = [\"$AGENT\"]", taken.local_addr().unwrap().port());
    let said = run(&Daemon::builder().file("home/.config/acpd/acpd.toml", &config).stopped(), &["doctor"]).await.ok();
    assert!(said.contains("could not listen on 127.0.0.1:"), "{said}");
    let ran = run(&Daemon::start().await, &["doctor", "--token", "wrong"]).await;
    assert!(ran.code == 1 && ran.stdout.contains("ACPD_TOKEN"), "{ran:?}");
}

#[tokio::test]
async fn the_web_link_signs_a_browser_in_once() {
    let daemon = numbered_daemon().await;
    run(&daemon, &["prompt", "echo a"]).await.ok();
    let stdout = run(&daemon, &["web", "--session", "s"]).await.ok();
    let (link, picture) = stdout.split_once('\n').unwrap();
    let code = link.strip_prefix(&format!("{}/#code=", daemon.url)).unwrap().strip_suffix("&session=s1").unwrap();
    assert!(picture.lines().count() > 15 && picture.chars().all(|c| "█▀▄ \n".contains(c)), "{picture}");
    let browser = daemon.without_token();
    browser.post("/acpd/sign-in", json!({"code": code})).await.expect(200);
    browser.post("/acpd/sign-in", json!({"code": code})).await.expect(401);
}

#[tokio::test]
async fn with_no_agent_named_each_installed_preset_is_served_and_only_the_first_is_started() {
    let mut daemon = Daemon::builder().agent_command(&[]).env("PATH", "$ROOT/bin:/usr/bin:/bin").stopped();
    std::fs::create_dir(daemon.root.join("bin")).unwrap();
    for (program, script) in
        [("gemini", r#"exec $AGENT '{"modes":["default"]}'"#), ("codex-acp", "exit 3"), ("opencode", "exec $AGENT")]
    {
        let path = daemon.root.join("bin").join(program);
        std::fs::write(&path, daemon.fill_in(&format!("#!/bin/sh\n{script}\n"))).unwrap();
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    daemon.start_again().await;
    let mut client = daemon.acp(acpd_testkit::Transport::WebSocket).await;
    let mut processes = async || {
        let status = client.ok("_acpd/status", serde_json::json!({})).await;
        let agents = status["agents"].as_array().unwrap().iter();
        Vec::from_iter(agents.map(|agent| format!("{} {}", agent["name"].as_str().unwrap(), agent["processes"])))
    };
    assert_eq!(processes().await, ["gemini 1", "codex 0", "opencode 0"]);
    assert_eq!(run(&daemon, &["prompt", "--agent", "opencode", "echo a"]).await.ok(), "a\n");
    assert_eq!(processes().await, ["gemini 1", "codex 0", "opencode 1"]);
    assert!(run(&daemon, &["doctor"]).await.ok().contains("note    agent codex"));
}

#[tokio::test]
async fn inside_an_agent_the_doctor_says_so_and_blames_nothing() {
    let daemon = Daemon::start().await;
    let said = run(&daemon, &["prompt", "run $ACPD doctor --data-dir $ROOT/data"]).await.ok();
    assert!(said.starts_with("exit 0") && said.contains("in your own terminal") && !said.contains("--url"), "{said}");
}

#[tokio::test]
async fn the_audit_trail_has_a_heading_and_names_the_owner_of_a_stopped_daemon() {
    let daemon = Daemon::builder().stopped();
    run(&daemon, &["token", "create", "ann", "--role", "viewer", "--data-dir", "$ROOT/data"]).await.ok();
    let trail = run(&daemon, &["audit", "--data-dir", "$ROOT/data"]).await.ok();
    let (heading, record) = trail.split_once('\n').unwrap();
    assert!(heading.starts_with("TIME") && record.contains("(owner)"), "{trail}");
    assert_eq!(heading.find("WHO"), record.find("(owner)"), "{trail}");
}
