//! The `_qwen/*` methods of `/acp`. Each reads its params as its REST route reads a request, and calls that handler.

use super::fault::{Reply, Result};
use super::input::{Body, InSession, InWorkspace, Path, Query, bad_field};
use super::{controls, discovery, files, mcp, reports, sessions, workspace};
use crate::App;
use acpd_bridge::Caller;
use acpd_wire::{Json, Object, RpcError};
use axum::extract::State;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// All that [`call`] answers.
pub(crate) const METHODS: &[&str] = &[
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

/// `caller.client` is trusted. `agent` is the endpoint's, for the methods that name no session.
pub(crate) async fn call(
    app: &App,
    caller: &Caller,
    agent: Option<&str>,
    method: &str,
    params: Object,
) -> std::result::Result<Json, RpcError> {
    let call = Call { app, caller, agent, params: params.into() };
    Box::pin(call.answer(method)).await?.ok_or_else(|| RpcError::method_not_found(method))
}

struct Call<'a> {
    app: &'a App,
    caller: &'a Caller,
    agent: Option<&'a str>,
    params: Json,
}

fn json<T: Serialize>(reply: Reply<T>) -> Result<Json> {
    reply.map(|body| Json::of(&body.0))
}

impl Call<'_> {
    fn body<T: DeserializeOwned>(&self) -> Result<Body<T>> {
        Body::parse(self.params.text())
    }

    fn query<T: DeserializeOwned>(&self) -> Result<Query<T>> {
        self.body().map(|body| Query(body.0))
    }

    /// A param that the route has in its path.
    fn path(&self, key: &str) -> Result<Path<String>> {
        self.params.fields().string(key).map(Path).ok_or_else(|| bad_field(key, "expected a string"))
    }

    async fn session(&self) -> Result<InSession> {
        let session = self.app.bridge.session(self.caller, &self.path("sessionId")?.0).await?;
        Ok(InSession { bridge: self.app.bridge.clone(), caller: self.caller.clone(), session })
    }

    async fn workspace(&self) -> Result<InWorkspace> {
        Ok(InWorkspace(self.app.bridge.inspect(self.caller, self.agent, None).await?))
    }

    async fn answer(&self, method: &str) -> Result<Option<Json>> {
        let answer = match method.strip_prefix("_qwen/").unwrap_or_default() {
            "health" => Ok(json!({"status": "ok"}).into()),
            "capabilities" => json(discovery::capabilities(State(self.app.clone()), self.workspace().await?).await),
            "session/heartbeat" => json(sessions::heartbeat(self.session().await?).await),
            "session/set_model" => json(controls::model(self.session().await?, self.body()?).await),
            "session/update_metadata" => {
                let metadata = self.params.fields().raw("metadata").unwrap_or(&self.params).clone();
                json(controls::metadata(self.session().await?, Body::parse(metadata.text())?).await)
            }
            "session/shell" => json(controls::shell(self.session().await?, self.body()?).await),
            "session/context" => json(reports::context(self.session().await?).await),
            "session/context_usage" => json(reports::context_usage(self.session().await?, self.query()?).await),
            "session/supported_commands" => json(reports::supported_commands(self.session().await?).await),
            "session/tasks" => json(reports::tasks(self.session().await?).await),
            "session/recap" => json(reports::recap(self.session().await?).await),
            "session/btw" => json(reports::btw(self.session().await?, self.body()?).await),
            "workspace/list" => Ok(json!({"workspaces": discovery::workspaces(&self.app.bridge)}).into()),
            "workspace/skills" => json(workspace::skills(self.workspace().await?).await),
            "workspace/tools" => json(workspace::tools(self.workspace().await?).await),
            "workspace/providers" => json(workspace::providers(self.workspace().await?).await),
            "workspace/env" => json(workspace::env(self.workspace().await?).await),
            "workspace/preflight" => json(workspace::preflight(self.workspace().await?).await),
            "workspace/set_tool_enabled" => {
                json(workspace::toggle_tool(self.workspace().await?, self.path("toolName")?, self.body()?).await)
            }
            "workspace/mcp" => json(mcp::servers(self.workspace().await?).await),
            "workspace/mcp/tools" => json(mcp::server_tools(self.workspace().await?, self.path("serverName")?).await),
            "workspace/restart_mcp_server" => {
                json(mcp::restart_server(self.workspace().await?, self.path("serverName")?, self.query()?).await)
            }
            "workspace/mcp/servers/add" => json(mcp::add_server(self.workspace().await?, self.body()?).await),
            "workspace/mcp/servers/remove" => {
                json(mcp::remove_server(self.workspace().await?, self.path("name")?).await)
            }
            "file/read" => json(files::read_file(self.workspace().await?, self.query()).await),
            "file/list" => json(files::list_directory(self.workspace().await?, self.query()).await),
            "file/read_bytes" => {
                let read = files::read_bytes(self.workspace().await?, self.query()).await?.0;
                Ok(Json::of(&read).fields().with("buffer", json!({"type": "Buffer", "data": read.bytes})).into())
            }
            "file/stat" => {
                let stat = files::stat(self.workspace().await?, self.query()).await?.0;
                Ok(Json::of(&stat).fields().with("kind", stat.file_type).into())
            }
            "file/glob" => {
                let found = files::glob(self.workspace().await?, self.query()).await?.0;
                let root = self.workspace().await?.0.agent().cwd().to_owned();
                let matches: Vec<_> = found.matches.iter().map(|path| root.join(path)).collect();
                Ok(Json::of(&found).fields().with("matches", matches).into())
            }
            _ => return Ok(None),
        };
        answer.map(Some)
    }
}
