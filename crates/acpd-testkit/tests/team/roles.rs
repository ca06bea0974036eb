//! Every route and method, against every role.

use crate::support::*;
use acpd_testkit::{Daemon, Endpoint, Reply, Transport};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const ROLES: [&str; 4] = ["viewer", "approver", "operator", "admin"];

/// The lowest role, the method and its parameters besides `sessionId` and `cwd`.
const METHODS: &str = r#"
viewer session/list
viewer session/load
viewer session/resume
viewer session/close
viewer session/status
viewer auth/status
viewer quota/status
viewer _acpd/status
viewer _acpd/session/list
viewer _acpd/session/watch
viewer _acpd/session/get
viewer _acpd/session/history
viewer _acpd/agent/sessions
approver session/permission {"requestId": "none", "outcome": {"outcome": "selected", "optionId": "allow"}}
operator session/new
operator session/fork
operator session/prompt {"prompt": [{"type": "text", "text": "echo a"}]}
operator session\/prompt {"prompt": [{"type": "text", "text": "echo a"}]}
operator session/cancel
operator session/delete
operator session/set_mode {"modeId": "plan"}
operator session/set_model {"modelId": "b"}
operator session/set_config_option {"configId": "mode", "value": "plan"}
operator session/set_title {"title": "a"}
operator session/archive
operator session/unarchive
operator _other/unknown
operator _acpd/agent/start
operator _acpd/session/cancel
operator _acpd/session/end
admin authenticate {"methodId": "a"}
admin logout
admin auth/login
admin auth/logout
viewer _qwen/health
viewer _qwen/capabilities
viewer _qwen/session/detach
viewer _qwen/session/heartbeat
viewer _qwen/session/context
viewer _qwen/session/context_usage
viewer _qwen/session/supported_commands
viewer _qwen/session/tasks
viewer _qwen/workspace/list
operator _qwen/workspace/mcp
operator _qwen/workspace/mcp/tools {"serverName": "a"}
operator _qwen/workspace/skills
operator _qwen/workspace/providers
operator _qwen/workspace/tools
operator _qwen/workspace/env
operator _qwen/workspace/preflight
operator _qwen/session/set_model {"modelId": "b"}
operator _qwen/session/update_metadata {"metadata": {"displayName": "a"}}
operator _qwen/session/recap
operator _qwen/session/btw {"question": "a"}
operator _qwen/session/shell {"command": "true"}
operator _qwen/file/read {"path": "a.txt"}
operator _qwen/file/read_bytes {"path": "a.txt"}
operator _qwen/file/stat {"path": "a.txt"}
operator _qwen/file/list {"path": "."}
operator _qwen/file/glob {"pattern": "*"}
admin _qwen/workspace/restart_mcp_server {"serverName": "a"}
admin _qwen/workspace/mcp/servers/add {"name": "a", "config": {"command": "true"}}
admin _qwen/workspace/mcp/servers/remove {"name": "a"}
admin _qwen/workspace/set_tool_enabled {"toolName": "a", "enabled": false}
"#;

/// The lowest role, the method, the route as `/openapi.json` has it, and its body.
const ROUTES: &str = r#"
viewer GET /health
viewer GET /capabilities
viewer POST /session/{id}/load
viewer POST /session/{id}/resume
viewer POST /session/{id}/heartbeat
viewer POST /session/{id}/detach
viewer GET /session/{id}/events
viewer GET /session/{id}/status
viewer GET /session/{id}/pending-prompts
viewer GET /session/{id}/transcript
viewer GET /session/{id}/export
viewer GET /session/{id}/context
viewer GET /session/{id}/context-usage
viewer GET /session/{id}/supported-commands
viewer GET /session/{id}/tasks
viewer GET /session/{id}/stats
viewer GET /workspace/{workspace}/sessions
operator GET /workspace/mcp
operator GET /workspace/mcp/{server}/tools
operator GET /workspace/skills
operator GET /workspace/providers
operator GET /workspace/tools
operator GET /workspace/env
operator GET /workspace/preflight
viewer GET /workspace/acp/status
approver POST /session/{id}/permission/{requestId} {"outcome": {"outcome": "selected", "optionId": "allow"}}
approver POST /permission/{requestId} {"outcome": {"outcome": "selected", "optionId": "allow"}}
operator POST /session {"sessionScope": "thread"}
operator POST /session/{id}/load {"approvalMode": "plan"}
operator DELETE /session/{id}
operator POST /session/{id}/prompt {"prompt": [{"type": "text", "text": "echo a"}]}
operator POST /session/{id}/cancel
operator DELETE /session/{id}/pending-prompts/{promptId}
operator POST /session/{id}/model {"modelId": "b"}
operator POST /session/{id}/approval-mode {"mode": "plan"}
operator PATCH /session/{id}/metadata {"displayName": "a"}
operator POST /session/{id}/shell {"command": "true"}
operator POST /session/{id}/recap
operator POST /session/{id}/btw {"question": "a"}
operator POST /workspace/acp/preheat
operator POST /workspace/generate {"prompt": "a"}
operator POST /workspace/agents/generate {"description": "a"}
operator GET /file?path=a.txt
operator GET /file/bytes?path=a.txt
operator GET /stat?path=a.txt
operator GET /list?path=.
operator GET /glob?pattern=*
admin POST /session/{id}/approval-mode {"mode": "plan", "persist": true}
admin POST /workspace/mcp/{server}/restart
admin POST /workspace/mcp/{server}/{action}
admin POST /workspace/mcp/servers {"name": "a", "config": {"command": "true"}}
admin DELETE /workspace/mcp/servers/{name}
admin POST /workspace/tools/{name}/enable {"enabled": false}
"#;

