//! A session's model, mode and title, and its shell.

use super::fault::{Fault, Reply};
use super::input::{Body, InSession, bad_field, unsupported};
use super::openapi::AgentFailures;
use acpd_bridge::{Choice, Error};
use acpd_wire::{Json, RpcError};
use axum::http::StatusCode;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ModelRequest {
    #[schema(min_length = 1)]
    model_id: String,
}

/// Switch the model
#[utoipa::path(post, path = "/session/{id}/model", request_body = ModelRequest,
    responses((status = 200, body = Object, description = "The agent's result"), AgentFailures))]
pub(super) async fn model(at: InSession, Body(ModelRequest { model_id }): Body<ModelRequest>) -> Reply<Json> {
    if model_id.is_empty() {
        return Err(bad_field("modelId", "it is empty"));
    }
    let result = at.session.choose(&at.caller, Choice::Model(model_id)).await.map_err(|error| match error {
        Error::Agent(error) if error.code == RpcError::METHOD_NOT_FOUND => {
            Error::Unsupported("A choice of model".into())
        }
        other => other,
    })?;
    Ok(if result.is_null() { Json::empty() } else { result }.into())
}

#[derive(Deserialize, ToSchema)]
pub(super) struct ModeRequest {
    /// One of the agent's modes.
    #[schema(examples("plan"))]
    mode: String,
    /// Also write it to the agent's settings for this directory.
    #[serde(default)]
    persist: bool,
    #[serde(default, rename = "planMode")]
    #[schema(ignore)]
    plan_mode: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ModeChanged {
    session_id: String,
    mode: String,
    previous: Option<String>,
    persisted: bool,
}

/// Switch the mode
#[utoipa::path(post, path = "/session/{id}/approval-mode", request_body = ModeRequest,
    responses((status = 200, body = ModeChanged), AgentFailures))]
pub(super) async fn approval_mode(at: InSession, Body(request): Body<ModeRequest>) -> Reply<ModeChanged> {
    unsupported("planMode", request.plan_mode.then_some(()))?;
    let (mode, persisted) = (request.mode, request.persist);
    let previous = at.session.set_mode(&at.caller, mode.clone(), persisted).await?;
    Ok(ModeChanged { session_id: at.session.id().to_string(), mode, previous, persisted }.into())
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    #[schema(max_length = 256)]
    display_name: Option<String>,
    #[schema(ignore, value_type = Option<Object>)]
    pr: Option<IgnoredAny>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Named {
    session_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    display_name: Option<String>,
}

/// Rename a session
#[utoipa::path(patch, path = "/session/{id}/metadata", request_body = Metadata,
    responses((status = 200, body = Named), (status = 501)))]
pub(super) async fn metadata(at: InSession, Body(metadata): Body<Metadata>) -> Reply<Named> {
    unsupported("pr", metadata.pr)?;
    if let Some(name) = metadata.display_name {
        at.session.set_title(&at.caller, &name).map_err(|error| match error {
            Error::Invalid(why) => bad_field("displayName", why),
            other => other.into(),
        })?;
    }
    Ok(Named { session_id: at.session.id().to_string(), display_name: at.session.summary().title }.into())
}

#[derive(Deserialize, ToSchema)]
pub(super) struct ShellRequest {
    command: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ShellRan {
    exit_code: Option<i32>,
    /// stdout and stderr together.
    output: String,
    /// It ran out of time.
    aborted: bool,
}

/// Run a shell command in the session's directory
///
/// Needs `--enable-session-shell` and a client id. Hanging up aborts the command.
#[utoipa::path(post, path = "/session/{id}/shell", request_body = ShellRequest,
    responses((status = 200, body = ShellRan)))]
pub(super) async fn shell(at: InSession, Body(ShellRequest { command }): Body<ShellRequest>) -> Reply<ShellRan> {
    let refusal = |fault: Fault, code| fault.recoded(StatusCode::FORBIDDEN, code).with("errorKind", code);
    if at.bridge.settings().session_shell && at.caller.client.is_none() {
        let code = "client_id_required";
        return Err(refusal(Fault::invalid(code, "A shell command needs the header X-Qwen-Client-Id"), code));
    }
    let ran = at.session.shell(&at.caller, &command).await.map_err(|error| match error {
        Error::Disabled(_) => refusal(error.into(), "session_shell_disabled"),
        other => other.into(),
    })?;
    Ok(ShellRan { exit_code: ran.exit.code, output: ran.output, aborted: ran.aborted }.into())
}
