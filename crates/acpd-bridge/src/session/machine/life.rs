//! A session gaining and losing its agent: waking, sleeping, crashes, closing, and the daemon's own stops.

use super::requests::lost_in_restart;
use super::turns::{cancelled, failed};
use super::{Alarm, Effect, Link, Machine};
use crate::catalog::AuditKind;
use crate::log::kind;
use crate::session::state::{Change, Memory, Sender};
use crate::{Caller, Error};
use acpd_wire::{Json, Message, RpcError};
use serde_json::json;
use std::time::Duration;

impl Machine {
    /// The agent has the session, in the right mode.
    pub fn woke(&mut self, channel: String, agent_id: String, memory: Memory) {
        self.link = Link::Awake;
        self.record(Change::Bound { channel, agent_id, memory });
        self.advance();
    }

    /// The wake-up that a turn asked for is over. If it failed, so does that turn; the next one tries again.
    pub fn wake_finished(&mut self, failure: Option<&Error>) {
        self.wake_requested = false;
        if let Some(error) = failure.filter(|_| self.state.running().is_some_and(|turn| turn.number.is_none())) {
            self.end_turn(failed(error));
            self.turn_over(false);
        }
        self.advance();
    }

    /// Leaves the process. Whatever the agent was waiting for is answered first.
    pub fn unbind(&mut self, close: bool) {
        self.cancel_requests(|_| true);
        for id in self.state.calls.clone() {
            self.served(id, Err(RpcError::new(RpcError::CANCELLED, "The session has left this process")));
        }
        if !self.state.closed {
            self.close_tools(|_| true);
        }
        (self.link, self.leaving) = (Link::Asleep, false);
        if self.state.channel.is_some() {
            self.record(Change::Unbound);
        }
        self.effects.push(Effect::Unbind { close });
    }

    /// Frees the session in the agent, on a full disk too.
    pub fn fall_asleep(&mut self) {
        self.unbind(true);
        self.urgent = true;
    }

    pub fn leave_when_idle(&mut self) {
        self.leaving = true;
        self.advance();
    }

    pub fn agent_ended(&mut self, why: &Error) {
        self.link = Link::Asleep;
        if let Some(turn) = self.state.turn.as_ref().filter(|turn| turn.number.is_some()) {
            let outcome = if turn.cancelling { cancelled() } else { failed(why) };
            self.cancel_requests(|_| true);
            self.end_turn(outcome);
            self.turn_over(false);
        }
        self.unbind(false);
        self.advance();
    }

    /// An earlier daemon left work, and no process to carry on with.
    pub fn orphaned(&mut self) {
        // If the end of the log may have been lost, a prompt that it shows as waiting may have run since.
        let (generation, interrupted) = (self.generation, failed(&Error::Interrupted));
        if self.state.running().is_some_and(|turn| turn.prompt.generation != generation) {
            self.end_turn(interrupted.clone());
            self.turn_over(false);
        }
        self.remove_queued(|prompt| prompt.generation != generation, &interrupted);
        self.agent_ended(&Error::Interrupted);
    }

    /// Carries on with the process that an earlier daemon left. The keeper drops what it has been sent before.
    pub fn adopted(&mut self) {
        self.link = Link::Awake;
        let mut prompt = self.state.turn.as_ref().and_then(|turn| turn.number);
        for (number, line) in self.state.unconfirmed.clone() {
            if prompt.take_if(|prompt| *prompt < number).is_some() {
                self.send_prompt();
            }
            if let Ok(message) = Message::parse(&line) {
                self.send_numbered(number, message);
            }
        }
        if prompt.is_some() {
            self.send_prompt();
        }
        for id in self.state.calls.clone() {
            self.served(id, Err(lost_in_restart()));
        }
        let now = self.now.ms;
        let left = |since: u64, limit: Duration| limit.saturating_sub(Duration::from_millis(now.saturating_sub(since)));
        for (id, since) in
            self.state.ballots.iter().map(|ballot| (ballot.id.clone(), ballot.created_ms)).collect::<Vec<_>>()
        {
            self.set_alarm(Alarm::Request(id), self.settings.permission_timeout.map(|limit| left(since, limit)));
        }
        match self.state.turn.as_ref().map(|turn| (turn.cancelling, turn.started_ms, turn.prompt.deadline_ms)) {
            Some((true, ..)) => self.set_alarm(Alarm::CancelIgnored, Some(self.settings.cancel_grace)),
            Some((false, since, Some(limit))) => {
                self.set_alarm(Alarm::PromptDeadline, Some(left(since, Duration::from_millis(limit))))
            }
            _ => {}
        }
        self.advance();
    }

    /// Ends the session for everyone. The agent gets the usual time to stop.
    pub fn close(&mut self, caller: &Caller, reason: &str) {
        self.urgent = true;
        self.audit(AuditKind::Session, &Sender::from(caller), json!({"action": reason}));
        // Readers of a closed session still have to learn that it is deleted.
        if self.state.closed && reason != "deleted" {
            return;
        }
        self.effects.push(Effect::AbortShells);
        self.remove_queued(|_| true, &cancelled());
        if self.state.has_work() {
            self.emit(kind::PROMPT_CANCELLED, caller.client.as_deref(), Json::empty());
            self.stop_agent();
            self.end_turn(cancelled());
        }
        self.close_tools(|_| true);
        let mut data = json!({"reason": reason});
        if let Some(client) = &caller.client {
            data["closedBy"] = json!(client);
        }
        self.emit(kind::CLOSED, caller.client.as_deref(), data);
        self.record(Change::Closed(true));
        self.advance();
    }

    pub fn shut_down(&mut self) {
        if std::mem::replace(&mut self.shutting_down, true) {
            return;
        }
        let (outcome, was_running) = (failed(&Error::ShuttingDown), self.state.running().is_some());
        self.urgent = true;
        self.effects.push(Effect::AbortShells);
        self.end_turn(outcome.clone());
        if was_running {
            self.emit(kind::PROMPT_CANCELLED, None, Json::empty());
            self.stop_agent();
        }
        self.turn_over(false);
        self.remove_queued(|_| true, &outcome);
        self.unbind(false);
        if !self.state.closed && !self.present.is_empty() {
            self.emit(kind::DIED, None, json!({"reason": "daemon_shutdown"}));
        }
    }
}
