//! Records turns.

mod changes;
mod undo;
mod writing;

pub use changes::{Changes, TurnRecord};
pub use undo::{Restored, Undo};

use crate::disk::{Disk, now};
use crate::ledger::{Doubt, Ledger, Line, Open, Recorded, Span, Step};
use crate::name::{as_path, shown, split, upwards};
use crate::objects::Objects;
use crate::running::Running;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::{Checkout, Error, Limits, Result, Totals};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

/// A turn names at most this many of the files that it left out.
const MAX_NAMED: usize = 100;

/// What all histories have in common.
pub(crate) struct Shared {
    pub limits: Limits,
    pub kept: PathBuf,
    pub running: Running,
}

/// A series of turns in one checkout. Calls for one repository run one at a time.
pub struct History {
    key: String,
    checkout: Checkout,
    store: Arc<Mutex<Store>>,
    shared: Arc<Shared>,
}

impl History {
    pub(crate) fn new(key: String, checkout: Checkout, store: Arc<Mutex<Store>>, shared: Arc<Shared>) -> Self {
        History { key, checkout, store, shared }
    }

    /// Records the files before a turn. Turns' numbers grow.
    ///
    /// `is_in_time` is asked once the files are read. If the turn has begun by then, nothing is recorded.
    pub fn begin(&self, turn: u64, is_in_time: impl Fn() -> bool) -> Result<()> {
        let (store, directory) = (self.store.lock(), self.checkout.directory());
        let ledger = store.ledger(&self.key);
        store.objects.create()?;
        writing::remove_staged(&ledger, &self.checkout)?;
        if let Some(open) = ledger.open_turn()?.filter(|open| open.turn != turn) {
            self.close(&store, &ledger, open, || false)?;
        }
        ledger.close_turn()?;
        // A turn that is no longer waited for may be over, and nobody would take its marker away.
        if is_in_time() {
            self.shared.running.begin(&self.key, &directory)?;
        }
        let snapshot = Snapshot::take(&store.objects, &self.checkout, &self.shared.limits, None)?;
        match is_in_time() {
            true => ledger.set_open_turn(&Open { turn, directory, snapshot }, &store.objects.scratch()),
            false => Err(Error::Unavailable("The turn began before its checkpoint was made".into())),
        }
    }

    /// Records the files after a turn, and gives the size of its changes. It may be called again.
    ///
    /// If that is not `is_in_time`, others' edits may count as the turn's, so only force will undo it.
    pub fn end(&self, turn: u64, is_in_time: impl FnOnce() -> bool) -> Result<Totals> {
        let store = self.store.lock();
        let ledger = store.ledger(&self.key);
        let ended = match ledger.open_turn()?.filter(|open| open.turn == turn) {
            Some(open) => self.close(&store, &ledger, open, is_in_time)?,
            None => ledger.read()?.steps.iter().find(|step| step.turn == turn).map(|step| step.totals),
        };
        self.shared.running.end(&self.key)?;
        ended.ok_or_else(|| no_checkpoint(turn))
    }

    /// Keeps the repository's store small and under its cap. Call it after turns, when nobody waits.
    pub fn tidy(&self) -> Result<()> {
        self.store.lock().tidy(self.shared.limits.max_store_bytes)
    }

