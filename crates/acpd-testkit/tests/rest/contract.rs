//! What the daemon says of itself.

use crate::*;

#[tokio::test]
async fn the_openapi_document_matches_the_reviewed_copy() {
    let served = Daemon::start().await.get("/openapi.json").await.text;
    let copy = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/openapi.json");
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(copy, &served).unwrap();
    }
    assert!(
        served == std::fs::read_to_string(copy).unwrap(),
        "run this test with UPDATE_OPENAPI=1 and review the change"
    );
}

#[tokio::test]
async fn health_is_open_and_its_details_are_not() {
    let daemon = Daemon::start().await;
    assert_eq!(daemon.without_token().get("/health").await.expect(200), json!({"status": "ok"}));
    daemon.without_token().get("/health?deep=1").await.expect(401);
    let talk = Talk::begin(&daemon).await;
    let mut stream = talk.events(None).await;
    talk.prompt("ask").await;
    stream.until_type("permission_request").await;
    let deep = daemon.get("/health?deep=1").await.expect(200);
    assert_eq!(
        ["sessions", "activePrompts", "pendingPermissions", "connectedClients"].map(|count| &deep[count]),
        [1; 4]
    );
}

#[tokio::test]
async fn what_the_daemon_says_of_itself_needs_no_look_at_the_workspace() {
    let daemon = Daemon::builder().args(["--no-preheat"]).start().await;
    std::fs::remove_dir_all(&daemon.workspace).unwrap();
    for route in ["/health?deep=1", "/capabilities", "/workspace/env", "/workspace/acp/status"] {
        daemon.get(route).await.expect(200);
    }
    let cell = daemon.get("/workspace/preflight").await.expect(200)["cells"][1].take();
    assert_eq!([&cell["kind"], &cell["status"]], ["workspace_dir", "error"]);
}

#[tokio::test]
async fn a_tag_follows_its_flag() {
    let flags = ["--no-acp-http", "--enable-session-shell", "--require-auth", "--prompt-deadline-ms", "1000"];
    let (plain, changed) = tokio::join!(Daemon::start(), Daemon::builder().args(flags).start());
    let tags = ["acp_http", "session_shell_command", "require_auth", "prompt_absolute_deadline"];
    for (daemon, expected) in [(plain, [true, false, false, false]), (changed, [false, true, true, true])] {
        let features = daemon.get("/capabilities").await.expect(200)["features"].take();
        assert_eq!(tags.map(|tag| features.as_array().unwrap().contains(&json!(tag))), expected);
    }
}

#[tokio::test]
async fn a_tag_that_depends_on_the_agent_goes_once_its_route_would_answer_501() {
    let (plain, mut able) = tokio::join!(Daemon::start(), daemon_with(json!({"modes": ["a"], "models": ["b"]})));
    let tags = async |daemon: &Daemon| {
        let features = daemon.get("/capabilities").await.expect(200)["features"].take();
        ["session_set_model", "session_approval_mode_control", "session_context_usage"]
            .map(|tag| features.as_array().unwrap().contains(&json!(tag)))
    };
    assert_eq!(tags(&plain).await, [true; 3]);
    let talk = Talk::begin(&plain).await;
    assert_eq!(tags(&plain).await, [false, false, true]);
    talk.get("/context-usage").await.expect(200);
    talk.turn("echo").await;
    assert_eq!(tags(&plain).await, [false; 3]);
    refused(talk.get("/context-usage").await, 501, "not_supported");

    let talk = Talk::begin(&able).await;
    talk.turn(r#"update {"sessionUpdate":"usage_update","used":30,"size":100}"#).await;
    able.restart().await;
    assert_eq!(tags(&able).await, [true; 3]);
    let unreported = Talk::begin(&able).await.get("/context-usage").await.expect(200);
    assert_eq!(unreported["usage"].get("totalTokens"), Some(&Value::Null));
}

#[tokio::test]
async fn what_the_sdk_can_ask_for_and_acpd_cannot_do_is_refused_and_not_ignored() {
    let daemon = daemon_with(json!({"modes": ["default", "yolo"]})).await;
    let talk = Talk::begin(&daemon).await;
    let list = format!("/workspace/{}/sessions", daemon.workspace.display().to_string().replace('/', "%2F"));
    let delivered = json!({"prompt": say("echo")["prompt"], "delivery": {"kind": "channel"}});
    for (field, reply) in [
        ("search", daemon.get("/workspace/git/log?search=a").await),
        ("branch", daemon.post("/session", json!({"branch": {"name": "b"}})).await),
        ("planMode", talk.post("/approval-mode", json!({"mode": "yolo", "planMode": true})).await),
        ("delivery", talk.post("/prompt", delivered).await),
        ("pr", daemon.patch(&talk.path("/metadata"), json!({"pr": {"number": 1}})).await),
        ("atRecordId", talk.get("/transcript?atRecordId=a").await),
        ("parentSessionId", daemon.get(&format!("{list}?parentSessionId=a")).await),
        ("group", daemon.get(&format!("{list}?group=pinned")).await),
        ("sourceType", daemon.get(&format!("{list}?sourceType=a")).await),
    ] {
        assert_eq!(refused(reply, 501, "not_supported")["field"], field);
    }
    refused(daemon.get(&format!("{list}?archiveState=old")).await, 400, "invalid_archive_state");
    let calls = ["session/new", "session/set_mode", "session/prompt"].map(|method| daemon.agent.received(method).len());
    assert_eq!(calls, [1, 0, 0]);
    talk.post("/approval-mode", json!({"mode": "yolo", "planMode": false})).await.expect(200);
}

#[tokio::test]
async fn a_list_that_lacks_the_agents_own_sessions_says_so() {
    let daemon = daemon_with(json!({"can": ["list"], "on": {"session/list": ["fail -32603 broken"]}})).await;
    let list = format!("/workspace/{}/sessions", daemon.workspace.display().to_string().replace('/', "%2F"));
    assert_eq!(daemon.get(&list).await.expect(200)["truncated"], true);
    assert_eq!(daemon.get(&list).await.expect(200), json!({"sessions": []}));
    refused(daemon.get(&format!("{list}?cursor=agent/x")).await, 400, "invalid_cursor");
}
