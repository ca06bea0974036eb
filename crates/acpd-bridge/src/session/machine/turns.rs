//! A prompt's turn. Every admitted prompt passes through [`Machine::end_prompt`] exactly once.

use super::commands::with_command_in_place;
use super::state::{Attachment, Change, Memory, Prompt, Steer, Turn};
use super::updates::is_name;
use super::{Alarm, Effect, Link, Machine, Origin};
use crate::Error;
use crate::agent::instance::turn_request_id;
use crate::agent::presets::driving::usage_limit_in;
use crate::agent::presets::waking::is_sign_in_failure;
use crate::log::{Event, kind};
use acpd_wire::event::{
    Authorship, EchoExtra, EventData, Meta, PromptAnswer, PromptCancelled, QueueExit, QueuedPromptDone,
    QueuedPromptStarted, TurnComplete, TurnError, prompt_echo,
};
use acpd_wire::{Failure, Json, Message, RpcError, meta, method, one_line};
use serde_json::json;
use std::time::Duration;

/// How much of a failure's message listings show.
const FAILURE_CHARS: usize = 16 * 1024;

/// How a prompt ended: the answer to `session/prompt`, and for an error a stable code.
pub(super) type Ending = std::result::Result<Json, (RpcError, String)>;

#[derive(serde::Deserialize)]
struct Block<'a> {
    r#type: &'a str,
}

pub(super) fn cancelled() -> Ending {
    Ok(json!({"stopReason": "cancelled"}).into())
}

pub(super) fn failed(error: &Error) -> Ending {
    Err((error.to_rpc(), if let Error::Agent(error) = error { error.code.to_string() } else { error.code().into() }))
}

impl Machine {
    pub(super) fn emit_for<T: EventData>(&mut self, prompt: &Prompt, extra: Option<Json>, data: T) -> u64 {
        self.log_for(prompt, T::KIND, extra, Json::of(&data))
    }

    fn log_for(&mut self, prompt: &Prompt, kind: &str, extra: Option<Json>, data: Json) -> u64 {
        let (data, extra) = (one_line(data.text()), extra.as_ref().map(|extra| one_line(extra.text())));
        let (prompt, by) = (Some(prompt.id.as_str()), prompt.sender.client_id.as_deref());
        self.log(Event { kind, prompt, by, extra: extra.as_deref(), data: &data, ..Event::default() })
    }

    /// Does whatever can be done now: start the next turn, find an agent, change an option, or send the prompt.
    pub(super) fn advance(&mut self) {
        let agent_is_working = self.state.turn.as_ref().is_some_and(|turn| turn.number.is_some());
        let may_leave = self.wants_to_leave() && self.state.ballots.is_empty() && self.live.awaited.is_none();
        if self.live.link == Link::Awake && !agent_is_working && (self.state.closed || may_leave) {
            self.unbind(true);
        }
        self.ask_for_second_checkpoint();
        if self.has_ended() {
            return;
        }
        self.set_queue_alarm();
        if self.state.turn.is_none() && self.state.queue.iter().any(Prompt::is_due) && !self.awaits_steer() {
            self.start_turn();
        }
        let prompt_waits = self.state.running().is_some_and(|turn| turn.number.is_none());
        let choice_waits = !self.live.choices.is_empty();
        if self.live.link != Link::Awake {
            if self.live.joining.is_none() && (prompt_waits || choice_waits || self.live.wake_wanted) {
                self.find_process(Origin::Restored, 1);
            }
        } else if choice_waits {
            self.ask_for_next_choice();
        } else if prompt_waits && self.has_first_checkpoint() && self.prepare() {
            self.live.began_blank = self.state.memory <= Memory::CommandsOnly;
            self.record(Change::TurnSent(Some(self.state.sent + 1)));
            self.note_activity();
            self.send_prompt();
        }
        self.offer_steers();
    }

    fn start_turn(&mut self) {
        self.record(Change::TurnStarted { at: self.now.ms, after: self.live.last_event_id });
        let Some(prompt) = self.state.running().map(|turn| turn.prompt.clone()) else { return };
        if prompt.waited {
            self.emit_for(
                &prompt,
                None,
                QueuedPromptStarted { prompt_id: prompt.id.clone(), text: prompt.text.clone() },
            );
        }
        self.echo(&prompt);
        self.live.outage.iter_mut().for_each(|outage| outage.steers = 0);
        (self.live.may_resend, self.live.reported_failure, self.live.was_blocked) = (true, None, false);
        self.set_alarm(Alarm::PromptDeadline, prompt.deadline_ms.map(Duration::from_millis));
    }

