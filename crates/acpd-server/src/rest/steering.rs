//! Messages into a running turn.

use super::fault::{Fault, Reply};
use super::input::{LongBody, Path};
use super::prompts::Removed;
use crate::qwen::InSession;
use acpd_bridge::{Amendment, Error, NewPrompt};
use acpd_wire::{Json, Object, aside};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct MidTurnRequest {
    #[serde(default)]
    message: String,
    /// A repeat joins the first.
    #[schema(min_length = 1, max_length = 128)]
    message_id: Option<String>,
    /// ACP content blocks, which follow the text.
    #[schema(value_type = Option<Vec<Object>>)]
    content: Option<Json>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct MidTurnReply {
    accepted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_id: Option<String>,
    /// `session_idle`, if no turn is running.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
}

/// Steer the running turn
///
/// A `mid_turn_message_injected` event says that the agent has it. If the agent does not take it, it runs next.
#[utoipa::path(post, path = "/session/{id}/mid-turn-message", request_body = MidTurnRequest,
    responses((status = 200, body = MidTurnReply)))]
pub(super) async fn send(at: InSession, LongBody(request, _turn): LongBody<MidTurnRequest>) -> Reply<MidTurnReply> {
    let MidTurnRequest { message, message_id, content } = request;
    if message_id.as_ref().is_some_and(|id| !(1..=128).contains(&id.chars().count())) {
        return Err(Fault::bad_field("messageId", "expected 1 to 128 characters"));
    }
    let media = content.map_or(Some(Vec::new()), |content| content.decode::<Vec<Object>>());
    let media = media.ok_or_else(|| Fault::bad_field("content", "expected a list of content blocks"))?;
    let text = Some(message.trim()).filter(|text| !text.is_empty());
    let blocks = text.map(|text| Object::default().with("type", "text").with("text", text)).into_iter().chain(media);
    let blocks = Vec::from_iter(blocks);
    if blocks.is_empty() {
        return Err(Fault::bad_field("message", "expected some text, or `content`"));
    }
    let prompt =
        NewPrompt { params: Object::default().with("prompt", blocks), key: message_id.clone(), ..NewPrompt::default() };
    let admission = aside::run(prompt.params.size(), || at.session.steer(&at.caller, prompt));
    let admission = admission.map_err(|error| Fault::in_session(error, &at.session))?;
    let message_id = admission.map(|admission| message_id.unwrap_or_else(|| admission.prompt_id.to_string()));
    let reason = message_id.is_none().then_some("session_idle");
    Ok(MidTurnReply { accepted: message_id.is_some(), message_id, reason }.into())
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct MidTurnMessages {
    /// Those that the agent does not have yet.
    messages: Vec<MidTurnMessage>,
    /// The latest that joined a turn.
    settled_message_ids: Vec<String>,
    /// The latest that became ordinary prompts.
    promoted_message_ids: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct MidTurnMessage {
    message_id: String,
    text: String,
}

/// List the messages that were sent into a turn
#[utoipa::path(get, path = "/session/{id}/mid-turn-messages", responses((status = 200, body = MidTurnMessages)))]
pub(super) async fn list(at: InSession) -> Reply<MidTurnMessages> {
    let steers = at.session.steers();
    let messages =
        steers.waiting.into_iter().map(|(message_id, _, text)| MidTurnMessage { message_id, text }).collect();
    Ok(MidTurnMessages { messages, settled_message_ids: steers.taken, promoted_message_ids: steers.queued }.into())
}

/// Withdraw such a message, unless the agent has it
#[utoipa::path(delete, path = "/session/{id}/mid-turn-messages/{messageId}", responses((status = 200, body = Removed)))]
pub(super) async fn remove(at: InSession, Path((_, message)): Path<(String, String)>) -> Reply<Removed> {
    let prompt = at.session.steers().waiting.into_iter().find(|(id, ..)| *id == message).map(|(_, prompt, _)| prompt);
    // The bridge is asked for an unknown one too, so that it checks the caller's right.
    match at.session.amend(&at.caller, &prompt.unwrap_or_default(), Amendment::Remove) {
        Err(Error::Invalid(_)) => Ok(Removed { removed: false }.into()),
        outcome => Ok(outcome.map(|()| Removed { removed: true })?.into()),
    }
}
