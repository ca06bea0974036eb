//! Each way in which one waiting prompt changes, as it is logged and applied.

use super::change::{REMEMBERED, remember};
use super::{Hold, State, Steer};
use acpd_wire::Object;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum QueueChange {
    /// It now has this many prompts ahead of it.
    Placed(usize),
    Edited {
        params: Object,
        text: String,
    },
    /// With `None` it is an ordinary prompt from now on.
    Steers(Option<Steer>),
    /// It has joined the turn. With a number it did so as a `session/prompt`, which the agent will answer too.
    Taken(Option<u64>),
    Held(Option<Hold>),
    /// It waits for no time any more.
    Due,
    /// It is known not to have run before this generation of the data directory.
    Kept(u64),
}

impl State {
    pub(super) fn change_queued(&mut self, id: &str, change: QueueChange) {
        let Some((at, prompt)) = self.queue.iter_mut().enumerate().find(|(_, prompt)| prompt.id == id) else { return };
        match change {
            QueueChange::Placed(place) => {
                let Some(prompt) = self.queue.remove(at) else { return };
                self.queue.insert(place.min(self.queue.len()), prompt);
            }
            QueueChange::Edited { params, text } => (prompt.params, prompt.text) = (params, text),
            QueueChange::Steers(steer) => {
                prompt.steer = steer;
                if steer.is_none() {
                    remember(&mut self.past_steers, (prompt.message_id(), false), REMEMBERED);
                }
            }
            QueueChange::Taken(number) => {
                remember(&mut self.past_steers, (prompt.message_id(), true), REMEMBERED);
                (prompt.steer, prompt.params) = (Some(Steer::Taken), Object::default());
                // If the turn is over, the prompt ends where it is.
                let Some(turn) = self.turn.as_mut().filter(|turn| !turn.ended) else { return };
                turn.steers.extend(self.queue.remove(at));
                if number.is_some() && turn.unanswered.is_empty() {
                    turn.unanswered.extend(turn.number);
                }
                turn.unanswered.extend(number);
            }
            QueueChange::Held(hold) => prompt.hold = hold,
            QueueChange::Due => (prompt.not_before, prompt.hold) = (None, None),
            QueueChange::Kept(generation) => prompt.generation = generation,
        }
    }
}