    /// Puts a prompt in the history.
    pub(super) fn echo(&mut self, prompt: &Prompt) {
        let extra = Json::of(&EchoExtra { meta: authorship(prompt) });
        let mut attachments = Vec::new();
        for block in prompt.params.get::<Vec<Json>>("prompt").unwrap_or_default() {
            let event = self.log_for(prompt, kind::UPDATE, Some(extra.clone()), prompt_echo(&block, self.now.ms));
            if block.parse::<Block>().is_ok_and(|block| block.r#type != "text") {
                attachments.push(Attachment { prompt: prompt.id.clone(), event, bytes: block.text().len() });
            }
        }
        self.remember_attachments(attachments);
    }

    pub(super) fn send_prompt(&mut self) {
        let Some((number, turn)) = self.state.turn.as_ref().and_then(|turn| Some((turn.number?, turn))) else { return };
        let is_command = turn.prompt.slash_command().is_some();
        let params = with_command_in_place(turn.prompt.params.clone(), self.live.hello.known);
        let params = self.with_recalled_attachments(params, is_command);
        let params = self.with_notices(params, is_command);
        let params = self.with_recap(params).with("sessionId", &self.state.agent_id);
        self.send_numbered(
            number,
            Message::request(turn_request_id(number, &self.state.agent_id), method::PROMPT, params),
        );
    }

    /// The agent has answered the prompt that was sent under `number`.
    pub(super) fn answered(&mut self, number: u64, answer: std::result::Result<Json, RpcError>) {
        if self.steer_answered(number, &answer) || self.partly_answered(number, &answer) {
            return;
        }
        let is_last_answer = |turn: &&Turn| turn.unanswered.first().copied().or(turn.number) == Some(number);
        if self.state.turn.as_ref().filter(is_last_answer).is_some()
            && let Some(answer) = self.hold_answer(answer)
        {
            self.finish_turn(answer);
        }
    }

    pub(super) fn finish_turn(&mut self, answer: std::result::Result<Json, RpcError>) {
        let Some(turn) = self.state.turn.clone() else { return };
        let code = answer.as_ref().err().map(|error| error.code);
        if code == Some(RpcError::NOT_FOUND) && !turn.cancelling && std::mem::take(&mut self.live.may_resend) {
            // The session has died inside a living agent, which did not take the prompt.
            self.record(Change::TurnSent(None));
            self.unbind(false);
            return self.advance();
        }
        let needs_sign_in = answer.as_ref().is_err_and(is_sign_in_failure);
        let command = self.live.hello.known.zip(turn.prompt.slash_command()).filter(|_| answer.is_ok());
        let has_left_its_session = command.is_some_and(|(known, command)| known.leaves_its_session_on(command));
        let has_compacted = command.is_some_and(|(known, command)| known.compacts_on(command));
        let left_nothing = answer.is_err() && self.live.began_blank && self.live.may_resend;
        // Agents end a cancelled turn in every way, `end_turn` among them.
        let outcome = match answer {
            Ok(result) if turn.cancelling => Ok(result.fields().with("stopReason", "cancelled").into()),
            Err(_) if turn.cancelling => cancelled(),
            Ok(result) => Ok(result),
            Err(error) => failed(&Error::Agent(error)),
        };
        self.end_turn(outcome);
        self.turn_over(true);
        if !turn.ended {
            self.learn_of_limit(&turn);
        }
        if left_nothing && self.live.hello.known.is_some_and(|known| known.drops_failed_prompts()) {
            self.record(Change::Forgot);
        }
        if has_compacted || has_left_its_session {
            self.record(Change::Attachments(Vec::new()));
            self.forget_instructions(false);
        }
        if has_left_its_session {
            // The next prompt gets a new session in the agent, which is just as empty, and whose id acpd knows.
            self.record(Change::Forgot);
            self.record(Change::Cleared(self.live.last_event_id));
            self.live.background = Default::default();
            self.unbind(true);
        }
        if needs_sign_in {
            // Agents read their sign-in once, so only a fresh process sees a mended one.
            self.effects.push(Effect::Retire { stuck: false });
            self.live.leaving = true;
        }
        self.advance();
    }