    /// Makes a step of the open turn, unless that was in another directory.
    fn close(
        &self,
        store: &Store,
        ledger: &Ledger,
        open: Open,
        is_in_time: impl FnOnce() -> bool,
    ) -> Result<Option<Totals>> {
        let (objects, Open { turn, directory, snapshot: first }) = (&store.objects, open);
        if directory != self.checkout.directory() {
            return ledger.close_turn().map(|()| None);
        }
        let second = Snapshot::take(objects, &self.checkout, &self.shared.limits, Some(&first))?;
        let doubt = match (is_in_time(), self.shared.running.had_company(&self.key)?) {
            (true, Some(false)) => None,
            (true, Some(true)) => Some(Doubt::Shared),
            _ => Some(Doubt::RecordedLate),
        };
        let mut files = objects.files(&first.tree, &second.tree)?;
        let (mut before, mut permissions, mut unrecorded) = (first.tree.clone(), first.permissions, Vec::new());
        // Files' times come from a coarser clock than ours, so one is compared with another.
        let began = std::fs::metadata(ledger.file("open"))?.modified()?;
        if files.iter().any(|file| file.status != crate::Status::Added && file.status != crate::Status::Modified) {
            // A file that is still there was not deleted. It has become ignored, too large or unreadable.
            let (mut disk, mut hidden) = (Disk::open(&self.checkout.top)?, objects.difference(&before, &second.tree)?);
            let left_out = HashSet::<&[u8]>::from_iter(second.left_out.iter().map(|(path, _)| &path[..]));
            hidden.retain(|it| {
                // A disk that ignores case also finds a file under its former name.
                let (parent, name) = split(&it.path);
                let mut is_there = || {
                    disk.stat(&it.path).is_ok_and(|stat| stat.is_some_and(|it| !it.is_directory()))
                        && disk.entries(parent).map_or(true, |names| names.iter().any(|other| other == name))
                };
                it.after.is_none() && (upwards(&it.path).any(|path| left_out.contains(path)) || is_there())
            });
            if !hidden.is_empty() {
                let was_written =
                    |path: &&Vec<u8>| self.metadata(path).and_then(|it| it.modified()).is_ok_and(|at| at >= began);
                unrecorded.extend(hidden.iter().map(|it| &it.path).filter(was_written).map(|path| shown(path)));
                before = objects.with(&before, hidden.iter().map(|it| (&it.path, &it.after)))?;
                files = objects.files(&before, &second.tree)?;
            }
        }
        let changed =
            HashSet::<&String>::from_iter(files.iter().map(|file| file.old_path.as_ref().unwrap_or(&file.path)));
        permissions.retain(|(path, _)| changed.contains(&shown(path)));
        let (earlier, later) = (HashSet::<_>::from_iter(&first.left_out), HashSet::from_iter(&second.left_out));
        let left_out = earlier.symmetric_difference(&later).map(|(path, _)| shown(path)).chain(unrecorded);
        let left_out = std::collections::BTreeSet::from_iter(left_out).into_iter().take(MAX_NAMED).collect();
        let older = self.added_but_older(objects, began, (&before, &second.tree), &files)?;
        let span = Span { at: timestamp(store)?, directory, before, after: second.tree.clone(), permissions };
        let totals = Totals::of(&files);
        ledger.append(&Line::Step(Step { turn, span, totals, doubt, left_out, older }))?;
        ledger.close_turn()?;
        Ok(Some(totals))
    }

    /// Such a file was moved from where it was ignored, or lay where git could not see it. Undo would remove its only copy.
    fn added_but_older(
        &self,
        objects: &Objects,
        began: SystemTime,
        (before, after): (&str, &str),
        files: &[crate::FileChange],
    ) -> Result<HashSet<String>> {
        let added = HashSet::<&String>::from_iter(
            files.iter().filter(|it| it.status == crate::Status::Added).map(|it| &it.path),
        );
        if added.is_empty() {
            return Ok(HashSet::new());
        }
        let is_older = |path: &Vec<u8>| {
            self.metadata(path).and_then(|it| it.created().or_else(|_| it.modified())).is_ok_and(|made| made < began)
        };
        let paths = objects.difference(before, after)?.into_iter().map(|change| change.path);
        Ok(paths.filter(|path| added.contains(&shown(path)) && is_older(path)).map(|path| shown(&path)).collect())
    }

    fn metadata(&self, path: &[u8]) -> std::io::Result<std::fs::Metadata> {
        std::fs::symlink_metadata(self.checkout.top.join(as_path(path)))
    }

    /// What was recorded in this directory. A turn whose end was never recorded is ended first.
    fn recorded(&self, store: &Store) -> Result<Recorded> {
        let (ledger, directory) = (store.ledger(&self.key), self.checkout.directory());
        if let Some(open) = ledger.open_turn()?
            && self.shared.running.had_company(&self.key)?.is_none()
        {
            self.close(store, &ledger, open, || false)?;
        }
        let mut recorded = ledger.read()?;
        if recorded.steps.is_empty() {
            // The lack of git may be the reason, and then the caller should learn of it.
            crate::git::Git::at("/".as_ref()).args("version").output()?;
        }
        recorded.steps.retain(|step| step.span.directory == directory);
        recorded.undos.retain(|undo| undo.span.directory == directory);
        recorded.unfinished.take_if(|restore| restore.span.directory != directory);
        Ok(recorded)
    }
}

/// What is recorded now must not count as dropped, even if the clock has been set back.
fn timestamp(store: &Store) -> Result<u64> {
    Ok((now().as_nanos() as u64).max(store.dropped_until()? + 1))
}

fn no_checkpoint(turn: u64) -> Error {
    Error::Unavailable(format!("Turn {turn} has no checkpoint"))
}

fn dropped(turn: u64) -> Error {
    Error::Unavailable(format!("The checkpoints of turn {turn} were dropped, to keep their store under its cap"))
}
