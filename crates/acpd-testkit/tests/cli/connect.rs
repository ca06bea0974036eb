//! `acpd connect` on a working link: its errors, paths, transports and certificates.

use crate::editor::Editor;
use crate::run;
use acpd_testkit::{Daemon, Flow, Proxy};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

async fn refusal(daemon: &Daemon, args: &[&str]) -> (String, Option<i32>) {
    let mut editor = Editor::spawn(daemon.command(&[&["connect"], args].concat()), &daemon.workspace);
    let error = editor.initialize().await.unwrap_err();
    (error["message"].as_str().unwrap().into(), editor.close().await)
}

#[tokio::test]
async fn a_bad_start_is_an_error_in_the_editor() {
    let daemon = Daemon::start().await;
    let down = Proxy::start(&daemon).await;
    down.set_offline(true);
    let mute = Proxy::start(&daemon).await;
    mute.set(Flow::Swallow, Flow::Swallow);
    for (args, words, code) in [
        (&["--token", "wrong"][..], "token", 1),
        (&["--token", "wrong", "--transport", "http"], "token", 1),
        (&["--agent", "nobody"], "nobody", 1),
        (&[&down.url], "cannot reach the daemon", 3),
        (&[&mute.url, "--transport", "http", "--ping-interval-ms", "1"], "does not answer", 3),
        (&[&daemon.url.replace("http:", "https:")], "use http://", 3),
        (&["--token-file", "missing"], "missing", 1),
    ] {
        let (message, exit) = refusal(&daemon, args).await;
        assert!(message.contains(words), "{args:?}: {message}");
        assert_eq!(exit, Some(code), "{args:?}");
    }
}

#[tokio::test]
async fn a_revoked_token_ends_the_waiting_prompt_with_an_error() {
    let daemon = Daemon::start().await;
    let made = daemon.post("/acpd/tokens", json!({"name": "ann", "role": "admin"})).await.json;
    let mut editor = Editor::start(&daemon, &["--token", made["token"].as_str().unwrap()]).await;
    let session = editor.new_session().await;
    let prompt = editor.prompt(&session, "echo begun ;; hang").await;
    editor.until_text(&session, "begun").await;
    daemon.delete("/acpd/tokens/ann").await;
    assert!(editor.response(&prompt).await.unwrap_err()["message"].as_str().unwrap().contains("token"));
    assert_eq!(editor.close().await, Some(1));
}

#[tokio::test]
async fn bad_lines_get_errors_and_untidy_ones_work() {
    let daemon = Daemon::builder().args(["--max-body-bytes", "10000"]).start().await;
    let mut editor = Editor::spawn(daemon.command(&["connect", &format!("{}/acp", daemon.url)]), &daemon.workspace);
    let initialize = json!({"jsonrpc": "2.0", "id": "i", "method": "initialize", "params": {"protocolVersion": 1}});
    editor.write(&format!("\u{feff}{initialize}\r\n\r\nnot json\n")).await;
    editor.response(&json!("i")).await.unwrap();
    assert_eq!(editor.response(&Value::Null).await.unwrap_err()["code"], -32700);

    let session = editor.new_session().await;
    let huge = editor.prompt(&session, &"x".repeat(10_000)).await;
    assert!(editor.response(&huge).await.unwrap_err()["message"].as_str().unwrap().contains("--max-body-bytes"));
    assert_eq!(editor.turn(&session, "echo fine").await, "fine");
}

#[tokio::test]
async fn closing_the_editor_leaves_its_last_prompt_running() {
    let daemon = Daemon::start().await;
    for transport in ["websocket", "http"] {
        let mut editor = Editor::start(&daemon, &["--transport", transport]).await;
        let session = editor.new_session().await;
        editor.prompt(&session, &format!("gate {transport} ;; echo done")).await;
        assert_eq!(editor.close().await, Some(0));
        daemon.agent.open_gate(transport);
        assert_eq!(run(&daemon, &["wait", &session]).await.ok(), "done\n");
    }
}

