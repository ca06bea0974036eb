//! A lock for each name.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use tokio::sync::OwnedMutexGuard;

/// Lets one task at a time work on what a name stands for, in the order in which they ask. A name that nobody
/// holds or waits for costs nothing.
#[derive(Default)]
pub struct Gates(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Gates {
    pub async fn enter(&self, name: String) -> OwnedMutexGuard<()> {
        let gate = {
            let mut gates = self.0.lock();
            gates.retain(|_, gate| gate.strong_count() > 0);
            let gate = gates.get(&name).and_then(Weak::upgrade).unwrap_or_default();
            gates.insert(name, Arc::downgrade(&gate));
            gate
        };
        gate.lock_owned().await
    }
}
