//! The prompt queue and the turn. Every admitted prompt passes through [`Machine::end_prompt`] exactly once.

use super::{Alarm, Effect, Link, Machine};
use crate::agent::Peer;
use crate::agent::instance::turn_request_id;
use crate::catalog::AuditKind;
use crate::log::{Event, kind};
use crate::session::params::{for_the_agent, size_of_params};
use crate::session::state::{Change, Failure, Prompt, Sender};
use crate::{Caller, Error, Limit, Result};
use acpd_wire::{Json, Message, Object, RpcError, method, one_line};
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

/// Each block becomes an event that is far larger than an empty block.
const MAX_BLOCKS: usize = 1024;
/// A session's pending prompts are in memory, and in each checkpoint. One prompt alone may be larger.
const MAX_PENDING_BYTES: usize = 128 * 1024 * 1024;
/// How much of a failure's message listings show.
const FAILURE_CHARS: usize = 16 * 1024;
/// How much of a prompt's text queue events and listings show.
const PREVIEW_CHARS: usize = 1000;

/// What [`Session::prompt`](crate::Session::prompt) takes.
#[derive(Clone, Default)]
pub struct NewPrompt {
    /// The params of `session/prompt`; `prompt` is a list of content blocks.
    pub params: Object,
    /// A repeat under the same token joins the first run.
    pub key: Option<String>,
    /// Shortens the operator's prompt deadline; with none set it has no effect.
    pub deadline: Option<Duration>,
    /// Gets the agent's file and terminal requests, if the operator has chosen so.
    pub peer: Option<Arc<dyn Peer>>,
}

impl NewPrompt {
    /// A prompt of one text block.
    pub fn text(text: &str) -> Self {
        NewPrompt {
            params: Object::default().with("prompt", json!([{"type": "text", "text": text}])),
            ..Self::default()
        }
    }
}

/// A prompt that is in the log. Its turn ends with one event that names it.
#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    /// Each event of its turn has this as its `prompt`.
    pub prompt_id: crate::PromptId,
    /// The last event before the prompt's own.
    pub after: u64,
    /// Its key had been seen before.
    pub repeated: bool,
    /// The event that ended it, if it is a repeat of one that is over.
    pub ended: Option<u64>,
}

/// How a prompt ended: the answer to `session/prompt`, and for an error a stable code.
pub(super) type Outcome = std::result::Result<Json, (RpcError, String)>;

pub(super) fn cancelled() -> Outcome {
    Ok(json!({"stopReason": "cancelled"}).into())
}

pub(super) fn failed(error: &Error) -> Outcome {
    Err((error.to_rpc(), if let Error::Agent(error) = error { error.code.to_string() } else { error.code().into() }))
}

impl Machine {
    /// Drafts the prompt's admission and nothing else, so that the caller can refuse it if the draft cannot be
    /// written, and else go on with [`admitted`](Self::admitted).
    pub fn admit(&mut self, caller: &Caller, new: NewPrompt) -> Result<(Admission, Change)> {
        let sender = Sender::from(caller);
        let earlier =
            |key: &String| self.state.keys.iter().rev().find(|keyed| keyed.key == *key && keyed.owner == sender.name);
        if let Some(keyed) = new.key.as_ref().and_then(earlier) {
            let admission = Admission {
                prompt_id: keyed.prompt.as_str().into(),
                after: keyed.after,
                repeated: true,
                ended: keyed.end,
            };
            return Ok((admission, Change::Repeated { prompt: keyed.prompt.clone(), sender }));
        }
        if new.params.get::<Vec<serde::de::IgnoredAny>>("prompt").is_some_and(|blocks| blocks.len() > MAX_BLOCKS) {
            return Err(Error::Invalid(format!("A prompt has at most {MAX_BLOCKS} content blocks")));
        }
        let blocks = new.params.get::<Vec<Object>>("prompt").filter(|blocks| !blocks.is_empty());
        let blocks =
            blocks.ok_or_else(|| Error::Invalid("`prompt` must be a list of content blocks, and not empty".into()))?;
        let max = self.settings.max_pending_prompts;
        if max > 0 && self.state.pending().count() >= max {
            return Err(Error::LimitReached { limit: Limit::Prompts, max });
        }
        let waiting: usize = self.state.pending().map(|prompt| size_of_params(&prompt.params)).sum();
        if waiting > 0 && waiting + size_of_params(&new.params) > MAX_PENDING_BYTES {
            return Err(Error::LimitReached { limit: Limit::PromptBytes, max: MAX_PENDING_BYTES });
        }
        let text = blocks.iter().find_map(|block| block.string("text")).unwrap_or_default();
        let deadline = self.settings.prompt_deadline.map(|limit| new.deadline.map_or(limit, |own| own.min(limit)));
        let prompt = Prompt {
            id: uuid::Uuid::new_v4().to_string(),
            params: for_the_agent(new.params),
            text: text.chars().take(PREVIEW_CHARS).collect(),
            sender,
            key: new.key,
            queued_ms: self.now.ms,
            generation: self.generation,
            after: self.last_id,
            waited: self.state.turn.is_some() || !self.state.queue.is_empty(),
            deadline_ms: deadline.map(|deadline| deadline.as_millis() as u64),
        };
        Ok((
            Admission { prompt_id: prompt.id.as_str().into(), after: prompt.after, repeated: false, ended: None },
            Change::Queued(prompt.into()),
        ))
    }

