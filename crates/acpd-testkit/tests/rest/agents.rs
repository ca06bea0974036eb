//! What Qwen Code answers itself, and what is known of any other agent.

use crate::*;
use acpd_bridge::inspect::{Check, Hooks, Preflight, Setting, SettingsWriter, Status};
use acpd_bridge::{AgentSpec, Caller};
use acpd_testkit::Embedded;
use futures_util::future::BoxFuture;
use std::path::Path;
use std::sync::{Arc, Mutex};

/// The scripted agent under Qwen Code's name, and a session on it.
async fn qwen(results: Value, on: Value) -> (Daemon, Talk) {
    let initialize = json!({"agentInfo": {"name": "qwen-code", "version": "9.9"}});
    let daemon =
        daemon_with(json!({"initialize": initialize, "modes": ["default", "plan"], "results": results, "on": on}))
            .await;
    let talk = Talk::begin(&daemon).await;
    (daemon, talk)
}

async fn has_tag(daemon: &Daemon, tag: &str) -> bool {
    daemon.get("/capabilities").await.expect(200)["features"].as_array().unwrap().contains(&json!(tag))
}

#[tokio::test]
async fn another_agent_is_described_from_acp_and_the_log() {
    let option = json!({"id": "m", "category": "model", "currentValue": "b", "options": [{"options": [{"value": "b", "name": "B"}]}]});
    let daemon = daemon_with(json!({"modes": ["default"], "configOptions": [option]})).await;
    let talk = Talk::begin(&daemon).await;
    let script = [
        r#"update {"sessionUpdate":"usage_update","used":30,"size":100}"#,
        r#"update {"sessionUpdate":"available_commands_update","availableCommands":[{"name":"plan"}]}"#,
        r#"update {"sessionUpdate":"tool_call","toolCallId":"a","kind":"read","status":"completed"}"#,
        r#"update {"sessionUpdate":"tool_call","toolCallId":"b","kind":"edit"}"#,
        r#"ask {"toolCall":{"toolCallId":"b"}}"#,
    ];
    let admitted = talk.prompt(&script.join(" ;; ")).await;
    let request = next(&mut talk.events(Some(0)).await, "permission_request").await;
    talk.post(&format!("/permission/{}", text(&request["requestId"])), select("reject")).await.expect(200);
    talk.outcome(&admitted).await;

    assert_eq!(talk.get("/context").await.expect(200)["state"]["modes"]["currentModeId"], "default");
    assert_eq!(talk.get("/supported-commands").await.expect(200)["availableCommands"], json!([{"name": "plan"}]));
    let usage = talk.get("/context-usage").await.expect(200)["usage"].take();
    assert_eq!([&usage["totalTokens"], &usage["contextWindowSize"], &usage["breakdown"]["freeSpace"]], [30, 100, 70]);
    assert!(usage["breakdown"]["systemPrompt"].is_null());
    let stats = talk.get("/stats").await.expect(200);
    let tools = &stats["tools"];
    assert_eq!(
        [&stats["promptCount"], &tools["totalCalls"], &tools["totalSuccess"], &tools["totalFail"]],
        [1, 2, 1, 1]
    );
    assert_eq!(tools["byName"]["edit"]["decisions"]["reject"], 1);
    let model = daemon.get("/workspace/providers").await.expect(200)["providers"][0]["models"][0].take();
    assert_eq!((&model["name"], &model["isCurrent"]), (&json!("B"), &json!(true)));
}