    /// Tells clients how the running turn ended, unless they have been told.
    pub(super) fn end_turn(&mut self, outcome: Ending) {
        let Some(turn) = self.state.running().cloned() else { return };
        self.cancel_requests(|ballot| ballot.prompt.is_some() && ballot.params.raw("sessionId").is_none());
        let ends_normally =
            || outcome.as_ref().is_ok_and(|result| result.fields().get("stopReason") == Some("end_turn"));
        let tools_go_on =
            self.live.hello.known.is_some_and(|known| known.runs_tools_past_its_turn()) && ends_normally();
        self.close_tools(|tool| tool.subagent.is_none() && !tools_go_on);
        if outcome
            .as_ref()
            .is_err_and(|(_, code)| !matches!(code.as_str(), "prompt_deadline_exceeded" | "daemon_shutdown"))
        {
            self.emit(None, PromptCancelled { reason: Some("forward_failed".into()) });
        }
        let word = match &outcome {
            Ok(_) if turn.cancelling => "cancelled",
            Ok(_) => "completed",
            Err(_) => "failed",
        };
        self.end_steers(&turn, &outcome);
        self.end_started_prompt(&turn.prompt, outcome);
        self.live.alarms.remove(&Alarm::PromptDeadline);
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
        self.live.alarms.remove(&Alarm::CancelIgnored);
        self.touch();
    }

    pub(super) fn end_started_prompt(&mut self, prompt: &Prompt, outcome: Ending) {
        self.end_prompt(prompt, outcome);
        if prompt.waited {
            self.emit_for(prompt, None, QueuedPromptDone { prompt_id: prompt.id.clone(), state: QueueExit::Completed });
        }
    }

    fn end_prompt(&mut self, prompt: &Prompt, outcome: Ending) {
        let (prompt_id, steered) = (prompt.id.clone(), prompt.steer == Some(Steer::Taken));
        // The key and the name let a client that reconnected know the end of its own prompt.
        let name = prompt.key.as_ref().and(prompt.sender.name.clone());
        let answer = PromptAnswer { idempotency_key: prompt.key.clone(), name, ..PromptAnswer::default() };
        let (event, failure) = match outcome {
            Ok(result) => {
                let stop_reason = Some(meta::stop_reason(&result.fields())).filter(|reason| is_name(reason));
                let stop_reason = stop_reason.unwrap_or_else(|| "end_turn".into());
                let answer = Json::of(&PromptAnswer { result: Some(result), ..answer });
                (self.emit_for(prompt, Some(answer), TurnComplete { prompt_id, stop_reason, steered }), None)
            }
            Err((mut error, code)) => {
                // A client may send a refused prompt again. The id shows it that this one was admitted.
                let data = error.data.as_ref().map(Json::fields);
                if let Some(data) = data.filter(|data| data.string("errorKind").as_ref() == Some(&code)) {
                    error.data = Some(data.with("promptId", &prompt_id).into());
                }
                // Only an agent's errors have their number as their code.
                let usage_limit = usage_limit_in(&error).filter(|_| code == error.code.to_string());
                let message = error.cause();
                let failure =
                    Failure { message: message.chars().take(FAILURE_CHARS).collect(), code: code.clone(), usage_limit };
                let end = TurnError { prompt_id, message, code, usage_limit, steered };
                let answer = Json::of(&PromptAnswer { error: Some(error), ..answer });
                (self.emit_for(prompt, Some(answer), end), Some(failure))
            }
        };
        self.record(Change::PromptEnded { prompt: prompt.id.clone(), event, at: self.now.ms, failure });
    }

    /// Ends the queued prompts that `which` picks. Says whether there was one.
    pub(super) fn remove_queued(&mut self, which: impl Fn(&Prompt) -> bool, outcome: &Ending) -> bool {
        let removed = self.queued_where(which);
        for prompt in &removed {
            self.emit_for(prompt, None, QueuedPromptDone { prompt_id: prompt.id.clone(), state: QueueExit::Removed });
            self.end_prompt(prompt, outcome.clone());
        }
        !removed.is_empty()
    }
}

pub(super) fn authorship(prompt: &Prompt) -> Meta<Authorship> {
    let (sender, prompt_id, idempotency_key) = (prompt.sender.clone(), prompt.id.clone(), prompt.key.clone());
    Meta { acpd: Authorship { sender, prompt_id, idempotency_key } }
}
