//! Qwen Code's MCP servers. Another agent takes its servers with each session, and tells nothing of them.

use super::params::bounded;
use super::qwen_code::{LONG_TIMEOUT, QwenCode};
use super::workspace::status;
use super::{Error, McpFailure, Result};
use acpd_bridge::inspect::Inspector;
use acpd_wire::Object;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

fn server_name(name: &str) -> Result<&str> {
    bounded("serverName", name, 256)
}

/// A server that is added at run time needs a plain name, and a client to answer for it.
fn runtime_name<'a>(inspector: &Inspector, name: &'a str) -> Result<&'a str> {
    let name = server_name(name)?;
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
        return Err(Error::bad_field("serverName", "expected letters, digits, _ and -"));
    }
    inspector.caller().client.as_ref().map(|_| name).ok_or(Error::McpNeedsClient)
}

/// Calls `qwen/control/workspace/mcp/VERB`, which the bridge audits.
async fn change(qwen: QwenCode<'_>, verb: &str, name: &str, mut params: Object) -> Result<Object> {
    let inspector = qwen.inspector();
    let action = params.string("action").unwrap_or_else(|| verb.into());
    let audited = Object::default().with("action", format!("mcp_{action}")).with("server", name);
    inspector.caller().client.iter().for_each(|client| params.set("originatorClientId", client));
    let method = format!("qwen/control/workspace/mcp/{verb}");
    match inspector.manage(audited, &method, params, LONG_TIMEOUT).await {
        Ok(result) => Ok(result.fields()),
        Err(acpd_bridge::Error::Agent(error)) if let Some(failure) = McpFailure::of(&error) => {
            Err(Error::Mcp(failure, error))
        }
        Err(error) => Err(error.into()),
    }
}

pub async fn servers(inspector: &Inspector) -> Result<Object> {
    let status = status(inspector, "mcp", "servers", Object::default()).await?;
    Ok(if status.get("initialized") == Some(true) { status.with("source", "live") } else { status })
}

pub async fn server_tools(inspector: &Inspector, server: &str) -> Result<Object> {
    let params = Object::default().with("serverName", server_name(server)?);
    Ok(status(inspector, "mcp/tools", "tools", params).await?.with("serverName", server))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct RestartQuery {
    /// One of the server's processes; by default, or with `*`, all.
    #[param(value_type = Option<String>, pattern = r"^(\*|[0-9]+)$")]
    entry_index: Option<serde_json::Value>,
}

pub async fn restart_server(inspector: &Inspector, server: &str, query: RestartQuery) -> Result<Object> {
    let name = server_name(server)?;
    let mut params = Object::default().with("serverName", name);
    if let Some(entry) = query.entry_index.filter(|entry| entry != "*") {
        let index = entry.as_u64().or_else(|| entry.as_str()?.parse().ok());
        params.set("entryIndex", index.ok_or_else(|| Error::bad_field("entryIndex", "expected a number or *"))?);
    }
    let result = change(QwenCode::of(inspector)?, "restart", name, params).await?;
    for mut entry in result.get::<Vec<Object>>("entries").unwrap_or_else(|| vec![result.clone()]) {
        entry.remove("skipped");
        let restarted = entry.remove("restarted").is_some_and(|restarted| restarted.text() == "true");
        let kind = if restarted { "mcp_server_restarted" } else { "mcp_server_restart_refused" };
        inspector.announce(kind, entry.with("serverName", name));
    }
    Ok(result)
}

/// Something that can be done to a configured server, other than a restart.
#[derive(Clone, Copy)]
pub struct ServerAction(&'static str);

impl ServerAction {
    pub const NAMES: [&str; 5] = ["enable", "disable", "approve", "authenticate", "clear-auth"];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.into_iter().find(|known| *known == name).map(ServerAction)
    }
}

pub async fn manage_server(inspector: &Inspector, server: &str, ServerAction(action): ServerAction) -> Result<Object> {
    let (qwen, name) = (QwenCode::of(inspector)?, server_name(server)?);
    let mut data = Object::default().with("serverName", name).with("action", action);
    let result = change(qwen, "manage", name, data.clone()).await?;
    inspector.caller().client.iter().for_each(|client| data.set("originatorClientId", client));
    inspector.announce("mcp_server_changed", data);
    Ok(result)
}

#[derive(Deserialize, ToSchema)]
pub struct NewServer {
    #[schema(pattern = "^[A-Za-z0-9_-]{1,256}$")]
    name: String,
    /// As in Qwen Code's `mcpServers` setting.
    #[schema(value_type = Object)]
    config: Object,
}

/// The server lasts as long as the agent's process.
pub async fn add_server(inspector: &Inspector, server: NewServer) -> Result<Object> {
    let name = runtime_name(inspector, &server.name)?;
    let params = Object::default().with("name", name).with("config", server.config);
    let result = change(QwenCode::of(inspector)?, "runtime-add", name, params).await?;
    if result.get("skipped") != Some(true) {
        inspector.announce("mcp_server_added", result.clone());
    }
    Ok(result)
}

pub async fn remove_server(inspector: &Inspector, name: &str) -> Result<Object> {
    let name = runtime_name(inspector, name)?;
    let result = change(QwenCode::of(inspector)?, "runtime-remove", name, Object::default().with("name", name)).await?;
    let mut data = result.clone();
    if data.remove("removed").is_some() {
        inspector.announce("mcp_server_removed", data);
    }
    Ok(result)
}
