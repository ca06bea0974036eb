//! The file routes and the shell.

use crate::*;
use acpd_testkit::Transport;

#[tokio::test]
async fn a_text_file_is_read_as_people_save_it() {
    let daemon = Daemon::start().await;
    for (saved, content, bom, ending) in [
        ("one\ntwo\n", "one\ntwo\n", false, "lf"),
        ("one\r\ntwo\r\n", "one\r\ntwo\r\n", false, "crlf"),
        ("\u{feff}one\n\nzwölf", "one\n\nzwölf", true, "lf"),
        ("", "", false, "lf"),
    ] {
        std::fs::write(daemon.workspace.join("a b.txt"), saved).unwrap();
        let reply = daemon.get("/file?path=a%20b.txt").await;
        assert_eq!(
            [reply.header("cache-control"), reply.header("x-content-type-options")],
            [Some("no-store"), Some("nosniff")]
        );
        let file = reply.expect(200);
        assert_eq!([&file["path"], &file["content"], &file["lineEnding"]], ["a b.txt", content, ending]);
        assert_eq!((&file["bom"], &file["sizeBytes"]), (&json!(bom), &json!(saved.len())));
    }
}

#[tokio::test]
async fn the_routes_and_the_methods_give_the_same_files() {
    let daemon = Daemon::builder().file("workspace/src/a.txt", "one\ntwo\nthree\n").start().await;
    let mut client = daemon.acp(Transport::WebSocket).await;
    let get = async |query: &str| daemon.get(query).await.expect(200);

    let line = get("/file?path=src/a.txt&line=2&limit=1").await;
    assert_eq!(line["content"], "two");
    assert_eq!(client.ok("_qwen/file/read", json!({"path": "src/a.txt", "line": 2, "limit": 1})).await, line);
    assert_eq!(get(&format!("/file?path=src/a.txt&cursor={}", text(&line["nextCursor"]))).await["content"], "three\n");
    assert_eq!(get("/file/bytes?path=src/a.txt&offset=4&maxBytes=3").await["contentBase64"], "dHdv");
    let bytes = client.ok("_qwen/file/read_bytes", json!({"path": "src/a.txt", "maxBytes": 3})).await;
    assert_eq!(bytes["buffer"]["data"], json!(b"one"));
    assert_eq!(get("/stat?path=src").await["type"], "directory");
    assert_eq!(client.ok("_qwen/file/stat", json!({"path": "src"})).await["kind"], "directory");
    let listing = get("/list?path=src").await;
    assert_eq!(listing["entries"], json!([{"name": "a.txt", "kind": "file", "ignored": false}]));
    assert_eq!(client.ok("_qwen/file/list", json!({"path": "src"})).await, listing);
    assert_eq!(get("/glob?pattern=**/*.txt").await["matches"], json!(["src/a.txt"]));
    let found = client.ok("_qwen/file/glob", json!({"pattern": "**/*.txt"})).await;
    assert_eq!(found["matches"], json!([daemon.workspace.join("src/a.txt")]));
}

#[tokio::test]
async fn a_file_that_cannot_be_served_says_why() {
    let daemon = Daemon::builder().file("outside", "secret").file("workspace/binary", "\0\0").start().await;
    std::os::unix::fs::symlink(daemon.root.join("outside"), daemon.workspace.join("link")).unwrap();
    for (query, status, kind) in [
        ("/file?path=../outside", 400, "path_outside_workspace"),
        ("/file/bytes?path=link", 400, "symlink_escape"),
        ("/file?path=binary", 422, "binary_file"),
        ("/stat?path=none", 404, "path_not_found"),
        ("/file", 400, "parse_error"),
        ("/file?path=binary&line=x", 400, "parse_error"),
        ("/list?path=binary", 400, "parse_error"),
        ("/glob?pattern=../*", 400, "parse_error"),
    ] {
        let body = daemon.get(query).await.expect(status);
        assert_eq!((&body["errorKind"], &body["status"], &body["code"]), (&json!(kind), &json!(status), &Value::Null));
    }
    let error = daemon.acp(Transport::WebSocket).await.err("_qwen/file/read", json!({"path": "none"})).await;
    assert_eq!((&error["code"], &error["data"]["errorKind"]), (&json!(-32602), &json!("path_not_found")));
    assert_eq!(error["data"]["httpStatus"], 404);
    refused(person(&daemon, "guest", "approver").await.get("/list?path=.").await, 403, "forbidden");
}

#[tokio::test]
async fn the_shell_is_off_unless_it_is_switched_on() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    refused(talk.post("/shell", json!({"command": "touch ran"})).await, 403, "session_shell_disabled");
    let params = json!({"sessionId": talk.id, "command": "touch ran"});
    daemon.acp(Transport::WebSocket).await.err("_qwen/session/shell", params).await;
    assert!(!daemon.workspace.join("ran").exists());
}

#[tokio::test]
async fn a_shell_command_is_seen_by_all_and_ends_when_its_client_hangs_up() {
    let daemon = Daemon::builder().args(["--enable-session-shell"]).start().await;
    let talk = Talk::begin(&daemon).await;
    let mut stream = talk.events(None).await;
    let command = json!({"command": "printf out; exit 3"});
    refused(daemon.post(&talk.path("/shell"), command.clone()).await, 403, "client_id_required");
    let ran = talk.post("/shell", command.clone()).await.expect(200);
    assert_eq!(ran, json!({"exitCode": 3, "output": "out", "aborted": false}));
    let events = stream.until_type("user_shell_result").await;
    assert_eq!(names(&events), ["user_shell_command", "shell_output", "user_shell_result"]);
    assert_eq!(events[1].json["data"]["update"]["output"], "out");

    tokio::select! {
        reply = talk.post("/shell", json!({"command": "echo started; sleep 600"})) => panic!("{reply:?}"),
        _ = stream.until_type("session_update") => {}
    }
    assert_eq!(next(&mut stream, "user_shell_result").await["aborted"], true);
    let params = json!({"sessionId": talk.id, "command": command["command"]});
    assert_eq!(daemon.acp(Transport::Http1).await.ok("_qwen/session/shell", params).await, ran);
}
