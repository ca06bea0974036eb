//! The routes for a session's model, mode and title, and its shell.

use super::fault::Reply;
use super::input::Body;
use super::openapi::AgentFailures;
use crate::qwen::InSession;
use crate::qwen::controls::{
    self, MetadataRequest, MetadataResult, ModeRequest, ModeResult, ModelRequest, ShellRan, ShellRequest,
};
use acpd_wire::Json;

/// Switch the model
#[utoipa::path(post, path = "/session/{id}/model", request_body = ModelRequest,
    responses((status = 200, body = Object, description = "The agent's result"), AgentFailures))]
pub(super) async fn model(at: InSession, Body(request): Body<ModelRequest>) -> Reply<Json> {
    Ok(controls::set_model(&at, request).await?.into())
}

/// Switch the mode
#[utoipa::path(post, path = "/session/{id}/approval-mode", request_body = ModeRequest,
    responses((status = 200, body = ModeResult), AgentFailures))]
pub(super) async fn approval_mode(at: InSession, Body(request): Body<ModeRequest>) -> Reply<ModeResult> {
    Ok(controls::set_mode(&at, request).await?.into())
}

/// Rename a session
#[utoipa::path(patch, path = "/session/{id}/metadata", request_body = MetadataRequest,
    responses((status = 200, body = MetadataResult), (status = 501)))]
pub(super) async fn metadata(at: InSession, Body(request): Body<MetadataRequest>) -> Reply<MetadataResult> {
    Ok(controls::update_metadata(&at, request)?.into())
}

/// Run a shell command in the session's directory
///
/// Needs `--enable-session-shell` and a client id. Hanging up aborts the command.
#[utoipa::path(post, path = "/session/{id}/shell", request_body = ShellRequest,
    responses((status = 200, body = ShellRan)))]
pub(super) async fn shell(at: InSession, Body(request): Body<ShellRequest>) -> Reply<ShellRan> {
    Ok(controls::shell(&at, request).await?.into())
}
