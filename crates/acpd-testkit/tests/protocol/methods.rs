//! Titles, the archive, status, sign-in, quota and the cancelling of requests.

use crate::{begin, join, listed, session_with};
use acpd_testkit::{Daemon, Transport};
use serde_json::json;

#[tokio::test]
async fn a_title_comes_from_the_agent_or_from_a_client_that_need_not_be_attached() {
    let (mut daemon, mut client, session) = session_with(&[]).await;
    let mut outsider = daemon.acp(Transport::WebSocket).await;
    client.turn(&session, r#"update {"sessionUpdate":"session_info_update","title":"By the agent"}"#).await;
    assert_eq!(listed(&mut outsider, json!({}), "title").await, ["By the agent"]);

    let result = outsider.ok("session/set_title", json!({"sessionId": session, "title": "By hand"})).await;
    assert_eq!(result["title"], "By hand");
    assert_eq!(outsider.err("session/set_title", json!({"sessionId": session, "title": " "})).await["code"], -32602);
    client.wait("the title", |frame| frame.update(&session).is_some_and(|update| update["title"] == "By hand")).await;
    daemon.restart().await;
    assert_eq!(listed(&mut daemon.acp(Transport::Http1).await, json!({}), "title").await, ["By hand"]);
}

#[tokio::test]
async fn an_agent_clears_its_own_title_and_no_persons() {
    let (mut daemon, mut client, session) = session_with(&[]).await;
    let say = |fields: &str| format!(r#"update {{"sessionUpdate":"session_info_update",{fields}}}"#);
    client.turn(&session, &[say(r#""title":"By the agent""#), say(r#""updatedAt":null"#)].join(" ;; ")).await;
    assert_eq!(listed(&mut client, json!({}), "title").await, ["By the agent"]);
    client.turn(&session, &say(r#""title":null"#)).await;
    daemon.restart().await;
    let mut client = join(&daemon, &session, json!({})).await;
    assert_eq!(listed(&mut client, json!({}), "title").await, [json!(null)]);
    assert_eq!(client.update(&session, "session_info_update").await["title"], json!(null));

    client.ok("session/set_title", json!({"sessionId": session, "title": "By hand"})).await;
    client.turn(&session, &say(r#""title":null"#)).await;
    assert_eq!(listed(&mut client, json!({}), "title").await, ["By hand"]);
}

#[tokio::test]
async fn an_archived_session_is_closed_and_listed_apart_with_its_history_kept() {
    let (daemon, mut client, session) = session_with(&[]).await;
    let capabilities = &client.initialized["agentCapabilities"]["sessionCapabilities"];
    assert!(["title", "archive", "status", "delete", "list"].iter().all(|name| capabilities[name].is_object()));
    client.turn(&session, "echo kept").await;
    let (mut outsider, id) = (daemon.acp(Transport::WebSocket).await, json!({"sessionId": session}));
    assert_eq!(outsider.ok("session/status", id.clone()).await["status"], "open");

    outsider.ok("session/archive", id.clone()).await;
    assert_eq!(outsider.ok("session/status", id.clone()).await["status"], "saved");
    assert!(listed(&mut outsider, json!({}), "sessionId").await.is_empty());
    for filter in ["only", "include"] {
        assert_eq!(listed(&mut outsider, json!({"archived": filter}), "archived").await, [true]);
    }
    assert_eq!(outsider.err("session/list", json!({"archived": "some"})).await["code"], -32602);
    outsider.ok("session/unarchive", id).await;
    assert_eq!(listed(&mut outsider, json!({}), "sessionId").await, [session.as_str()]);
    assert_eq!(join(&daemon, &session, json!({})).await.text(&session), "kept");
    assert_eq!(outsider.count("session/update"), 0);
    assert_eq!(outsider.err("session/status", json!({"sessionId": "absent"})).await["code"], -32002);
}

#[tokio::test]
async fn sign_in_quota_and_options_reach_the_agent() {
    let results = json!({
        "authenticate": {"_meta": {"n": 1}},
        "logout": {"_meta": {"n": 2}},
        "auth/status": {"state": "authenticated"},
        "quota/status": {"pools": []},
        "session/options": {"configOptions": []},
        "providers/list": {"providers": []},
    });
    let initialize = json!({
        "authMethods": [{"id": "key", "name": "Key"}, {"id": "tty", "name": "Terminal", "type": "terminal"}],
        "agentCapabilities": {"auth": {"logout": {}, "status": {}}, "quota": {}, "providers": {}, "mcpCapabilities": {"acp": true}},
    });
    let daemon = Daemon::builder().agent(json!({"results": results, "initialize": initialize})).start().await;
    let mut client = daemon.acp(Transport::Http1).await;
    assert_eq!(client.initialized["authMethods"], json!([{"id": "key", "name": "Key"}]));
    let offered = &client.initialized["agentCapabilities"];
    assert!(offered["auth"]["logout"].is_object() && offered["quota"].is_object(), "{offered}");
    assert!(offered["providers"].is_null() && offered["mcpCapabilities"]["acp"] != true, "{offered}");

    for method in ["authenticate", "auth/status", "quota/status", "session/options", "logout"] {
        assert_eq!(client.ok(method, json!({"methodId": "key", "cwd": daemon.workspace})).await, results[method]);
    }
    let session = client.new_session().await;
    for params in [json!({"cwd": daemon.root}), json!({"cwd": daemon.root, "sessionId": session})] {
        client.err("session/options", params).await;
    }
    assert_eq!(daemon.agent.received("session/options").len(), 1);
    for method in ["providers/list", "providers/set", "providers/disable", "proxy/initialize", "proxy/successor"] {
        assert_eq!(client.err(method, json!({})).await["code"], -32601);
        assert!(daemon.agent.received(method).is_empty(), "{method}");
    }
}

#[tokio::test]
async fn account_updates_reach_every_connection_and_those_that_come_later() {
    let (daemon, mut client, session) = session_with(&[]).await;
    let mut idle = daemon.acp(Transport::Http1).await;
    for (method, params) in
        [("auth/status_update", json!({"state": "signed_out"})), ("quota/status_update", json!({"pools": []}))]
    {
        client.turn(&session, &format!("notify {method} {params}")).await;
        for reader in [&mut client, &mut idle, &mut daemon.acp(Transport::WebSocket).await] {
            assert_eq!(reader.incoming(method).await["params"], params);
        }
    }
}

#[tokio::test]
async fn a_client_cancels_only_its_own_request() {
    let daemon = Daemon::builder().agent(json!({"on": {"_slow": "gate g"}, "results": {"_slow": {}}})).start().await;
    let (mut first, session) = begin(&daemon, json!({})).await;
    let mut second = join(&daemon, &session, json!({})).await;
    for params in [json!({"sessionId": session}), json!({})] {
        let sent = daemon.agent.received("_slow").len();
        let id = first.request("_slow", params.clone()).await;
        daemon.agent_receives("_slow", sent + 1).await;
        second.send(json!({"id": id, "method": "_slow", "params": params})).await;
        let forwarded = daemon.agent_receives("_slow", sent + 2).await;
        second.notify("$/cancel_request", json!({"requestId": id})).await;
        assert_eq!(second.response(&id).await.unwrap_err()["code"], -32800);
        let cancel = daemon.agent_receives("$/cancel_request", sent / 2 + 1).await;
        assert_eq!(cancel["params"]["requestId"], forwarded["id"]);
    }
    daemon.agent.open_gate("g");
    for id in [2, 3] {
        first.response(&json!(id)).await.unwrap();
    }
}

#[tokio::test]
async fn cancelling_a_queued_prompt_leaves_the_running_one() {
    let (daemon, mut client, session) = session_with(&[]).await;
    let running = client.prompt(&session, "gate g").await;
    let queued = client.prompt(&session, "echo never").await;
    client.notify("$/cancel_request", json!({"requestId": queued})).await;
    let outcome = client.response(&queued).await;
    assert!(outcome.map_or_else(|error| error["code"] == -32800, |result| result["stopReason"] == "cancelled"));
    daemon.agent.open_gate("g");
    assert_eq!(client.stop_reason(&running).await, "end_turn");
    assert_eq!(daemon.agent.received("session/prompt").len(), 1);
}

#[tokio::test]
async fn the_agent_can_withdraw_a_permission_request_or_its_wait_for_a_terminal() {
    let (daemon, mut client, session) = session_with(&["--terminal", "host"]).await;
    let withdraw = r#"notify $/cancel_request {"requestId":$REQUEST} ;; collect"#;
    let prompt = client.prompt(&session, &format!("post ask ;; gate g ;; {withdraw}")).await;
    let question = client.permission().await;
    daemon.agent.open_gate("g");
    assert_eq!(client.incoming("$/cancel_request").await["params"]["requestId"], question["id"]);
    client.choose(&question, "allow").await;
    client.stop_reason(&prompt).await;
    assert!(!client.text(&session).contains("allow"));

    let wait = r#"request terminal/create {"command":"sleep 600"} ;; post request terminal/wait_for_exit {"terminalId":"$terminalId"}"#;
    assert!(client.turn(&session, &format!("{wait} ;; {withdraw}")).await.contains("-32800"));
    assert_eq!(daemon.agent.answers().len(), 3);
}
