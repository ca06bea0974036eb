//! `acpd serve` with nothing set up, and how the other commands find it.

use crate::support::*;
use acpd_testkit::{Daemon, DaemonBuilder, Transport};

fn bare() -> DaemonBuilder {
    let builder = Daemon::builder().without("--token").without("--data-dir").without("--workspace");
    builder.agent_command(&[]).env("PATH", "$ROOT/bin")
}

#[tokio::test]
async fn with_nothing_installed_the_demo_agent_replies_and_asks() {
    let daemon = bare().start().await;
    assert_eq!(daemon.stdout(), format!("acpd listening on {}\n", daemon.url));
    assert_has(daemon.stderr(), &["demo", "acpd prompt", "acpd web", "acpd token create"]);
    assert_has(complaint(run_bare(&daemon, &["token", "show"]).await), &["acpd token create"]);
    let token = stdout(run_bare(&daemon, &["token", "create", "me", "--role", "operator"]).await);
    assert!(!daemon.stderr().contains(token.trim()));

    let mut client = daemon.with_token(token.trim()).acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    assert_has(client.turn(&session, "hello there").await, &["demo agent", "hello there"]);
    assert!(client.chunks(&session, "agent_message_chunk").len() > 10);
    for (option, reply) in [("allow", "You allowed"), ("reject", "You did not allow")] {
        let prompt = client.prompt(&session, "Ask!").await;
        let question = client.permission().await;
        client.choose(&question, option).await;
        assert_eq!(client.stop_reason(&prompt).await, "end_turn");
        assert_has(client.text(&session), &[reply]);
    }
    let prompt = client.prompt(&session, "ask").await;
    client.permission().await;
    client.cancel(&session).await;
    assert_eq!(client.stop_reason(&prompt).await, "cancelled");
}

#[tokio::test]
async fn a_known_agent_on_the_path_comes_before_the_demo() {
    let daemon = bare().file("bin/gemini", "#!/bin/sh\nexec $AGENT $STORE").args(["--no-auth"]);
    let daemon = daemon.agent(serde_json::json!({"modes": ["default"]})).start().await;
    assert_has(daemon.stderr(), &["gemini"]);
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    assert_has(client.turn(&session, "echo found").await, &["found"]);
}

#[tokio::test]
async fn a_second_daemon_is_told_of_the_first() {
    let first = Daemon::start().await;
    let same_data = Daemon::builder().args(["--data-dir", first.data.to_str().unwrap()]).failure().await;
    assert_has(same_data.stderr, &[&first.url, &first.pid().to_string(), "--data-dir"]);
    let same_port = Daemon::builder().args(["--port", &first.port().to_string()]).failure().await;
    assert_has(same_port.stderr, &[&first.address(), "--port"]);
    stdout(run_bare(&first, &["token", "list", "--data-dir", "$ROOT/data"]).await);
}

#[tokio::test]
async fn a_command_finds_the_daemon_of_its_directory_and_never_a_dead_one() {
    let mut here = bare().start().await;
    let other = async || bare().env("HOME", here.home.to_str().unwrap()).start().await;
    let (there, mut third) = (other().await, other().await);
    let workspace = |daemon: &Daemon| format!("{}\n", daemon.workspace.display());
    let list = ["workspace", "ls"];
    assert_eq!(stdout(run_bare(&here, &list).await), workspace(&here));
    assert_eq!(stdout(run_bare(&there, &list).await), workspace(&there));
    let by_url = ["workspace", "ls", "--url", &format!("localhost:{}", there.port())];
    assert_eq!(stdout(run_bare(&here, &by_url).await), workspace(&there));

    here.kill().await;
    let outside = async |args: &[&str]| {
        let mut command = here.command(args);
        command.env_remove("ACPD_URL").env_remove("ACPD_TOKEN").current_dir(&here.root).output().await.unwrap()
    };
    assert_has(complaint(outside(&list).await), &["several", &there.url, &third.url, workspace(&third).trim()]);
    third.kill().await;
    let refused = run_bare(&here, &["stop"]).await;
    assert_eq!(refused.status.code(), Some(3));
    assert_has(complaint(refused), &["no daemon is running", "acpd serve"]);
    assert_has(stdout(outside(&["stop"]).await), &[&there.url, workspace(&there).trim()]);
}

#[tokio::test]
async fn the_usual_slips_of_a_first_start_get_their_advice() {
    assert_has(bare().args(["--agent", "claude"]).start().await.stderr(), &["npm install -g"]);
    assert_has(bare().agent_command(&["qwen --acp"]).start().await.stderr(), &["separate words"]);
    assert_has(bare().args(["qwen", "--acp"]).failure().await.stderr, &["after `--`"]);
    let two_lines = bare().file("token.txt", "one\ntwo\n").args(["--token-file", "$ROOT/token.txt"]);
    assert_has(two_lines.failure().await.stderr, &["token.txt", "one line"]);
}

#[tokio::test]
async fn a_command_is_the_owner_at_no_other_address() {
    let daemon = bare().start().await;
    let elsewhere = acpd_testkit::Proxy::start(&daemon).await;
    assert_has(
        complaint(run_bare(&daemon, &["token", "list", "--url", &elsewhere.endpoint.url]).await),
        &["Unauthorized"],
    );
    let data = Daemon::start().await;
    let mut exported = daemon.command(&["token", "list", "--url", &elsewhere.endpoint.url]);
    complaint(exported.env_remove("ACPD_TOKEN").env("ACPD_DATA_DIR", &data.data).output().await.unwrap());
    assert!(!elsewhere.sent().to_lowercase().contains("authorization"));
}

#[tokio::test]
async fn commands_follow_the_data_directory_of_the_users_file() {
    let daemon = bare().file("home/.config/acpd/acpd.toml", "data_dir = '~/kept'").start().await;
    assert!(daemon.home.join("kept/acpd.sock").exists());
    assert_has(stdout(run_bare(&daemon, &["workspace", "ls"]).await), &["workspace"]);
}
