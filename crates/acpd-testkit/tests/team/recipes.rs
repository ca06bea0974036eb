//! The recipes of `docs/security.md`, run as they are printed. They need `nginx`, `ssh` and Python with
//! `asyncssh`, so they run only with `cargo test --workspace --test recipes`.

#![allow(clippy::unwrap_used)]

mod certificate;

use acpd_testkit::{Daemon, Endpoint, Transport, eventually};
use certificate::{Certificate, cancel_among_500_streams};
use serde_json::json;
use std::fs;
use tokio::process::{Child, Command};

const MANUAL: &str = include_str!("../../../../docs/security.md");

fn recipe(starts_with: &str) -> &'static str {
    let mut blocks = MANUAL.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1);
    blocks.find(|block| block.starts_with(starts_with)).unwrap()
}

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

async fn listening(command: &mut Command, port: u16) -> Child {
    let mut child = command.kill_on_drop(true).spawn().expect("the program is on PATH");
    eventually("a listening socket", async || {
        assert_eq!(child.try_wait().unwrap(), None);
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    })
    .await;
    child
}

/// The turn ends only after its first chunk has arrived, so a proxy that holds a stream back fails here.
async fn assert_live(daemon: &Daemon, caller: &Endpoint, transport: Transport) {
    let mut client = caller.acp(transport).await;
    let session = client.new_session().await;
    let mut events = caller.events(&format!("/session/{session}/events"), None).await;
    let prompt = client.prompt(&session, &format!("echo first ;; gate {session}")).await;
    client.until_text(&session, "first").await;
    events.until(|event| event.json["data"]["update"]["content"]["text"] == "first").await;
    daemon.agent.open_gate(&session);
    assert_eq!(client.stop_reason(&prompt).await, "end_turn");
}

#[tokio::test]
async fn nginx_carries_live_streams_under_a_sub_path() {
    let (certificate, plain, secure) = (Certificate::new(), free_port(), free_port());
    let flags = recipe("acpd serve --base-path").split_whitespace().skip(2);
    let builder = certificate.save(Daemon::builder()).args(flags);
    let daemon = builder.args(["--max-sessions", "0", "--permission-policy", "local-only"]).start().await;
    let site = recipe("map $http_upgrade")
        .replace("listen 443 ssl http2;", &format!("listen 127.0.0.1:{secure} ssl http2; listen 127.0.0.1:{plain};"))
        .replace("/etc/ssl/agents/", "")
        .replace("127.0.0.1:4170", &daemon.address());
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path tmp;"));
    let whole = format!(
        "daemon off; master_process off; pid nginx.pid; events {{ worker_connections 2048; }}\n\
         worker_rlimit_nofile 4096; http {{ access_log access.log; {} {site} }}",
        temporary.concat()
    );
    fs::write(daemon.root.join("nginx.conf"), whole).unwrap();
    let mut nginx = Command::new("nginx");
    let _nginx = listening(nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(&daemon.root), secure).await;

    let caller = daemon.at(&format!("http://127.0.0.1:{plain}/agent"));
    let page = caller.with_header("host", "agents.example.com").with_header("origin", "https://agents.example.com");
    for transport in [Transport::WebSocket, Transport::Http1] {
        assert_live(&daemon, &page, transport).await;
    }
    caller.without_token().get("/health").await.expect(200);
    caller.without_token().get("/acpd/me").await.expect(401);

    let mut client = caller.acp(Transport::Http1).await;
    let session = client.new_session().await;
    client.turn(&session, &format!("echo {}", "x".repeat(2 << 20))).await;
    client.prompt(&session, "ask").await;
    let request = client.permission().await["params"]["_meta"]["qwen"]["requestId"].as_str().unwrap().to_owned();
    let allow = json!({"outcome": {"outcome": "selected", "optionId": "allow"}});
    assert_eq!(caller.post(&format!("/permission/{request}"), allow).await.expect(403)["reason"], "remote_not_allowed");

    let counter = acpd_testkit::Proxy::start(&daemon.at(&format!("http://127.0.0.1:{secure}"))).await;
    let over_tls = daemon.at(&format!("https://{}/agent", counter.endpoint.address()));
    cancel_among_500_streams(&certificate.trusted_by(&over_tls)).await;
    assert_eq!(counter.connections(), 1);
    assert!(!fs::read_to_string(daemon.root.join("access.log")).unwrap().contains(acpd_testkit::TOKEN));
}

#[tokio::test]
async fn an_ssh_tunnel_needs_no_setting() {
    let (daemon, ssh_port) = (Daemon::start().await, free_port());
    let mut keygen = Command::new("ssh-keygen");
    keygen.args(["-q", "-t", "ed25519", "-N", "", "-f", "key"]).current_dir(&daemon.root);
    assert!(keygen.status().await.unwrap().success());
    let mut server = Command::new("python3");
    server.args(["-c", include_str!("ssh_server.py"), &ssh_port.to_string(), &daemon.port().to_string(), "key.pub"]);
    let _server = listening(server.current_dir(&daemon.root), ssh_port).await;

    let port = free_port();
    let command = recipe("ssh -N").replace("4171:127.0.0.1:4170", &format!("{port}:{}", daemon.address()));
    let mut ssh = Command::new("ssh");
    ssh.current_dir(&daemon.root).args(["-q", "-F", "/dev/null", "-i", "key", "-p", &ssh_port.to_string()]);
    for option in ["HostName=127.0.0.1", "IdentityAgent=none", "UserKnownHostsFile=hosts", "StrictHostKeyChecking=no"] {
        ssh.args(["-o", option]);
    }
    ssh.args(command.split_whitespace().skip(1));
    let _ssh = listening(&mut ssh, port).await;

    let url = format!("http://127.0.0.1:{port}");
    for transport in Transport::ALL {
        assert_live(&daemon, &daemon.at(&url).with_header("origin", &url), transport).await;
    }
}
