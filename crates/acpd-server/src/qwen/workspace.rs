//! The agent outside any session: its state, its tools and its models.

use super::params::bounded;
use super::qwen_code::QwenCode;
use super::{Error, Result};
use acpd_bridge::inspect::{Inspector, Offer, Setting};
use acpd_bridge::{Action, Session};
use acpd_wire::{Json, Object};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use utoipa::{IntoParams, ToSchema};

fn about(inspector: &Inspector, initialized: bool) -> Object {
    let agent = inspector.agent();
    let status = Object::default().with("v", 1).with("workspaceCwd", agent.cwd()).with("initialized", initialized);
    status.with("acpChannelLive", agent.is_running())
}

/// Asks Qwen Code about `topic`. If there is no answer to be had, the field `list` is empty and `errors` says why.
pub(super) async fn status(inspector: &Inspector, topic: &str, list: &str, params: Object) -> Result<Object> {
    inspector.authorize(Action::ReadFiles)?;
    let mut why = match QwenCode::of(inspector) {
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

pub async fn skills(inspector: &Inspector) -> Result<Object> {
    status(inspector, "skills", "skills", Object::default()).await
}

pub async fn tools(inspector: &Inspector) -> Result<Object> {
    status(inspector, "tools", "tools", Object::default()).await
}

/// The current model and mode are those of the latest session.
pub async fn providers(inspector: &Inspector) -> Result<Object> {
    let views = inspector.agent().live_sessions().iter().map(Session::view).collect::<Vec<_>>();
    let latest = views.into_iter().max_by_key(|view| view.session.updated_at).map(|view| view.options);
    let mut status = status(inspector, "providers", "providers", Object::default()).await?;
    let Some(options) = latest else {
        if QwenCode::of(inspector).is_err() {
            status.set("errors", [Json::from(not_started()).fields().with("kind", "providers")]);
        }
        return Ok(status);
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
        status = about(inspector, true).with("providers", [provider]);
    }
    if let Some(model) = &options.model {
        mark_current(&mut status, model);
    }
    options.mode.iter().for_each(|mode| status.set("approvalMode", mode));
    Ok(status)
}

/// Marks the session's model as current, since Qwen Code goes on naming the one that it started with.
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

pub fn env(inspector: &Inspector) -> Result<Object> {
    let mut cells = vec![
        json!({"kind": "runtime", "name": "acpd", "status": "ok", "value": env!("CARGO_PKG_VERSION")}),
        json!({"kind": "platform", "name": std::env::consts::OS, "status": "ok", "value": std::env::consts::ARCH}),
    ];
    cells.extend(inspector.environment()?.into_iter().map(|variable| {
        let (kind, present) = (if variable.is_proxy { "proxy" } else { "env_var" }, variable.is_set);
        let status = if present { "ok" } else { "disabled" };
        json!({"kind": kind, "name": variable.name, "status": status, "present": present})
    }));
    Ok(about(inspector, true).with("cells", cells))
}

pub async fn preflight(inspector: &Inspector) -> Result<Object> {
    let ours =
        inspector.preflight().await?.into_iter().map(|check| Json::of(&check).fields().with("locality", "daemon"));
    let agents = status(inspector, "preflight", "cells", Object::default()).await?;
    let cells: Vec<_> = ours.chain(agents.get::<Vec<Object>>("cells").unwrap_or_default()).collect();
    let mut status = about(inspector, true).with("cells", cells);
    agents.raw("errors").into_iter().for_each(|errors| status.set("errors", errors));
    Ok(status)
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Channel)]
pub struct AgentLiveness {
    channel_live: bool,
}

pub fn liveness(inspector: &Inspector) -> AgentLiveness {
    AgentLiveness { channel_live: inspector.agent().is_running() }
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct PreheatQuery {
    /// How long to wait. The agent goes on starting afterwards.
    #[param(minimum = 1, maximum = 60000, default = 5000)]
    timeout_ms: Option<u64>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preheated {
    ready: bool,
    channel_live: bool,
    duration_ms: u64,
    /// `timeout` or `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub async fn preheat(inspector: &Inspector, query: PreheatQuery) -> Result<Preheated> {
    let (started, timeout) = (Instant::now(), query.timeout_ms.unwrap_or(5000));
    if !(1..=60_000).contains(&timeout) {
        return Err(Error::bad_field("timeoutMs", "expected 1 to 60000"));
    }
    let (reason, error) = match tokio::time::timeout(Duration::from_millis(timeout), inspector.preheat()?).await {
        Ok(Ok(())) => (None, None),
        Ok(Err(error)) => (Some("error"), Some(error.to_string())),
        Err(_) => (Some("timeout"), Some(format!("The agent is still starting after {timeout} ms"))),
    };
    let (ready, duration_ms) = (reason.is_none(), started.elapsed().as_millis() as u64);
    Ok(Preheated { ready, channel_live: ready, duration_ms, reason, error })
}

#[derive(Deserialize, ToSchema)]
pub struct Toggle {
    enabled: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Toggled {
    tool_name: String,
    enabled: bool,
}

pub async fn toggle_tool(inspector: &Inspector, name: &str, Toggle { enabled }: Toggle) -> Result<Toggled> {
    let name = bounded("toolName", name, 256)?.to_owned();
    inspector.persist(Setting::Tool { name: name.clone(), enabled }).await?;
    inspector.announce("tool_toggled", json!({"toolName": name, "enabled": enabled}));
    Ok(Toggled { tool_name: name, enabled })
}
