//! The agent outside any session: its state, its tools, and text from its model.

use super::fault::{Reply, Result};
use super::input::{Body, InWorkspace, Path, Query, bad_field, bounded};
use super::openapi::AgentFailures;
use crate::sse::sse;
use acpd_bridge::inspect::{Inspector, Offer, Setting};
use acpd_bridge::{Error, Session};
use acpd_wire::{Json, Object};
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use utoipa::{IntoParams, ToSchema};

fn about(inspector: &Inspector, initialized: bool) -> Object {
    let agent = inspector.agent();
    let status = Object::default().with("v", 1).with("workspaceCwd", agent.cwd()).with("initialized", initialized);
    status.with("acpChannelLive", agent.is_running())
}

/// Qwen's status of `topic`. If there is none to be had, `list` is empty and `errors` says why.
pub(super) async fn status(inspector: &Inspector, topic: &str, list: &str, params: Object) -> Result<Object> {
    inspector.files()?;
    let mut why = match inspector.qwen() {
        Ok(qwen) => match qwen.workspace_status(topic, params).await? {
            Some(status) => return Ok(status.with("acpChannelLive", true)),
            None => not_started(),
        },
        Err(error) => json!({"status": "unknown", "error": error.to_string()}),
    };
    why["kind"] = json!(topic.replace('/', "_"));
    Ok(about(inspector, false).with(list, json!([])).with("errors", [why]))
}

fn not_started() -> Value {
    json!({"status": "not_started", "hint": "Create a session first"})
}

/// The agent's skills
#[utoipa::path(get, path = "/workspace/skills", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn skills(InWorkspace(inspector): InWorkspace) -> Reply<Object> {
    Ok(status(&inspector, "skills", "skills", Object::default()).await?.into())
}

/// The agent's own tools
#[utoipa::path(get, path = "/workspace/tools", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn tools(InWorkspace(inspector): InWorkspace) -> Reply<Object> {
    Ok(status(&inspector, "tools", "tools", Object::default()).await?.into())
}

/// The models on offer
///
/// The current model and mode are the latest session's. An agent other than Qwen Code lists models only to a session.
#[utoipa::path(get, path = "/workspace/providers", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn providers(InWorkspace(inspector): InWorkspace) -> Reply<Object> {
    let views = inspector.agent().live_sessions().iter().map(Session::view).collect::<Vec<_>>();
    let latest = views.into_iter().max_by_key(|view| view.session.updated_at).map(|view| view.options);
    let mut status = status(&inspector, "providers", "providers", Object::default()).await?;
    let Some(options) = latest else {
        if inspector.qwen().is_err() {
            status.set("errors", [Json::from(not_started()).fields().with("kind", "providers")]);
        }
        return Ok(status.into());
    };
    let model = |Offer { id, name, description }: Offer| {
        json!({
            "modelId": id,
            "baseModelId": id,
            "name": name,
            "description": description,
            "isCurrent": false,
            "isRuntime": false,
        })
    };
    let models: Vec<_> = options.models_offered().into_iter().map(model).collect();
    if status.raw("errors").is_some() && !models.is_empty() {
        let name = inspector.agent().name();
        let provider =
            json!({"kind": "model_provider", "status": "ok", "authType": name, "current": true, "models": models});
        status = about(&inspector, true).with("providers", [provider]);
    }
    if let Some(model) = &options.model {
        mark_current(&mut status, model);
    }
    options.mode.iter().for_each(|mode| status.set("approvalMode", mode));
    Ok(status.into())
}

/// Qwen Code goes on naming the model that it started with.
fn mark_current(status: &mut Object, current: &str) {
    let mut providers: Vec<Value> = status.get("providers").unwrap_or_default();
    let lists = providers.iter_mut().filter_map(|provider| provider.get_mut("models")?.as_array_mut());
    for model in lists.flatten().filter_map(Value::as_object_mut) {
        let is_current = model.get("modelId").is_some_and(|id| id == current);
        model.insert("isCurrent".into(), is_current.into());
    }
    status.set("providers", providers);
    status.set_path(&["current", "modelId"], current);
}

/// The platform, and which of the agent's variables are set
#[utoipa::path(get, path = "/workspace/env", responses((status = 200, body = Object)))]
pub(super) async fn env(InWorkspace(inspector): InWorkspace) -> Reply<Object> {
    let mut cells = vec![
        json!({"kind": "runtime", "name": "acpd", "status": "ok", "value": env!("CARGO_PKG_VERSION")}),
        json!({"kind": "platform", "name": std::env::consts::OS, "status": "ok", "value": std::env::consts::ARCH}),
    ];
    cells.extend(inspector.environment()?.into_iter().map(|variable| {
        let (kind, present) = (if variable.is_proxy { "proxy" } else { "env_var" }, variable.is_set);
        let status = if present { "ok" } else { "disabled" };
        json!({"kind": kind, "name": variable.name, "status": status, "present": present})
    }));
    Ok(about(&inspector, true).with("cells", cells).into())
}

