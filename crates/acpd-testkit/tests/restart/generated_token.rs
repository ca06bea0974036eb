//! The token that version 0.1.0 generated into a file.

use acpd_testkit::{Daemon, DaemonBuilder, Endpoint, TOKEN};
use serde_json::{Value, json};
use std::fs;

/// Its directory is as that version leaves it: the token's file, and a browser that is stored under its digest.
async fn upgraded(builder: DaemonBuilder) -> (Daemon, Endpoint) {
    let mut daemon = builder.without("--token").args(["--token", TOKEN]).start().await;
    let code = daemon.post("/acpd/sign-in-codes", json!({})).await.expect(200)["code"].take();
    let browser = daemon.post("/acpd/sign-in", json!({"code": code})).await.expect(200);
    daemon.stop().await;
    daemon.args.clear();
    fs::write(daemon.data.join("token"), format!("{TOKEN}\n")).unwrap();
    fs::write(daemon.data.join("local-token"), "stand-in\n").unwrap();
    let browser = daemon.with_token(browser["token"].as_str().unwrap());
    (daemon, browser)
}

async fn statuses(daemon: &Daemon, browser: &Endpoint) -> [u16; 2] {
    [daemon.get("/acpd/me").await.status, browser.at(&daemon.url).get("/acpd/me").await.status]
}

#[tokio::test]
async fn it_works_with_its_browsers_and_no_file_until_it_is_revoked() {
    let (mut daemon, browser) = upgraded(Daemon::builder()).await;
    daemon.start_again().await;
    assert!(!daemon.data.join("token").exists() && !daemon.data.join("local-token").exists());
    daemon.with_token("stand-in").get("/acpd/me").await.expect(401);
    daemon.restart().await;
    assert_eq!(statuses(&daemon, &browser).await, [200, 200]);
    let listed: Value =
        serde_json::from_slice(&daemon.run_as_owner(&["token", "list", "--json"]).await.stdout).unwrap();
    assert_eq!((&listed[0]["id"], &listed[0]["person"]["name"]), (&json!("generated"), &Value::Null));

    assert!(daemon.run_as_owner(&["token", "revoke", "generated"]).await.status.success());
    assert_eq!(statuses(&daemon, &browser).await, [401, 401]);
    daemon.restart().await;
    assert_eq!(statuses(&daemon, &browser).await, [401, 401]);
}

#[tokio::test]
async fn it_can_be_revoked_before_the_first_start() {
    let (mut daemon, browser) = upgraded(Daemon::builder()).await;
    assert!(daemon.run_as_owner(&["token", "revoke", "generated"]).await.status.success());
    daemon.start_again().await;
    assert_eq!(statuses(&daemon, &browser).await, [401, 401]);
}

#[tokio::test]
async fn a_given_token_still_replaces_it_and_a_file_that_the_settings_name_stays() {
    let (mut daemon, browser) = upgraded(Daemon::builder()).await;
    daemon.args = vec!["--token-file".into(), daemon.fill_in("$ROOT/data/token")];
    daemon.start_again().await;
    daemon.restart().await;
    assert_eq!(statuses(&daemon, &browser).await, [200, 200]);
    daemon.args = vec!["--token".into(), "another".into()];
    daemon.restart().await;
    assert_eq!(statuses(&daemon, &browser).await, [401, 401]);

    assert!(daemon.run_as_owner(&["token", "revoke", "generated"]).await.status.success());
    daemon.stop().await;
    daemon.args.clear();
    daemon.start_again().await;
    assert_eq!(statuses(&daemon, &browser).await, [401, 401]);
}

#[tokio::test]
async fn a_command_reaches_a_daemon_that_has_no_socket_with_the_token_in_its_file() {
    let daemon = Daemon::start().await;
    let address = json!({"url": daemon.url, "pid": daemon.pid(), "workspaces": [], "hasGivenToken": true});
    fs::write(daemon.data.join("daemon.json"), address.to_string()).unwrap();
    fs::remove_file(daemon.data.join("acpd.sock")).unwrap();
    fs::write(daemon.data.join("local-token"), TOKEN).unwrap();
    let restarted = daemon.run_as_owner(&["restart"]).await;
    assert!(restarted.status.success(), "{restarted:?}");
    assert!(!daemon.data.join("local-token").exists());
    assert!(daemon.run_as_owner(&["status"]).await.status.success());
}
