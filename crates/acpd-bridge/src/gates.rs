//! A lock for each name.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use tokio::sync::OwnedMutexGuard;

/// Lets one task at a time work on what a name stands for, in the order in which they ask. A name that nobody
/// holds or waits for is soon forgotten.
#[derive(Default)]
pub struct Gates(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Gates {
    /// Waits for the name, which is held until the guard is dropped.
    pub async fn enter(&self, name: String) -> OwnedMutexGuard<()> {
        let gate = {
            let mut gates = self.0.lock();
            // Only when the map would grow, so that the cost of a call does not depend on how many wait.
            if gates.len() == gates.capacity() {
                gates.retain(|_, gate| gate.strong_count() > 0);
                let held = gates.len();
                gates.reserve(held);
            }
            let gate = gates.get(&name).and_then(Weak::upgrade).unwrap_or_default();
            gates.insert(name, Arc::downgrade(&gate));
            gate
        };
        gate.lock_owned().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[tokio::test]
    async fn names_that_were_let_go_are_forgotten_and_one_that_is_held_is_not() {
        let gates = Gates::default();
        let _held = gates.enter("held".into()).await;
        for name in 0..10_000 {
            drop(gates.enter(name.to_string()).await);
        }
        assert!(gates.0.lock().len() < 64);
        assert!(gates.enter("held".into()).now_or_never().is_none());
    }
}
