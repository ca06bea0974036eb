//! A person finds only what they may see.

use crate::*;
use acpd_testkit::Daemon;

#[tokio::test]
async fn a_guest_and_a_confined_token_find_their_own_session_however_many_others_match() {
    let daemon = Daemon::start().await;
    let shared = session_saying(&daemon, "the shared pelican").await;
    let (mut owner, private) = begin(&daemon).await;
    let call = r#"{"sessionUpdate":"tool_call","toolCallId":"$N","title":"private pelican","status":"completed"}"#;
    owner.turn(&private, &format!("repeat 100 update {call}")).await;

    let link = owner.ok("_acpd/share/create", json!({"sessionId": shared})).await["url"].take();
    let code = link.as_str().unwrap().split(['=', '&']).nth(1);
    let guest = daemon.without_token().post("/acpd/sign-in", json!({"code": code})).await.expect(200);
    let confined = json!({"name": "ann", "role": "approver", "session": shared});
    let confined = daemon.post("/acpd/tokens", confined).await.expect(201);
    for made in [guest, confined] {
        let mut client = daemon.with_token(made["token"].as_str().unwrap()).acp(Transport::WebSocket).await;
        assert_eq!(find(&mut client, "pelican", "sessionId").await, [&*shared]);
        assert!(find(&mut client, "private", "sessionId").await.is_empty());
        assert_eq!(search(&mut client, json!({"query": "pelican", "cwd": "/"})).await.len(), 1);
    }

    let viewer = daemon.post("/acpd/tokens", json!({"name": "bob", "role": "viewer"})).await.expect(201);
    let mut viewer = daemon.with_token(viewer["token"].as_str().unwrap()).acp(Transport::Http1).await;
    assert_eq!(search(&mut viewer, json!({"query": "pelican", "limit": 0})).await.len(), 102);
}
