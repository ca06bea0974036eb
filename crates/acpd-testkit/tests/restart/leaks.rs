//! What agents inherit from the daemon, and what they and their sessions leave in it.

use crate::{Session, durable, keepers, stops_and_leaves_nothing};
use acpd_testkit::process::{self, Process};
use acpd_testkit::{Daemon, TOKEN, Transport, acpd_binary, eventually};
use futures_util::{StreamExt, stream};
use serde_json::json;

#[tokio::test]
async fn a_hundred_sessions_under_a_shell_wrapper_leave_no_process_zombie_or_descriptor() {
    let limits = ["--isolation", "session", "--channel-idle-timeout-ms", "0", "--max-agents", "128", "--no-preheat"];
    let daemon = durable().args(limits).args(["--session-reap-interval-ms", "50"]);
    let daemon = daemon.agent_command(&["sh", "-c", "$AGENT $STORE; true"]).start().await;
    let cycle = async |script: &str| {
        let mut session = Session::create(&daemon).await;
        session.turn(&daemon, script).await;
        session.at(&daemon).delete(&session.path("")).await.expect(204);
        session.text().parse().ok().and_then(Process::find)
    };
    let is_alone = async || process::descendants(daemon.pid()).is_empty();
    // The first one opens what is opened once.
    cycle("echo first").await;
    eventually("the first agent to end", is_alone).await;
    let before = daemon.descriptors();

    let scripts = stream::iter(["stubborn", "stubborn setsid"].repeat(50));
    let children: Vec<_> = scripts.map(&cycle).buffer_unordered(4).collect().await;
    assert_eq!(daemon.agent.received("$start").len(), 101);
    eventually("every agent to end", is_alone).await;
    assert!(children.iter().all(|child| !child.as_ref().unwrap().is_running()));
    eventually("every descriptor to close", async || daemon.descriptors() <= before).await;
    stops_and_leaves_nothing(daemon).await;
}

#[tokio::test]
async fn agents_get_no_secret_and_the_first_descriptor_limit_also_after_a_restart() {
    let limited =
        ["sh", "-c", "ulimit -S -n 200; exec \"$@\"", "sh", &*acpd_binary().to_string_lossy()].map(String::from);
    let daemon = Daemon::builder().program(&limited.each_ref().map(String::as_str)).without("--token");
    let daemon = daemon.env("ACPD_TOKEN", TOKEN).env("QWEN_SERVER_TOKEN", TOKEN).env("ACPD_ISOLATION", "session");
    let daemon = daemon.env("KEPT", "yes").start().await;
    for _ in 0..2 {
        let mut session = Session::create(&daemon).await;
        session.turn(&daemon, "run ulimit -S -n; env | grep -E '^(ACPD_|QWEN_|KEPT)'").await;
        assert_eq!(session.text(), "exit 0 200\nKEPT=yes\n");
        for keeper in keepers(&daemon) {
            assert!(!std::fs::read_to_string(format!("/proc/{}/environ", keeper.pid)).unwrap().contains(TOKEN));
        }
        assert!(daemon.run(&["restart"]).await.status.success());
    }
}

#[tokio::test]
async fn a_connection_lets_go_of_the_sessions_that_end_under_it() {
    let daemon = Daemon::start().await;
    for transport in Transport::ALL {
        let mut client = daemon.acp(transport).await;
        for ending in ["session/close", "_acpd/session/end", "session/delete"] {
            let session = client.new_session().await;
            client.ok(ending, json!({"sessionId": session})).await;
            let is_unread = async || daemon.get("/acpd/status").await.json["stats"]["readers"] == 0;
            eventually(&format!("no reader after {ending} over {transport:?}"), is_unread).await;
        }
    }
}
