//! A new set-up for a session that exists, as a load or a resume brings it.

use super::state::Change;
use super::{Effect, Link, Machine};
use crate::Caller;
use acpd_wire::Object;
use std::path::PathBuf;

impl Machine {
    /// The set-up that the session would have after a load with `params`, if that is another. Only its owner may
    /// change it, since it holds secrets. Editors send every field with every load, so an empty one changes nothing,
    /// except that an empty list of directories takes them away.
    pub fn changed_setup(&self, caller: &Caller, params: &Object) -> Option<Object> {
        let mut setup = self.state.setup.clone();
        for (key, value) in params.iter().filter(|(key, _)| *key != "cwd") {
            match (key, value.text()) {
                ("additionalDirectories", "[]") => drop(setup.remove(key)),
                (_, "[]" | "{}" | "null") => {}
                _ => setup.insert(key, value.clone()),
            }
        }
        (caller.person.name == self.state.identity.owner && setup != self.state.setup).then_some(setup)
    }

    /// An agent reads a set-up only when it opens a session, so an awake one is opened again before its next turn.
    pub(super) fn reopen(&mut self, setup: Option<Object>, cwd: Option<PathBuf>) {
        let setup = setup.filter(|setup| *setup != self.state.setup);
        self.live.setup_is_stale |=
            (setup.is_some() || cwd.is_some()) && self.live.link != Link::Asleep && self.can_return();
        setup.into_iter().for_each(|setup| self.record(Change::Setup(setup)));
        if let Some(cwd) = cwd {
            self.record(Change::Moved(cwd.clone()));
            self.effects.push(Effect::Moved(cwd));
        }
        if self.state.closed {
            self.record(Change::Closed(false));
        }
        self.advance();
    }
}
