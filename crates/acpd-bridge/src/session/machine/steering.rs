//! Brings a prompt into the running turn.
//!
//! A steer waits at the head of the queue until the agent has it. So whatever ends the turn first, it runs next as an
//! ordinary prompt. Once the agent may have it, it is never sent again.

use super::commands::blocks_of;
use super::queue::typed_text;
use super::state::{Change, Prompt, QueueChange, Steer, Turn};
use super::turns::{Ending, failed};
use super::{Alarm, Link, Machine};
use crate::Error;
use crate::agent::instance::turn_request_id;
use crate::agent::presets::driving::{STEERS_AT_ONCE, Steering, steering_params, steers_answer};
use acpd_wire::event::{Steered, Warning};
use acpd_wire::{Json, Message, PromptId, RequestId, RpcError, meta, method};
use serde_json::json;
use std::time::{Duration, Instant};

/// What an agent asked during an [`Outage`] is read within this time after it.
const CATCHING_UP: Duration = Duration::from_secs(1);

/// The latest time at which no daemon ran, or the disk was full. An agent that asks for steers waits only briefly, and
/// may have gone on without the answer.
#[derive(Clone, Copy)]
pub(super) struct Outage {
    at: Instant,
    /// How many steers had joined the running turn by then.
    pub steers: usize,
}

/// The steers of a session, each by its idempotency key or else by its prompt's id.
#[derive(Clone, Debug, Default)]
pub struct Steers {
    /// The message id, the prompt and the text of each that the agent does not have yet.
    pub waiting: Vec<(String, PromptId, String)>,
    /// The latest that joined a turn.
    pub taken: Vec<String>,
    /// The latest that became ordinary prompts.
    pub queued: Vec<String>,
}

impl Machine {
    pub fn steers(&self) -> Steers {
        let waiting = self.state.queue.iter().filter(|prompt| prompt.steer.is_some());
        let past = |taken| self.state.past_steers.iter().filter(move |past| past.1 == taken).map(|past| past.0.clone());
        Steers {
            waiting: waiting.map(|prompt| (prompt.message_id(), prompt.id.clone(), typed_text(prompt))).collect(),
            taken: past(true).collect(),
            queued: past(false).collect(),
        }
    }

    /// The turn, if the agent is working on it and is not about to stop.
    fn steerable_turn(&self) -> Option<&Turn> {
        let goes_on = |turn: &&Turn| turn.number.is_some() && !turn.cancelling && !turn.rejected;
        self.state.running().filter(goes_on).filter(|_| self.live.link == Link::Awake)
    }

    /// Sends the waiting steers, one at a time so that they keep their order.
    pub(super) fn offer_steers(&mut self) {
        if self.state.queue.iter().all(|prompt| prompt.steer.is_none()) || self.holds_answer() {
            return;
        }
        let way = self.live.hello.steering();
        for prompt in self.queued_where(|prompt| prompt.steer.is_some()) {
            let may_be_lost = self.live.hello.stops_on_rejection() && !self.state.ballots.is_empty();
            let is_too_early = prompt.steer == Some(Steer::TooEarly) && self.live.may_resend;
            match way {
                _ if self.steerable_turn().is_none() || self.state.queue.iter().any(Prompt::is_offered) => return,
                None => self.queue_instead(&prompt, "This agent takes no message during a turn"),
                _ if prompt.slash_command().is_some() => self.queue_instead(&prompt, "A command cannot join a turn"),
                Some(Steering::WhenAsked) => {}
                _ if may_be_lost || is_too_early => return,
                Some(Steering::ByRequest) => {
                    let number = self.send_steer(method::STEER, steering_params(prompt.params));
                    self.record(Change::Waiting(prompt.id, QueueChange::Steers(Some(Steer::Offered(number)))));
                }
                Some(Steering::ByPrompt) => {
                    let number = self.send_steer(method::PROMPT, prompt.params.clone());
                    self.taken(&prompt, Some(number));
                }
            }
        }
    }

    /// Its answer comes back as a prompt's does, so it too survives the daemon.
    fn send_steer(&mut self, method: &str, params: acpd_wire::Object) -> u64 {
        let (number, session) = (self.state.sent + 1, &self.state.agent_id);
        self.send(Message::request(turn_request_id(number, session), method, params.with("sessionId", session)));
        number
    }

    pub(super) fn note_outage(&mut self) {
        let steers = self.state.running().map_or(0, |turn| turn.steers.len());
        self.live.outage = Some(Outage { at: self.now.instant, steers });
    }

    /// Answers an agent that asks for steers.
    pub(super) fn hand_over_steers(&mut self, id: RequestId, is_for_subagent: bool) {
        self.offer_steers();
        let may_be_stale = self.live.outage.is_some_and(|outage| self.now.instant < outage.at + CATCHING_UP);
        let can_be_used = self.steerable_turn().is_some() && !is_for_subagent && !may_be_stale;
        let mut steers = self.queued_where(|prompt| can_be_used && prompt.steer == Some(Steer::Waiting));
        steers.truncate(STEERS_AT_ONCE);
        steers.iter().for_each(|prompt| self.taken(prompt, None));
        let messages = steers.iter().map(|prompt| blocks_of(&prompt.params).unwrap_or_default());
        self.send(Message::Response { id, outcome: Ok(steers_answer(messages)) });
    }

