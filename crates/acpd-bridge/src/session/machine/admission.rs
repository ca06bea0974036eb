//! Lets a prompt in, and gives it its place in the queue.

use super::commands::{blocks_of, prompt_needs};
use super::state::{Change, Prompt, QueueChange, Steer};
use super::turns::authorship;
use super::{Admission, Effect, Machine, NewPrompt};
use crate::catalog::AuditKind;
use crate::session::params::{check_key, for_the_agent};
use crate::{Action, Caller, Error, Limit, Result};
use acpd_wire::event::{PromptCancelled, PromptQueued};
use acpd_wire::meta::Delivery;
use acpd_wire::{Object, Sender};
use serde_json::json;

/// Each block becomes an event that is far larger than an empty block.
const MAX_BLOCKS: usize = 1024;
/// A session's pending prompts are in memory, and in each checkpoint. One prompt alone may be larger.
const MAX_PENDING_BYTES: usize = 64 * 1024 * 1024;
/// How much of a prompt's text queue events and listings show.
const PREVIEW_CHARS: usize = 1000;
/// A time further off than this was probably given in another unit.
const MAX_WAIT_MS: u64 = 366 * 24 * 60 * 60 * 1000;

pub(super) fn preview(text: &str) -> String {
    text.chars().take(PREVIEW_CHARS).collect()
}

impl Machine {
    pub(super) fn admit(&mut self, caller: &Caller, new: NewPrompt) -> Result<Admission> {
        let peer = new.peer.clone();
        let admission = match self.repeat(caller, &new)? {
            Some(admission) => admission,
            None => {
                let (delivery, resumes) = (new.delivery, new.resume_after_limit);
                let prompt = self.checked_prompt(caller, new)?;
                if let Some(resumes) = resumes.filter(|resumes| *resumes != self.state.resumes_after_limit) {
                    self.record(Change::ResumesAfterLimit(resumes));
                }
                self.let_in(caller, prompt, delivery)
            }
        };
        if let Some(peer) = peer.filter(|_| admission.ended.is_none()) {
            self.effects.push(Effect::KeepPeer(admission.prompt_id.clone(), peer));
        }
        self.touch();
        self.advance();
        Ok(admission)
    }

    /// Admits a steer only while a turn runs.
    pub(super) fn admit_into_turn(&mut self, caller: &Caller, new: NewPrompt) -> Result<Option<Admission>> {
        match self.state.running() {
            Some(_) => self.admit(caller, NewPrompt { delivery: Delivery::Steer, ..new }).map(Some),
            None => self.repeat(caller, &new),
        }
    }

    /// Joins the first run of a prompt whose key has been seen.
    fn repeat(&mut self, caller: &Caller, new: &NewPrompt) -> Result<Option<Admission>> {
        caller.check(prompt_needs(&new.params))?;
        check_key(new.key.as_deref())?;
        let mut keys =
            new.key.iter().flat_map(|key| self.state.keys.iter().rev().filter(move |keyed| keyed.key == *key));
        let Some(keyed) = keys.find(|keyed| keyed.owner == caller.person.name) else { return Ok(None) };
        let admission =
            Admission { prompt_id: keyed.prompt.clone(), after: keyed.after, repeated: true, ended: keyed.end };
        self.record(Change::Repeated { prompt: admission.prompt_id.clone(), sender: caller.into() });
        Ok(Some(admission))
    }

    /// Changes nothing, so that a command can be refused as a whole.
    pub(super) fn checked_prompt(&self, caller: &Caller, new: NewPrompt) -> Result<Prompt> {
        if new.delivery == Delivery::Interrupt {
            caller.check(Action::Cancel)?;
        }
        self.check_time(&new)?;
        if blocks_of::<serde::de::IgnoredAny>(&new.params).is_some_and(|blocks| blocks.len() > MAX_BLOCKS) {
            return Err(Error::Invalid(format!("A prompt has at most {MAX_BLOCKS} content blocks")));
        }
        let blocks = blocks_of::<Object>(&new.params).filter(|blocks| !blocks.is_empty());
        let blocks =
            blocks.ok_or_else(|| Error::Invalid("`prompt` must be a list of content blocks, and not empty".into()))?;
        let max = self.settings.max_pending_prompts;
        if max > 0 && self.state.pending().count() >= max {
            return Err(Limit::Prompts.set_by(self.settings.names.max_pending_prompts, max));
        }
        self.check_room(self.state.pending(), &new.params)?;
        let text = blocks.iter().find_map(|block| block.string("text")).unwrap_or_default();
        let prompt = self.new_prompt(for_the_agent(new.params), &text, caller.into());
        let shortened = |limit: u64| new.deadline.map_or(limit, |own| limit.min(own.as_millis() as u64));
        Ok(Prompt {
            key: new.key,
            waited: prompt.waited || new.not_before.is_some(),
            deadline_ms: prompt.deadline_ms.map(shortened),
            not_before: new.not_before,
            ..prompt
        })
    }

