//! A session's deadlines.

use super::Machine;
use acpd_wire::BallotId;
use std::time::{Duration, Instant};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Alarm {
    PromptDeadline,
    CancelIgnored,
    ToolsStarting,
    PromptDue,
    SteerUnanswered,
    Request(BallotId),
    TerminalOutput(String),
}

impl Machine {
    /// When the next [`Input::Tick`](super::Input::Tick) is due.
    pub fn next_alarm(&self) -> Option<Instant> {
        self.live.alarms.values().min().copied()
    }

    pub(super) fn set_alarm(&mut self, alarm: Alarm, after: Option<Duration>) {
        if let Some(time) = after.and_then(|after| self.now.instant.checked_add(after)) {
            self.live.alarms.insert(alarm, time);
        }
    }

    pub(super) fn ring_alarms(&mut self, agent_is_read: bool) {
        if !agent_is_read && self.live.alarms.contains_key(&Alarm::CancelIgnored) {
            self.set_alarm(Alarm::CancelIgnored, Some(self.settings.cancel_grace));
        }
        let now = self.now.instant;
        while let Some((alarm, _)) = self.live.alarms.extract_if(.., |_, time| *time <= now).take(1).last() {
            match alarm {
                Alarm::PromptDeadline => self.deadline_passed(),
                Alarm::CancelIgnored => self.cancel_ignored(),
                Alarm::ToolsStarting => self.advance(),
                Alarm::PromptDue => self.release_due_prompts(),
                Alarm::SteerUnanswered => {
                    self.give_up_on_steer();
                    self.advance();
                }
                Alarm::TerminalOutput(id) => self.show_terminal_output(&id),
                Alarm::Request(id) => self.request_expired(&id),
            }
        }
    }
}
