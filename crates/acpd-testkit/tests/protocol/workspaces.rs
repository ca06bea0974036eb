use crate::begin;
use acpd_testkit::{Daemon, Transport};
use serde_json::json;

async fn workspace(daemon: &Daemon, args: &[&str]) -> Option<String> {
    let output = daemon.run(&[&["workspace"], args].concat()).await;
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

#[tokio::test]
async fn a_workspace_added_at_run_time_lasts_until_it_is_removed() {
    let mut daemon = Daemon::builder().file("second/a", "").start().await;
    let second = daemon.root.join("second");
    let is_usable = async |daemon: &Daemon| {
        let mut client = daemon.with_workspace(&second).acp(Transport::WebSocket).await;
        let usable = client.call("session/new", client.setup(None)).await.is_ok();
        assert_eq!(workspace(daemon, &["ls"]).await.unwrap().contains(second.to_str().unwrap()), usable);
        usable
    };
    assert!(!is_usable(&daemon).await);
    assert_eq!(workspace(&daemon, &["add", "../second/a"]).await, None);
    for (command, usable) in [("add", true), ("rm", false)] {
        workspace(&daemon, &[command, "../second"]).await.unwrap();
        assert_eq!(is_usable(&daemon).await, usable);
        daemon.kill().await;
        daemon.start_again().await;
        assert_eq!(is_usable(&daemon).await, usable);
    }
}

#[tokio::test]
async fn a_workspace_that_has_vanished_does_not_stop_the_daemon_and_can_be_removed() {
    let mut daemon = Daemon::builder().file("second/a", "").start().await;
    workspace(&daemon, &["add", "$ROOT/second"]).await.unwrap();
    std::fs::remove_dir_all(daemon.root.join("second")).unwrap();
    daemon.restart().await;
    workspace(&daemon, &["rm", "$ROOT/second"]).await.unwrap();
}

#[tokio::test]
async fn additional_directories_obey_the_same_roots_as_cwd() {
    let daemon = Daemon::builder().agent(json!({"can": ["load", "resume", "fork"]})).start().await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    std::os::unix::fs::symlink(&daemon.home, daemon.workspace.join("link")).unwrap();
    for outside in [json!([daemon.home]), json!([daemon.workspace.join("link")]), json!(["relative"]), json!([7, "/"])]
    {
        for (method, session) in
            [("session/new", None), ("session/fork", Some(&*session)), ("session/load", Some("cold"))]
        {
            let mut params = client.setup(session);
            params["additionalDirectories"] = outside.clone();
            assert_eq!(client.err(method, params).await["code"], -32602, "{method} {outside}");
        }
    }
    assert!(!daemon.agent.raw_journal().contains("additionalDirectories"));
}
