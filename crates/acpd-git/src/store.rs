//! One repository's store: its objects, the ledgers that need them, and its size.

use crate::Result;
use crate::disk::{if_present, paths_in, replace};
use crate::ledger::{Ledger, Span};
use crate::objects::Objects;
use crate::snapshot::{Cache, cache_path};
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Each checkpoint that finds a change adds a pack, and each pack slows git a little.
const MAX_SMALL_PACKS: usize = 48;

pub struct Store {
    pub objects: Objects,
    /// Its size when nothing more could be dropped. Trying again soon would only copy it.
    least_bytes: u64,
}

impl Store {
    pub fn new(path: PathBuf) -> Self {
        Store { objects: Objects { path }, least_bytes: 0 }
    }

    pub fn ledger(&self, key: &str) -> Ledger {
        Ledger { stem: self.objects.path.join("histories").join(key) }
    }

    fn ledgers(&self) -> Result<Vec<Ledger>> {
        let files = paths_in(&self.objects.path.join("histories"))?;
        let stems = BTreeSet::from_iter(files.iter().map(|file| file.with_extension("")));
        Ok(stems.into_iter().map(|stem| Ledger { stem }).collect())
    }

    /// What was recorded up to this time has been dropped.
    pub fn dropped_until(&self) -> Result<u64> {
        let text = if_present(fs::read_to_string(self.objects.path.join("dropped-until")))?;
        Ok(text.and_then(|text| text.parse().ok()).unwrap_or(0))
    }

    /// Joins small packs, and drops the oldest checkpoints while the store has more than `max_bytes`. The newest stays.
    pub fn tidy(&mut self, max_bytes: u64) -> Result<()> {
        if self.objects.small_packs()? > MAX_SMALL_PACKS {
            self.compact(false)?;
        }
        if size_of(&self.objects.path) <= max_bytes.max(self.least_bytes + self.least_bytes / 4) {
            return Ok(());
        }
        loop {
            let times = self.compact(true)?;
            let size = size_of(&self.objects.path);
            // Some room is left, so that the next turn need not do this again.
            if size <= max_bytes - max_bytes / 8 || times.len() < 2 {
                self.least_bytes = if times.len() < 2 { size } else { 0 };
                return Ok(());
            }
            let until = times[(times.len() - 1) / 3].to_string();
            replace(&self.objects.path.join("dropped-until"), &self.objects.scratch(), until.as_bytes())?;
        }
    }

    /// Frees what no ledger needs. Gives the times of what is left, oldest first.
    fn compact(&self, thorough: bool) -> Result<Vec<u64>> {
        let (dropped_until, mut trees, mut caches, mut times) =
            (self.dropped_until()?, BTreeSet::new(), BTreeSet::new(), Vec::new());
        for ledger in self.ledgers()? {
            let recorded = ledger.read()?;
            let restores = recorded.undos.into_iter().chain(recorded.unfinished).map(|restore| restore.span);
            let spans = recorded.steps.into_iter().map(|step| step.span).chain(restores);
            for Span { at, directory, before, after, .. } in spans.filter(|span| span.at > dropped_until) {
                times.extend((before != after).then_some(at));
                trees.extend([before, after]);
                caches.insert(directory);
            }
            if let Some(open) = ledger.open_turn()? {
                trees.insert(open.snapshot.tree);
                caches.insert(open.directory);
            }
        }
        let caches = BTreeSet::from_iter(caches.iter().map(|directory| cache_path(&self.objects, directory)));
        for cache in paths_in(&self.objects.path.join("caches"))? {
            match Cache::tree_in(&cache).filter(|_| caches.contains(&cache)) {
                Some(tree) => drop(trees.insert(tree)),
                None => fs::remove_file(cache)?,
            }
        }
        self.objects.compact(&trees, thorough)?;
        times.sort_unstable();
        times.dedup();
        Ok(times)
    }

    /// Removes a history, and the whole store with the last one.
    pub fn remove(&mut self, key: &str) -> Result<()> {
        let ledger = self.ledger(key);
        for file in paths_in(&self.objects.path.join("histories"))? {
            if file.with_extension("") == ledger.stem {
                fs::remove_file(file)?;
            }
        }
        if !self.ledgers()?.is_empty() {
            return self.compact(false).map(drop);
        }
        // If this is cut short, what is left must not pass for a store, nor name objects that are gone.
        if_present(fs::remove_file(self.objects.path.join("HEAD")))?;
        if_present(fs::remove_dir_all(self.objects.path.join("caches")))?;
        self.least_bytes = 0;
        Ok(if_present(fs::remove_dir_all(&self.objects.path)).map(drop)?)
    }
}

/// What a file, or a directory with all that is in it, takes on the disk.
pub fn size_of(path: &Path) -> u64 {
    let Ok(found) = fs::symlink_metadata(path) else { return 0 };
    let inside = if found.is_dir() { paths_in(path).unwrap_or_default() } else { Vec::new() };
    found.blocks() * 512 + inside.iter().map(|path| size_of(path)).sum::<u64>()
}
