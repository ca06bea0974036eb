//! Decides what an undo or a redo is to write, and whether it may.

use super::writing::{self, Found, Writing};
use super::{History, dropped, no_checkpoint, timestamp};
use crate::disk::Disk;
use crate::ledger::{Doubt, Line, Recorded, Restore, Span, Step};
use crate::name::shown;
use crate::objects::{Clash, Difference, EMPTY_TREE, Objects, Oid, Version};
use crate::store::Store;
use crate::{Error, Result};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

/// What to take back.
#[derive(Clone, Copy, Debug, Default)]
pub struct Undo {
    /// This turn and all later ones. By default, the last turn that changed something and is not undone.
    pub from: Option<u64>,
    /// The last turn that could not be recorded. The default does not go past it.
    pub unrecorded: Option<u64>,
    /// Files with a conflict get their earlier bytes, and what that replaces is kept.
    pub force: bool,
}

/// What an undo or a redo did.
#[derive(Debug)]
pub struct Restored {
    /// The turns whose changes went, or came back.
    pub turns: Vec<u64>,
    /// The files that were written or removed.
    pub files: Vec<String>,
    /// The directory with copies of the files that force replaced.
    pub kept: Option<PathBuf>,
    /// The files that those turns changed too, and that no checkpoint holds.
    pub left_out: Vec<String>,
}

type Versions = BTreeMap<Vec<u8>, Option<Version>>;

struct Plan {
    /// The files that are concerned, as they are now.
    tree: Oid,
    found: Found,
    present: Versions,
    wanted: Versions,
    conflicts: BTreeSet<Vec<u8>>,
    /// What to give a file that is made again.
    permissions: HashMap<Vec<u8>, u32>,
}

impl History {
    /// Takes back turns' changes, and keeps the edits that others have made since. After a conflict nothing has changed.
    pub fn undo(&self, undo: Undo) -> Result<Restored> {
        let store = self.store.lock();
        let recorded = self.recorded(&store)?;
        let is_meant = |it: &&Restore| {
            it.redoes.is_none() && undo.from.is_none_or(|from| it.turns.iter().all(|turn| *turn >= from))
        };
        if let Some(unfinished) = recorded.unfinished.as_ref().filter(is_meant) {
            let finished = self.finish(&store, unfinished, undo.force)?;
            if undo.from.is_none() || chosen(&recorded, undo).is_err() {
                return Ok(finished);
            }
        }
        let (steps, dropped_until) = (chosen(&recorded, undo)?, store.dropped_until()?);
        if let Some(step) = steps.iter().find(|step| step.span.at <= dropped_until) {
            return Err(dropped(step.turn));
        }
        let mut plan = self.plan(&store.objects, &Vec::from_iter(steps.iter().map(|step| &step.span)))?;
        let mut why = "These files have been edited since, in ways that conflict";
        let is_only_copy = |path: &&Vec<u8>| steps.iter().any(|step| step.older.contains(&shown(path)));
        for path in plan.present.keys().filter(|path| plan.found.contains_key(*path)).filter(is_only_copy) {
            plan.conflicts.insert(path.clone());
            why = "These files are older than the turn, but its checkpoint lacks them, so the undo would remove them";
        }
        for step in steps.iter().filter(|step| step.doubt.is_some()) {
            let changes = store.objects.difference(&step.span.before, &step.span.after)?;
            plan.conflicts.extend(changes.into_iter().map(|change| change.path));
            why = match step.doubt {
                Some(Doubt::Shared) => {
                    "Another session worked there at the same time, and may have changed these files"
                }
                _ => "The turn's end was recorded late, so others may have changed these files",
            };
        }
        let turns = steps.iter().map(|step| step.turn).collect();
        let restored = self.carry_out(&store, plan, (!undo.force).then_some(why), turns, Some(None))?;
        let left_out = BTreeSet::from_iter(steps.iter().flat_map(|step| step.left_out.clone()));
        Ok(Restored { left_out: left_out.into_iter().collect(), ..restored })
    }

    /// Takes back the last undo, by the same rules.
    pub fn redo(&self, force: bool) -> Result<Restored> {
        let store = self.store.lock();
        let (recorded, dropped_until) = (self.recorded(&store)?, store.dropped_until()?);
        if let Some(unfinished) = recorded.unfinished.as_ref().filter(|restore| restore.redoes.is_some()) {
            return self.finish(&store, unfinished, force);
        }
        let undo = recorded.undos.last().filter(|undo| undo.span.at > dropped_until);
        let undo = undo.ok_or_else(|| Error::Unavailable("There is no undo to take back".into()))?;
        let plan = self.plan(&store.objects, &[&undo.span])?;
        let why = "These files have been edited since the undo, in ways that conflict";
        let restored =
            self.carry_out(&store, plan, (!force).then_some(why), undo.turns.clone(), Some(Some(undo.span.at)))?;
        writing::release_kept(&self.kept_at(undo.span.at), &self.checkout.top);
        Ok(restored)
    }

    /// Writes the rest of a restore that was cut short.
    fn finish(&self, store: &Store, restore: &Restore, force: bool) -> Result<Restored> {
        let Span { before, after, at, .. } = restore.span.clone();
        let backwards = Span { before: after, after: before, ..restore.span.clone() };
        let mut plan = self.plan(&store.objects, &[&backwards])?;
        plan.permissions = writing::intended_permissions(&store.ledger(&self.key));
        let why = "The last undo or redo was cut short, and these files have been edited since";
        let finished = self.carry_out(store, plan, (!force).then_some(why), restore.turns.clone(), None)?;
        Ok(Restored { kept: finished.kept.or(Some(self.kept_at(at)).filter(|path| path.exists())), ..finished })
    }

