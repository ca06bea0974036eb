//! What differs between two trees.

use super::{Objects, Version};
use crate::git::{Git, read_all};
use crate::name::{as_path, shown};
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::io::Read;

/// One path that differs. `None` says that there is no file.
pub struct Difference {
    pub path: Vec<u8>,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

/// What became of a file.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Status {
    Added,
    Modified,
    Deleted,
    Renamed,
}

/// A changed file. Its paths begin at the top of the work tree, and are quoted as git does if they are not plain text.
#[derive(Clone, Debug, PartialEq)]
pub struct FileChange {
    /// Where it is now.
    pub path: String,
    /// Where it was before a rename.
    pub old_path: Option<String>,
    /// What became of it.
    pub status: Status,
    /// The lines that were added and removed. A binary file has none.
    pub lines: Option<(u64, u64)>,
    raw_paths: Vec<Vec<u8>>,
}

/// The size of a set of changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// Changed files.
    pub files: u64,
    /// Added lines.
    pub added: u64,
    /// Removed lines.
    pub removed: u64,
}

impl Totals {
    /// Adds them up.
    pub fn of(files: &[FileChange]) -> Self {
        let lines = files.iter().filter_map(|file| file.lines);
        let (added, removed) = lines.fold((0, 0), |sum, lines| (sum.0 + lines.0, sum.1 + lines.1));
        Totals { files: files.len() as u64, added, removed }
    }
}

impl FileChange {
    /// Runs a command that compares, such as `diff-tree`, on two `sides`.
    pub(crate) fn list(compare: Git, sides: &[&str]) -> Result<Vec<Self>> {
        let output = sides.iter().fold(compare.args("-z -M --raw --numstat"), Git::arg).output()?;
        parse_files(&output).ok_or_else(|| Error::unexpected("diff-tree"))
    }

    pub(crate) fn find(files: Vec<Self>, path: &str) -> Result<Self> {
        let file = files.into_iter().find(|file| file.path == path);
        file.ok_or_else(|| Error::Unavailable(format!("{path:?} is not among the changed files")))
    }

    /// Compares two `sides` as a patch. One for a single file is for reading, so it leaves binary content out.
    pub(crate) fn patch(compare: Git, sides: &[&str], only: Option<&FileChange>, max_bytes: u64) -> Result<Vec<u8>> {
        let git =
            compare.env("GIT_LITERAL_PATHSPECS", "1").args(if only.is_some() { "-M -p" } else { "-M -p --binary" });
        let paths = only.iter().flat_map(|file| &file.raw_paths).map(|path| as_path(path));
        let read = |from: &mut dyn std::io::BufRead| match read_all(&mut from.take(max_bytes.saturating_add(1)))? {
            patch if patch.len() as u64 <= max_bytes => Ok(patch),
            _ => Err(Error::Unavailable(format!("The patch has more than {max_bytes} bytes"))),
        };
        paths.fold(sides.iter().fold(git, Git::arg).arg("--"), Git::arg).stream(|_| Ok(()), read)
    }
}

impl Objects {
    /// The differences for each pair of trees.
    pub fn differences<'a>(&self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Vec<Vec<Difference>>> {
        let input: String = pairs.into_iter().map(|(before, after)| format!("{before} {after}\n")).collect();
        let output = self.git().args("diff-tree -r -z --no-renames --stdin").output_for(input.as_bytes())?;
        // Git passes over a pair that it cannot read.
        let lists = parse_pairs(&output).filter(|lists| lists.len() == input.lines().count());
        lists.ok_or_else(|| Error::Unavailable("A checkpoint is missing from its store".into()))
    }

    pub fn difference(&self, before: &str, after: &str) -> Result<Vec<Difference>> {
        Ok(if before == after { Vec::new() } else { self.differences([(before, after)])?.pop().unwrap_or_default() })
    }

    pub fn files(&self, before: &str, after: &str) -> Result<Vec<FileChange>> {
        if before == after {
            Ok(Vec::new())
        } else {
            FileChange::list(self.git().args("diff-tree -r"), &[before, after])
        }
    }

    pub fn patch(&self, before: &str, after: &str, only: Option<&FileChange>, max_bytes: u64) -> Result<Vec<u8>> {
        FileChange::patch(self.git().args("diff-tree -r"), &[before, after], only, max_bytes)
    }
}

fn take_until<'a>(rest: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let (taken, left) = rest.split_at(rest.iter().position(|byte| *byte == end)?);
    *rest = &left[1..];
    Some(taken)
}

fn parse_pairs(mut rest: &[u8]) -> Option<Vec<Vec<Difference>>> {
    let mut lists = Vec::<Vec<Difference>>::new();
    while !rest.is_empty() {
        if rest[0] != b':' {
            take_until(&mut rest, b'\n')?;
            lists.push(Vec::new());
            continue;
        }
        let fields = Vec::from_iter(str::from_utf8(&take_until(&mut rest, 0)?[1..]).ok()?.split(' '));
        let version = |side: usize| {
            let (mode, oid) = (u32::from_str_radix(fields.get(side)?, 8).ok()?, fields.get(side + 2)?);
            Some((mode != 0).then(|| Version { mode, oid: oid.to_string() }))
        };
        let path = take_until(&mut rest, 0)?.into();
        lists.last_mut()?.push(Difference { path, before: version(0)?, after: version(1)? });
    }
    Some(lists)
}

/// All the files come first, and then their counts in the same order.
fn parse_files(mut rest: &[u8]) -> Option<Vec<FileChange>> {
    let mut files = Vec::new();
    while rest.first() == Some(&b':') {
        let status = match take_until(&mut rest, 0)?.rsplit(|byte| *byte == b' ').next()?.first()? {
            b'A' => Status::Added,
            b'D' => Status::Deleted,
            b'R' => Status::Renamed,
            _ => Status::Modified,
        };
        let old = if status == Status::Renamed { Some(take_until(&mut rest, 0)?) } else { None };
        let new = take_until(&mut rest, 0)?;
        let raw_paths = old.into_iter().chain([new]).map(Vec::from).collect();
        files.push(FileChange { path: shown(new), old_path: old.map(shown), status, lines: None, raw_paths });
    }
    for file in &mut files {
        let mut count = || take_until(&mut rest, b'\t').and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        file.lines = count().zip(count());
        for _ in 0..if file.status == Status::Renamed { 3 } else { 1 } {
            take_until(&mut rest, 0)?;
        }
    }
    Some(files)
}
