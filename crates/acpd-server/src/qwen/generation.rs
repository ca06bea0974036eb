//! Text from Qwen Code's model, outside any session.

use super::params::bounded;
use super::qwen_code::{LONG_TIMEOUT, QwenCode};
use super::{Error, Result};
use acpd_bridge::agent::AgentNotice;
use acpd_bridge::inspect::Inspector;
use acpd_bridge::{Action, Agent};
use acpd_wire::{Json, Object};
use futures_util::{Stream, StreamExt};
use serde::Deserialize;
use serde_json::json;
use std::fmt::Display;
use std::time::Duration;
use utoipa::ToSchema;

const DRAFT_SUBAGENT: &str = "qwen/control/workspace/agents/generate";
const START: &str = "qwen/control/workspace/generation/start";
const CANCEL: &str = "qwen/control/workspace/generation/cancel";
const EVENT: &str = "qwen/notify/workspace/generation/event";

#[derive(Deserialize, ToSchema)]
#[schema(as = AgentBrief)]
pub struct SubagentRequest {
    #[schema(min_length = 1, max_length = 4096)]
    description: String,
}

/// Has the model draft a subagent. Nothing is saved.
pub async fn draft_subagent(inspector: &Inspector, request: SubagentRequest) -> Result<Json> {
    let params = json!({"description": bounded("description", &request.description, 4096)?});
    QwenCode::of(inspector)?;
    inspector.agent().call(Action::Prompt, DRAFT_SUBAGENT, params, LONG_TIMEOUT).await.map_err(|error| match error {
        acpd_bridge::Error::Agent(error) => Error::DraftFailed(error),
        other => other.into(),
    })
}

#[derive(Deserialize, ToSchema)]
#[schema(as = TextBrief)]
pub struct TextRequest {
    #[serde(default)]
    #[schema(required, min_length = 1, max_length = 32768)]
    prompt: String,
}

/// Yields Qwen Code's events, and last one of the type `done` or `error`. Dropping the stream stops the model.
pub fn write_text(inspector: &Inspector, request: TextRequest) -> Result<impl Stream<Item = Object> + Send + use<>> {
    let prompt = bounded("prompt", &request.prompt, 32 * 1024)?;
    let cancel_timeout = QwenCode::of(inspector)?.usual_timeout();
    // The call checks this too, but only once the stream has begun.
    inspector.authorize(Action::Prompt)?;
    let (id, agent) = (uuid::Uuid::new_v4().to_string(), inspector.agent().clone());
    let params = json!({"requestId": id, "prompt": prompt, "purpose": "text"});
    let generation = Generation { agent: agent.clone(), id, cancel_timeout, finished: false };
    let call = async move { agent.call(Action::Prompt, START, params, LONG_TIMEOUT).await };
    let state = (generation, inspector.bridge().watch_agents(), Box::pin(call));
    let events = futures_util::stream::unfold(Some(state), async |state| {
        let (mut generation, mut notices, mut call) = state?;
        let event = loop {
            tokio::select! {
                biased;
                notice = notices.recv() => match notice {
                    Ok(notice) if generation.owns(&notice) => break notice.params.fields().child("event"),
                    Ok(_) => {}
                    Err(cause) => return Some((failed(format!("The text came faster than it was read: {cause}")), None)),
                },
                result = &mut call => {
                    generation.finished = true;
                    let done = |result: Json| generation.with_id(result.fields().with("type", "done"));
                    return Some((result.map_or_else(failed, done), None));
                }
            }
        };
        Some((generation.with_id(event), Some((generation, notices, call))))
    });
    Ok(events.fuse().map(|event| event.with("v", 1)))
}

fn failed(cause: impl Display) -> Object {
    Json::from(json!({"type": "error", "code": "generation_failed", "message": cause.to_string()})).fields()
}

/// A text that the model is writing. Dropping it before its end cancels it in the agent.
struct Generation {
    agent: Agent,
    id: String,
    cancel_timeout: Duration,
    finished: bool,
}

impl Generation {
    fn owns(&self, notice: &AgentNotice) -> bool {
        notice.method == EVENT && notice.params.fields().string("requestId").as_ref() == Some(&self.id)
    }

    fn with_id(&self, event: Object) -> Object {
        event.with("requestId", &self.id)
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !self.finished
            && self.agent.is_running()
        {
            let (agent, params, timeout) = (self.agent.clone(), json!({"requestId": self.id}), self.cancel_timeout);
            runtime.spawn(async move { agent.call(Action::Prompt, CANCEL, params, timeout).await });
        }
    }
}