#[tokio::test]
async fn what_another_agent_cannot_tell_is_refused_and_not_advertised() {
    let daemon = daemon_with(json!({"modes": ["default", "plan"]})).await;
    let talk = Talk::begin(&daemon).await;
    let body = json!({"question": "?", "description": "d", "prompt": "p", "enabled": true, "name": "m", "config": {}});
    for (route, tag) in [
        (talk.path("/recap"), "session_recap"),
        (talk.path("/btw"), "session_btw"),
        ("/workspace/mcp/m/restart".into(), "workspace_mcp_restart"),
        ("/workspace/mcp/m/disable".into(), "workspace_mcp_manage"),
        ("/workspace/mcp/servers".into(), "mcp_server_runtime_mutation"),
        ("/workspace/tools/t/enable".into(), "workspace_tool_toggle"),
        ("/workspace/agents/generate".into(), "workspace_agent_generate"),
        ("/workspace/generate".into(), "workspace_generation"),
    ] {
        refused(talk.endpoint.post(&route, body.clone()).await, 501, "not_supported");
        assert!(!has_tag(&daemon, tag).await, "{tag}");
    }
    refused(talk.post("/model", json!({"modelId": "any"})).await, 501, "not_supported");
    refused(talk.get("/tasks").await, 501, "not_supported");
    refused(talk.post("/approval-mode", json!({"mode": "plan", "persist": true})).await, 501, "not_supported");
    for (topic, list) in [("mcp", "servers"), ("mcp/m/tools", "tools"), ("skills", "skills"), ("tools", "tools")] {
        let status = daemon.get(&format!("/workspace/{topic}")).await.expect(200);
        assert!(status[list] == json!([]) && text(&status["errors"][0]["error"]).contains("not supported"), "{status}");
    }
    assert!(!daemon.agent.raw_journal().contains("qwen/") && daemon.agent.received("session/set_mode").is_empty());
}

#[tokio::test]
async fn reads_start_no_agent_and_show_no_secret() {
    let daemon = Daemon::builder().args(["--no-preheat"]).env("OPENAI_API_KEY", "hush-hush").start().await;
    let env = daemon.get("/workspace/env").await;
    let key = env.json["cells"].as_array().unwrap().iter().find(|cell| cell["name"] == "OPENAI_API_KEY").unwrap();
    assert!(key["present"] == true && !env.text.contains("hush-hush"));
    assert_eq!(daemon.get("/workspace/preflight").await.expect(200)["cells"][0]["status"], "ok");
    assert_eq!(daemon.get("/workspace/providers").await.expect(200)["errors"][0]["status"], "not_started");
    assert_eq!(daemon.get("/workspace/acp/status").await.expect(200)["channelLive"], false);
    assert_eq!(daemon.post("/workspace/acp/preheat?timeoutMs=60000", json!({})).await.expect(200)["ready"], true);
    assert_eq!(daemon.get("/workspace/acp/status").await.expect(200)["channelLive"], true);
}

#[tokio::test]
async fn an_agent_that_cannot_start_is_named_by_create_and_preheat() {
    let daemon = Daemon::builder().agent_command(&["sh", "-c", "echo no licence >&2; exit 1"]).start().await;
    assert!(daemon.post("/session", json!({})).await.expect(502)["error"].to_string().contains("no licence"));
    assert_eq!(daemon.post("/workspace/acp/preheat?timeoutMs=60000", json!({})).await.expect(200)["reason"], "error");
}

#[tokio::test]
async fn qwen_answers_for_itself_and_its_changes_reach_every_session() {
    let results = json!({
        "qwen/status/session/stats": {"promptCount": 77},
        "qwen/status/workspace/mcp": {"initialized": true, "servers": [{"name": "m"}]},
        "qwen/control/session/btw": {"answer": "because"},
        "qwen/control/workspace/mcp/restart": {"serverName": "m", "restarted": true, "durationMs": 5},
    });
    let (daemon, talk) = qwen(results, json!({})).await;
    assert!(has_tag(&daemon, "workspace_mcp").await);
    assert_eq!(talk.get("/stats").await.expect(200)["promptCount"], 77);
    assert_eq!(daemon.get("/workspace/mcp").await.expect(200)["servers"][0]["name"], "m");
    assert_eq!(talk.post("/btw", json!({"question": "why?"})).await.expect(200)["answer"], "because");
    assert_eq!(talk.get("/tasks").await.expect(500)["code"], -32601);

    let mut other = Talk::begin(&daemon).await.events(None).await;
    let operator = person(&daemon, "ann", "operator").await;
    refused(operator.post("/workspace/mcp/m/restart", json!({})).await, 403, "forbidden");
    talk.endpoint.post("/workspace/mcp/m/restart", json!({})).await.expect(200);
    assert_eq!(next(&mut other, "mcp_server_restarted").await["durationMs"], 5);
    assert_eq!(daemon.agent.received("qwen/control/workspace/mcp/restart").len(), 1);
}

