//! A session's beginning and end, the loss of its agent, and the daemon's own stops.

use super::requests::lost_in_restart;
use super::state::{Change, Prompt, QueueChange};
use super::turns::{cancelled, failed};
use super::{Alarm, Effect, Link, Machine};
use crate::agent::Hello;
use crate::catalog::AuditKind;
use crate::{Caller, Error};
use acpd_wire::event::{CloseReason, PromptCancelled, SessionClosed, SessionDied};
use acpd_wire::{Message, RpcError};
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

impl Machine {
    pub(super) fn begin(&mut self) {
        self.record(Change::Unborn(true));
        // A fork inherits the tool calls that were running in its source.
        self.close_tools(|_| true);
    }

    pub(super) fn announce(&mut self, caller: &Caller, how: &str) {
        self.record(Change::Unborn(false));
        let mut detail = json!({"action": how});
        for (name, is_so) in [("sandbox", self.is_confined()), ("unattended", self.state.identity.is_unattended)] {
            if is_so {
                detail[name] = true.into();
            }
        }
        self.audit(AuditKind::Session, Some(caller), detail);
        self.hide_agent_id();
    }

    /// Leaves the process. Whatever the agent was waiting for is answered first.
    pub(super) fn unbind(&mut self, close: bool) {
        self.cancel_requests(|_| true);
        for id in self.state.calls.clone() {
            self.served(id, Err(RpcError::new(RpcError::CANCELLED, "The session has left this process")));
        }
        self.give_up_on_steer();
        if !self.state.closed {
            self.close_tools(|_| true);
        }
        self.abandon_jobs();
        (self.live.setup_is_stale, self.live.is_outdated, self.live.preparation) = Default::default();
        (self.live.link, self.live.leaving, self.live.awaited) = (Link::Asleep, false, None);
        if self.state.channel.is_some() {
            self.record(Change::Unbound);
        }
        self.effects.push(Effect::Unbind { close });
    }

    /// Frees an idle session in the agent, on a full disk too. Says whether it did.
    pub(super) fn sleep(&mut self) -> bool {
        let is_idle = self.idle_since().is_some();
        if is_idle {
            self.is_stopping = true;
            self.unbind(true);
        }
        is_idle
    }

    pub(super) fn process_retires(&mut self, is_doomed: bool) {
        self.live.leaving |= is_doomed;
        self.live.is_outdated = true;
        self.advance();
    }

    /// Background work keeps the session in its process, unless a prompt cannot be served there.
    pub(super) fn wants_to_leave(&self) -> bool {
        let (has_work, has_prompt) = (self.has_background_work(), self.state.pending().any(Prompt::is_due));
        let moves_unharmed = self.live.is_outdated && has_prompt && self.can_return() && !self.would_forget();
        self.live.leaving && (has_prompt || !has_work) || (self.live.setup_is_stale || moves_unharmed) && !has_work
    }

    pub(super) fn agent_ended(&mut self, why: &Error) {
        self.live.link = Link::Asleep;
        if self.live.joining.is_some() {
            return self.joining_failed(why.clone());
        }
        if self.choice_in_flight().is_some() {
            self.finish_choice(Err(why.clone()));
        }
        if let Some(turn) = self.state.turn.as_ref().filter(|turn| turn.number.is_some() && !self.holds_answer()) {
            let outcome = if turn.cancelling { cancelled() } else { failed(why) };
            self.cancel_requests(|_| true);
            self.end_turn(outcome);
            self.turn_over(false);
        }
        self.unbind(false);
        self.advance();
    }

    pub(super) fn orphaned(&mut self) {
        // If the end of the log may have been lost, a prompt that it shows as waiting may have run since.
        let (generation, interrupted) = (self.generation, failed(&Error::Interrupted));
        if self.state.running().is_some_and(|turn| turn.prompt.generation != generation) {
            self.end_turn(interrupted.clone());
            self.turn_over(false);
        }
        let now = self.now.ms;
        for prompt in self.queued_where(|prompt| prompt.generation != generation && prompt.due_at() > Some(now)) {
            self.record(Change::Waiting(prompt.id, QueueChange::Kept(generation)));
        }
        self.remove_queued(|prompt| prompt.generation != generation, &interrupted);
        self.agent_ended(&Error::Interrupted);
    }

    /// Carries on with the process that an earlier daemon left. The keeper drops what it has been sent before.
    pub(super) fn adopted(&mut self, hello: Arc<Hello>) {
        (self.live.link, self.live.hello) = (Link::Awake, hello);
        self.note_outage();
        self.claim_earlier_jobs();
        self.watch_adopted_turn();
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
    pub(super) fn close(&mut self, caller: &Caller, reason: CloseReason) {
        self.audit(AuditKind::Session, Some(caller), json!({"action": reason}));
        // Readers of a closed session still have to learn that it is deleted.
        if self.state.closed && reason != CloseReason::Deleted {
            return;
        }
        self.stop_waiting(&Error::SessionClosed(self.state.identity.id.to_string()));
        self.remove_queued(|_| true, &cancelled());
        self.effects.push(Effect::AbortShells);
        if self.state.has_work() {
            self.stop_work(caller);
            self.end_turn(cancelled());
        }
        self.close_tools(|_| true);
        self.emit(caller.client.as_deref(), SessionClosed { reason, closed_by: caller.client.clone() });
        self.record(Change::Closed(true));
        self.advance();
    }

    pub(super) fn archive(&mut self, caller: &Caller, archived: bool) {
        if archived {
            self.close(caller, CloseReason::Archived);
        }
        self.record(Change::Archived(archived));
    }

    pub(super) fn deleted(&mut self, caller: &Caller) {
        self.close(caller, CloseReason::Deleted);
        (self.live.deleted, self.is_stopping) = (true, true);
    }

    pub(super) fn discarded(&mut self) {
        self.stop_waiting(&Error::SessionNotFound(self.state.identity.id.to_string()));
        self.unbind(true);
        (self.live.deleted, self.is_stopping) = (true, true);
    }

    pub(super) fn shut_down(&mut self) {
        if std::mem::replace(&mut self.live.shutting_down, true) {
            return;
        }
        // The text is read long afterwards, when the daemon is no longer shutting down.
        let stopped = RpcError {
            message: "The daemon was stopped before this turn ended".into(),
            ..Error::ShuttingDown.to_rpc()
        };
        let (outcome, was_running) =
            (Err((stopped, Error::ShuttingDown.code().into())), self.state.running().is_some());
        self.is_stopping = true;
        self.stop_waiting(&Error::ShuttingDown);
        self.effects.push(Effect::AbortShells);
        self.end_turn(outcome.clone());
        if was_running {
            self.emit(None, PromptCancelled::default());
            self.stop_agent();
        }
        self.turn_over(false);
        self.remove_queued(Prompt::is_due, &outcome);
        self.unbind(false);
        if !self.state.closed && !self.readers.is_empty() {
            self.emit(None, SessionDied { reason: Error::ShuttingDown.code().into() });
        }
    }

    /// Gives up on bringing the session to an agent, and on changing its options.
    fn stop_waiting(&mut self, why: &Error) {
        let take_back = self.refuse_choices(why);
        self.effects.extend(take_back);
        self.stop_joining(why);
    }
}
