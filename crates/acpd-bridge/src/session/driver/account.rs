//! Takes news of a usage limit to the other sessions of an agent.

use super::{Driver, Inner};
use crate::session::machine::{Input, LimitNews};
use acpd_wire::SessionId;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

type Sessions = Mutex<HashMap<SessionId, Weak<Driver>>>;

/// The sessions that such news could change, so that it costs the others nothing.
#[derive(Default)]
pub struct Queues {
    waiting: Sessions,
    held: Sessions,
}

/// Which of the [`Queues`] a session is in.
#[derive(Default)]
pub(super) struct Listed {
    waiting: bool,
    held: bool,
}

impl Driver {
    pub(super) fn note_queue(self: &Arc<Self>, Inner { machine, listed, .. }: &mut Inner) {
        let list = |sessions: &Sessions, is_in: &mut bool, belongs| match (std::mem::replace(is_in, belongs), belongs) {
            (false, true) => drop(sessions.lock().insert(self.identity.id.clone(), Arc::downgrade(self))),
            (true, false) => drop(sessions.lock().remove(&self.identity.id)),
            _ => {}
        };
        list(&self.resources.queues.waiting, &mut listed.waiting, machine.has_queue());
        list(&self.resources.queues.held, &mut listed.held, machine.has_held_prompts());
    }

    pub(super) fn spread(&self, news: LimitNews) {
        let queues = &self.resources.queues;
        let sessions = if matches!(news, LimitNews::Met(_)) { &queues.waiting } else { &queues.held };
        let mut others: Vec<_> = sessions.lock().values().filter_map(Weak::upgrade).collect();
        others.retain(|other| other.identity.agent == self.identity.agent && other.identity.id != self.identity.id);
        // This session's lock is held now, and no step may take a second one.
        if !others.is_empty() {
            self.resources
                .tasks
                .spawn(async move { others.iter().for_each(|other| other.report(Input::Limit(&news))) });
        }
    }
}