/// Whether the agent has what it needs
#[utoipa::path(get, path = "/workspace/preflight", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn preflight(InWorkspace(inspector): InWorkspace) -> Reply<Object> {
    let ours =
        inspector.preflight().await?.into_iter().map(|check| Json::of(&check).fields().with("locality", "daemon"));
    let agents = status(&inspector, "preflight", "cells", Object::default()).await?;
    let cells: Vec<_> = ours.chain(agents.get::<Vec<Object>>("cells").unwrap_or_default()).collect();
    let mut status = about(&inspector, true).with("cells", cells);
    agents.raw("errors").into_iter().for_each(|errors| status.set("errors", errors));
    Ok(status.into())
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Channel {
    channel_live: bool,
}

/// Whether the agent is running
#[utoipa::path(get, path = "/workspace/acp/status", responses((status = 200, body = Channel)))]
pub(super) async fn channel(InWorkspace(inspector): InWorkspace) -> Reply<Channel> {
    Ok(Channel { channel_live: inspector.agent().is_running() }.into())
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct PreheatQuery {
    /// How long to wait. The agent goes on starting afterwards.
    #[param(minimum = 1, maximum = 60000, default = 5000)]
    timeout_ms: Option<u64>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Preheated {
    ready: bool,
    channel_live: bool,
    duration_ms: u64,
    /// `timeout` or `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// Start the agent
#[utoipa::path(post, path = "/workspace/acp/preheat", params(PreheatQuery),
    responses((status = 200, body = Preheated)))]
pub(super) async fn preheat(
    InWorkspace(inspector): InWorkspace,
    Query(query): Query<PreheatQuery>,
) -> Reply<Preheated> {
    let (started, timeout) = (Instant::now(), query.timeout_ms.unwrap_or(5000));
    if !(1..=60_000).contains(&timeout) {
        return Err(bad_field("timeoutMs", "expected 1 to 60000"));
    }
    let (reason, error) = match tokio::time::timeout(Duration::from_millis(timeout), inspector.preheat()?).await {
        Ok(Ok(())) => (None, None),
        Ok(Err(error)) => (Some("error"), Some(error.to_string())),
        Err(_) => (Some("timeout"), Some(format!("The agent is still starting after {timeout} ms"))),
    };
    let (ready, duration_ms) = (reason.is_none(), started.elapsed().as_millis() as u64);
    Ok(Preheated { ready, channel_live: ready, duration_ms, reason, error }.into())
}

#[derive(Deserialize, ToSchema)]
pub(super) struct Toggle {
    enabled: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Toggled {
    tool_name: String,
    enabled: bool,
}

/// Switch a tool on or off in the agent's settings
///
/// The agent reads them when it next starts.
#[utoipa::path(post, path = "/workspace/tools/{name}/enable", request_body = Toggle,
    responses((status = 200, body = Toggled), (status = 501)))]
pub(super) async fn toggle_tool(
    InWorkspace(inspector): InWorkspace,
    Path(name): Path<String>,
    Body(Toggle { enabled }): Body<Toggle>,
) -> Reply<Toggled> {
    let name = bounded("toolName", &name, 256)?.to_owned();
    inspector.persist(Setting::Tool { name: name.clone(), enabled }).await?;
    Ok(Toggled { tool_name: name, enabled }.into())
}

#[derive(Deserialize, ToSchema)]
pub(super) struct AgentBrief {
    #[schema(min_length = 1, max_length = 4096)]
    description: String,
}

/// Have the model draft a subagent
#[utoipa::path(post, path = "/workspace/agents/generate", request_body = AgentBrief,
    responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn generate_agent(InWorkspace(inspector): InWorkspace, Body(brief): Body<AgentBrief>) -> Reply<Json> {
    let description = bounded("description", &brief.description, 4096)?;
    match inspector.qwen()?.generate_agent(description).await {
        Ok(draft) => Ok(draft.into()),
        Err(error @ Error::Agent(_)) => {
            Err(super::fault::Fault::new(StatusCode::INTERNAL_SERVER_ERROR, "agent_generate_failed", error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}

#[derive(Deserialize, ToSchema)]
pub(super) struct TextBrief {
    #[serde(default)]
    #[schema(required, min_length = 1, max_length = 32768)]
    prompt: String,
}

/// Have the model write a text
///
/// The frames are `started`, `delta`, and last `done` or `error`.
#[utoipa::path(post, path = "/workspace/generate", request_body = TextBrief,
    responses((status = 200, content_type = "text/event-stream", body = String), (status = 501)))]
pub(super) async fn generate_text(
    InWorkspace(inspector): InWorkspace,
    Body(brief): Body<TextBrief>,
) -> Result<Response> {
    let prompt = bounded("prompt", &brief.prompt, 32 * 1024).map_err(|fault| fault.with("code", "invalid_prompt"))?;
    Ok(sse(inspector.qwen()?.generate_text(prompt)?.map(|event| {
        let failed = |error: Error| json!({"type": "error", "code": "generation_failed", "message": error.to_string()});
        let event = event.unwrap_or_else(|error| Json::from(failed(error)).fields()).with("v", 1);
        let kind = event.string("type").unwrap_or_default().replace(char::is_control, "");
        format!("event: {kind}\ndata: {}\n\n", Json::from(event))
    })))
}
