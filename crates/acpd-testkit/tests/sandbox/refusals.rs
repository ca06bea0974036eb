//! A session that cannot be confined is refused, and one that is confined stays so.

use crate::{attempt, begin, in_repository, ok, run, setup, sh, summary};
use acpd_testkit::{Daemon, Transport};
use serde_json::json;

#[tokio::test]
async fn where_bubblewrap_does_not_work_the_refusal_and_the_doctor_say_what_to_do() {
    let broken =
        "mkdir bin; printf '#!/bin/sh\\necho bwrap: No permissions >&2; exit 1' >bin/bwrap; chmod +x bin/bwrap";
    for (script, cause) in [("true", "Install the package bubblewrap"), (broken, "bwrap: No permissions. ")] {
        let daemon = in_repository(Daemon::builder().env("PATH", "$ROOT/bin"), script).await;
        let (code, printed) = run(&daemon, &["prompt", "--unattended", "echo hello"]).await;
        assert!(code != 0 && printed.contains(cause), "{printed}");
        assert!(daemon.agent.received("initialize").is_empty());
        assert_eq!(sh(&daemon.workspace, "git branch"), "* main\n");
        assert!(ok(&daemon, &["doctor"]).await.contains(cause));
    }
}

#[tokio::test]
async fn a_home_directory_and_linked_settings_are_refused() {
    let builder = Daemon::builder().args(["--workspace", "$ROOT"]);
    let daemon = in_repository(builder, "touch workspace/shared.json; ln -s shared.json workspace/.mcp.json").await;
    for (cwd, cause) in [(&daemon.home, "Start the session in a project"), (&daemon.workspace, "symbolic link")] {
        let (code, printed) = run(&daemon, &["prompt", "--sandbox", "--cwd", cwd.to_str().unwrap(), "echo hi"]).await;
        assert!(code != 0 && printed.contains(cause), "{printed}");
    }
}

#[tokio::test]
async fn only_sessions_without_a_sandbox_share_a_process_and_none_passes_for_confined() {
    let daemon = in_repository(Daemon::builder(), "echo secret >home/secret").await;
    let (mut client, free) = begin(&daemon, json!({})).await;
    let (_other, confined) = begin(&daemon, json!({"sandbox": true})).await;
    assert_eq!(daemon.agent.received("initialize").len(), 2);
    assert!(ok(&daemon, &["ls"]).await.contains("(sandbox)"));
    assert!(run(&daemon, &["prompt", "--sandbox", "-s", &free, "echo hi"]).await.1.contains("without a sandbox"));
    let mut resume = setup(&daemon, json!({"sandbox": true}));
    resume["sessionId"] = free.clone().into();
    assert_eq!(client.err("session/resume", resume).await["data"]["errorKind"], "sandbox_unavailable");

    for args in [&["fork", &confined][..], &["fork", "--sandbox", &free]] {
        let fork = ok(&daemon, args).await.trim().to_owned();
        client.resume(&fork).await;
        assert_eq!(summary(&mut client, &fork).await["sandbox"], true);
        assert!(!attempt(&mut client, &fork, "cat ~/secret").await.0);
    }
}

#[tokio::test]
async fn an_imposed_sandbox_takes_in_earlier_sessions_and_only_an_admin_widens_it() {
    let mut daemon = in_repository(Daemon::builder().args(["--adopt-window-ms", "60000"]), "touch home/secret").await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    assert!(attempt(&mut client, &session, "cat ~/secret").await.0);
    daemon.kill().await;
    daemon.args.push("--sandbox".into());
    daemon.start_again().await;
    let mut client = daemon.acp(Transport::WebSocket).await;
    client.resume(&session).await;
    assert!(!attempt(&mut client, &session, "cat ~/secret").await.0);

    let token = String::from_utf8(daemon.run(&["token", "create", "op", "--role", "operator"]).await.stdout).unwrap();
    let (code, printed) = run(&daemon, &["allow-network", &session, "a.invalid", "--token", token.trim()]).await;
    assert!(code != 0 && printed.contains("admin"), "{printed}");
    ok(&daemon, &["allow-network", &session, "a.invalid"]).await;
}
