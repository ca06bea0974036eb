//! Stat, list and glob. The `ignore` crate's own walker opens by path, so only its matcher is used.

use super::confine::Confinement;
use super::read::read_at;
use super::{BOM, bounded};
use crate::workspace::files::FileErrorKind::{IoError, ParseError};
use crate::workspace::files::{Entry, EntryKind, FileResult, GlobQuery, Listing, Matches, Stat};
use crate::workspace::pattern::{compile, has_wildcard};
use cap_std::fs::{Dir, DirEntry, FileType, MetadataExt};
use globset::GlobMatcher;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const MAX_ENTRIES: usize = 2000;
const DEFAULT_MATCHES: u64 = 5000;
const MAX_MATCHES: u64 = 50_000;
const MAX_PATTERN_BYTES: usize = 1024;
/// Each level holds a descriptor. A search that would go deeper reports that it is truncated.
const MAX_DEPTH: usize = 128;
/// A later one overrides an earlier one.
const IGNORE_FILES: [&str; 5] = [".gitignore", ".ignore", ".qwenignore", ".agentignore", ".aiignore"];
const MAX_IGNORE_BYTES: u64 = 1024 * 1024;
/// A search enters these only if its pattern or directory names them.
const UNSEARCHED: [&str; 2] = [".git", "node_modules"];

pub fn stat(within: &Confinement, path: &Path) -> FileResult<Stat> {
    let metadata = match within.split(path) {
        Ok((parent, name)) => within.open_dir(parent)?.symlink_metadata(name)?,
        Err(_) => within.open_dir(path)?.dir_metadata()?,
    };
    within.admit(&metadata)?;
    let modified_ms = metadata.mtime() as f64 * 1e3 + metadata.mtime_nsec() as f64 / 1e6;
    Ok(Stat { path: path.into(), kind: kind_of(metadata.file_type()), size: metadata.len(), modified_ms })
}

pub fn list(within: &Confinement, path: &Path, include_ignored: bool) -> FileResult<Listing> {
    let (dir, mut ignores) = (within.open_dir(path)?, Ignores::above(within, path)?);
    ignores.enter(within, &dir, path, |_| true);
    let mut entries: Vec<_> = children(within, &dir)?
        .filter_map(|(name, kind)| {
            let child = path.join(&name);
            let ignored = ignores.hides(&child, kind == EntryKind::Directory);
            let shown = (include_ignored || !ignored) && !within.is_private(&child);
            shown.then(|| Entry { name: name.to_string_lossy().into(), kind, ignored })
        })
        .take(MAX_ENTRIES + 1)
        .collect();
    let truncated = entries.len() > MAX_ENTRIES;
    entries.truncate(MAX_ENTRIES);
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(Listing { path: path.into(), entries, truncated, ignored: ignores.hides_all })
}

pub fn glob(within: &Confinement, path: &Path, query: &GlobQuery) -> FileResult<Matches> {
    let max_results = bounded("maxResults", query.max_results, DEFAULT_MATCHES, MAX_MATCHES)? as usize;
    let pattern = &query.pattern;
    let segments: Vec<_> = pattern.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    if segments.is_empty() || segments.contains(&"..") || pattern.starts_with('/') || pattern.len() > MAX_PATTERN_BYTES
    {
        let rule = format!("the pattern must be relative, free of `..` and 1 to {MAX_PATTERN_BYTES} bytes long");
        return Err(ParseError.because(rule));
    }
    // The search starts below the directories that the pattern spells out.
    let is_literal = |segment: &&&str| !has_wildcard(segment);
    let (literal, rest) = segments.split_at(segments[..segments.len() - 1].iter().take_while(is_literal).count());
    let matcher = compile(&rest.join("/"), true).map_err(|why| ParseError.because(format!("bad pattern: {why}")))?;

    within.open_dir(path)?;
    let start = within.locate(&path.join(literal.join("/")));
    let (start, dir) = match start.and_then(|start| within.open_dir(&start).map(|dir| (start, dir))) {
        Ok(opened) => opened,
        Err(error) if error.kind == IoError => return Err(error),
        Err(_) => return Ok(Matches::default()),
    };
    let mut search = Search {
        within,
        query,
        matcher,
        max_results,
        levels: if pattern.contains("**") { usize::MAX } else { rest.len() },
        ignores: Ignores::above(within, &start)?,
        seen: HashSet::new(),
        found: Matches::default(),
    };
    search.walk(&dir, &start, Path::new(""), 1)?;
    search.found.truncated |= search.found.paths.len() > max_results;
    search.found.paths.truncate(max_results);
    Ok(search.found)
}

struct Search<'a> {
    within: &'a Confinement<'a>,
    query: &'a GlobQuery,
    matcher: GlobMatcher,
    max_results: usize,
    /// How deep the pattern can match.
    levels: usize,
    ignores: Ignores,
    seen: HashSet<PathBuf>,
    found: Matches,
}

