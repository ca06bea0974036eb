//! Stopping a turn: a cancel, a deadline, and an agent that ignores either.

use super::turns::cancelled;
use super::{Alarm, Effect, Link, Machine};
use crate::Caller;
use crate::log::kind;
use crate::session::state::{Change, Prompt};
use acpd_wire::{Json, Message, RpcError, method};
use serde_json::json;

/// Which prompts to cancel.
#[derive(Clone, Debug, PartialEq)]
pub enum Cancel {
    /// The running turn; queued prompts then start.
    Running,
    /// The caller's queued prompts, and the running turn if it is the caller's or the caller had none queued.
    Own,
    /// One prompt, running or queued, by its id.
    Prompt(crate::PromptId),
    /// One prompt, by the idempotency key that the caller's token gave it.
    Key(String),
}

impl Machine {
    /// Says whether a prompt was touched.
    pub fn cancel(&mut self, caller: &Caller, what: &Cancel) -> bool {
        let picks = |prompt: &Prompt| match what {
            Cancel::Running => false,
            Cancel::Own => caller.client.is_some() && prompt.sender.client_id == caller.client,
            Cancel::Prompt(id) => prompt.id == id.as_str(),
            Cancel::Key(key) => prompt.key.as_ref() == Some(key) && prompt.sender.name == caller.person.name,
        };
        self.urgent = true;
        let removed = self.remove_queued(picks, &cancelled());
        let whoever_runs = *what == Cancel::Running || *what == Cancel::Own && !removed;
        let stops_turn = self.state.running().is_some_and(|turn| whoever_runs || picks(&turn.prompt));
        if stops_turn || whoever_runs {
            self.effects.push(Effect::AbortShells);
            self.emit(kind::PROMPT_CANCELLED, caller.client.as_deref(), Json::empty());
            self.stop_agent();
        }
        self.advance();
        removed || stops_turn
    }

    /// Asks the agent to stop whatever it is doing, which may be work outside a turn.
    pub(super) fn stop_agent(&mut self) {
        let turn = self.state.turn.as_ref().map(|turn| (turn.number.is_some(), turn.cancelling));
        if turn.is_some_and(|(_, cancelling)| !cancelling) {
            self.record(Change::Cancelling);
        }
        if self.link == Link::Awake {
            self.send(Message::notification(method::CANCEL, json!({"sessionId": self.state.agent_id})));
        }
        self.cancel_requests(|_| true);
        match turn {
            Some((true, false)) => self.set_alarm(Alarm::CancelIgnored, Some(self.settings.cancel_grace)),
            Some((false, _)) => {
                self.end_turn(cancelled());
                self.turn_over(false);
            }
            _ => {}
        }
    }

    pub(super) fn deadline_passed(&mut self) {
        let code = "prompt_deadline_exceeded";
        let error = RpcError::new(RpcError::INTERNAL, "The turn passed its deadline (--prompt-deadline-ms)");
        self.end_turn(Err((error.with_data(json!({"errorKind": code})), code.into())));
        self.emit(kind::PROMPT_CANCELLED, None, Json::empty());
        self.stop_agent();
        self.advance();
    }

    /// The agent is not being read, so its silence means nothing.
    pub fn excuse_silence(&mut self) {
        if self.alarms.contains_key(&Alarm::CancelIgnored) {
            self.set_alarm(Alarm::CancelIgnored, Some(self.settings.cancel_grace));
        }
    }

    pub(super) fn cancel_ignored(&mut self) {
        let grace = self.settings.cancel_grace;
        if !self.state.closed {
            self.warn(
                "cancel_ignored",
                &format!("The agent ignored the cancel for {grace:?}, and is being restarted."),
            );
        }
        self.end_turn(cancelled());
        self.turn_over(false);
        self.effects.push(Effect::Retire { stuck: true });
        self.unbind(false);
        self.urgent = true;
        self.advance();
    }
}
