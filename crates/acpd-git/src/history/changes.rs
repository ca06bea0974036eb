//! What one turn changed, or all of them together.

use super::{History, dropped, no_checkpoint};
use crate::ledger::{Recorded, Step};
use crate::objects::{Clash, EMPTY_TREE, Oid, Version};
use crate::store::Store;
use crate::{FileChange, Result, Totals};
use std::collections::{BTreeMap, BTreeSet};

/// The files that were changed.
#[derive(Debug, Default)]
pub struct Changes {
    /// In the order of their paths.
    pub files: Vec<FileChange>,
    /// These changed too, but were too large or could not be read.
    pub left_out: Vec<String>,
    /// Every turn that was recorded, whichever was asked about.
    pub turns: Vec<TurnRecord>,
    /// There is an undo to take back.
    pub can_redo: bool,
}

/// A turn that was recorded.
#[derive(Debug, PartialEq)]
pub struct TurnRecord {
    /// Its number.
    pub turn: u64,
    /// The size of its changes.
    pub totals: Totals,
    /// Its changes have been taken back.
    pub is_undone: bool,
    /// Its checkpoints went to keep the store small.
    pub is_dropped: bool,
}

impl History {
    /// What a turn changed. With `None`, what all turns did that are not undone, without the edits between them.
    pub fn changes(&self, turn: Option<u64>) -> Result<Changes> {
        let store = self.store.lock();
        let (recorded, dropped_until) = (self.recorded(&store)?, store.dropped_until()?);
        let steps = chosen(&recorded, turn, dropped_until)?;
        let (before, after) = together(&store, &steps)?;
        let record = |step: &Step| TurnRecord {
            turn: step.turn,
            totals: step.totals,
            is_undone: recorded.is_undone(step.turn),
            is_dropped: step.span.at <= dropped_until,
        };
        Ok(Changes {
            files: store.objects.files(&before, &after)?,
            left_out: BTreeSet::from_iter(steps.iter().flat_map(|step| step.left_out.clone())).into_iter().collect(),
            turns: recorded.steps.iter().map(record).collect(),
            can_redo: recorded.undos.last().is_some_and(|undo| undo.span.at > dropped_until),
        })
    }

    /// The same as a patch that `git apply` takes at the top of the work tree, or the part for one of its files.
    pub fn patch(&self, turn: Option<u64>, path: Option<&str>, max_bytes: u64) -> Result<Vec<u8>> {
        let store = self.store.lock();
        let recorded = self.recorded(&store)?;
        let (before, after) = together(&store, &chosen(&recorded, turn, store.dropped_until()?)?)?;
        let find = |path| FileChange::find(store.objects.files(&before, &after)?, path);
        let only = path.map(find).transpose()?;
        if before == after { Ok(Vec::new()) } else { store.objects.patch(&before, &after, only.as_ref(), max_bytes) }
    }
}

fn chosen(recorded: &Recorded, turn: Option<u64>, dropped_until: u64) -> Result<Vec<&Step>> {
    let mut steps = recorded.steps.iter();
    let Some(turn) = turn else {
        return Ok(steps.filter(|step| step.span.at > dropped_until && !recorded.is_undone(step.turn)).collect());
    };
    let step = steps.find(|step| step.turn == turn).ok_or_else(|| no_checkpoint(turn))?;
    if step.span.at > dropped_until { Ok(vec![step]) } else { Err(dropped(turn)) }
}

/// Two trees that differ by what the steps changed. Each file begins as it was when a step first touched it.
fn together(store: &Store, steps: &[&Step]) -> Result<(Oid, Oid)> {
    let (objects, mut runs) = (&store.objects, Vec::<(&str, &str)>::new());
    for span in steps.iter().map(|step| &step.span).filter(|span| span.before != span.after) {
        match runs.last_mut() {
            Some((_, end)) if *end == span.before => *end = &span.after,
            _ => runs.push((&span.before, &span.after)),
        }
    }
    if runs.len() < 2 {
        let (before, after) = runs.pop().unwrap_or((EMPTY_TREE, EMPTY_TREE));
        return Ok((before.into(), after.into()));
    }
    let mut files = BTreeMap::<Vec<u8>, (Option<Version>, Option<Version>)>::new();
    for change in objects.differences(runs)?.into_iter().flatten() {
        let (_, last) = files.entry(change.path).or_insert_with(|| (change.before.clone(), change.before.clone()));
        // What has no lines, or was made anew by someone else, is shown as the turn left it.
        *last =
            objects.carry_over((&change.before, &change.after), last, Clash::TakesTheChange)?.unwrap_or(change.after);
    }
    let before = objects.with(EMPTY_TREE, files.iter().map(|(path, (first, _))| (path, first)))?;
    Ok((before, objects.with(EMPTY_TREE, files.iter().map(|(path, (_, last))| (path, last)))?))
}
