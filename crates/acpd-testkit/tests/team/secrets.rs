//! Where tokens and other secrets must not turn up.

use crate::support::*;
use acpd_testkit::{Daemon, Proxy, TOKEN, Transport};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

#[tokio::test]
async fn a_browsers_websocket_signs_in_by_subprotocol() {
    let daemon = Daemon::start().await;
    let proxy = Proxy::start(&daemon).await;
    let offering = |token: &str| {
        let offers = format!("qwen-ws, qwen-bearer.{}", URL_SAFE_NO_PAD.encode(token));
        proxy.endpoint.without_token().with_header("sec-websocket-protocol", &offers)
    };
    let mut browser = offering(TOKEN).acp(Transport::WebSocket).await;
    assert_eq!(browser.handshake["sec-websocket-protocol"], "qwen-ws");
    browser.new_session().await;
    assert!(proxy.sent().starts_with("GET /acp HTTP/1.1"));
    acpd_testkit::Acp::open(&offering("wrong"), Transport::WebSocket).await.err().unwrap().expect(401);
}

#[tokio::test]
async fn no_token_reaches_an_agent_a_log_or_the_disk() {
    let flags = ["--log-level", "trace", "--terminal", "host"];
    let builder = Daemon::builder().without("--token").env("ACPD_TOKEN", TOKEN).env("QWEN_SERVER_TOKEN", TOKEN);
    let mut daemon = builder.args(flags).start().await;
    let ann = person(&daemon, "ann", "operator").await;
    let mistyped = format!("{TOKEN}x");
    daemon.with_token(&mistyped).get("/acpd/me").await.expect(401);
    let mut seen = String::new();
    for (caller, transport) in [(&daemon.endpoint, Transport::Http2), (&ann, Transport::WebSocket)] {
        let mut client = caller.acp(transport).await;
        let session = client.new_session().await;
        let script = r#"run env ;; run cat /proc/$PPID/environ ;; request terminal/create {"command":"env"} ;;
                        request terminal/wait_for_exit {"terminalId":"$terminalId"} ;;
                        request terminal/output {"terminalId":"$terminalId"}"#;
        seen += &client.turn(&session, &Vec::from_iter(script.split_whitespace()).join(" ")).await;
    }
    assert_eq!(seen.matches("HOME=").count(), 6);
    daemon.stop().await;

    let stored = files_under(&daemon.data).into_iter().map(|path| std::fs::read(path).unwrap());
    let stored = String::from_iter(stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    for (place, text) in [("agent", seen), ("log", daemon.stderr() + &daemon.stdout()), ("disk", stored)] {
        assert!(!text.contains(TOKEN) && !text.contains(ann.token.as_ref().unwrap()), "a token is in the {place}");
    }
    assert!(!daemon.stderr().contains("/proc/$PPID"), "a prompt is in the log");
}

#[tokio::test]
async fn the_secrets_of_mcp_servers_are_never_served() {
    let daemon = Daemon::builder().args(["--log-level", "trace"]).start().await;
    let mut owner = daemon.acp(Transport::WebSocket).await;
    let mut setup = owner.setup(None);
    setup["mcpServers"] =
        json!([{"name": "db", "command": "db", "args": [], "env": [{"name": "KEY", "value": "hush-1"}]}]);
    let session = owner.ok("session/new", setup).await["sessionId"].as_str().unwrap().to_owned();
    owner.turn(&session, "echo done").await;
    assert_has(daemon.agent_receives("session/new", 1).await, &["hush-1"]);

    let mut watcher = daemon.acp(Transport::WebSocket).await;
    watcher.load(&session).await;
    watcher.ok("session/list", json!({})).await;
    let events = daemon.events(&format!("/session/{session}/events"), Some(0)).await.until_type("turn_complete").await;
    let mut served = format!("{:?}{events:?}{}", watcher.frames, daemon.stderr());
    let exports = ["html", "md", "json", "jsonl"].map(|format| format!("export?format={format}"));
    for page in exports.iter().map(String::as_str).chain(["status", "context", "transcript"]) {
        let reply = daemon.get(&format!("/session/{session}/{page}")).await;
        assert_eq!(reply.status, 200, "{page}");
        served += &reply.text;
    }
    served += &daemon.post(&format!("/session/{session}/load"), json!({})).await.text;
    served += &daemon.get("/acpd/audit").await.text;
    assert!(!served.contains("hush-1"));
}

#[tokio::test]
async fn the_daemons_own_files_are_not_served_from_a_workspace() {
    let certificate = crate::certificate::Certificate::new();
    let builder = certificate.save(Daemon::builder()).file("plain.txt", "fine").file("token.txt", TOKEN);
    let settings = "token-file = 'token.txt'\ntls-cert = 'cert.pem'\ntls-key = 'key.pem'";
    let builder = builder.file("home/.local/state/acpd/4171/token", "another daemon's");
    let daemon = builder.without("--token").config(settings).args(["--workspace", "$ROOT"]).start().await;
    let caller = certificate.trusted_by(&daemon);
    caller.get("/file?path=plain.txt").await.expect(200);
    for path in ["acpd.toml", "key.pem", "token.txt", "data/local-token", "home/.local/state/acpd/4171/token"] {
        assert!(daemon.root.join(path).exists());
        caller.get(&format!("/file?path={path}")).await.expect(403);
    }
}

#[tokio::test]
async fn the_stand_in_for_a_given_token_works_only_from_this_machine() {
    let daemon = Daemon::builder().args(["--allow-host", "box.lan"]).start().await;
    let local = daemon.with_token(std::fs::read_to_string(daemon.data.join("local-token")).unwrap().trim());
    local.get("/acpd/me").await.expect(200);
    for (name, value) in [("x-forwarded-for", "127.0.0.1"), ("forwarded", "for=192.0.2.1"), ("host", "box.lan")] {
        local.with_header(name, value).get("/acpd/me").await.expect(401);
    }
    assert_has(complaint(daemon.run(&["token", "show", "--data-dir", "$ROOT/data"]).await), &["keeps no copy"]);
}