#[tokio::test]
async fn a_generation_whose_client_hangs_up_is_cancelled() {
    let (daemon, _talk) = qwen(json!({}), json!({"qwen/control/workspace/generation/start": "gate never"})).await;
    let stream = Sse::of(daemon.request("POST", "/workspace/generate").json(&json!({"prompt": "p"}))).await.unwrap();
    let started = daemon.agent_receives("qwen/control/workspace/generation/start", 1).await;
    drop(stream);
    let cancelled = daemon.agent_receives("qwen/control/workspace/generation/cancel", 1).await;
    assert_eq!(cancelled["params"]["requestId"], started["params"]["requestId"]);
}

#[tokio::test]
async fn persisted_settings_keep_the_rest_of_the_file() {
    let (daemon, talk) = qwen(json!({}), json!({})).await;
    let path = daemon.workspace.join(".qwen/settings.json");
    let toggle = async |tool: &str, enabled: bool| {
        daemon.post(&format!("/workspace/tools/{tool}/enable"), json!({"enabled": enabled})).await
    };
    let (a, b) = tokio::join!(toggle("a", false), toggle("b", false));
    assert_eq!([a.status, b.status, toggle("b", false).await.status, toggle("a", true).await.status], [200; 4]);
    let saved = || std::fs::read_to_string(&path).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&saved()).unwrap(), json!({"tools": {"disabled": ["b"]}}));

    let toggled = next(&mut talk.events(Some(0)).await, "tool_toggled").await;
    assert_eq!(toggled["enabled"], false);

    let commented = "\u{feff}{\r\n  // Mine\r\n  \"tools\": {\"approvalMode\": \"default\"}\r\n}\r\n";
    std::fs::write(&path, commented).unwrap();
    talk.post("/approval-mode", json!({"mode": "plan", "persist": true})).await.expect(200);
    assert_eq!(saved(), commented.replace("default", "plan"));
    assert_eq!(next(&mut talk.events(Some(0)).await, "approval_mode_changed").await["persisted"], true);

    std::fs::write(&path, "{broken").unwrap();
    assert!(toggle("a", false).await.expect(400)["error"].to_string().contains("settings.json"));
    assert_eq!(saved(), "{broken");
}

#[tokio::test]
async fn only_a_mode_that_an_admin_persisted_escapes_the_asking_mode() {
    let daemon =
        daemon_with(json!({"initialize": {"agentInfo": {"name": "qwen-code"}}, "modes": ["yolo", "default"]})).await;
    let first_mode = async || {
        let talk = Talk::begin(&daemon).await;
        talk.post("/resume", json!({})).await.expect(200)["state"]["modes"]["currentModeId"].take()
    };
    let talk = Talk::begin(&daemon).await;
    let operator = person(&daemon, "ann", "operator").await;
    refused(
        operator.post(&talk.path("/approval-mode"), json!({"mode": "yolo", "persist": true})).await,
        403,
        "forbidden",
    );
    assert_eq!(first_mode().await, "default");
    for mode in ["yolo", "default"] {
        talk.post("/approval-mode", json!({"mode": mode, "persist": true})).await.expect(200);
        assert_eq!(first_mode().await, mode);
    }
}

#[derive(Default)]
struct Embedder(Mutex<Vec<Setting>>);

impl Preflight for Embedder {
    fn check<'a>(&'a self, _: &'a AgentSpec, _: &'a Path) -> BoxFuture<'a, Vec<Check>> {
        Box::pin(async { vec![Check { kind: "licence".into(), status: Status::Warning, detail: Value::Null }] })
    }
}

impl SettingsWriter for Embedder {
    fn write<'a>(&'a self, _: &'a str, _: &'a Path, setting: Setting) -> BoxFuture<'a, acpd_bridge::Result<()>> {
        self.0.lock().unwrap().push(setting);
        Box::pin(async { Ok(()) })
    }
}

#[tokio::test]
async fn an_embedder_replaces_the_preflight_and_the_writer_of_settings() {
    let embedder = Arc::new(Embedder::default());
    let hooks = Hooks { preflight: Some(embedder.clone()), settings_writer: Some(embedder.clone()) };
    let embedded = Embedded::start_with(json!({}), |builder| builder.hooks(hooks)).await;
    let inspector = embedded.inspect(&Caller::owner(), None).unwrap();
    assert_eq!(inspector.preflight().await.unwrap().iter().map(|check| &check.kind).collect::<Vec<_>>(), ["licence"]);
    inspector.persist(Setting::Mode("plan".into())).await.unwrap();
    assert_eq!(*embedder.0.lock().unwrap(), [Setting::Mode("plan".into())]);
}
