//! Counts by cause, for `/metrics`.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Clones share the counts. A cause is a constant, so no input can add a series.
#[derive(Clone, Default)]
pub(crate) struct Tally(Arc<Mutex<BTreeMap<String, u64>>>);

impl Tally {
    /// `Not Found` and `not_found` are one cause.
    pub fn count(&self, cause: &'static str) {
        *self.0.lock().entry(cause.to_ascii_lowercase().replace(' ', "_")).or_default() += 1;
    }

    pub fn counts(&self) -> BTreeMap<String, u64> {
        self.0.lock().clone()
    }
}