    /// Goes on from a change that [`admit`](Self::admit) gave and that is now in the log.
    pub fn admitted(&mut self, change: Change) {
        if let Change::Queued(prompt) = &change {
            if prompt.waited {
                let mut data = json!({"promptId": prompt.id, "text": prompt.text, "queuedAt": prompt.queued_ms});
                data["_meta"] = json!({"acpd": authorship(prompt)});
                self.emit_for(prompt, kind::PROMPT_QUEUED, None, data.into());
            }
            self.audit(AuditKind::Prompt, &prompt.sender, json!({"promptId": prompt.id}));
        }
        self.state.apply(change);
        (self.changed, self.last_active) = (true, self.now.instant);
        self.advance();
    }

    fn emit_for(&mut self, prompt: &Prompt, kind: &str, extra: Option<Json>, data: Json) -> u64 {
        let (data, extra) = (one_line(data.text()), extra.as_ref().map(|extra| one_line(extra.text())));
        let (prompt, by) = (Some(prompt.id.as_str()), prompt.sender.client_id.as_deref());
        self.log(Event { kind, prompt, by, extra: extra.as_deref(), data: &data, ..Event::default() })
    }

    /// Does whatever can be done now: start the next turn, find it an agent, send its prompt.
    pub fn advance(&mut self) {
        let agent_is_working = self.state.turn.as_ref().is_some_and(|turn| turn.number.is_some());
        let closed = self.state.closed;
        if self.link == Link::Awake && !agent_is_working && (closed || self.leaving && self.state.ballots.is_empty()) {
            self.unbind(true);
        }
        if self.shutting_down || closed {
            return;
        }
        if self.state.turn.is_none() && !self.state.queue.is_empty() {
            self.start_turn();
        }
        if self.state.running().is_none_or(|turn| turn.number.is_some()) {
            return;
        }
        if self.link == Link::Awake && self.choices_pending == 0 {
            let number = self.state.sent + 1;
            self.record(Change::TurnSent(Some(number)));
            self.send_prompt();
        } else if self.link != Link::Awake && !std::mem::replace(&mut self.wake_requested, true) {
            self.effects.push(Effect::Wake);
        }
    }

    fn start_turn(&mut self) {
        self.record(Change::TurnStarted { at: self.now.ms });
        let Some(prompt) = self.state.running().map(|turn| turn.prompt.clone()) else { return };
        if prompt.waited {
            self.emit_for(
                &prompt,
                kind::QUEUED_PROMPT_STARTED,
                None,
                json!({"promptId": prompt.id, "text": prompt.text}).into(),
            );
        }
        let extra = Json::from(json!({"_meta": {"acpd": authorship(&prompt)}}));
        for block in prompt.params.get::<Vec<Json>>("prompt").unwrap_or_default() {
            let echo = Object::default().with("sessionUpdate", "user_message_chunk").with("content", block);
            let echo = echo.with("_meta", json!({"serverTimestamp": self.now.ms, "source": "bridge-echo"}));
            self.emit_for(&prompt, kind::UPDATE, Some(extra.clone()), echo.into());
        }
        self.may_resend = true;
        self.set_alarm(Alarm::PromptDeadline, prompt.deadline_ms.map(Duration::from_millis));
    }

    pub(super) fn send_prompt(&mut self) {
        let Some((number, turn)) = self.state.turn.as_ref().and_then(|turn| Some((turn.number?, turn))) else { return };
        let params = turn.prompt.params.clone().with("sessionId", &self.state.agent_id);
        self.send_numbered(
            number,
            Message::request(turn_request_id(number, &self.state.agent_id), method::PROMPT, params),
        );
    }

    /// The agent has answered the prompt that was sent under `number`.
    pub(super) fn answered(&mut self, number: u64, answer: std::result::Result<Json, RpcError>) {
        let Some(turn) = self.state.turn.as_ref().filter(|turn| turn.number == Some(number)) else { return };
        let code = answer.as_ref().err().map(|error| error.code);
        if code == Some(RpcError::NOT_FOUND) && !turn.cancelling && std::mem::take(&mut self.may_resend) {
            // The session has died inside a living agent, which did not take the prompt.
            self.record(Change::TurnSent(None));
            self.unbind(false);
            return self.advance();
        }
        // Agents end a cancelled turn in every way, `end_turn` among them.
        let outcome = match answer {
            Ok(result) if turn.cancelling => Ok(result.fields().with("stopReason", "cancelled").into()),
            Err(_) if turn.cancelling => cancelled(),
            Ok(result) => Ok(result),
            Err(error) => failed(&Error::Agent(error)),
        };
        self.end_turn(outcome);
        self.turn_over(true);
        if code == Some(RpcError::AUTH_REQUIRED) {
            // Agents read their sign-in once, so only a fresh process sees a mended one.
            self.effects.push(Effect::Retire { stuck: false });
            self.leaving = true;
        }
        self.advance();
    }

