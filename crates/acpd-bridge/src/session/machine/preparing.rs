//! What an agent must have before the first prompt in a process: its tools, and the attachments that it did not store.
//!
//! What cannot be given back keeps a session awake, and its loss is announced.
//!
//! Directly, a person's typing gives MCP servers time to start. A prompt that wakes a session comes at once.

use super::joining::Awaited;
use super::state::{Attachment, Change};
use super::{Alarm, Effect, Machine};
use crate::Result;
use acpd_wire::{Json, Object};
use serde_json::json;
use std::time::{Duration, Instant};

/// After this long the prompt goes without the tools that are still starting.
const TOOLS_WAIT: Duration = Duration::from_secs(15);
const TOOLS_POLL: Duration = Duration::from_millis(100);
/// The newest attachments are given back, up to this many and this much.
const MAX_ATTACHMENTS: usize = 64;
const MAX_ATTACHMENT_BYTES: usize = 16 * 1024 * 1024;

#[derive(Clone, Default)]
pub(super) struct Preparation {
    has_tools: bool,
    tools_deadline: Option<Instant>,
    /// The attachments that have been read from the log for the next prompt.
    recalled: Option<Vec<Json>>,
}

impl Machine {
    /// Says whether the waiting prompt can be sent. If not, it asks for what is missing.
    pub(super) fn prepare(&mut self) -> bool {
        if self.live.awaited.is_some() || self.live.alarms.contains_key(&Alarm::ToolsStarting) {
            return false;
        }
        let status_method = self.live.hello.known.and_then(|known| known.tools_status_method());
        if let Some(method) = status_method.filter(|_| !self.live.preparation.has_tools) {
            self.live.preparation.tools_deadline.get_or_insert(self.now.instant + TOOLS_WAIT);
            self.call(Awaited::Tools, method, Object::default().with("sessionId", &self.state.agent_id), TOOLS_WAIT);
            return false;
        }
        if self.ask_for_recap() {
            return false;
        }
        if !self.must_give_attachments_back() || self.live.preparation.recalled.is_some() {
            return true;
        }
        let events = self.attachments_to_give_back();
        if !events.is_empty() {
            let ticket = self.wait_for(Awaited::Attachments);
            self.effects.push(Effect::ReadEvents { ticket, events });
        }
        self.live.awaited.is_none()
    }

    pub(super) fn tools_status_came(&mut self, answer: Result<Json>) {
        let status = self.live.hello.known.zip(answer.ok());
        let are_starting = status.is_some_and(|(known, status)| known.tools_are_starting(&status));
        if are_starting && self.live.preparation.tools_deadline > Some(self.now.instant) {
            return self.set_alarm(Alarm::ToolsStarting, Some(TOOLS_POLL));
        }
        self.live.preparation.has_tools = true;
        self.advance();
    }

    /// `echoes` is a list of the updates that showed them.
    pub(super) fn attachments_read(&mut self, echoes: Result<Json>) {
        let echoes = echoes.ok().and_then(|list| list.parse::<Vec<Object>>().ok()).unwrap_or_default();
        let blocks: Vec<_> = echoes.into_iter().filter_map(|mut echo| echo.remove("content")).collect();
        if blocks.is_empty() {
            self.tell_of_lost_attachments();
        }
        self.live.preparation.recalled = Some(blocks);
        self.advance();
    }

    pub(super) fn remember_attachments(&mut self, new: Vec<Attachment>) {
        if !new.is_empty() {
            let mut all = [self.state.attachments.clone(), new].concat();
            // One more than can be given back shows that some cannot.
            all.drain(..all.len().saturating_sub(MAX_ATTACHMENTS + 1));
            self.record(Change::Attachments(all));
        }
    }

    /// Puts the recalled attachments before a prompt's own blocks.
    pub(super) fn with_recalled_attachments(&mut self, params: Object, is_command: bool) -> Object {
        let recalled = self.live.preparation.recalled.take_if(|_| !is_command).unwrap_or_default();
        if recalled.is_empty() {
            return params;
        }
        let text = |text: &str| vec![Json::from(json!({"type": "text", "text": text}))];
        let blocks = [
            text("[These attachments came with earlier messages, and are repeated only for reference.]\n"),
            recalled,
            text("\n[The new message follows.]\n"),
            params.get("prompt").unwrap_or_default(),
        ];
        params.with("prompt", blocks.concat())
    }

    /// The agent reports usage only after asking its model, so a command that has some has given instructions.
    pub(super) fn note_usage(&mut self) {
        let Some(known) = self.live.hello.known.filter(|known| known.stores_only_typed_text()) else { return };
        let command =
            self.state.running().filter(|turn| turn.number.is_some()).and_then(|turn| turn.prompt.slash_command());
        let is_new =
            |command: &&str| !known.compacts_on(command) && self.state.instructed_by.as_deref() != Some(command);
        if let Some(command) = command.filter(is_new).map(str::to_owned) {
            self.record(Change::Instructed(Some(command)));
        }
    }

    /// Whether leaving its process would cost the agent something that acpd cannot give back.
    pub fn would_forget(&self) -> bool {
        self.state.instructed_by.is_some()
    }

    pub(super) fn forget_instructions(&mut self, is_loss: bool) {
        let Some(command) = self.state.instructed_by.clone() else { return };
        self.record(Change::Instructed(None));
        if is_loss {
            let message = format!(
                "The agent no longer has the instructions that slash commands such as {command} gave it. It remembers \
                 what it did with them."
            );
            self.tell_everyone("context_lost", &message);
        }
    }

    /// A command would be taken for text if anything stood before it, so the prompt after it brings them.
    fn must_give_attachments_back(&self) -> bool {
        self.state.is_freshly_opened
            && self.live.hello.known.is_some_and(|known| known.stores_only_typed_text())
            && self.state.running().is_some_and(|turn| turn.prompt.slash_command().is_none())
    }

    /// Gives their events, and says so if some are left out.
    fn attachments_to_give_back(&mut self) -> Vec<u64> {
        let own = self.state.running().map(|turn| &turn.prompt.id);
        let earlier = self.state.attachments.iter().filter(|attachment| Some(&attachment.prompt) != own);
        let mut bytes = 0;
        let fitting = earlier.clone().rev().take(MAX_ATTACHMENTS).take_while(|attachment| {
            bytes += attachment.bytes;
            bytes <= MAX_ATTACHMENT_BYTES
        });
        let mut events: Vec<_> = fitting.map(|attachment| attachment.event).collect();
        events.reverse();
        let left_out = earlier.count() - events.len();
        if left_out > 0 {
            self.tell_of_lost_attachments();
            self.record(Change::Attachments(self.state.attachments[left_out..].to_vec()));
        }
        events
    }

    fn tell_of_lost_attachments(&mut self) {
        let message = "The agent no longer has some of the earlier attachments. Attach again any that it needs.";
        self.tell_everyone("context_lost", message);
    }
}