    /// Says whether `number` was that of a steer which the agent had been offered.
    pub(super) fn steer_answered(&mut self, number: u64, answer: &Result<Json, RpcError>) -> bool {
        let Some(prompt) = self.queued_where(|prompt| prompt.steer == Some(Steer::Offered(number))).pop() else {
            return false;
        };
        self.live.alarms.remove(&Alarm::SteerUnanswered);
        match answer.as_ref().map(|result| result.fields().string("outcome").unwrap_or_default()).as_deref() {
            Ok("promptRequired") if self.live.may_resend && self.steerable_turn().is_some() => {
                self.record(Change::Waiting(prompt.id, QueueChange::Steers(Some(Steer::TooEarly))))
            }
            Ok("promptRequired") => self.queue_instead(&prompt, "The turn ended before the agent took this message"),
            Ok("failed") => self.queue_instead(&prompt, "The agent did not take this message into its turn"),
            Err(error) => {
                self.queue_instead(&prompt, &format!("The agent did not take this message ({})", error.cause()))
            }
            Ok(_) => {
                self.taken(&prompt, None);
                if self.state.running().is_none() {
                    self.warn_about(
                        &prompt,
                        "steer_unread",
                        "The turn ended as this message came, so it may be unread.",
                    );
                    self.end_steer(&prompt, Ok(json!({"stopReason": "cancelled"}).into()));
                }
            }
        }
        self.advance();
        true
    }

    /// Says whether the turn goes on, because the agent has more of its prompts to answer.
    pub(super) fn partly_answered(&mut self, number: u64, answer: &Result<Json, RpcError>) -> bool {
        let Some(turn) = self.state.turn.as_ref().filter(|turn| turn.unanswered.len() > 1) else { return false };
        if turn.unanswered.contains(&number) {
            if let Some(error) = answer.as_ref().err().filter(|_| !turn.cancelling && !turn.ended) {
                self.warn("steer_unread", &format!("A message of this turn may be unread: {}", error.cause()));
            }
            self.record(Change::PartlyAnswered(number));
        }
        true
    }

    fn taken(&mut self, prompt: &Prompt, number: Option<u64>) {
        let (message_ids, messages) = (vec![prompt.message_id()], vec![prompt.text.clone()]);
        self.emit_for(prompt, None, Steered { prompt_id: prompt.id.clone(), message_ids, messages });
        self.echo(prompt);
        self.record(Change::Waiting(prompt.id.clone(), QueueChange::Taken(number)));
        self.live.may_resend = false;
    }

    fn queue_instead(&mut self, prompt: &Prompt, why: &str) {
        self.change_waiting(prompt, None, QueueChange::Steers(None));
        self.warn_about(prompt, "steer_queued", &format!("{why}, so it runs next."));
    }

    fn warn_about(&mut self, prompt: &Prompt, code: &str, message: &str) {
        self.emit_for(prompt, None, Warning { code: code.into(), message: message.into() });
    }

    /// The prompts that joined the turn end with it, and those that have not get turns of their own.
    pub(super) fn end_steers(&mut self, turn: &Turn, outcome: &Ending) {
        // Only the turn's own prompt reports what the turn has used.
        let stop_reason = |result: &Json| json!({"stopReason": meta::stop_reason(&result.fields())}).into();
        let outage = self.live.outage.filter(|_| self.live.hello.steering() == Some(Steering::WhenAsked));
        for (place, prompt) in turn.steers.iter().enumerate() {
            let was_cancelled = |result: &Json| result.fields().get("stopReason") == Some("cancelled");
            if turn.rejected || outcome.as_ref().map_or(true, was_cancelled) {
                let message = "The turn was cut short, so the message that was sent into it may be unread.";
                self.warn_about(prompt, "steer_unread", message);
            } else if outage.is_some_and(|outage| place < outage.steers) {
                let message = "acpd was held up during this turn, so the message that was sent into it may be unread.";
                self.warn_about(prompt, "steer_unread", message);
            }
            self.end_steer(prompt, outcome.as_ref().map(stop_reason).map_err(Clone::clone));
        }
        for prompt in self.queued_where(|prompt| prompt.steer.is_some() && !prompt.is_offered()) {
            match turn.rejected || self.live.shutting_down {
                true => self.change_waiting(&prompt, None, QueueChange::Steers(None)),
                false => self.queue_instead(&prompt, "The turn ended before the agent took this message"),
            }
        }
    }

    fn end_steer(&mut self, prompt: &Prompt, outcome: Ending) {
        self.end_started_prompt(&Prompt { steer: Some(Steer::Taken), ..prompt.clone() }, outcome);
    }

    /// Says whether the next turn must wait, since a steer that is on its way could land in it.
    pub(super) fn awaits_steer(&mut self) -> bool {
        let awaits = self.state.queue.iter().any(Prompt::is_offered);
        if awaits && !self.live.alarms.contains_key(&Alarm::SteerUnanswered) {
            self.set_alarm(Alarm::SteerUnanswered, Some(self.settings.cancel_grace));
        }
        awaits
    }

    pub(super) fn give_up_on_steer(&mut self) {
        self.live.alarms.remove(&Alarm::SteerUnanswered);
        for prompt in self.queued_where(Prompt::is_offered) {
            let why = "The agent never said whether it took this message, so it may be unread. It is not sent again";
            self.warn_about(&prompt, "steer_unread", &format!("{why}."));
            self.echo(&prompt);
            self.end_steer(&prompt, failed(&Error::AgentUnavailable(why.into())));
        }
    }
}
