//! The commands, at a hub.

use crate::{as_owner, fails, ok};
use acpd_testkit::{Daemon, eventually, hub};
use serde_json::json;

#[tokio::test]
async fn a_command_finds_its_sessions_host() {
    let hub = hub::start().await;
    let (_laptop, _) = hub::host(&hub, "laptop").await;
    assert_eq!(ok(&hub, &["prompt", "echo the only host"]).await, "the only host");
    let (_server, _) = hub::host(&hub, "server").await;
    fails(hub.run(&["prompt", "echo where"]).await, "--host: laptop, server");
    let twin = ok(&hub, &["prompt", "--host", "server", "-d", "echo twin"]).await;
    let id = ok(&hub, &["prompt", "--host", "server", "-d", "ask ;; echo allowed"]).await;
    hub::listed(&hub, |all| all.len() == 3 && all[0]["state"] == "waiting").await;

    let table = ok(&hub, &["ls"]).await;
    let lines = Vec::from_iter(table.lines());
    assert!(
        lines[0].contains("HOST") && ["waiting", "server", "asks: "].iter().all(|it| lines[1].contains(it)),
        "{table}"
    );
    ok(&hub, &["approve", &id]).await;
    assert!(ok(&hub, &["wait", &id]).await.contains("allowed"));
    assert_eq!(ok(&hub, &["prompt", "-s", &id, "echo again"]).await, "again");
    assert!(ok(&hub, &["export", &id]).await.contains("again"));
    ok(&hub, &["rename", &id, "Renamed"]).await;
    hub::listed(&hub, |all| all.iter().any(|it| it["title"] == "Renamed")).await;
    hub::open_link(&hub, &ok(&hub, &["share", &id]).await).await;
    ok(&hub, &["rm", &id]).await;

    fails(hub.run(&["export", &twin, "--host", "laptop"]).await, "no session");
    assert!(ok(&hub, &["export", &twin, "--host", "server"]).await.contains("twin"));
    assert!(!ok(&hub, &["ls", "--host", "laptop"]).await.contains("twin"));
}

#[tokio::test]
async fn the_owner_needs_no_token_and_gives_people_theirs() {
    let mut hub = Daemon::builder().hub().without("--token").start().await;
    let daemon = Daemon::start().await;
    let code = as_owner(&hub, &["hub", "invite", "laptop"]).await;
    as_owner(&daemon, &["hub", "join", &hub.url, &code, "--role", "approver"]).await;
    fails(daemon.run_as_owner(&["hub", "join", &hub.url, &code]).await, "hub leave");
    let hosts = as_owner(&hub, &["hub", "hosts"]).await;
    assert!(["laptop", "online", "approver"].iter().all(|word| hosts.contains(word)), "{hosts}");
    let token =
        as_owner(&hub, &["token", "create", "ann", "--role", "viewer", "--host", "laptop", "--host", "b"]).await;
    assert_eq!(hub.with_token(&token).get("/acpd/me").await.expect(200)["hosts"], json!(["laptop", "b"]));
    assert!(as_owner(&hub, &["token", "list"]).await.contains("all on laptop,b"));
    assert!(as_owner(&hub, &["audit"]).await.contains("invite"));
    assert!(as_owner(&hub, &["status"]).await.contains("1 of 1 online"));
    assert!(as_owner(&hub, &["doctor"]).await.contains("1 of 1 hosts"));
    assert!(as_owner(&daemon, &["status"]).await.contains(&format!("connected to {} as laptop", hub.url)));
    assert!(as_owner(&daemon, &["doctor"]).await.contains("hub: connected"));
    hub::open_link(&hub, &as_owner(&hub, &["web", "--no-qr"]).await).await.get("/acpd/tokens").await.expect(200);

    as_owner(&hub, &["stop"]).await;
    assert!(hub.exited().await.success());
    fails(hub.run_as_owner(&["token", "create", "bob", "--role", "admin"]).await, "is a hub's");
    eventually("the status to say so", async || as_owner(&daemon, &["status"]).await.contains("not connected")).await;
    assert!(!daemon.run_as_owner(&["doctor"]).await.status.success());
}

#[tokio::test]
async fn a_wrong_setting_is_named() {
    for (flags, words) in [
        (["--database", "mysql://127.0.0.1/a"], "postgres://"),
        (["--database", "postgres://%2Fnowhere/a"], "the database cannot be used"),
        (["--tls-cert", "a.pem"], "go together"),
    ] {
        let failure = Daemon::builder().hub().args(flags).failure().await;
        assert!(failure.stderr.contains(words), "{failure:?}");
    }
}

#[tokio::test]
async fn connect_goes_on_to_a_persons_only_host() {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    let hub = hub::start().await;
    let (daemon, _) = hub::host(&hub, "laptop").await;
    let mut command = hub.command(&["connect", &hub.url]);
    let mut editor = command.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let (mut input, mut lines) = (editor.stdin.take().unwrap(), BufReader::new(editor.stdout.take().unwrap()).lines());
    let setup = serde_json::json!({"cwd": daemon.workspace, "mcpServers": []});
    let mut answer = String::new();
    for (method, params) in [("initialize", serde_json::json!({"protocolVersion": 1})), ("session/new", setup)] {
        let request = serde_json::json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        input.write_all(format!("{request}\n").as_bytes()).await.unwrap();
        while !answer.contains(&format!(r#""id":"{method}""#)) {
            answer = acpd_testkit::within(method, lines.next_line()).await.unwrap().unwrap();
        }
    }
    assert!(answer.contains("sessionId"), "{answer}");
}
