//! Tells an agent of the history that it does not have: a fork's, or its own that it could not restore.

use super::joining::Awaited;
use super::state::Change;
use super::{Effect, Machine};
use crate::Result;
use acpd_wire::event::RecapSent;
use acpd_wire::{Json, Object};
use serde_json::json;

/// An agent may name a session after its first text, and this shows that it has taken a recap for that.
pub const RECAP_OPENING: &str = "[This is a recap";

impl Machine {
    /// The agent has begun afresh, and knows nothing of what came before the waiting prompt.
    pub(super) fn note_lost_context(&mut self) {
        let until = self.state.running().map_or(self.live.last_event_id, |turn| turn.after);
        self.record(Change::Forgotten(Some(self.state.history_until(until))));
    }

    /// Says whether it has asked for the recap that the waiting prompt needs. A command would be taken for text if
    /// anything stood before it, so the prompt after it brings the recap.
    pub(super) fn ask_for_recap(&mut self) -> bool {
        let lacks_one =
            self.state.running().is_some_and(|turn| turn.recap.is_none() && turn.prompt.slash_command().is_none());
        let Some(history) = self.state.forgotten.filter(|_| lacks_one) else { return false };
        let ticket = self.wait_for(Awaited::Recap);
        self.effects.push(Effect::MakeRecap { ticket, history });
        true
    }

    pub(super) fn recap_made(&mut self, recap: Result<Json>) {
        let is_wanted =
            self.state.running().is_some_and(|turn| turn.number.is_none() && turn.prompt.slash_command().is_none());
        match recap.map(|recap| recap.parse::<String>().unwrap_or_default()) {
            _ if !is_wanted => {}
            Ok(text) if text.is_empty() => self.record(Change::Forgotten(None)),
            Ok(text) => {
                self.emit(None, RecapSent { text: text.clone() });
                self.record(Change::Recapped(text));
            }
            Err(error) => {
                self.tell_everyone(
                    "context_lost",
                    &format!("This prompt comes with no recap of the earlier history. {error}"),
                );
                self.record(Change::Recapped(String::new()));
            }
        }
        self.advance();
    }

    pub(super) fn with_recap(&self, params: Object) -> Object {
        let Some(recap) =
            self.state.turn.as_ref().and_then(|turn| turn.recap.as_ref()).filter(|recap| !recap.is_empty())
        else {
            return params;
        };
        let blocks =
            [vec![Json::from(json!({"type": "text", "text": recap}))], params.get("prompt").unwrap_or_default()];
        params.with("prompt", blocks.concat())
    }
}
