//! Named tokens, from their making to their end.

use crate::support::*;
use acpd_testkit::{Acp, Daemon, Transport};
use serde_json::{Value, json};

#[tokio::test]
async fn a_token_is_made_listed_and_revoked_whether_or_not_the_daemon_runs() {
    let mut daemon = Daemon::builder().stopped();
    let token = async |daemon: &Daemon, args: &str| {
        run_bare(daemon, &Vec::from_iter(format!("token {args} --data-dir $ROOT/data").split(' '))).await
    };
    let before = stdout(token(&daemon, "create ann --role approver --expires 30d").await);
    daemon.start_again().await;
    let during = stdout(token(&daemon, "create bob --role viewer").await);
    assert_eq!((before.lines().count(), during.split_whitespace().count()), (1, 1));
    let me = async |daemon: &Daemon, token: &str| daemon.with_token(token.trim()).get("/acpd/me").await;
    assert_eq!(me(&daemon, &before).await.expect(200), json!({"name": "ann", "role": "approver"}));

    let listed = stdout(token(&daemon, "list").await);
    assert_has(&listed, &["ann", "approver", "bob", "never"]);
    assert!(!listed.contains(during.trim()));
    let listed: Value = serde_json::from_str(&stdout(token(&daemon, "list --json").await)).unwrap();
    let life = listed[0]["expiresMs"].as_u64().unwrap() - listed[0]["createdMs"].as_u64().unwrap();
    assert_eq!((life as f64 / 86_400_000.0).round(), 30.0);
    assert_has(complaint(token(&daemon, "create bob --role admin").await), &["exists already"]);
    assert_has(complaint(token(&daemon, "create eve --role boss").await), &["operator"]);
    assert_has(complaint(token(&daemon, "revoke eve").await), &["eve"]);

    stdout(token(&daemon, "revoke bob").await);
    daemon.kill().await;
    assert!(!stdout(token(&daemon, "list").await).contains("bob"));
    stdout(token(&daemon, "revoke ann").await);
    daemon.start_again().await;
    for gone in [&before, &during] {
        me(&daemon, gone).await.expect(401);
    }
    let changes = audit_trail(&daemon, "token").await;
    let changes = Vec::from_iter(changes.iter().map(|record| &record["detail"]["action"]));
    assert_eq!(changes, ["create", "create", "revoke", "revoke"]);
}

#[tokio::test]
async fn revoking_ends_that_tokens_streams_and_leaves_its_turn_running() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (person(&daemon, "ann", "operator").await, person(&daemon, "bob", "operator").await);
    let mut prompter = bob.acp(Transport::WebSocket).await;
    let session = prompter.new_session().await;
    prompter.prompt(&session, "ask ;; echo finished").await;
    let request = prompter.permission().await["params"]["_meta"]["qwen"]["requestId"].as_str().unwrap().to_owned();
    let mut bobs = vec![prompter];
    for transport in [Transport::Http1, Transport::Http2] {
        let mut client = bob.acp(transport).await;
        client.load(&session).await;
        bobs.push(client);
    }
    let mut events = bob.events(&format!("/session/{session}/events"), None).await;
    let mut watcher = ann.acp(Transport::Http1).await;
    watcher.load(&session).await;

    daemon.delete("/acpd/tokens/bob").await.expect(204);
    events.rest().await;
    for client in &mut bobs {
        client.ended().await;
    }
    let allow = json!({"outcome": {"outcome": "selected", "optionId": "allow"}});
    bob.post(&format!("/permission/{request}"), allow).await.expect(401);
    let question = watcher.permission().await;
    watcher.choose(&question, "reject").await;
    watcher.until_text(&session, "finished").await;
    assert_has(daemon.agent_is_answered(1).await, &["reject"]);
    assert!(daemon.agent.received("session/cancel").is_empty());
}

#[tokio::test]
async fn revoking_stops_the_requests_that_are_under_way() {
    let daemon = Daemon::builder().args(["--enable-session-shell"]).start().await;
    let ann = person(&daemon, "ann", "admin").await;
    let head = format!(
        "POST /acpd/tokens HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\nExpect: 100-continue\r\n\
         Content-Type: application/json\r\nContent-Length: 30\r\n\r\n",
        ann.token.as_ref().unwrap()
    );
    let mut unfinished = daemon.send(head).await;
    tokio::io::AsyncReadExt::read_u8(&mut unfinished).await.unwrap();
    let session = ann.post("/session", json!({})).await.expect(200);
    let client = ann.with_header("x-qwen-client-id", session["clientId"].as_str().unwrap());
    let path = format!("/session/{}/shell", session["sessionId"].as_str().unwrap());

    let (shell, ()) = tokio::join!(client.post(&path, json!({"command": "touch begun; sleep 600"})), async {
        acpd_testkit::eventually("the command", async || daemon.workspace.join("begun").exists()).await;
        ann.delete("/acpd/tokens/ann").await.expect(204);
    });
    shell.expect(401);
    assert_has(until_closed(unfinished).await, &[" 401 "]);
}

#[tokio::test]
async fn expiry_ends_an_idle_socket() {
    let daemon = Daemon::start().await;
    // Longer each time, in case a loaded machine lets the token lapse before it is used.
    for life in [200, 2000, 20_000] {
        let new = json!({"name": format!("guest{life}"), "role": "viewer", "expiresInMs": life});
        let guest = daemon.with_token(daemon.post("/acpd/tokens", new).await.expect(201)["token"].as_str().unwrap());
        if let Ok(mut client) = Acp::open(&guest, Transport::WebSocket).await {
            client.ended().await;
            guest.get("/acpd/me").await.expect(401);
            return assert_has(stdout(daemon.run(&["token", "list"]).await), &["expired"]);
        }
    }
    panic!("no token with an expiry was accepted");
}

#[tokio::test]
async fn a_connection_belongs_to_the_token_that_opened_it() {
    let daemon = Daemon::start().await;
    let mut admin = daemon.acp(Transport::Http1).await;
    let viewer = person(&daemon, "val", "viewer").await;
    let borrowed = viewer.with_header("acp-connection-id", admin.connection_id().unwrap());
    let create = json!({"jsonrpc": "2.0", "id": 9, "method": "session/new", "params": admin.setup(None)});
    let stream = acpd_testkit::Reply::of(borrowed.request("GET", "/acp").header("accept", "text/event-stream"));
    for reply in [borrowed.post("/acp", create).await, stream.await] {
        reply.expect(404);
    }
    borrowed.delete("/acp").await;
    admin.new_session().await;
}

#[tokio::test]
async fn each_person_has_an_agent_process_of_their_own() {
    let daemon = Daemon::start().await;
    let (ann, bob) = (person(&daemon, "ann", "operator").await, person(&daemon, "bob", "operator").await);
    let mut pids = Vec::new();
    for caller in [&ann, &ann, &bob, &daemon.endpoint] {
        let mut client = caller.acp(Transport::WebSocket).await;
        let session = client.new_session().await;
        pids.push(client.turn(&session, "pid").await);
    }
    assert!(pids[0] == pids[1] && pids[1] != pids[2] && pids[2] != pids[3] && pids[3] != pids[0], "{pids:?}");
}