    /// Tells clients how the running turn ended, unless they have been told.
    pub(super) fn end_turn(&mut self, outcome: Outcome) {
        let Some(turn) = self.state.running().cloned() else { return };
        self.cancel_requests(|ballot| ballot.prompt.is_some() && ballot.params.raw("sessionId").is_none());
        self.close_tools(|tool| tool.subagent.is_none());
        if outcome
            .as_ref()
            .is_err_and(|(_, code)| !matches!(code.as_str(), "prompt_deadline_exceeded" | "daemon_shutdown"))
        {
            self.emit(kind::PROMPT_CANCELLED, None, json!({"reason": "forward_failed"}));
        }
        let word = match &outcome {
            Ok(_) if turn.cancelling => "cancelled",
            Ok(_) => "completed",
            Err(_) => "failed",
        };
        self.end_prompt(&turn.prompt, outcome);
        if turn.prompt.waited {
            self.emit_for(
                &turn.prompt,
                kind::QUEUED_PROMPT_DONE,
                None,
                json!({"promptId": turn.prompt.id, "state": "completed"}).into(),
            );
        }
        self.alarms.remove(&Alarm::PromptDeadline);
        self.effects.push(Effect::TurnEnded {
            outcome: word,
            prompt: turn.prompt.id,
            failure: self.state.last_failure.as_ref().map(|failure| failure.code.clone()),
            took: Duration::from_millis(self.now.ms.saturating_sub(turn.started_ms)),
        });
    }

    pub(super) fn turn_over(&mut self, answered: bool) {
        if self.state.turn.is_some() {
            self.record(Change::TurnOver { answered });
        }
        self.alarms.remove(&Alarm::CancelIgnored);
        self.last_active = self.now.instant;
    }

    fn end_prompt(&mut self, prompt: &Prompt, outcome: Outcome) {
        let data = Object::default().with("promptId", &prompt.id);
        let (kind, data, mut extra, failure) = match outcome {
            Ok(result) => {
                let reason = result.fields().string("stopReason").unwrap_or_else(|| "end_turn".into());
                (kind::TURN_COMPLETE, data.with("stopReason", reason), Object::default().with("result", result), None)
            }
            Err((mut error, code)) => {
                // Tells a turn that has ended from a prompt that was refused, and may be sent again.
                if let Some(data) = error
                    .data
                    .as_ref()
                    .map(Json::fields)
                    .filter(|data| data.string("errorKind").as_ref() == Some(&code))
                {
                    error.data = Some(data.with("promptId", &prompt.id).into());
                }
                let message = error.cause();
                let data = data.with("message", &message).with("code", &code);
                let failure = Failure { message: message.chars().take(FAILURE_CHARS).collect(), code };
                (kind::TURN_ERROR, data, Object::default().with("error", error), Some(failure))
            }
        };
        // Lets a client that reconnected know the end of its own prompt.
        if let Some(key) = &prompt.key {
            extra.set("idempotencyKey", key);
            prompt.sender.name.iter().for_each(|name| extra.set("name", name));
        }
        let event = self.emit_for(prompt, kind, Some(extra.into()), data.into());
        self.record(Change::PromptEnded { prompt: prompt.id.clone(), event, at: self.now.ms, failure });
    }

    /// Ends the queued prompts that `which` picks. Says whether there was one.
    pub(super) fn remove_queued(&mut self, which: impl Fn(&Prompt) -> bool, outcome: &Outcome) -> bool {
        let removed: Vec<_> = self.state.queue.iter().filter(|prompt| which(prompt)).cloned().collect();
        for prompt in &removed {
            self.emit_for(
                prompt,
                kind::QUEUED_PROMPT_DONE,
                None,
                json!({"promptId": prompt.id, "state": "removed"}).into(),
            );
            self.end_prompt(prompt, outcome.clone());
        }
        !removed.is_empty()
    }
}

/// Lets a client that reconnected know its own prompt, and everyone see who sent it.
fn authorship(prompt: &Prompt) -> serde_json::Value {
    let mut fields = json!(prompt.sender);
    fields["promptId"] = json!(prompt.id);
    if let Some(key) = &prompt.key {
        fields["idempotencyKey"] = json!(key);
    }
    fields
}