    fn check_time(&self, new: &NewPrompt) -> Result<()> {
        let why = match new.not_before {
            Some(_) if new.delivery != Delivery::Queue => "A prompt for later can neither steer nor interrupt a turn",
            Some(time) if time < self.now.ms => "That time has passed; `notBefore` is in milliseconds since 1970",
            Some(time) if time - self.now.ms > MAX_WAIT_MS => {
                "That time is more than a year away; `notBefore` is in milliseconds since 1970"
            }
            _ => return Ok(()),
        };
        Err(Error::Invalid(why.into()))
    }

    pub(super) fn check_room<'a>(&self, others: impl Iterator<Item = &'a Prompt>, params: &Object) -> Result<()> {
        // A steer that has been sent is kept, for a later daemon to send again.
        let sent =
            self.state.unconfirmed.iter().filter(|_| self.state.running().is_some_and(|turn| !turn.steers.is_empty()));
        let waiting: usize = others.map(|prompt| prompt.params.size()).chain(sent.map(|(_, line)| line.len())).sum();
        match waiting > 0 && waiting + params.size() > MAX_PENDING_BYTES {
            true => Err(Limit::PromptBytes.reached(MAX_PENDING_BYTES)),
            false => Ok(()),
        }
    }

    pub(super) fn new_prompt(&self, params: Object, text: &str, sender: Sender) -> Prompt {
        Prompt {
            id: uuid::Uuid::new_v4().to_string().into(),
            params,
            text: preview(text),
            sender,
            key: None,
            queued_ms: self.now.ms,
            generation: self.generation,
            after: self.live.last_event_id,
            waited: self.state.turn.is_some() || self.state.queue.iter().any(Prompt::is_due),
            deadline_ms: self.settings.prompt_deadline.map(|limit| limit.as_millis() as u64),
            jumped: false,
            steer: None,
            not_before: None,
            hold: None,
            resumption: None,
        }
    }

    pub(super) fn let_in(&mut self, caller: &Caller, prompt: Prompt, delivery: Delivery) -> Admission {
        let admission = Admission { prompt_id: prompt.id.clone(), after: prompt.after, repeated: false, ended: None };
        self.audit(AuditKind::Prompt, Some(caller), json!({"promptId": prompt.id}));
        let is_running = self.state.running().is_some();
        match delivery {
            Delivery::Queue => self.enqueue(prompt, None),
            Delivery::Steer => {
                // Steers keep their order, also where the agent cannot take them.
                let place = self.state.queue.iter().rposition(|other| other.jumped).map_or(0, |last| last + 1);
                self.enqueue(
                    Prompt { jumped: true, steer: is_running.then_some(Steer::Waiting), ..prompt },
                    Some(place),
                );
            }
            Delivery::Interrupt => {
                self.enqueue(Prompt { jumped: true, ..prompt }, Some(0));
                if is_running {
                    self.emit(caller.client.as_deref(), PromptCancelled::default());
                    self.stop_agent();
                }
            }
        }
        admission
    }

    /// With no `place` it goes last.
    pub(super) fn enqueue(&mut self, prompt: Prompt, place: Option<usize>) {
        let (prompt_id, place) = (prompt.id.clone(), place.filter(|place| *place < self.state.queue.len()));
        if prompt.waited {
            let (prompt_id, text, meta) = (prompt_id.clone(), prompt.text.clone(), authorship(&prompt));
            let (queued_at, not_before) = (prompt.queued_ms, prompt.not_before);
            self.emit_for(&prompt, None, PromptQueued { prompt_id, text, queued_at, not_before, meta });
        }
        self.record(Change::Queued(prompt.into()));
        if let Some(place) = place {
            self.record(Change::Waiting(prompt_id, QueueChange::Placed(place)));
        }
    }
}
