//! The directory that holds every store.

use crate::disk::paths_in;
use crate::history::Shared;
use crate::name::{self, digest};
use crate::running::Running;
use crate::snapshot::{Snapshot, cache_path};
use crate::store::{Store, size_of};
use crate::{Checkout, History, Limits, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

/// The checkpoints of all repositories. Only one of these may use a directory at a time.
pub struct Checkpoints {
    directory: PathBuf,
    shared: Arc<Shared>,
    /// Whoever reads or writes a store holds its lock.
    stores: Mutex<HashMap<PathBuf, Arc<Mutex<Store>>>>,
}

impl Checkpoints {
    /// The stores go in `directory`, and what a forced undo replaces goes in `kept`, from which only a redo removes
    /// it. Both are absolute, and are made when they are first needed.
    pub fn new(directory: PathBuf, kept: PathBuf, mut limits: Limits) -> Self {
        limits.private.extend([directory.clone(), kept.clone()]);
        let shared = Arc::new(Shared { limits, kept, running: Running::new(directory.join("running")) });
        Checkpoints { directory, shared, stores: Mutex::default() }
    }

    fn store(&self, path: PathBuf) -> Arc<Mutex<Store>> {
        self.stores.lock().entry(path.clone()).or_insert_with(|| Arc::new(Mutex::new(Store::new(path)))).clone()
    }

    fn all_stores(&self) -> Result<Vec<PathBuf>> {
        Ok(paths_in(&self.directory.join("stores"))?)
    }

    fn store_of(&self, checkout: &Checkout) -> Arc<Mutex<Store>> {
        self.store(self.directory.join("stores").join(digest(name::bytes(&checkout.common_dir))))
    }

    /// Copies the files of a checkout that is new to its store. Its first checkpoint then reads only later changes.
    pub fn prepare(&self, checkout: &Checkout) -> Result<()> {
        let store = self.store_of(checkout);
        let objects = &store.lock().objects;
        if !cache_path(objects, &checkout.directory()).exists() {
            objects.create()?;
            Snapshot::take(objects, checkout, &self.shared.limits, None)?;
        }
        Ok(())
    }

    /// The history with this name, which need not exist yet.
    pub fn history(&self, name: &str, checkout: Checkout) -> History {
        let store = self.store_of(&checkout);
        History::new(digest(name.as_bytes()), checkout, store, self.shared.clone())
    }

    /// Says that a history's turn is over, whether or not its end could be recorded.
    pub fn leave(&self, name: &str) -> Result<()> {
        Ok(self.shared.running.end(&digest(name.as_bytes()))?)
    }

    /// The same for all but these histories, after a restart.
    pub fn leave_all_but<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let keys = Vec::from_iter(names.into_iter().map(|name| digest(name.as_bytes())));
        Ok(self.shared.running.end_all_but(&keys)?)
    }

    /// Says that files in `directory` may change from now until [`leave`](Self::leave), whether or not that is recorded.
    /// Any other turn there counts as shared.
    pub fn enter(&self, name: &str, directory: &std::path::Path) -> Result<()> {
        Ok(self.shared.running.begin(&digest(name.as_bytes()), directory)?)
    }

    /// Removes a history, and the stores that were prepared and never used. What its forced undos replaced stays.
    pub fn remove(&self, name: &str) -> Result<()> {
        let key = digest(name.as_bytes());
        self.leave(name)?;
        for path in self.all_stores()? {
            let ledger = Store::new(path.clone()).ledger(&key);
            let is_unused = paths_in(&path.join("histories"))?.is_empty();
            if is_unused || ["jsonl", "open"].iter().any(|extension| ledger.file(extension).exists()) {
                self.store(path).lock().remove(&key)?;
            }
        }
        Ok(())
    }

    /// The directory with what a history's forced undos replaced, if there is any.
    pub fn kept(&self, name: &str) -> Option<PathBuf> {
        Some(self.shared.kept.join(digest(name.as_bytes()))).filter(|path| path.exists())
    }

    /// What all stores take on the disk.
    pub fn bytes(&self) -> u64 {
        size_of(&self.directory.join("stores"))
    }

    /// Drops the oldest checkpoints until all stores together fit, as far as they can. Each gives up the same share.
    pub fn shrink_to(&self, max_bytes: u64) -> Result<()> {
        let total = self.bytes();
        for path in self.all_stores()?.into_iter().filter(|_| total > max_bytes) {
            let share = u128::from(size_of(&path)) * u128::from(max_bytes) / u128::from(total);
            self.store(path).lock().tidy(share as u64)?;
        }
        Ok(())
    }
}
