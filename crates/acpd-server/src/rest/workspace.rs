//! The routes for the agent outside any session: its state, its tools, and text from its model.

use super::fault::{Fault, Reply, Result};
use super::input::{Body, InWorkspace, Path, Query};
use super::openapi::AgentFailures;
use crate::qwen;
use crate::qwen::generation::{self, SubagentRequest, TextRequest};
use crate::qwen::workspace::{self, AgentLiveness, PreheatQuery, Preheated, Toggle, Toggled};
use crate::sse::sse;
use acpd_wire::{Json, Object};
use axum::response::Response;
use futures_util::StreamExt;

/// The agent's skills
#[utoipa::path(get, path = "/workspace/skills", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn skills(InWorkspace(inspector): InWorkspace) -> Reply<Object> {
    Ok(workspace::skills(&inspector).await?.into())
}

/// The agent's own tools
#[utoipa::path(get, path = "/workspace/tools", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn tools(InWorkspace(inspector): InWorkspace) -> Reply<Object> {
    Ok(workspace::tools(&inspector).await?.into())
}

/// The models on offer
///
/// The current model and mode are the latest session's. An agent other than Qwen Code lists models only to a session.
#[utoipa::path(get, path = "/workspace/providers", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn providers(InWorkspace(inspector): InWorkspace) -> Reply<Object> {
    Ok(workspace::providers(&inspector).await?.into())
}

/// The platform, and which of the agent's variables are set
#[utoipa::path(get, path = "/workspace/env", responses((status = 200, body = Object)))]
pub(super) async fn env(InWorkspace(inspector): InWorkspace) -> Reply<Object> {
    Ok(workspace::env(&inspector)?.into())
}

/// Whether the agent has what it needs
#[utoipa::path(get, path = "/workspace/preflight", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn preflight(InWorkspace(inspector): InWorkspace) -> Reply<Object> {
    Ok(workspace::preflight(&inspector).await?.into())
}

/// Whether the agent is running
#[utoipa::path(get, path = "/workspace/acp/status", responses((status = 200, body = AgentLiveness)))]
pub(super) async fn channel(InWorkspace(inspector): InWorkspace) -> Reply<AgentLiveness> {
    Ok(workspace::liveness(&inspector).into())
}

/// Start the agent
#[utoipa::path(post, path = "/workspace/acp/preheat", params(PreheatQuery),
    responses((status = 200, body = Preheated)))]
pub(super) async fn preheat(
    InWorkspace(inspector): InWorkspace,
    Query(query): Query<PreheatQuery>,
) -> Reply<Preheated> {
    Ok(workspace::preheat(&inspector, query).await?.into())
}

/// Switch a tool on or off in the agent's settings
///
/// The agent reads them when it next starts.
#[utoipa::path(post, path = "/workspace/tools/{name}/enable", request_body = Toggle,
    responses((status = 200, body = Toggled), (status = 501)))]
pub(super) async fn toggle_tool(
    InWorkspace(inspector): InWorkspace,
    Path(name): Path<String>,
    Body(toggle): Body<Toggle>,
) -> Reply<Toggled> {
    Ok(workspace::toggle_tool(&inspector, &name, toggle).await?.into())
}

/// Have the model draft a subagent
#[utoipa::path(post, path = "/workspace/agents/generate", request_body = SubagentRequest,
    responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn generate_agent(
    InWorkspace(inspector): InWorkspace,
    Body(request): Body<SubagentRequest>,
) -> Reply<Json> {
    Ok(generation::draft_subagent(&inspector, request).await?.into())
}

/// Have the model write a text
///
/// The frames are `started`, `delta`, and last `done` or `error`.
#[utoipa::path(post, path = "/workspace/generate", request_body = TextRequest,
    responses((status = 200, content_type = "text/event-stream", body = String), (status = 501)))]
pub(super) async fn generate_text(
    InWorkspace(inspector): InWorkspace,
    Body(request): Body<TextRequest>,
) -> Result<Response> {
    let events = generation::write_text(&inspector, request).map_err(|error| match error {
        // Only this route has a code of its own for a bad `prompt`.
        qwen::Error::BadField { .. } => Fault::from(error).with("code", "invalid_prompt"),
        other => other.into(),
    })?;
    Ok(sse(events.map(|event| {
        let kind = event.string("type").unwrap_or_default().replace(char::is_control, "");
        format!("event: {kind}\ndata: {event}\n\n")
    })))
}