#[tokio::test]
async fn paths_are_translated_both_ways_but_not_in_prose() {
    let daemon = Daemon::builder().args(["--fs", "client"]).start().await;
    let remote = daemon.workspace.to_str().unwrap();
    let mut editor = Editor::start(&daemon, &["--map", "/laptop/app=$WORKSPACE"]).await;
    editor.cwd = "/laptop/other".into();
    let error = editor.call("session/new", editor.setup(None)).await.unwrap_err().to_string();
    assert!(error.contains("/laptop/other") && error.contains(remote), "{error}");

    editor.cwd = "/laptop/app".into();
    let session = editor.new_session().await;
    assert_eq!(daemon.agent.received("session/new")[0]["params"]["cwd"], remote);
    let call = |root: &str| {
        let (path, diff) =
            (format!("{root}/a.rs"), json!({"type": "diff", "path": format!("{root}/a.rs"), "newText": remote}));
        json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": remote, "locations": [{"path": path}], "content": [diff]})
    };
    let script = format!("echo /laptop/app {remote} ;; update {} ;; read {remote}/a.rs", call(remote));
    let link = json!({"type": "resource_link", "name": "a", "uri": "file:///laptop/app/a.rs"});
    editor
        .request("session/prompt", json!({"sessionId": session, "prompt": [link, {"type": "text", "text": script}]}))
        .await;

    assert_eq!(editor.incoming("fs/read_text_file").await["params"]["path"], "/laptop/app/a.rs");
    assert_eq!(
        editor.wait("a tool call", |frame| frame["params"]["update"]["toolCallId"] == "t").await["params"]["update"],
        call("/laptop/app")
    );
    assert_eq!(editor.text(&session), format!("/laptop/app {remote}"));
    assert_eq!(
        daemon.agent.received("session/prompt")[0]["params"]["prompt"][0]["uri"],
        format!("file://{remote}/a.rs")
    );
    let listed = editor.call("session/list", json!({"cwd": "/laptop/app"})).await.unwrap();
    assert_eq!(listed["sessions"][0]["cwd"], "/laptop/app");
}

#[tokio::test]
async fn it_falls_back_to_http_where_upgrades_are_blocked() {
    let daemon = Daemon::start().await;
    let (listener, address) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), daemon.address());
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut upstream = TcpStream::connect(&address).await.unwrap();
            tokio::spawn(async move {
                let mut head = Vec::with_capacity(4096);
                client.read_buf(&mut head).await?;
                if String::from_utf8_lossy(&head).contains("websocket") {
                    return client.write_all(b"HTTP/1.1 403 Forbidden\r\nconnection: close\r\n\r\n").await;
                }
                upstream.write_all(&head).await?;
                tokio::io::copy_bidirectional(&mut client, &mut upstream).await.map(drop)
            });
        }
    });
    assert!(refusal(&daemon, &[&url, "--transport", "websocket"]).await.0.contains("403"));
    let mut editor = Editor::start(&daemon, &[&url]).await;
    let session = editor.new_session().await;
    assert_eq!(editor.turn(&session, "echo through").await, "through");
}

#[tokio::test]
async fn a_certificate_is_trusted_through_the_system_or_the_flag() {
    // Marked as an authority, as `openssl req -x509` makes them.
    let self_signed = |name: &str| {
        let (mut params, key) =
            (rcgen::CertificateParams::new([name.into()]).unwrap(), rcgen::KeyPair::generate().unwrap());
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
    };
    let plain = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let cases = [
        ((plain.cert.pem(), plain.signing_key.serialize_pem()), true, true),
        (self_signed("127.0.0.1"), true, false),
        (self_signed("elsewhere.example"), false, false),
    ];
    for ((certificate, key), by_flag, by_system) in cases {
        let files = Daemon::builder().file("cert.pem", &certificate).file("key.pem", &key);
        let files = files.file("other.pem", &self_signed("127.0.0.1").0);
        let daemon = files.args(["--tls-cert", "$ROOT/cert.pem", "--tls-key", "$ROOT/key.pem"]).start().await;
        for (flags, system, trusted) in [
            (&["--ca-cert", "$ROOT/cert.pem"][..], "other.pem", by_flag),
            (&["--ca-cert", "$ROOT/other.pem"], "other.pem", false),
            (&[], "cert.pem", by_system),
            (&[], "other.pem", false),
        ] {
            let mut command = daemon.command(&[&["connect"], flags].concat());
            command.env("SSL_CERT_FILE", daemon.root.join(system));
            let outcome = Editor::spawn(command, &daemon.workspace).initialize().await;
            assert_eq!(outcome.is_ok(), trusted, "{flags:?} {system}: {outcome:?}");
            assert!(outcome.err().is_none_or(|error| error.to_string().contains("certificate")));
        }
    }
}

#[tokio::test]
async fn a_chat_is_listed_only_once_it_is_used() {
    let mut daemon = Daemon::start().await;
    let mut editor = Editor::start(&daemon, &[]).await;
    let (used, unused) = (editor.new_session().await, editor.new_session().await);
    editor.turn(&used, "echo a").await;
    let listed = editor.call("session/list", json!({})).await.unwrap()["sessions"].take();
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["sessionId"]), (1, &json!(used)));
    editor.close().await;
    daemon.stop().await;
    daemon.start_again().await;
    assert!(!run(&daemon, &["ls", "--json"]).await.ok().contains(&unused));
    run(&daemon, &["prompt", "--session", &unused, "echo b"]).await.ok();
    assert!(run(&daemon, &["ls", "--json"]).await.ok().contains(&unused));
}
