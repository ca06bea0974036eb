//! The routes for the agent's MCP servers.

use super::fault::{Fault, Reply};
use super::input::{Body, InWorkspace, Path, Query};
use super::openapi::AgentFailures;
use crate::qwen::mcp::{self, NewServer, RestartQuery, ServerAction};
use acpd_wire::Object;
use axum::http::StatusCode;

/// The agent's MCP servers
#[utoipa::path(get, path = "/workspace/mcp", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn servers(InWorkspace(inspector): InWorkspace) -> Reply<Object> {
    Ok(mcp::servers(&inspector).await?.into())
}

/// The tools of an MCP server
#[utoipa::path(get, path = "/workspace/mcp/{server}/tools", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn server_tools(InWorkspace(inspector): InWorkspace, Path(server): Path<String>) -> Reply<Object> {
    Ok(mcp::server_tools(&inspector, &server).await?.into())
}

/// Restart an MCP server
#[utoipa::path(post, path = "/workspace/mcp/{server}/restart", params(RestartQuery),
    responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn restart_server(
    InWorkspace(inspector): InWorkspace,
    Path(server): Path<String>,
    Query(query): Query<RestartQuery>,
) -> Reply<Object> {
    Ok(mcp::restart_server(&inspector, &server, query).await?.into())
}

/// Enable, disable, approve or sign in to an MCP server
#[utoipa::path(post, path = "/workspace/mcp/{server}/{action}",
    params(("action" = String, Path, pattern = "^(enable|disable|approve|authenticate|clear-auth)$")),
    responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn manage_server(
    InWorkspace(inspector): InWorkspace,
    Path((server, action)): Path<(String, String)>,
) -> Reply<Object> {
    let action = ServerAction::named(&action).ok_or_else(|| {
        let message = format!("The actions on an MCP server are restart, {}", ServerAction::NAMES.join(", "));
        Fault::new(StatusCode::NOT_FOUND, "not_found", message)
    })?;
    Ok(mcp::manage_server(&inspector, &server, action).await?.into())
}

/// Add an MCP server to the running agent
#[utoipa::path(post, path = "/workspace/mcp/servers", request_body = NewServer,
    responses((status = 200, body = Object), (status = 409), AgentFailures))]
pub(super) async fn add_server(InWorkspace(inspector): InWorkspace, Body(server): Body<NewServer>) -> Reply<Object> {
    Ok(mcp::add_server(&inspector, server).await?.into())
}

/// Remove a server that was added so
#[utoipa::path(delete, path = "/workspace/mcp/servers/{name}", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn remove_server(InWorkspace(inspector): InWorkspace, Path(name): Path<String>) -> Reply<Object> {
    Ok(mcp::remove_server(&inspector, &name).await?.into())
}