impl Search<'_> {
    fn walk(&mut self, dir: &Dir, path: &Path, relative: &Path, level: usize) -> FileResult<()> {
        let mut entries: Vec<_> = children(self.within, dir)?.collect();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let inherited = self.ignores.matchers.len();
        if !self.query.include_ignored {
            self.ignores.enter(self.within, dir, path, |file| entries.iter().any(|(name, _)| name == file));
        }
        for (name, kind) in entries {
            self.within.progress.report()?;
            if self.found.paths.len() > self.max_results {
                break;
            }
            let (relative, is_dir) = (relative.join(&name), kind == EntryKind::Directory);
            let matches = (is_dir || !self.query.pattern.ends_with('/')) && self.matcher.is_match(&relative);
            let descends = is_dir && level < self.levels;
            if !(matches || descends) {
                continue;
            }
            let child = path.join(&name);
            if self.within.is_private(&child)
                || UNSEARCHED.iter().any(|skipped| name == *skipped && !self.query.pattern.contains(skipped))
                || (!self.query.include_ignored && self.ignores.hides(&child, is_dir))
            {
                continue;
            }
            if matches {
                self.add(&child, kind);
            }
            if descends && level == MAX_DEPTH {
                self.found.truncated = true;
            } else if descends {
                match self.within.open_child(dir, &name).and_then(|dir| self.walk(&dir, &child, &relative, level + 1)) {
                    Err(error) if error.kind == IoError => return Err(error),
                    // A directory that is closed to us, or has just gone, holds no match.
                    _ => {}
                }
            }
        }
        self.ignores.matchers.truncate(inherited);
        Ok(())
    }

    /// A link counts as what it leads to, and only if that can be served.
    fn add(&mut self, path: &Path, kind: EntryKind) {
        let path = match kind {
            EntryKind::Symlink => self.within.locate(path).and_then(|to| stat(self.within, &to)).ok().map(|to| to.path),
            _ => Some(path.to_owned()),
        };
        self.found.paths.extend(path.filter(|path| self.seen.insert(path.clone())));
    }
}

/// The ignore files that apply in one directory, outermost first.
#[derive(Default)]
pub struct Ignores {
    matchers: Vec<Gitignore>,
    /// That directory is ignored itself.
    hides_all: bool,
}

impl Ignores {
    /// Those between the operation's directory and the parent of a located `path`.
    pub fn above(within: &Confinement, path: &Path) -> FileResult<Self> {
        let mut ignores = Ignores::default();
        let Some(top) = within.dir_of(path).filter(|top| *top != path) else { return Ok(ignores) };
        let (mut dir, mut at) = (within.open_dir(top)?, top.clone());
        ignores.enter(within, &dir, &at, |_| true);
        for name in path.parent().unwrap_or(top).iter().skip(top.iter().count()) {
            dir = within.open_child(&dir, name)?;
            at.push(name);
            ignores.enter(within, &dir, &at, |_| true);
        }
        Ok(ignores)
    }

    fn enter(&mut self, within: &Confinement, dir: &Dir, path: &Path, may_exist: impl Fn(&str) -> bool) {
        self.hides_all = self.hides(path, true);
        for name in IGNORE_FILES.into_iter().filter(|name| may_exist(name)) {
            let Ok((file, _)) = within.open_file(dir, name.as_ref(), false) else { continue };
            let (bytes, mut builder) = (read_at(&file, 0, MAX_IGNORE_BYTES), GitignoreBuilder::new(path));
            for line in String::from_utf8_lossy(&bytes.unwrap_or_default()).trim_start_matches(BOM).lines() {
                // Git too skips a line that it cannot read.
                let _ = builder.add_line(None, line);
            }
            self.matchers.extend(builder.build().ok());
        }
    }

    pub fn hides(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.matchers.iter().rev().map(|matcher| matcher.matched(path, is_dir));
        self.hides_all
            || (is_dir && path.ends_with(".git"))
            || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

fn children(within: &Confinement, dir: &Dir) -> FileResult<impl Iterator<Item = (OsString, EntryKind)>> {
    let describe = |entry: DirEntry| {
        let kind = match kind_of(entry.file_type().ok()?) {
            // Some file systems do not give the type with the name.
            EntryKind::Other => kind_of(entry.metadata().ok()?.file_type()),
            kind => kind,
        };
        Some((entry.file_name(), kind))
    };
    Ok(dir.entries()?.map_while(|entry| within.progress.report().and(entry).ok()).filter_map(describe))
}

fn kind_of(file_type: FileType) -> EntryKind {
    match file_type {
        _ if file_type.is_file() => EntryKind::File,
        _ if file_type.is_dir() => EntryKind::Directory,
        _ if file_type.is_symlink() => EntryKind::Symlink,
        _ => EntryKind::Other,
    }
}
