//! Notices that someone went on with a sleeping session in the agent's own terminal.
//!
//! The agent's list says cheaply whether it has written to the session since. Agents also do that for reasons of
//! their own, so such a session is restored with a replay, which shows whether anyone has said more in it.

use super::Machine;
use super::joining::Awaited;
use super::state::Memory;
use crate::agent::instance::{Heard, Line};
use acpd_wire::{Json, Object, method, update_kind};
use std::time::Duration;

/// The session wakes without the answer after this long.
const LIST_TIMEOUT: Duration = Duration::from_secs(3);
/// An agent finishes its own record of a turn within about this long.
const SETTLING_MS: u64 = 1000;

/// How far a replay has come, measured by the last prompt in the log.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replay {
    BeforeLastPrompt,
    /// A prompt's attachments are replayed as further messages.
    InLastPrompt,
    InItsReply,
    PastIt,
}

impl Machine {
    /// Asks the agent when it last wrote to the session, if that can tell anything. Says whether it did.
    pub(super) fn ask_when_last_used(&mut self) -> bool {
        let can_tell = self.live.hello.can("list") && self.live.hello.can("load");
        let asks = can_tell && self.state.memory == Memory::Stored && !self.state.last_prompt.is_empty();
        if asks {
            let params = Object::default().with("cwd", &self.state.identity.cwd);
            self.call(Awaited::Listing, method::LIST, params, LIST_TIMEOUT);
        }
        asks
    }

    pub(super) fn may_have_gone_on(&self, list: &Json) -> bool {
        let sessions = list.fields().get::<Vec<Object>>("sessions").unwrap_or_default();
        let listed = sessions.iter().find(|listed| listed.get("sessionId").as_ref() == Some(&self.state.agent_id));
        let updated = listed.and_then(|listed| listed.string("updatedAt")?.parse::<jiff::Timestamp>().ok());
        updated
            .is_some_and(|updated| updated.as_millisecond() > (self.state.last_sent_turn_ended_ms + SETTLING_MS) as i64)
    }

    pub(super) fn look_for_later_messages(&mut self, lines: &[Line]) {
        let Some(replay) = self.live.joining.as_mut().and_then(|joining| joining.replay.as_mut()) else { return };
        for update in lines.iter().filter_map(update_in) {
            let text = || update.fields().child("content").string("text").unwrap_or_default();
            // Agents replay commands as the user's messages, and so their own notes, in brackets or with a source.
            let is_typed = || {
                !text().trim_start().starts_with(['/', '<', '['])
                    && update.fields().child("_meta").raw("source").is_none()
            };
            *replay = match (&*update_kind(update.text()), *replay) {
                ("user_message_chunk", _) if text().contains(self.state.last_prompt.trim()) => Replay::InLastPrompt,
                ("user_message_chunk", Replay::InItsReply) if is_typed() => Replay::PastIt,
                ("agent_message_chunk" | "tool_call", Replay::InLastPrompt) => Replay::InItsReply,
                (_, unchanged) => unchanged,
            };
        }
    }

    pub(super) fn tell_of_later_messages(&mut self) {
        if self.live.joining.as_mut().and_then(|joining| joining.replay.take()) == Some(Replay::PastIt) {
            let message =
                "This session went on outside acpd. The agent remembers those turns, but they are not in this history.";
            self.tell_everyone("turns_elsewhere", message);
        }
    }
}

fn update_in(line: &Line) -> Option<Json> {
    match &line.heard {
        Heard::Update(update) => serde_json::from_str(update).ok(),
        Heard::Notification { method, params } if method == method::UPDATE => params.fields().remove("update"),
        _ => None,
    }
}
