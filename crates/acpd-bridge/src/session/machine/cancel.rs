//! Stopping a turn: a cancel, a deadline, and an agent that ignores either.

use super::state::{Change, Prompt};
use super::turns::cancelled;
use super::{Alarm, Cancel, Effect, Link, Machine};
use crate::Caller;
use acpd_wire::event::PromptCancelled;
use acpd_wire::{Message, RpcError, method};
use serde_json::json;

impl Machine {
    /// Says whether a prompt was touched.
    pub(super) fn cancel(&mut self, caller: &Caller, what: &Cancel) -> bool {
        let picks = |prompt: &Prompt| match what {
            Cancel::Running => false,
            Cancel::Own => {
                caller.client.is_some() && prompt.sender.client_id == caller.client && prompt.not_before.is_none()
            }
            Cancel::Prompt(id) => prompt.id == *id,
            Cancel::Key(key) => prompt.key.as_ref() == Some(key) && prompt.sender.name == caller.person.name,
        };
        let removed = self.remove_queued(|prompt| picks(prompt) && !prompt.is_offered(), &cancelled());
        let whoever_runs = *what == Cancel::Running || *what == Cancel::Own && !removed;
        // What is left of the picked prompts is with the agent, and stops only with the turn.
        let stops_turn = self.state.running().is_some() && (whoever_runs || self.state.pending().any(picks));
        if stops_turn || whoever_runs {
            self.stop_work(caller);
        }
        self.advance();
        removed || stops_turn
    }

    /// This part of a cancel or a close happens even if the command cannot be stored.
    pub(super) fn stop_work(&mut self, caller: &Caller) {
        self.is_stopping = true;
        self.effects.push(Effect::AbortShells);
        self.emit(caller.client.as_deref(), PromptCancelled::default());
        self.stop_agent();
    }

    pub(super) fn cancel_subagent(&mut self, id: &str) {
        self.cancel_requests(|ballot| ballot.params.string("sessionId").as_deref() == Some(id));
        self.advance();
    }

    pub(super) fn cancel_message(&self) -> Message {
        Message::notification(method::CANCEL, json!({"sessionId": self.state.agent_id}))
    }

    /// Asks the agent to stop whatever it is doing, which may be work outside a turn.
    pub(super) fn stop_agent(&mut self) {
        let turn = self.state.turn.as_ref().map(|turn| (turn.number.is_some(), turn.cancelling));
        if turn.is_some_and(|(_, cancelling)| !cancelling) {
            self.record(Change::Cancelling);
        }
        if self.live.link == Link::Awake {
            self.send(self.cancel_message());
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
        if self.holds_answer() {
            return;
        }
        let code = "prompt_deadline_exceeded";
        let error = RpcError::new(
            RpcError::INTERNAL,
            format!("The turn passed its deadline ({})", self.settings.names.prompt_deadline),
        );
        self.end_turn(Err((error.with_data(json!({"errorKind": code})), code.into())));
        self.emit(None, PromptCancelled::default());
        self.stop_agent();
        self.advance();
    }

    pub(super) fn cancel_ignored(&mut self) {
        if self.holds_answer() {
            return;
        }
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
        self.is_stopping = true;
        self.advance();
    }
}
