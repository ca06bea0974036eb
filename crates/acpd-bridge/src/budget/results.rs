//! Results that are being made or are still in use, by name. It keeps none of them alive.

use parking_lot::Mutex;
use std::any::Any;
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Weak};
use tokio::sync::OnceCell;

type Anything = dyn Any + Send + Sync;

#[derive(Default)]
pub(super) struct Results(Mutex<HashMap<String, Entry>>);

#[derive(Default)]
struct Entry {
    /// Those who wait hold this, so that the result lasts until each of them has it.
    awaited: Weak<OnceCell<Arc<Anything>>>,
    made: Option<Weak<Anything>>,
}

impl Results {
    /// If the one who makes it stops waiting, the next one's `make` takes over.
    pub async fn get_or_make<T: Send + Sync + 'static>(
        &self,
        key: String,
        make: impl Future<Output = io::Result<Arc<T>>>,
    ) -> io::Result<Arc<T>> {
        let awaited = {
            let mut entries = self.0.lock();
            if entries.len() == entries.capacity() {
                let is_in_use = |made: &Weak<Anything>| made.strong_count() > 0;
                entries
                    .retain(|_, entry| entry.awaited.strong_count() > 0 || entry.made.as_ref().is_some_and(is_in_use));
                let kept = entries.len();
                entries.reserve(kept);
            }
            let entry = entries.entry(key.clone()).or_default();
            let made = || Arc::new(OnceCell::new_with(entry.made.as_ref().and_then(Weak::upgrade)));
            let awaited = entry.awaited.upgrade().unwrap_or_else(made);
            entry.awaited = Arc::downgrade(&awaited);
            awaited
        };
        let made = awaited.get_or_try_init(|| async { make.await.map(|made| made as Arc<Anything>) }).await?.clone();
        self.0.lock().entry(key).or_default().made = Some(Arc::downgrade(&made));
        made.downcast().map_err(|_| io::Error::other("two kinds of result have one name"))
    }
}
