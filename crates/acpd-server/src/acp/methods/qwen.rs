//! The `_qwen/*` methods. Each reads its params and calls the operation that its REST route calls.

use crate::acp::Connection;
use crate::dialect_status::status_of;
use crate::qwen::files::{self, Files};
use crate::qwen::{Error, InSession, Result, controls, discovery, mcp, params, reports, workspace};
use acpd_bridge::inspect::Inspector;
use acpd_bridge::workspace::FileErrorKind;
use acpd_wire::{Json, Object, RpcError};
use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::json;

/// The methods that [`call`] answers.
pub(super) const METHODS: &[&str] = &[
    "_qwen/health",
    "_qwen/capabilities",
    "_qwen/session/heartbeat",
    "_qwen/session/set_model",
    "_qwen/session/update_metadata",
    "_qwen/session/shell",
    "_qwen/session/context",
    "_qwen/session/context_usage",
    "_qwen/session/supported_commands",
    "_qwen/session/tasks",
    "_qwen/session/recap",
    "_qwen/session/btw",
    "_qwen/workspace/list",
    "_qwen/workspace/skills",
    "_qwen/workspace/tools",
    "_qwen/workspace/providers",
    "_qwen/workspace/env",
    "_qwen/workspace/preflight",
    "_qwen/workspace/set_tool_enabled",
    "_qwen/workspace/mcp",
    "_qwen/workspace/mcp/tools",
    "_qwen/workspace/restart_mcp_server",
    "_qwen/workspace/mcp/servers/add",
    "_qwen/workspace/mcp/servers/remove",
    "_qwen/file/read",
    "_qwen/file/read_bytes",
    "_qwen/file/stat",
    "_qwen/file/list",
    "_qwen/file/glob",
];

pub(super) async fn call(connection: &Connection, method: &str, params: Object) -> std::result::Result<Json, RpcError> {
    let arguments = Arguments { connection, params: params.into() };
    Box::pin(answer(method, &arguments)).await.map_err(to_rpc)?.ok_or_else(|| RpcError::method_not_found(method))
}

/// Gives `None` for a method that the dialect lacks.
async fn answer(method: &str, given: &Arguments<'_>) -> Result<Option<Json>> {
    let app = &given.connection.app;
    Ok(Some(match method.strip_prefix("_qwen/").unwrap_or_default() {
        "health" => Json::of(&discovery::health(&app.bridge, None)),
        "capabilities" => Json::of(&discovery::capabilities(&given.agent()?, &app.options).await),
        "session/heartbeat" => Json::of(&controls::heartbeat(&given.session().await?)),
        "session/set_model" => controls::set_model(&given.session().await?, given.all()?).await?,
        "session/update_metadata" => {
            let metadata = given.params.fields().raw("metadata").unwrap_or(&given.params).clone();
            Json::of(&controls::update_metadata(&given.session().await?, params::from_json(metadata.text())?)?)
        }
        "session/shell" => Json::of(&controls::shell(&given.session().await?, given.all()?).await?),
        "session/context" => reports::context(&given.session().await?).await?,
        "session/context_usage" => reports::context_usage(&given.session().await?, given.all()?).await?,
        "session/supported_commands" => reports::supported_commands(&given.session().await?).await?,
        "session/tasks" => reports::tasks(&given.session().await?).await?,
        "session/recap" => reports::recap(&given.session().await?).await?,
        "session/btw" => reports::btw(&given.session().await?, given.all()?).await?,
        "workspace/list" => json!({"workspaces": discovery::workspaces(&app.bridge)}).into(),
        "workspace/skills" => workspace::skills(&given.agent()?).await?.into(),
        "workspace/tools" => workspace::tools(&given.agent()?).await?.into(),
        "workspace/providers" => workspace::providers(&given.agent()?).await?.into(),
        "workspace/env" => workspace::env(&given.agent()?)?.into(),
        "workspace/preflight" => workspace::preflight(&given.agent()?).await?.into(),
        "workspace/set_tool_enabled" => {
            Json::of(&workspace::toggle_tool(&given.agent()?, &given.string("toolName")?, given.all()?).await?)
        }
        "workspace/mcp" => mcp::servers(&given.agent()?).await?.into(),
        "workspace/mcp/tools" => mcp::server_tools(&given.agent()?, &given.string("serverName")?).await?.into(),
        "workspace/restart_mcp_server" => {
            mcp::restart_server(&given.agent()?, &given.string("serverName")?, given.all()?).await?.into()
        }
        "workspace/mcp/servers/add" => mcp::add_server(&given.agent()?, given.all()?).await?.into(),
        "workspace/mcp/servers/remove" => mcp::remove_server(&given.agent()?, &given.string("name")?).await?.into(),
        "file/read" => Json::of(&files::read_file(&Files::of(&given.agent()?)?, given.file_query()?).await?),
        "file/list" => Json::of(&files::list_directory(&Files::of(&given.agent()?)?, given.file_query()?).await?),
        "file/read_bytes" => {
            let read = files::read_bytes(&Files::of(&given.agent()?)?, given.file_query()?).await?;
            Json::of(&read).fields().with("buffer", json!({"type": "Buffer", "data": read.bytes})).into()
        }
        "file/stat" => {
            let stat = files::stat(&Files::of(&given.agent()?)?, given.file_query()?).await?;
            Json::of(&stat).fields().with("kind", stat.file_type).into()
        }
        "file/glob" => {
            let agent = given.agent()?;
            let files = Files::of(&agent)?;
            let found = files::glob(&files, given.file_query()?).await?;
            let absolute: Vec<_> = found.matches.iter().map(|path| files.root.join(path)).collect();
            Json::of(&found).fields().with("matches", absolute).into()
        }
        _ => return Ok(None),
    }))
}