/// The same for the routes outside that dialect.
const OWN_ROUTES: &str = r#"
viewer GET /acpd/me
viewer GET /acpd/status
viewer GET /acpd/workspaces
viewer GET /metrics
viewer POST /acpd/sign-in-codes
viewer POST /acpd/sign-out
admin GET /acpd/audit
admin GET /acpd/tokens
admin POST /acpd/tokens {"name": "new", "role": "admin"}
admin DELETE /acpd/tokens/new
admin POST /acpd/workspaces {"path": "/usr"}
admin DELETE /acpd/workspaces {"path": "/usr"}
admin POST /acpd/stop
"#;

/// The words of each row, and its JSON.
fn rows(table: &str) -> impl Iterator<Item = (Vec<&str>, Value)> {
    table.trim().lines().map(|row| {
        let (words, body) = row.split_at(row.find(" {\"").unwrap_or(row.len()));
        (words.split(' ').collect(), serde_json::from_str(body).unwrap_or(json!({})))
    })
}

fn may(role: &str, lowest: &str) -> bool {
    let rank = |role| ROLES.iter().position(|known| *known == role).unwrap();
    rank(role) >= rank(lowest)
}

async fn start() -> (Daemon, Vec<(&'static str, Endpoint)>) {
    let agent = json!({
        "can": ["load", "resume", "close", "list", "fork", "delete"],
        "modes": ["default", "plan"],
        "models": ["a", "b"],
        // Some routes exist only for Qwen.
        "initialize": {"agentInfo": {"name": "qwen-code"}},
    });
    let builder = Daemon::builder().args(["--enable-session-shell", "--max-sessions", "0"]).agent(agent);
    let daemon = builder.file("workspace/a.txt", "a").start().await;
    let mut people = Vec::new();
    for role in ROLES {
        people.push((role, person(&daemon, role, role).await));
    }
    (daemon, people)
}

#[tokio::test]
async fn each_acp_method_takes_its_role_on_each_transport() {
    let (daemon, people) = start().await;
    let mut owner = daemon.acp(Transport::WebSocket).await;
    let advertised = owner.initialized["agentCapabilities"]["_meta"]["qwen"]["methods"].clone();
    let is_missed = |method: &&Value| rows(METHODS).all(|(words, _)| *method != words[1]);
    let missed = advertised.as_array().unwrap().iter().filter(is_missed);
    let mut faults = Vec::from_iter(missed.map(|method| format!("{method} is not in the table")));
    for transport in [Transport::WebSocket, Transport::Http2] {
        for (role, person) in &people {
            let mut client = person.acp(transport).await;
            for (id, (words, mut params)) in (1000..).zip(rows(METHODS)) {
                let session = owner.new_session().await;
                client.load(&session).await;
                params.as_object_mut().unwrap().extend(client.setup(Some(&session)).as_object().unwrap().clone());
                let text = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{}","params":{params}}}"#, words[1]);
                client.send_text(&text, Some(&session)).await;
                let outcome = client.response(&json!(id)).await;
                let is_refused = outcome.as_ref().is_err_and(|error| error["data"]["errorKind"] == "forbidden");
                if is_refused == may(role, words[0]) {
                    faults.push(format!("{role} {} on {transport:?}: {outcome:?}", words[1]));
                }
                client.clear();
                owner.clear();
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

async fn open_request(daemon: &Daemon, session: &str) -> String {
    let prompt = json!({"prompt": [{"type": "text", "text": "ask"}]});
    daemon.post(&format!("/session/{session}/prompt"), prompt).await.expect(202);
    let events =
        daemon.events(&format!("/session/{session}/events"), Some(0)).await.until_type("permission_request").await;
    events.last().unwrap().json["data"]["requestId"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn each_rest_route_takes_its_role() {
    let (daemon, people) = start().await;
    let document = daemon.get("/openapi.json").await.expect(200);
    let served = document["paths"].as_object().unwrap().iter().flat_map(|(path, item)| {
        item.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let walked = rows(ROUTES).map(|(words, _)| format!("{} {}", words[1], words[2].split('?').next().unwrap()));
    let (served, walked) = (BTreeSet::from_iter(served), BTreeSet::from_iter(walked));
    let mut faults =
        Vec::from_iter(served.symmetric_difference(&walked).map(|route| format!("{route} is in one only")));

    let workspace = daemon.workspace.to_str().unwrap().replace('/', "%2F");
    for (words, body) in rows(ROUTES) {
        for (role, person) in &people {
            let created = daemon.post("/session", json!({"sessionScope": "thread"})).await.expect(200);
            let session = created["sessionId"].as_str().unwrap();
            let joined = person.post(&format!("/session/{session}/load"), json!({})).await.expect(200);
            let caller = person.with_header("x-qwen-client-id", joined["clientId"].as_str().unwrap());
            let mut path = words[2].replace("{id}", session).replace("{workspace}", &workspace);
            if path.contains("{requestId}") {
                path = path.replace("{requestId}", &open_request(&daemon, session).await);
            }
            let path = path.replace("{action}", "enable").replace(['{', '}'], "");
            let status =
                async |caller: &Endpoint| caller.request(words[1], &path).json(&body).send().await.unwrap().status();
            let (without, with) = (status(&caller.without_token()).await, status(&caller).await);
            if (with == 403) == may(role, words[0]) || with == 400 || (without == 401) == (path == "/health") {
                faults.push(format!("{role} {words:?}: {with}, and {without} with no token"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn a_notification_or_an_answer_gives_a_viewer_no_more_rights() {
    let (daemon, people) = start().await;
    let mut owner = daemon.acp(Transport::WebSocket).await;
    let session = owner.new_session().await;
    let prompt = owner.prompt(&session, "ask").await;
    let question = owner.permission().await;
    for transport in Transport::ALL {
        let mut viewer = people[0].1.acp(transport).await;
        viewer.load(&session).await;
        for method in ["session/cancel", "session/prompt", "session/set_mode", "_other/unknown"] {
            viewer.notify(method, acpd_testkit::Acp::prompt_params(&session, "echo no")).await;
        }
        viewer.notify("$/cancel_request", json!({"requestId": prompt})).await;
        viewer.choose(&question, "allow").await;
        viewer.ok("session/status", json!({"sessionId": session})).await;
    }
    owner.choose(&question, "reject").await;
    assert_eq!(owner.stop_reason(&prompt).await, "end_turn");
    assert_has(daemon.agent_is_answered(1).await, &["reject"]);
    let heard = ["session/cancel", "session/prompt", "session/set_mode", "_other/unknown"];
    assert_eq!(heard.map(|method| daemon.agent.received(method).len()), [0, 1, 0, 0]);
}

#[tokio::test]
async fn each_of_the_daemons_own_routes_takes_its_role() {
    let (daemon, people) = start().await;
    for (role, person) in &people[..3] {
        assert_eq!(person.post("/acpd/restart", json!({})).await.status, 403, "{role}");
    }
    for (words, body) in rows(OWN_ROUTES) {
        Reply::of(daemon.without_token().request(words[1], words[2]).json(&body)).await.expect(401);
        for (role, person) in &people {
            let reply = Reply::of(person.request(words[1], words[2]).json(&body)).await;
            let expected = if may(role, words[0]) { 200..=204 } else { 403..=403 };
            assert!(expected.contains(&reply.status), "{role} {words:?}: {reply:?}");
        }
    }
}
