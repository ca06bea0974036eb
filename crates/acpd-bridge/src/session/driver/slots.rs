//! The limit on how many sessions are awake.

use crate::session::machine::Audience;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

/// A session that holds a slot, and may give it up.
pub trait Sleeper: Send + Sync {
    /// Since when it could sleep unnoticed, if it can.
    fn sleepy_since(&self) -> Option<Instant>;
    fn audience(&self) -> Audience;
    /// Whether its agent would lose something by the sleep.
    fn would_forget(&self) -> bool;
    /// Says whether it went to sleep.
    fn sleep(self: Arc<Self>) -> bool;
}

#[derive(Clone, Default)]
pub struct Slots(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    taken: u64,
    /// A slot has no holder while its session is being made.
    holders: HashMap<u64, Option<Weak<dyn Sleeper>>>,
}

/// Dropping it frees the slot.
pub struct Slot(Slots, u64);

impl Slots {
    pub fn is_full(&self, max: usize) -> bool {
        max > 0 && self.0.lock().holders.len() >= max
    }

    /// Takes a slot, and puts the longest idle session to sleep if need be. Only a session that exists already, and
    /// so must not be turned away, displaces one that has readers. A `max` of 0 is no limit.
    pub fn take(&self, max: usize, for_new_session: bool) -> Option<Slot> {
        loop {
            let mut table = self.0.lock();
            if max == 0 || table.holders.len() < max {
                table.taken += 1;
                let number = table.taken;
                table.holders.insert(number, None);
                return Some(Slot(self.clone(), number));
            }
            let holders: Vec<_> = table.holders.values().flatten().filter_map(Weak::upgrade).collect();
            drop(table);
            let idle = holders.into_iter().filter_map(|holder| {
                Some(((holder.would_forget(), holder.audience(), holder.sleepy_since()?), holder))
            });
            let sleeper = idle
                .filter(|((_, audience, _), _)| *audience < Audience::Readers || !for_new_session)
                .min_by_key(|(order, _)| *order);
            if !sleeper.is_some_and(|(_, holder)| holder.sleep()) {
                return None;
            }
        }
    }
}

impl Slot {
    pub(super) fn give_to(&self, holder: Weak<dyn Sleeper>) {
        self.0.0.lock().holders.insert(self.1, Some(holder));
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.0.lock().holders.remove(&self.1);
    }
}
