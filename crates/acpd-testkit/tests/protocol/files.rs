use crate::{agent_calls, begin, offered_to_agent, session_with};
use acpd_testkit::Daemon;
use serde_json::json;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

const READ: &str = "fs/read_text_file";
const WRITE: &str = "fs/write_text_file";

#[tokio::test]
async fn by_default_nothing_is_offered_and_an_agent_that_calls_anyway_is_answered() {
    let daemon = Daemon::start().await;
    let (mut client, session) =
        begin(&daemon, json!({"fs": {"readTextFile": true, "writeTextFile": true}, "terminal": true})).await;
    let offered = offered_to_agent(&daemon);
    assert!(
        offered["fs"]["readTextFile"] != true && offered["fs"]["writeTextFile"] != true && offered["terminal"] != true
    );
    let params = json!({"path": daemon.workspace.join("a"), "content": "x", "command": "touch a"});
    for method in [READ, WRITE, "terminal/create"] {
        assert_eq!(agent_calls(&mut client, &session, method, params.clone()).await.unwrap_err()["code"], -32601);
        assert_eq!(client.count(method), 0);
    }
    assert!(!daemon.workspace.join("a").exists());
}

#[tokio::test]
async fn an_edit_on_the_host_keeps_the_mode_the_bom_and_the_line_ends() {
    let (daemon, mut client, session) = session_with(&["--fs", "host"]).await;
    assert_eq!(offered_to_agent(&daemon)["fs"], json!({"readTextFile": true, "writeTextFile": true}));
    let path = daemon.workspace.join("run.bat");
    fs::write(&path, "\u{feff}one\r\ntwo\r\nthree").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o750)).unwrap();
    for (window, content) in
        [(json!({"path": path}), "one\r\ntwo\r\nthree"), (json!({"path": path, "line": 2, "limit": 1}), "two\r\n")]
    {
        assert_eq!(agent_calls(&mut client, &session, READ, window).await.unwrap()["content"], content);
    }
    agent_calls(&mut client, &session, WRITE, json!({"path": path, "content": "one\r\n2\nthree"})).await.unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "\u{feff}one\r\n2\r\nthree");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o750);
    let missing = agent_calls(&mut client, &session, READ, json!({"path": daemon.workspace.join("absent")})).await;
    assert_eq!(missing.unwrap_err()["code"], -32002);
}

#[tokio::test]
async fn the_agent_and_both_dialects_are_refused_the_same_paths() {
    let daemon = Daemon::builder()
        .file("workspace/acpd.toml", "")
        .file("workspace/binary", "a\0b")
        .file("outside", "secret")
        .args(["--fs", "host", "--data-dir", "$WORKSPACE/.state", "--config", "$WORKSPACE/acpd.toml"])
        .start()
        .await;
    let (mut client, session) = begin(&daemon, json!({})).await;
    for (link, target) in [("out", "../outside"), ("dangling", "../absent"), ("state", ".state")] {
        symlink(target, daemon.workspace.join(link)).unwrap();
    }
    assert!(std::process::Command::new("mkfifo").arg(daemon.workspace.join("fifo")).status().unwrap().success());
    for (path, kind, status) in [
        ("../outside", "path_outside_workspace", 400),
        ("/dev/zero", "path_outside_workspace", 400),
        ("out", "symlink_escape", 400),
        ("dangling", "symlink_escape", 400),
        ("fifo", "parse_error", 400),
        ("acpd.toml", "permission_denied", 403),
        (".state/catalog.db", "permission_denied", 403),
        ("state/new", "permission_denied", 403),
        ("binary", "binary_file", 422),
    ] {
        let params = json!({"path": daemon.workspace.join(path), "content": "changed"});
        for method in if kind == "binary_file" { &[READ][..] } else { &[READ, WRITE] } {
            let error = agent_calls(&mut client, &session, method, params.clone()).await.unwrap_err();
            assert_eq!(error["data"]["errorKind"], kind, "{method} {path}");
        }
        assert_eq!(client.err("_qwen/file/read", json!({"path": path})).await["data"]["errorKind"], kind, "{path}");
        assert_eq!(daemon.get(&format!("/file?path={path}")).await.expect(status)["errorKind"], kind, "{path}");
    }
    assert_eq!(fs::read_to_string(daemon.root.join("outside")).unwrap(), "secret");
    assert!(!daemon.root.join("absent").exists());
    let found = daemon.get("/glob?pattern=**&includeIgnored=true").await.expect(200);
    assert_eq!(found["matches"], json!(["binary", "fifo"]));
}

#[tokio::test]
async fn a_session_reaches_its_own_directories_and_no_others() {
    let capability = json!({"agentCapabilities": {"sessionCapabilities": {"additionalDirectories": {}}}});
    let mut builder = Daemon::builder().args(["--fs", "host"]).agent(json!({"initialize": capability}));
    for dir in ["own", "added", "other"] {
        builder = builder.file(&format!("workspace/{dir}/a"), dir);
    }
    let daemon = builder.start().await;
    let (mut client, _) = begin(&daemon, json!({})).await;
    let at = |path| daemon.workspace.join(path);
    let setup = json!({"cwd": at("own"), "additionalDirectories": [at("added")], "mcpServers": []});
    let session = client.ok("session/new", setup).await["sessionId"].as_str().unwrap().to_owned();
    for (path, served) in [("own/a", true), ("added/a", true), ("other/a", false)] {
        assert_eq!(agent_calls(&mut client, &session, READ, json!({"path": at(path)})).await.is_ok(), served, "{path}");
    }
}
