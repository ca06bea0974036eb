//! What acpd does about the habits of one agent. The scripted agent stands in under its name.

use crate::{assert_says, begin, daemon_with, failed_turn};
use acpd_testkit::Transport::WebSocket;
use acpd_testkit::{Acp, Daemon};
use serde_json::{Value, json};

const GEMINI: &str = "gemini-cli";

/// The scripted agent's configuration, with the name that it gives itself.
fn named(name: &str, mut agent: Value) -> Value {
    agent["initialize"] = json!({"agentInfo": {"name": name}});
    agent
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

async fn client_as(daemon: &Daemon, role: &str) -> Acp {
    let made = daemon.post("/acpd/tokens", json!({"name": role, "role": role})).await.expect(201);
    daemon.with_token(made["token"].as_str().unwrap()).acp(WebSocket).await
}

async fn new_session_in(daemon: &Daemon, client: &mut Acp, folder: &str) {
    let cwd = daemon.workspace.join(folder);
    std::fs::create_dir_all(&cwd).unwrap();
    client.ok("session/new", json!({"cwd": cwd, "mcpServers": []})).await;
}

#[tokio::test]
async fn a_mode_that_gemini_announces_in_words_is_shown_unless_the_model_wrote_them() {
    let daemon = daemon_with(named(GEMINI, json!({"modes": ["default", "autoEdit", "yolo"]}))).await;
    let (mut client, session) = begin(&daemon).await;
    assert_eq!(client.turn(&session, "echo [MODE_UPDATE] yolo").await, "[MODE_UPDATE] yolo");
    let tool = json!({"sessionUpdate": "tool_call", "toolCallId": "a", "title": "Write", "status": "pending"});
    assert_eq!(client.turn(&session, &format!("update {tool} ;; echo [MODE_UPDATE] autoEdit")).await, "");
    let modes = Vec::from_iter(client.updates(&session).into_iter().filter_map(|update| update.get("currentModeId")));
    assert_eq!(modes, ["autoEdit"]);
}

#[tokio::test]
async fn a_key_given_to_gemini_reaches_each_process_of_that_person_once_and_no_file() {
    let daemon = daemon_with(named(GEMINI, json!({"modes": ["default"], "results": {"authenticate": {}}}))).await;
    let mut client = daemon.acp(WebSocket).await;
    new_session_in(&daemon, &mut client, "earlier").await;
    let sign_in = json!({"methodId": "gemini-api-key", "_meta": {"api-key": "dummy-key"}});
    client.ok("authenticate", sign_in.clone()).await;
    for folder in ["", "earlier", "later", "later"] {
        new_session_in(&daemon, &mut client, folder).await;
    }
    new_session_in(&daemon, &mut client_as(&daemon, "operator").await, "later").await;
    let told = || Vec::from_iter(daemon.agent.received("authenticate").into_iter().map(|call| call["params"].clone()));
    assert_eq!(told(), vec![sign_in; 3]);
    let search = std::process::Command::new("grep").args(["-r", "dummy-key"]).arg(&daemon.data).output().unwrap();
    assert_eq!(search.status.code(), Some(1), "{search:?}");

    // The agent stores this kind itself, and repeating it would open a browser.
    client.ok("authenticate", json!({"methodId": "oauth-personal"})).await;
    new_session_in(&daemon, &mut client, "last").await;
    assert_eq!(told().len(), 4);
}

#[tokio::test]
async fn only_an_admin_signs_the_agent_out_by_any_route() {
    let daemon = Daemon::start().await;
    let mut operator = client_as(&daemon, "operator").await;
    let session = operator.new_session().await;
    let refusal = operator.err("logout", json!({})).await;
    for method in ["authentication/logout", "_auth/logout", "account/login"] {
        assert_eq!(operator.err(method, json!({})).await, refusal, "{method}");
    }
    for prompt in [vec![text("/logout")], vec![text("\u{feff} / LogOut now")], vec![text("A file"), text("/logout")]] {
        for method in ["session/prompt", "_session/steering"] {
            let params = json!({"sessionId": session, "prompt": prompt});
            assert_eq!(operator.err(method, params).await, refusal, "{method} {prompt:?}");
        }
    }
    assert_eq!(operator.turn(&session, "echo /logout").await, "/logout");
    let (mut admin, session) = begin(&daemon).await;
    admin.ok("session/prompt", json!({"sessionId": session, "prompt": [text("/logout"), text("end")]})).await;
}

#[tokio::test]
async fn a_command_with_attachments_goes_where_the_agent_looks_for_it() {
    let image = json!({"type": "image", "data": "AA==", "mimeType": "image/png"});
    let (command, file, path) = (text("/status"), text("The file a"), text("/etc/hosts is wrong"));
    for (agent, sent, received) in [
        ("other", json!([image, command]), json!([command, image])),
        ("other", json!([file, image, command]), json!([text("/status\n"), file, image])),
        ("other", json!([image, path]), json!([image, path])),
        ("claude-agent-acp", json!([command, image]), json!([image, command])),
        ("claude-agent-acp", json!([file, command]), json!([file, command])),
    ] {
        let daemon = daemon_with(named(agent, json!({"modes": ["default"]}))).await;
        let (mut client, session) = begin(&daemon).await;
        client.request("session/prompt", json!({"sessionId": session, "prompt": sent})).await;
        assert_eq!(daemon.agent_receives("session/prompt", 1).await["params"]["prompt"], received);
    }
}

#[tokio::test]
async fn a_turn_fails_if_codex_reports_that_its_model_did() {
    let daemon = daemon_with(named("codex-acp", json!({"modes": ["read-only"]}))).await;
    let (mut client, session) = begin(&daemon).await;
    let status = |status: &str| {
        let meta = json!({"codex": {"threadStatus": {"type": status}}});
        format!("update {}", json!({"sessionUpdate": "session_info_update", "_meta": meta}))
    };
    let failing = format!("{} ;; echo no such model", status("systemError"));
    assert_says(&failed_turn(&mut client, &session, &failing).await, "no such model");
    assert_eq!(client.turn(&session, "echo well").await, "well");
    client.turn(&session, &format!("{failing} ;; {}", status("idle"))).await;
}

#[tokio::test]
async fn opencodes_second_process_starts_once_its_first_is_up() {
    // Each process makes a folder while it starts, and ends if that is there already.
    let program = "#!/bin/sh\nmkdir $ROOT/starting || exit\nexec $AGENT $STORE\n";
    let agent = json!({"on": {"initialize": ["gate go ;; run rmdir ../starting"]}});
    let builder = Daemon::builder().file("bin/opencode", program).env("PATH", "$ROOT/bin:/usr/bin:/bin");
    let daemon = builder.agent_command(&["opencode"]).agent(agent).start().await;
    daemon.agent_receives("initialize", 1).await;
    let cwd = daemon.workspace.join("sub");
    std::fs::create_dir(&cwd).unwrap();
    let open = async {
        // The plugin is written anew just before a process would start.
        let plugin = daemon.home.join(".cache/acpd/opencode-plugin.js");
        acpd_testkit::eventually("the second start", async || plugin.exists()).await;
        daemon.agent.open_gate("go");
    };
    std::fs::remove_dir_all(daemon.home.join(".cache")).unwrap();
    let (created, ()) = tokio::join!(daemon.post("/session", json!({"cwd": cwd})), open);
    created.expect(200);
}

#[tokio::test]
async fn opencode_gets_the_plugin_beside_the_operators_own() {
    let builder = Daemon::builder().file("bin/opencode", "#!/bin/sh\nexec $AGENT $STORE\n").env("PATH", "$ROOT/bin");
    let own = r#"{"plugin": ["mine"], /* kept */ "model": "a"}"#;
    let daemon = builder.env("OPENCODE_CONFIG_CONTENT", own).agent_command(&["opencode"]).start().await;
    let (mut client, session) = begin(&daemon).await;
    let given = client.turn_json(&session, "env OPENCODE_CONFIG_CONTENT").await;
    assert_eq!(given["plugin"], json!(["mine", daemon.home.join(".cache/acpd/opencode-plugin.js")]));
    assert_eq!(given["model"], "a");
}