/// What a request gives to an operation.
struct Arguments<'a> {
    connection: &'a Connection,
    params: Json,
}

impl Arguments<'_> {
    fn all<T: DeserializeOwned>(&self) -> Result<T> {
        params::from_json(self.params.text())
    }

    fn file_query<T: DeserializeOwned>(&self) -> Result<T> {
        self.all().map_err(files::bad_query)
    }

    fn string(&self, key: &str) -> Result<String> {
        self.params.fields().string(key).ok_or_else(|| Error::bad_field(key, "expected a string"))
    }

    async fn session(&self) -> Result<InSession> {
        let (bridge, caller) = (self.connection.app.bridge.clone(), self.connection.caller.clone());
        let session = bridge.session(&caller, &self.string("sessionId")?).await?;
        Ok(InSession { bridge, caller, session })
    }

    /// The endpoint's agent, in the first workspace.
    fn agent(&self) -> Result<Inspector> {
        let Connection { app, caller, agent, .. } = self.connection;
        Ok(app.bridge.inspect(caller, agent.as_deref())?)
    }
}

fn to_rpc(error: Error) -> RpcError {
    let status = status_of(&error);
    let rpc = match error {
        Error::Bridge(error) | Error::ShellDisabled(error) => crate::acp::error::to_rpc(error),
        Error::Mcp(_, error) | Error::DraftFailed(error) => error,
        Error::File(error) => {
            let code = if error.kind == FileErrorKind::IoError { RpcError::INTERNAL } else { RpcError::INVALID_PARAMS };
            RpcError::new(code, error.message).with_data(json!({"errorKind": error.kind}))
        }
        error => {
            RpcError::new(RpcError::INVALID_PARAMS, error.to_string()).with_data(json!({"errorKind": error.code()}))
        }
    };
    if status == StatusCode::INTERNAL_SERVER_ERROR {
        return rpc;
    }
    // Qwen's SDK reports this as the status of the call.
    let data = rpc.data.as_ref().map(Json::fields).unwrap_or_default().with("httpStatus", status.as_u16());
    rpc.with_data(data)
}
