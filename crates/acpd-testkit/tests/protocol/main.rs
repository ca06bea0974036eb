//! All of ACP passes through the daemon: files, terminals, the shell, questions, forks, subagents and the rest.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod deleting;
mod files;
mod forwarding;
mod handing_over;
mod lineage;
mod methods;
mod options;
mod plain;
mod questions;
mod queue;
mod shell;
mod steering;
mod table;
mod terminals;
mod updates;
mod workspaces;

use acpd_testkit::{Acp, Daemon, Transport};
use serde_json::{Value, json};

/// A daemon with these flags, and a client with no capabilities in a new session.
async fn session_with(args: &[&str]) -> (Daemon, Acp, String) {
    let daemon = Daemon::builder().args(args).start().await;
    let (client, session) = begin(&daemon, json!({})).await;
    (daemon, client, session)
}

async fn begin(daemon: &Daemon, capabilities: Value) -> (Acp, String) {
    let mut client = daemon.acp_with(Transport::WebSocket, capabilities).await;
    let session = client.new_session().await;
    (client, session)
}

/// A further client, which has loaded the session.
async fn join(daemon: &Daemon, session: &str, capabilities: Value) -> Acp {
    let mut client = daemon.acp_with(Transport::WebSocket, capabilities).await;
    client.load(session).await;
    client
}

/// Sends a prompt with this `_meta.acpd`, and gives the id of its request.
async fn prompt_with(client: &mut Acp, session: &str, text: &str, acpd: Value) -> Value {
    let mut params = Acp::prompt_params(session, text);
    params["_meta"] = json!({"acpd": acpd});
    client.request("session/prompt", params).await
}

/// The last text of each prompt that the agent has had.
fn prompts_at_agent(daemon: &Daemon) -> Vec<String> {
    let text = |prompt: &Value| prompt["params"]["prompt"].as_array()?.last()?["text"].as_str().map(Into::into);
    daemon.agent.received("session/prompt").iter().filter_map(text).collect()
}

async fn details(client: &mut Acp, session: &str) -> Value {
    client.ok("_acpd/session/get", json!({"sessionId": session})).await
}

/// Has the agent send one request, and gives the answer that it got.
async fn agent_calls(client: &mut Acp, session: &str, method: &str, params: Value) -> Result<Value, Value> {
    let echo = client.turn(session, &format!("request {method} {params}")).await;
    let (kind, answer) = echo.split_once(' ').unwrap();
    let answer = serde_json::from_str(answer).unwrap();
    if kind == "result" { Ok(answer) } else { Err(answer) }
}

/// What the daemon told the agent that it can do.
fn offered_to_agent(daemon: &Daemon) -> Value {
    daemon.agent.received("initialize")[0]["params"]["clientCapabilities"].clone()
}

fn text_update(kind: &str, text: &str) -> Value {
    json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})
}

/// The script steps that send these updates.
fn updates_script(updates: &[Value]) -> String {
    updates.iter().map(|update| format!("update {update}")).collect::<Vec<_>>().join(" ;; ")
}

async fn listed(client: &mut Acp, filter: Value, field: &str) -> Vec<Value> {
    let result = client.ok("session/list", filter).await;
    result["sessions"].as_array().unwrap().iter().map(|session| session[field].clone()).collect()
}
