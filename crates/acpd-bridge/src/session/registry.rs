//! The sessions that are in memory, and the limit on how many are awake.

use super::resident::Resident;
use crate::{Error, Limit, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::Notify;

/// A sweep is asked for whenever this many more sessions have come into memory, since each holds a descriptor.
const SWEEP_EVERY: usize = 128;

#[derive(Default)]
pub(crate) struct Registry {
    residents: Mutex<HashMap<String, Arc<Resident>>>,
    /// Held to load, create or delete a session.
    pub gates: crate::Gates,
    /// Each awake session holds a clone.
    slots: Mutex<Arc<()>>,
    pub sweep_wanted: Notify,
    pub inhabited: Notify,
}

/// One of the places that `--max-sessions` counts.
pub(crate) struct Slot(#[expect(dead_code, reason = "it is counted, not read")] Arc<()>);

impl Registry {
    pub fn get(&self, id: &str) -> Option<Arc<Resident>> {
        self.residents.lock().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Resident>> {
        self.residents.lock().values().cloned().collect()
    }

    pub fn insert(&self, resident: Arc<Resident>) {
        let mut residents = self.residents.lock();
        residents.insert(resident.identity.id.to_string(), resident);
        self.inhabited.notify_one();
        if residents.len().is_multiple_of(SWEEP_EVERY) {
            self.sweep_wanted.notify_one();
        }
    }

    pub fn remove(&self, id: &str) {
        self.residents.lock().remove(id);
    }

    /// No session comes into memory while `work` runs.
    pub fn with_ids(&self, work: impl FnOnce(&mut dyn Iterator<Item = &String>)) {
        work(&mut self.residents.lock().keys());
    }

    /// Takes the session out if `resident` is the only other reference to it.
    pub fn remove_if_unused(&self, resident: &Arc<Resident>) -> bool {
        let mut residents = self.residents.lock();
        Arc::strong_count(resident) == 2 && residents.remove(resident.identity.id.as_str()).is_some()
    }

    /// Takes a slot, putting the longest idle session to sleep if need be: one with no client, or for a session
    /// that exists already, and so must not be turned away, any idle one.
    pub fn slot(&self, max: usize, for_new_session: bool) -> Result<Slot> {
        loop {
            let slots = self.slots.lock();
            if max == 0 || Arc::strong_count(&slots) <= max {
                return Ok(Slot(slots.clone()));
            }
            drop(slots);
            let idle = self
                .all()
                .into_iter()
                .filter_map(|resident| Some(((resident.has_clients(), resident.sleepy_since()?), resident)));
            let sleeper =
                idle.filter(|((has_clients, _), _)| !(*has_clients && for_new_session)).min_by_key(|(order, _)| *order);
            if !sleeper.is_some_and(|(_, resident)| resident.sleep()) {
                return Err(Error::LimitReached { limit: Limit::Sessions, max });
            }
        }
    }
}
