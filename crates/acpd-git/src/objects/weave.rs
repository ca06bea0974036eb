//! Merges line by line. Git takes two edits that merely touch for one conflict, and gives all of it to one side.

use super::Objects;
use crate::{Error, Result};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// Some lines of one text, and those of another that take their place. They count from 0.
type Hunk = (Range<usize>, Range<usize>);

impl Objects {
    /// Makes in `onto` the change that led `from` one file `to` another. It is `None` for binary files.
    pub(super) fn weave(&self, [onto, from, to]: [PathBuf; 3]) -> Result<Option<Vec<u8>>> {
        let (other, change) = (self.hunks(&from, &onto)?, self.hunks(&from, &to)?);
        if other.is_empty() || change.is_empty() {
            return Ok(None);
        }
        let texts = [std::fs::read(onto)?, std::fs::read(from)?, std::fs::read(to)?];
        let lines = texts.each_ref().map(|text| Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n')));
        woven(&lines, &other, &change).map(Some).ok_or_else(|| Error::unexpected("diff"))
    }

    fn hunks(&self, before: &Path, after: &Path) -> Result<Vec<Hunk>> {
        let patch = self.git().args("diff --no-index -U0").arg(before).arg(after).outcome()?.output;
        let range = |word: &str| {
            let (first, count) = word.get(1..).map(|rest| rest.split_once(',').unwrap_or((rest, "1")))?;
            let (first, count) = (first.parse::<usize>().ok()?, count.parse::<usize>().ok()?);
            // An empty range is named by the line before it.
            let start = first.checked_sub(usize::from(count > 0))?;
            Some(start..start + count)
        };
        let hunk = |head: &[u8]| {
            let mut ranges = head.split(|byte| *byte == b' ').map(|word| range(str::from_utf8(word).ok()?));
            ranges.next()?.zip(ranges.next()?)
        };
        let heads = patch.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"@@ "));
        heads.map(hunk).collect::<Option<_>>().ok_or_else(|| Error::unexpected("diff"))
    }
}

/// A line of `from` stays if both sides keep it. The `change` gets all its new lines. The `other` side gets its own,
/// except where the change has replaced the very lines that they replace.
fn woven([onto, from, to]: &[Vec<&[u8]>; 3], other: &[Hunk], change: &[Hunk]) -> Option<Vec<u8>> {
    let (mut is_gone, mut ahead) = (vec![false; from.len()], vec![Vec::<&[u8]>::new(); from.len() + 1]);
    for (old, _) in change {
        is_gone.get_mut(old.clone())?.fill(true);
    }
    // Where a hunk has as many new lines as old ones, each stands for one.
    let by_line = |(old, new): &Hunk| match old.len() == new.len() {
        true => Vec::from_iter(old.clone().zip(new.clone()).map(|(old, new)| (old..old + 1, new..new + 1))),
        false => vec![(old.clone(), new.clone())],
    };
    for (old, new) in other.iter().flat_map(by_line) {
        let replaced = is_gone.get_mut(old.clone())?;
        if replaced.is_empty() || replaced.contains(&false) {
            ahead.get_mut(old.start)?.extend(onto.get(new)?);
        }
        replaced.fill(true);
    }
    for (old, new) in change.iter().flat_map(by_line) {
        ahead.get_mut(old.start)?.extend(to.get(new)?);
    }
    let mut text = Vec::new();
    for (at, added) in ahead.iter().enumerate() {
        for line in added.iter().chain(from.get(at).filter(|_| !is_gone[at])) {
            // A last line with no end may no longer be the last.
            text.extend(text.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
            text.extend(*line);
        }
    }
    Some(text)
}
