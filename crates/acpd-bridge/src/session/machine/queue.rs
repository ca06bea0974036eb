//! Prompts while they wait: what people may change of them, and when those that wait for a time go on.

use super::admission::preview;
use super::commands::{blocks_of, prompt_needs};
use super::state::{Change, Prompt, QueueChange};
use super::turns::cancelled;
use super::{Alarm, Amendment, Machine};
use crate::catalog::AuditKind;
use crate::{Action, Caller, Error, Result};
use acpd_wire::Object;
use acpd_wire::event::QueuedPromptChanged;
use serde_json::json;
use std::time::Duration;

/// Alarms stand still while the machine is suspended, so the wall clock is looked at this often.
const CLOCK_CHECK: Duration = Duration::from_secs(10);

/// The first block of text, which is the one that lists show and an edit replaces.
pub(super) fn typed_text(prompt: &Prompt) -> String {
    let blocks = blocks_of::<Object>(&prompt.params).unwrap_or_default();
    blocks.iter().find_map(|block| block.string("text")).unwrap_or_default()
}

pub(super) fn may_edit(caller: &Caller, prompt: &Prompt) -> bool {
    caller.may(Action::Prompt) && prompt.sender.name == caller.person.name
}

impl Machine {
    /// The whole text of a prompt that is waiting.
    pub fn queued_text(&self, id: &str) -> Result<String> {
        self.waiting_prompt(id).map(typed_text)
    }

    fn waiting_prompt(&self, id: &str) -> Result<&Prompt> {
        match self.state.queue.iter().find(|prompt| prompt.id == id && !prompt.is_offered()) {
            Some(prompt) => Ok(prompt),
            None if self.state.pending().any(|prompt| prompt.id == id) => {
                Err(Error::Invalid("That prompt has started, so it can only be cancelled".into()))
            }
            None => Err(Error::Invalid("No such prompt is waiting; it may have run, or been removed".into())),
        }
    }

    pub(super) fn amend(&mut self, caller: &Caller, id: &str, amendment: Amendment) -> Result<()> {
        let prompt = self.waiting_prompt(id)?.clone();
        let action = match amendment {
            Amendment::Text(text) => {
                let params = self.edited(caller, &prompt, text)?;
                self.change_waiting(&prompt, Some(caller), QueueChange::Edited { params, text: preview(text) });
                "edited"
            }
            Amendment::First => {
                // Whoever puts a prompt first wants it to run next, whatever it was waiting for.
                self.record(Change::Waiting(prompt.id.clone(), QueueChange::Due));
                self.change_waiting(&prompt, Some(caller), QueueChange::Placed(0));
                "moved"
            }
            Amendment::Remove => {
                self.remove_queued(|other| other.id == id, &cancelled());
                "removed"
            }
        };
        self.audit(AuditKind::Prompt, Some(caller), json!({"promptId": id, "action": action}));
        self.advance();
        Ok(())
    }

    fn edited(&self, caller: &Caller, prompt: &Prompt, text: &str) -> Result<Object> {
        if !may_edit(caller, prompt) {
            return Err(Error::NotSender);
        }
        if text.trim().is_empty() {
            return Err(Error::Invalid("The new text is empty; remove the prompt instead".into()));
        }
        let mut blocks = blocks_of::<Object>(&prompt.params).unwrap_or_default();
        match blocks.iter_mut().find(|block| block.raw("text").is_some()) {
            Some(block) => block.set("text", text),
            None => blocks.insert(0, Object::default().with("type", "text").with("text", text)),
        }
        let params = prompt.params.clone().with("prompt", blocks);
        caller.check(prompt_needs(&params))?;
        self.check_room(self.state.pending().filter(|other| other.id != prompt.id), &params)?;
        Ok(params)
    }

    /// Changes a waiting prompt, and tells clients.
    pub(super) fn change_waiting(&mut self, prompt: &Prompt, by: Option<&Caller>, change: QueueChange) {
        let text = if let QueueChange::Edited { text, .. } = &change { text } else { &prompt.text };
        let changed = QueuedPromptChanged { prompt_id: prompt.id.clone(), text: text.clone() };
        self.record(Change::Waiting(prompt.id.clone(), change));
        match by {
            Some(caller) => self.emit(caller.client.as_deref(), changed),
            None => self.emit_for(prompt, None, changed),
        };
    }

    pub(super) fn queued_where(&self, which: impl Fn(&Prompt) -> bool) -> Vec<Prompt> {
        self.state.queue.iter().filter(|prompt| which(prompt)).cloned().collect()
    }

    /// Only an alarm does this, so that the senders' tokens have just been checked.
    pub(super) fn release_due_prompts(&mut self) {
        let (now, is_open) = (self.now.ms, !self.has_ended());
        for prompt in self.queued_where(|prompt| is_open && prompt.due_at().is_some_and(|time| time <= now)) {
            self.change_waiting(&prompt, None, QueueChange::Due);
        }
        self.advance();
    }

    pub(super) fn set_queue_alarm(&mut self) {
        if let Some(next) = self.state.queue.iter().filter_map(Prompt::due_at).min() {
            let wait = Duration::from_millis(next.saturating_sub(self.now.ms)).min(CLOCK_CHECK);
            // A busy session must not put the alarm off for ever.
            let set =
                self.live.alarms.get(&Alarm::PromptDue).map(|set| set.saturating_duration_since(self.now.instant));
            self.set_alarm(Alarm::PromptDue, Some(set.map_or(wait, |set| set.min(wait))));
        }
    }
}
