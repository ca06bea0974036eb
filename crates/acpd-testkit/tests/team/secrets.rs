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
    for path in ["acpd.toml", "key.pem", "token.txt", "data/daemon.json", "home/.local/state/acpd/4171/token"] {
        assert!(daemon.root.join(path).exists());
        caller.get(&format!("/file?path={path}")).await.expect(403);
    }
}

/// Every word of the text that could be a token, tried as one.
async fn assert_opens_nothing(daemon: &Daemon, text: &str) {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_-".contains(letter));
    let words = std::collections::BTreeSet::from_iter(words.filter(|word| word.len() >= 16));
    assert!(!words.is_empty());
    let tries = words.iter().map(async |word| (*word, daemon.at(&daemon.url).with_token(word).get("/acpd/me").await));
    for (word, reply) in futures_util::future::join_all(tries).await {
        assert!([401, 429].contains(&reply.status), "{word} lets its reader in");
    }
}

#[tokio::test]
async fn nothing_in_the_data_directory_lets_its_reader_in() {
    for builder in [Daemon::builder(), Daemon::builder().without("--token")] {
        let daemon = builder.start().await;
        let run = async |args: &[&str]| stdout(daemon.run_as_owner(args).await);
        let token = run(&["token", "create", "ann", "--role", "admin"]).await;
        let link = run(&["web", "--no-qr"]).await;
        let code = json!({"code": link.trim().split_once("#code=").unwrap().1});
        let browser = daemon.without_token().post("/acpd/sign-in", code).await.expect(200)["token"].take();
        run(&["restart"]).await;
        let unused = run(&["web", "--no-qr"]).await;

        let read = run(&["prompt", "run find $ROOT/data -type f -exec cat {} + | tr -c '!-~' ' ' | tr -s ' '"]).await;
        assert_has(&read, &["SQLite format"]);
        for secret in [TOKEN, token.trim(), browser.as_str().unwrap(), unused.trim().split_once("#code=").unwrap().1] {
            assert!(!read.contains(secret));
        }
        assert_opens_nothing(&daemon, &read).await;
    }
}

#[tokio::test]
async fn a_given_token_cannot_be_read_from_proc_even_after_a_restart() {
    let ordinary = || Daemon::builder().ordinary_user().without("--token");
    for builder in [
        ordinary().args(["--token", TOKEN]).env("SECRET", TOKEN),
        ordinary().args([format!("--token={TOKEN}")]).env("QWEN_SERVER_TOKEN", "overridden-token"),
        ordinary().env("ACPD_TOKEN", TOKEN),
        ordinary().env("QWEN_SERVER_TOKEN", TOKEN),
    ] {
        let daemon = builder.start().await;
        for _ in 0..3 {
            let mut client = daemon.at(&daemon.url).acp(Transport::WebSocket).await;
            let session = client.new_session().await;
            let pids = Vec::from_iter(daemon.processes().iter().map(|process| process.pid.to_string())).join(" ");
            let shown = format!("for p in {pids}; do cat /proc/$p/cmdline /proc/$p/environ; done 2>&1 | tr '\\0' ' '");
            let memory = format!("(: </proc/{}/mem) 2>&1", daemon.pid());
            let seen = client.turn(&session, &format!("run {shown}; {memory}")).await;
            assert_has(&seen, &[" serve ", " keeper ", "environ: Permission denied", "mem: Permission denied"]);
            // Root can still read the environment, and finds nothing there either.
            let environment = std::fs::read(format!("/proc/{}/environ", daemon.pid())).unwrap_or_default();
            let seen = seen + &String::from_utf8_lossy(&environment);
            let as_numbers = Vec::from_iter(TOKEN.bytes().map(|byte| byte.to_string())).join(",");
            for secret in [TOKEN, "overridden-token", &as_numbers] {
                assert!(!seen.contains(secret), "{seen}");
            }
            daemon.at(&daemon.url).with_token(&"*".repeat(TOKEN.len())).get("/acpd/me").await.expect(401);
            stdout(daemon.run_as_owner(&["restart"]).await);
        }
    }
    assert_has(Daemon::builder().args(["--token", "********"]).failure().await.stderr, &["asterisks"]);
}

#[tokio::test]
async fn a_command_does_not_show_the_token_that_it_was_given() {
    let daemon = Daemon::start().await;
    let waiting = daemon.command(&["prompt", "--token", TOKEN, "hang"]).spawn().unwrap();
    daemon.agent_receives("session/prompt", 1).await;
    let shown = acpd_testkit::process::Process::find(waiting.id().unwrap()).unwrap().command();
    assert!(shown.ends_with("*** hang") && !shown.contains(TOKEN), "{shown}");
}
