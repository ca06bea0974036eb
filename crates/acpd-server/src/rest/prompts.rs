//! Prompts, their queue, and the votes that a turn waits for.

use super::fault::{Fault, Reply, Result};
use super::input::{Body, ClaimedCaller, LongBody, Path};
use crate::qwen::InSession;
use crate::qwen::params::refuse_field;
use acpd_bridge::{Cancel, Error, NewPrompt};
use acpd_wire::{Json, Object, aside};
use axum::http::{HeaderMap, StatusCode};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct PromptRequest {
    /// ACP content blocks.
    #[schema(value_type = Vec<Object>, min_items = 1)]
    prompt: Json,
    /// Passed to the agent.
    #[serde(rename = "_meta")]
    #[schema(value_type = Option<Object>)]
    meta: Option<Object>,
    /// Shortens `--prompt-deadline-ms`, and has no effect without it.
    #[schema(minimum = 1)]
    deadline_ms: Option<u64>,
    #[schema(ignore, value_type = Option<Object>)]
    delivery: Option<IgnoredAny>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Admitted {
    prompt_id: String,
    /// The last event before the prompt's own.
    last_event_id: u64,
    event_epoch: String,
}

/// The `Idempotency-Key` header, else `_meta.acpd.idempotencyKey`.
pub(super) fn idempotency_key(headers: &HeaderMap, meta: Option<&Object>) -> Option<String> {
    let sent = headers.get("idempotency-key").filter(|key| !key.is_empty());
    // A browser sends Latin-1, whose every byte is one character.
    let text =
        |key: &[u8]| str::from_utf8(key).map_or_else(|_| key.iter().copied().map(char::from).collect(), Into::into);
    sent.map(|key| text(key.as_bytes())).or_else(|| meta?.child("acpd").string("idempotencyKey"))
}

/// Queue a prompt
///
/// Its outcome is a `turn_complete` or `turn_error` event with its `promptId`.
#[utoipa::path(post, path = "/session/{id}/prompt", request_body = PromptRequest,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat joins the first run")),
    responses((status = 202, body = Admitted), (status = 501)))]
pub(super) async fn prompt(
    at: InSession,
    headers: HeaderMap,
    LongBody(request, _turn): LongBody<PromptRequest>,
) -> Result<(StatusCode, axum::Json<Admitted>)> {
    refuse_field("delivery", request.delivery)?;
    if request.deadline_ms == Some(0) {
        return Err(Fault::bad_field("deadlineMs", "expected a positive integer"));
    }
    let key = idempotency_key(&headers, request.meta.as_ref());
    let mut params = Object::default();
    params.insert("prompt", request.prompt);
    if let Some(mut meta) = request.meta {
        meta.remove("acpd");
        params.set("_meta", meta);
    }
    let prompt =
        NewPrompt { params, key, deadline: request.deadline_ms.map(Duration::from_millis), ..NewPrompt::default() };
    let admission = aside::run(prompt.params.size(), || at.session.prompt(&at.caller, prompt));
    let admission = admission.map_err(|error| Fault::in_session(error, &at.session))?;
    let admitted = Admitted {
        prompt_id: admission.prompt_id.to_string(),
        last_event_id: admission.after,
        event_epoch: at.session.epoch(),
    };
    Ok((StatusCode::ACCEPTED, axum::Json(admitted)))
}

/// Cancel the running turn
///
/// Queued prompts then start.
#[utoipa::path(post, path = "/session/{id}/cancel", responses((status = 204)))]
pub(super) async fn cancel(at: InSession) -> Result<StatusCode> {
    at.session.cancel(&at.caller, &Cancel::Running)?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct PendingPrompts {
    pending_prompts: Vec<PendingPrompt>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct PendingPrompt {
    prompt_id: String,
    text: String,
    queued_at: u64,
    /// `running` or `queued`.
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    originator_client_id: Option<String>,
}

/// List the prompts that have not ended
#[utoipa::path(get, path = "/session/{id}/pending-prompts", responses((status = 200, body = PendingPrompts)))]
pub(super) async fn pending_prompts(at: InSession) -> Reply<PendingPrompts> {
    let prompts = at.session.view().prompts.into_iter().map(|prompt| PendingPrompt {
        prompt_id: prompt.prompt_id.to_string(),
        text: prompt.text,
        queued_at: prompt.queued_at,
        state: if prompt.running { "running" } else { "queued" },
        originator_client_id: prompt.sender.client_id.as_deref().map(Into::into),
    });
    Ok(PendingPrompts { pending_prompts: prompts.collect() }.into())
}

#[derive(Serialize, ToSchema)]
pub(super) struct Removed {
    pub removed: bool,
}

/// Withdraw a prompt, queued or running
#[utoipa::path(delete, path = "/session/{id}/pending-prompts/{promptId}", responses((status = 200, body = Removed)))]
pub(super) async fn remove_prompt(at: InSession, Path((_, prompt)): Path<(String, String)>) -> Reply<Removed> {
    Ok(Removed { removed: at.session.cancel(&at.caller, &Cancel::Prompt(prompt.into()))? }.into())
}

/// The agent's result: `{outcome, answers?}` for a permission request, `{action, content?}` for an elicitation.
#[derive(Deserialize, ToSchema)]
#[schema(value_type = Object, example = json!({"outcome": {"outcome": "selected", "optionId": "proceed_once"}}))]
pub(super) struct Vote(Object);

/// Answer a request of a session
#[utoipa::path(post, path = "/session/{id}/permission/{requestId}", request_body = Vote,
    responses((status = 200, body = Object)))]
pub(super) async fn vote(
    at: InSession,
    Path((_, request)): Path<(String, String)>,
    Body(vote): Body<Vote>,
) -> Reply<Object> {
    cast(&at, &request, vote)
}

/// Answer a request of any session
#[utoipa::path(post, path = "/permission/{requestId}", request_body = Vote, responses((status = 200, body = Object)))]
pub(super) async fn vote_anywhere(
    claimed: ClaimedCaller,
    Path(request): Path<String>,
    Body(vote): Body<Vote>,
) -> Reply<Object> {
    match claimed.bridge.session_of_request(&claimed.anonymous(), &request) {
        Some(session) => cast(&claimed.checked(session)?, &request, vote),
        None => Err(Fault::from(Error::RequestNotFound(request.clone())).with("requestId", request)),
    }
}

fn cast(at: &InSession, request: &str, Vote(answer): Vote) -> Reply<Object> {
    at.session
        .vote(&at.caller, request, answer)
        .map_err(|error| Fault::in_session(error, &at.session).with("requestId", request))?;
    Ok(Object::default().into())
}
