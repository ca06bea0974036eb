//! The routes for questions about a session.

use super::fault::Reply;
use super::input::{Body, Query};
use super::openapi::AgentFailures;
use crate::qwen::InSession;
use crate::qwen::reports::{self, SideQuestion, UsageQuery};
use acpd_wire::Json;

/// A session's modes, models and options
#[utoipa::path(get, path = "/session/{id}/context", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn context(at: InSession) -> Reply<Json> {
    Ok(reports::context(&at).await?.into())
}

/// How full the model's context is
#[utoipa::path(get, path = "/session/{id}/context-usage", params(UsageQuery),
    responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn context_usage(at: InSession, Query(query): Query<UsageQuery>) -> Reply<Json> {
    Ok(reports::context_usage(&at, query).await?.into())
}

/// The agent's slash commands
#[utoipa::path(get, path = "/session/{id}/supported-commands", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn supported_commands(at: InSession) -> Reply<Json> {
    Ok(reports::supported_commands(&at).await?.into())
}

/// The agent's background tasks
#[utoipa::path(get, path = "/session/{id}/tasks", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn tasks(at: InSession) -> Reply<Json> {
    Ok(reports::tasks(&at).await?.into())
}

/// Counts of prompts, tool calls and tokens
#[utoipa::path(get, path = "/session/{id}/stats", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn stats(at: InSession) -> Reply<Json> {
    Ok(reports::stats(&at).await?.into())
}

/// Have the model sum a session up
#[utoipa::path(post, path = "/session/{id}/recap", responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn recap(at: InSession) -> Reply<Json> {
    Ok(reports::recap(&at).await?.into())
}

/// Ask the model a question that leaves no trace in the session
#[utoipa::path(post, path = "/session/{id}/btw", request_body = SideQuestion,
    responses((status = 200, body = Object), AgentFailures))]
pub(super) async fn btw(at: InSession, Body(question): Body<SideQuestion>) -> Reply<Json> {
    Ok(reports::btw(&at, question).await?.into())
}
