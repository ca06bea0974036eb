//! REST and `/acp` clients in one session.

use crate::*;
use acpd_testkit::Transport;

#[tokio::test]
async fn a_rest_prompt_a_websocket_watcher_and_an_http_voter_meet() {
    let daemon = Daemon::start().await;
    let talk = Talk::begin(&daemon).await;
    let (mut watcher, mut voter) = (daemon.acp(Transport::WebSocket).await, daemon.acp(Transport::Http1).await);
    watcher.load(&talk.id).await;
    voter.load(&talk.id).await;
    let admitted = talk.prompt("ask ;; echo done").await;
    let question = voter.permission().await;
    voter.choose(&question, "allow").await;

    watcher.notice("turn_complete").await;
    assert_eq!(watcher.chunks(&talk.id, "user_message_chunk"), ["ask ;; echo done"]);
    assert!(watcher.text(&talk.id).ends_with("done"));
    let events = talk.outcome(&admitted).await;
    assert_eq!(names(&events)[..3], ["user_message_chunk", "permission_request", "permission_resolved"]);
    let another = Talk::begin(&daemon).await;
    while watcher.incoming("_acpd/session/created").await.message["params"]["session"]["sessionId"] != another.id {}
}

#[tokio::test]
async fn a_change_of_mode_or_model_reaches_the_other_dialect_and_later_clients() {
    let daemon = daemon_with(json!({"modes": ["default", "plan"], "models": ["a", "b", "c"]})).await;
    let talk = Talk::begin(&daemon).await;
    let (mut editor, mut stream) = (daemon.acp(Transport::WebSocket).await, talk.events(None).await);
    editor.load(&talk.id).await;

    let changed = talk.post("/approval-mode", json!({"mode": "plan"})).await.expect(200);
    assert_eq!(changed, json!({"sessionId": talk.id, "mode": "plan", "previous": "default", "persisted": false}));
    assert_eq!(editor.update(&talk.id, "current_mode_update").await["currentModeId"], "plan");
    talk.post("/model", json!({"modelId": "b"})).await.expect(200);
    assert_eq!(editor.notice("model_switched").await["modelId"], "b");
    editor.ok("_qwen/session/set_model", json!({"sessionId": talk.id, "modelId": "c"})).await;
    for model in ["b", "c"] {
        assert_eq!(next(&mut stream, "model_switched").await["modelId"], model);
    }

    let unknown = refused(talk.post("/approval-mode", json!({"mode": "bold"})).await, 400, "invalid_approval_mode");
    assert_eq!(unknown["allowed"], json!(["default", "plan"]));
    assert_eq!(talk.post("/model", json!({"modelId": "z"})).await.expect(500)["code"], -32602);
    assert_eq!(next(&mut stream, "model_switch_failed").await["requestedModelId"], "z");
    let state = daemon.post(&talk.path("/resume"), json!({})).await.expect(200)["state"].take();
    assert_eq!([&state["modes"]["currentModeId"], &state["models"]["currentModelId"]], ["plan", "c"]);
}

#[tokio::test]
async fn the_agent_judges_a_mode_that_it_does_not_list_unless_that_is_to_be_persisted() {
    let initialize = json!({"agentInfo": {"name": "qwen-code"}});
    let takes_any = json!({"initialize": initialize, "modes": ["default"], "results": {"session/set_mode": {}}});
    let (daemon, modeless) = tokio::join!(daemon_with(takes_any), Daemon::start());
    let talk = Talk::begin(&daemon).await;
    let persisted = talk.post("/approval-mode", json!({"mode": "bold", "persist": true})).await;
    assert_eq!(refused(persisted, 400, "invalid_approval_mode")["allowed"], json!(["default"]));
    assert!(daemon.agent.received("session/set_mode").is_empty() && !daemon.workspace.join(".qwen").exists());
    assert_eq!(talk.post("/approval-mode", json!({"mode": "bold"})).await.expect(200)["mode"], "bold");
    refused(Talk::begin(&modeless).await.post("/approval-mode", json!({"mode": "bold"})).await, 501, "not_supported");
}

#[tokio::test]
async fn an_error_has_the_same_cause_and_status_in_both_dialects() {
    let daemon = Daemon::start().await;
    let (talk, mut client) = (Talk::begin(&daemon).await, daemon.acp(Transport::WebSocket).await);
    let params = json!({"sessionId": talk.id, "serverName": "m", "toolName": "t", "enabled": 1});
    for (method, route, status, code) in [
        ("workspace/restart_mcp_server", "/workspace/mcp/m/restart".into(), 501, "not_supported"),
        ("workspace/set_tool_enabled", "/workspace/tools/t/enable".into(), 400, "invalid_enabled_flag"),
        ("session/btw", talk.path("/btw"), 400, "invalid_request"),
    ] {
        let body = refused(talk.endpoint.post(&route, params.clone()).await, status, code);
        let error = client.err(&format!("_qwen/{method}"), params.clone()).await;
        assert_eq!(error["message"], body["error"]);
        assert_eq!([&error["data"]["errorKind"], &error["data"]["httpStatus"]], [&json!(code), &json!(status)]);
    }
}

#[tokio::test]
async fn two_people_do_not_share_a_process() {
    let daemon = Daemon::start().await;
    let mut pids = Vec::new();
    for name in ["ann", "bob"] {
        pids.push(said(&Talk::begin(&person(&daemon, name, "operator").await).await.turn("pid").await));
    }
    assert_ne!(pids[0], pids[1]);
}

#[tokio::test]
async fn every_advertised_method_is_answered_and_documented() {
    let daemon = Daemon::start().await;
    let mut client = daemon.acp(Transport::WebSocket).await;
    let session = client.new_session().await;
    let methods = client.initialized["agentCapabilities"]["_meta"]["qwen"]["methods"].as_array().unwrap().clone();
    let manual = include_str!("../../../../docs/from-qwen-serve.md");
    assert!(methods.len() > 25);
    for method in methods.iter().map(text) {
        let error = client.call(&method, json!({"sessionId": session})).await.err().unwrap_or_default();
        assert!(error.is_null() || error["data"]["errorKind"].is_string(), "{method}: {error}");
        assert!(
            manual.contains(&format!("`{}`", method.trim_start_matches("_qwen/"))),
            "{method} is not in the manual"
        );
    }
    assert_eq!(client.err("_qwen/workspace/unknown", json!({})).await["code"], -32601);
    let workspaces = daemon.get("/capabilities").await.expect(200)["workspaces"].take();
    assert_eq!(client.ok("_qwen/workspace/list", json!({})).await["workspaces"], workspaces);
    let renamed = json!({"sessionId": session, "metadata": {"displayName": "Both"}});
    assert_eq!(client.ok("_qwen/session/update_metadata", renamed).await["displayName"], "Both");
}
