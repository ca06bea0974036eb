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
async fn a_tag_follows_its_flag() {
    let flags = ["--no-acp-http", "--enable-session-shell", "--require-auth", "--prompt-deadline-ms", "1000"];
    let (plain, changed) = tokio::join!(Daemon::start(), Daemon::builder().args(flags).start());
    let tags = ["acp_http", "session_shell_command", "require_auth", "prompt_absolute_deadline"];
    for (daemon, expected) in [(plain, [true, false, false, false]), (changed, [false, true, true, true])] {
        let features = daemon.get("/capabilities").await.expect(200)["features"].take();
        assert_eq!(tags.map(|tag| features.as_array().unwrap().contains(&json!(tag))), expected);
    }
}
