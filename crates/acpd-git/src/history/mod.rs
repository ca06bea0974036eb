//! Records turns.

mod changes;
mod undo;
mod writing;

pub use changes::{Changes, TurnRecord};
pub use undo::{Restored, Undo};

use crate::disk::{Disk, now};
use crate::ledger::{Doubt, Ledger, Line, Open, Recorded, Span, Step};
use crate::name::{shown, upwards};
use crate::running::Running;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::{Checkout, Error, Limits, Result, Totals};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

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
    pub fn begin(&self, turn: u64, is_in_time: impl FnOnce() -> bool) -> Result<()> {
        let (store, directory) = (self.store.lock(), self.checkout.directory());
        let ledger = store.ledger(&self.key);
        store.objects.create()?;
        writing::remove_staged(&ledger, &self.checkout)?;
        if let Some(open) = ledger.open_turn()?.filter(|open| open.turn != turn) {
            self.close(&store, &ledger, open, || false)?;
        }
        ledger.close_turn()?;
        self.shared.running.begin(&self.key, &directory)?;
        let taken = Snapshot::take(&store.objects, &self.checkout, &self.shared.limits, None);
        let recorded = taken.and_then(|snapshot| match is_in_time() {
            true => ledger.set_open_turn(&Open { turn, directory, snapshot }, &store.objects.scratch()),
            false => Err(Error::Unavailable("The turn began before its checkpoint was made".into())),
        });
        // A turn that is no longer waited for may be over, and nobody would take its marker away.
        recorded.inspect_err(|error| {
            if matches!(error, Error::Unavailable(_)) {
                drop(self.shared.running.end(&self.key));
            }
        })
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
        let (mut before, mut permissions) = (first.tree.clone(), first.permissions);
        if files.iter().any(|file| file.status != crate::Status::Added && file.status != crate::Status::Modified) {
            // A file that is still there was not deleted. It has become ignored, too large or unreadable.
            let (mut disk, mut hidden) = (Disk::open(&self.checkout.top)?, objects.difference(&before, &second.tree)?);
            let left_out = HashSet::<&[u8]>::from_iter(second.left_out.iter().map(|(path, _)| &path[..]));
            hidden.retain(|it| {
                let mut is_there = || disk.stat(&it.path).is_ok_and(|stat| stat.is_some_and(|it| !it.is_directory()));
                it.after.is_none() && (upwards(&it.path).any(|path| left_out.contains(path)) || is_there())
            });
            if !hidden.is_empty() {
                before = objects.with(&before, hidden.iter().map(|it| (&it.path, &it.after)))?;
                files = objects.files(&before, &second.tree)?;
            }
        }
        let changed =
            HashSet::<&String>::from_iter(files.iter().map(|file| file.old_path.as_ref().unwrap_or(&file.path)));
        permissions.retain(|(path, _)| changed.contains(&shown(path)));
        let (earlier, later) = (HashSet::<_>::from_iter(&first.left_out), HashSet::from_iter(&second.left_out));
        let left_out = earlier.symmetric_difference(&later).map(|(path, _)| shown(path));
        let left_out = std::collections::BTreeSet::from_iter(left_out).into_iter().take(MAX_NAMED).collect();
        let span = Span { at: timestamp(store)?, directory, before, after: second.tree.clone(), permissions };
        let totals = Totals::of(&files);
        ledger.append(&Line::Step(Step { turn, span, totals, doubt, left_out }))?;
        ledger.close_turn()?;
        Ok(Some(totals))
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
