//! The `_qwen/*` methods of `/acp`. Each reads its params as its REST route reads a request, and calls that handler.

use super::fault::{Reply, Result};
use super::input::{Body, InSession, InWorkspace, Query};
use super::{controls, discovery, files, sessions};
use crate::App;
use acpd_bridge::Caller;
use acpd_wire::{Json, Object, RpcError};
use axum::extract::State;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// All that [`call`] answers.
pub(crate) const METHODS: &[&str] = &[
    "_qwen/health",
    "_qwen/capabilities",
    "_qwen/session/heartbeat",
    "_qwen/session/set_model",
    "_qwen/session/update_metadata",
    "_qwen/session/shell",
    "_qwen/workspace/list",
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

    async fn session(&self) -> Result<InSession> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Named {
            session_id: String,
        }
        let session = self.app.bridge.session(self.caller, &self.body::<Named>()?.0.session_id).await?;
        Ok(InSession { bridge: self.app.bridge.clone(), caller: self.caller.clone(), session })
    }

    fn workspace(&self) -> Result<InWorkspace> {
        Ok(InWorkspace(self.app.bridge.inspect(self.caller, self.agent, None)?))
    }

    async fn answer(&self, method: &str) -> Result<Option<Json>> {
        let answer = match method.strip_prefix("_qwen/").unwrap_or_default() {
            "health" => Ok(json!({"status": "ok"}).into()),
            "capabilities" => json(discovery::capabilities(State(self.app.clone()), self.workspace()?).await),
            "session/heartbeat" => json(sessions::heartbeat(self.session().await?).await),
            "session/set_model" => json(controls::model(self.session().await?, self.body()?).await),
            "session/update_metadata" => {
                let metadata = self.params.fields().raw("metadata").unwrap_or(&self.params).clone();
                json(controls::metadata(self.session().await?, Body::parse(metadata.text())?).await)
            }
            "session/shell" => json(controls::shell(self.session().await?, self.body()?).await),
            "workspace/list" => Ok(json!({"workspaces": discovery::workspaces(&self.app.bridge)}).into()),
            "file/read" => json(files::read_file(self.workspace()?, self.query()).await),
            "file/list" => json(files::list_directory(self.workspace()?, self.query()).await),
            "file/read_bytes" => {
                let read = files::read_bytes(self.workspace()?, self.query()).await?.0;
                Ok(Json::of(&read).fields().with("buffer", json!({"type": "Buffer", "data": read.bytes})).into())
            }
            "file/stat" => {
                let stat = files::stat(self.workspace()?, self.query()).await?.0;
                Ok(Json::of(&stat).fields().with("kind", stat.file_type).into())
            }
            "file/glob" => {
                let found = files::glob(self.workspace()?, self.query()).await?.0;
                let root = self.workspace()?.0.agent().cwd().to_owned();
                let matches: Vec<_> = found.matches.iter().map(|path| root.join(path)).collect();
                Ok(Json::of(&found).fields().with("matches", matches).into())
            }
            _ => return Ok(None),
        };
        answer.map(Some)
    }
}