    /// Works out what the files are to be once the `spans` are taken back, the last one first.
    fn plan(&self, objects: &Objects, spans: &[&Span]) -> Result<Plan> {
        let changes = objects.differences(spans.iter().map(|span| (&span.before[..], &span.after[..])))?;
        let mut present: Versions = changes.iter().flatten().map(|change| (change.path.clone(), None)).collect();
        let (mut disk, mut found) = (Disk::open(&self.checkout.top)?, Found::new());
        let tree = objects.edit(EMPTY_TREE, |edit| {
            for path in present.keys() {
                let unreadable = || Error::Unavailable(format!("{} cannot be read", shown(path)));
                let Some(stat) = disk.stat(path).map_err(|_| unreadable())? else { continue };
                if let Some(mode) = stat.git_mode() {
                    edit.read(&mut disk, path, mode)?.then_some(()).ok_or_else(unreadable)?;
                    found.insert(path.clone(), stat);
                }
            }
            Ok(())
        })?;
        present.extend(objects.difference(EMPTY_TREE, &tree)?.into_iter().map(|file| (file.path, file.after)));
        let (mut wanted, mut conflicts) = (present.clone(), BTreeSet::new());
        for Difference { path, before, after } in changes.into_iter().rev().flatten() {
            let merged = match wanted.get(&path).filter(|_| !conflicts.contains(&path)) {
                Some(version) => objects.carry_over((&after, &before), version, Clash::Fails)?,
                None => None,
            };
            conflicts.extend(merged.is_none().then(|| path.clone()));
            wanted.insert(path, merged.unwrap_or(before));
        }
        let permissions = spans.iter().rev().flat_map(|span| span.permissions.iter().cloned()).collect();
        Ok(Plan { tree, found, present, wanted, conflicts, permissions })
    }

    /// With a `refusal`, a conflict stops it. `entry` is `None` if the ledger has this restore already, and
    /// otherwise names the undo that it takes back, if any.
    fn carry_out(
        &self,
        store: &Store,
        plan: Plan,
        refusal: Option<&str>,
        turns: Vec<u64>,
        entry: Option<Option<u64>>,
    ) -> Result<Restored> {
        let Plan { tree: before, found, present, mut wanted, mut conflicts, permissions } = plan;
        let (objects, ledger, directory) = (&store.objects, store.ledger(&self.key), self.checkout.directory());
        wanted.retain(|path, version| present.get(path) != Some(version));
        conflicts.retain(|path| wanted.contains_key(path));
        if let Some(why) = refusal.filter(|_| !conflicts.is_empty()) {
            return Err(Error::conflict(why, &conflicts));
        }
        writing::remove_staged(&ledger, &self.checkout)?;
        let mut writing = Writing::new(&self.checkout, &ledger, &wanted, &found)?;
        writing.check_way()?;
        writing.stage(objects, &permissions)?;
        let (at, after) = (timestamp(store)?, objects.with(&before, &wanted)?);
        let replaced = Vec::from_iter(conflicts.iter().filter_map(|path| Some((path, present.get(path)?.as_ref()?))));
        let kept = (!replaced.is_empty()).then(|| self.kept_at(at));
        kept.iter().try_for_each(|kept| writing::keep(objects, kept, &replaced))?;
        self.shared.running.disturb(&self.key, &directory)?;
        writing.check_unchanged()?;
        if let Some(redoes) = entry {
            let modes = wanted.keys().filter_map(|path| Some((path.clone(), found.get(path)?.mode & 0o7777)));
            let span = Span { at, directory, before, after, permissions: modes.collect() };
            ledger.append(&Line::Restore(Restore { turns: turns.clone(), span, redoes }))?;
        }
        writing.put_in_place().map_err(|error| {
            Error::Unavailable(format!("Only some files were restored, and none is lost; try again. {error}"))
        })?;
        ledger.append(&Line::Finished)?;
        Ok(Restored { turns, files: wanted.keys().map(|path| shown(path)).collect(), kept, left_out: Vec::new() })
    }

    fn kept_at(&self, time: u64) -> PathBuf {
        self.shared.kept.join(&self.key).join(time.to_string())
    }
}

fn chosen(recorded: &Recorded, undo: Undo) -> Result<Vec<&Step>> {
    let mut live = recorded.steps.iter().filter(|step| step.totals.files > 0 && !recorded.is_undone(step.turn));
    let steps = match undo.from {
        Some(from) if !recorded.steps.iter().any(|step| step.turn == from) => return Err(no_checkpoint(from)),
        Some(from) => Vec::from_iter(live.filter(|step| step.turn >= from)),
        None => Vec::from_iter(live.next_back()),
    };
    match (steps.last(), undo.unrecorded.filter(|_| undo.from.is_none())) {
        (last, Some(turn)) if last.is_none_or(|step| step.turn < turn) => {
            Err(Error::Unavailable(format!("{}. To go further back, name a turn", no_checkpoint(turn))))
        }
        (None, _) => Err(Error::Unavailable("There are no changes to undo".into())),
        _ => Ok(steps),
    }
}
