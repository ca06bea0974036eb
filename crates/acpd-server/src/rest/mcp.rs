//! Qwen Code's MCP servers. Another agent takes its servers with each session, and tells nothing of them.

use super::fault::{Fault, Reply, Result};
use super::input::{Body, InWorkspace, Path, Query, bad_field, bounded};
use super::openapi::AgentFailures;
use super::workspace::status;
use acpd_bridge::Error;
use acpd_bridge::inspect::Inspector;
use acpd_wire::Object;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

const ACTIONS: [&str; 5] = ["enable", "disable", "approve", "authenticate", "clear-auth"];

/// Gives the errors that Qwen names their own status.
fn reply(result: std::result::Result<Object, Error>) -> Reply<Object> {
    result.map(Into::into).map_err(|error| {
        let data =
            if let Error::Agent(error) = &error { error.data.clone() } else { None }.unwrap_or_default().fields();
        let kind = data.string("errorKind").unwrap_or_default();
        let status = match kind.as_str() {
            "mcp_server_not_found" => StatusCode::NOT_FOUND,
            "invalid_config" => StatusCode::BAD_REQUEST,
            "mcp_budget_would_exceed" => StatusCode::CONFLICT,
            "mcp_restart_failed" | "mcp_server_spawn_failed" => StatusCode::BAD_GATEWAY,
            _ => return error.into(),
        };
        data.iter().fold(Fault::from(error).recoded(status, &kind), |fault, (key, value)| fault.with(key, value))
    })
}

fn server_name(name: &str) -> Result<&str> {
    bounded("serverName", name, 256)
}

/// A server that is added at run time takes a plain name, and a client to answer for it.
fn runtime_name<'a>(inspector: &Inspector, name: &'a str) -> Result<&'a str> {
    let is_plain = server_name(name)?.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    match inspector.caller().client {
        _ if !is_plain => Err(bad_field("serverName", "expected letters, digits, _ and -")),
        None => Err(Fault::invalid("missing_client_id", "This call needs the header X-Qwen-Client-Id")),
        Some(_) => Ok(name.trim()),
    }
}

/// The agent's MCP servers
#[utoipa::path(get, path = "/workspace/mcp", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn servers(InWorkspace(inspector): InWorkspace) -> Reply<Object> {
    let status = status(&inspector, "mcp", "servers", Object::default()).await?;
    Ok(if status.get("initialized") == Some(true) { status.with("source", "live") } else { status }.into())
}

/// The tools of an MCP server
#[utoipa::path(get, path = "/workspace/mcp/{server}/tools", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn server_tools(InWorkspace(inspector): InWorkspace, Path(server): Path<String>) -> Reply<Object> {
    let params = Object::default().with("serverName", server_name(&server)?);
    Ok(status(&inspector, "mcp/tools", "tools", params).await?.with("serverName", server).into())
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct RestartQuery {
    /// One of the server's processes; by default, or with `*`, all.
    #[param(value_type = Option<String>, pattern = r"^(\*|[0-9]+)$")]
    entry_index: Option<serde_json::Value>,
}

/// Restart an MCP server
#[utoipa::path(post, path = "/workspace/mcp/{server}/restart", params(RestartQuery),
    responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn restart_server(
    InWorkspace(inspector): InWorkspace,
    Path(server): Path<String>,
    Query(query): Query<RestartQuery>,
) -> Reply<Object> {
    let entry = query.entry_index.filter(|entry| entry != "*").map(|entry| {
        entry
            .as_u64()
            .or_else(|| entry.as_str()?.parse().ok())
            .ok_or_else(|| bad_field("entryIndex", "expected a number or *"))
    });
    let (server, entry) = (server_name(&server)?, entry.transpose()?);
    reply(inspector.qwen()?.restart_mcp_server(server, entry).await)
}

/// Enable, disable, approve or sign in to an MCP server
#[utoipa::path(post, path = "/workspace/mcp/{server}/{action}",
    params(("action" = String, Path, pattern = "^(enable|disable|approve|authenticate|clear-auth)$")),
    responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn manage_server(
    InWorkspace(inspector): InWorkspace,
    Path((server, action)): Path<(String, String)>,
) -> Reply<Object> {
    if !ACTIONS.contains(&action.as_str()) {
        let message = format!("The actions on an MCP server are restart, {}", ACTIONS.join(", "));
        return Err(Fault::new(StatusCode::NOT_FOUND, "not_found", message));
    }
    reply(inspector.qwen()?.manage_mcp_server(server_name(&server)?, &action).await)
}

#[derive(Deserialize, ToSchema)]
pub(super) struct NewServer {
    #[schema(pattern = "^[A-Za-z0-9_-]{1,256}$")]
    name: String,
    /// As in Qwen Code's `mcpServers` setting.
    #[schema(value_type = Object)]
    config: Object,
}

/// Add an MCP server to the running agent
#[utoipa::path(post, path = "/workspace/mcp/servers", request_body = NewServer,
    responses((status = 200, body = Object), (status = 409), AgentFailures))]
pub(super) async fn add_server(InWorkspace(inspector): InWorkspace, Body(server): Body<NewServer>) -> Reply<Object> {
    let name = runtime_name(&inspector, &server.name)?;
    reply(inspector.qwen()?.add_mcp_server(name, server.config).await)
}

/// Remove a server that was added so
#[utoipa::path(delete, path = "/workspace/mcp/servers/{name}", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn remove_server(InWorkspace(inspector): InWorkspace, Path(name): Path<String>) -> Reply<Object> {
    let name = runtime_name(&inspector, &name)?;
    reply(inspector.qwen()?.remove_mcp_server(name).await)
}
