//! Asks git which files count. These commands read no file's content, so they run no filter.

use crate::name::{is_within, join, records};
use crate::{Checkout, Result};
use std::path::Path;

pub struct Listed {
    pub path: Vec<u8>,
    pub is_tracked: bool,
}

/// The tracked and the unignored paths, in order, each after `prefix`. A repository inside is one path.
pub fn wanted(checkout: &Checkout, prefix: &[u8], scratch: &Path) -> Result<Vec<Listed>> {
    let output = checkout.within(checkout.reading(scratch).args("ls-files -z -t -c -o --exclude-standard")).output()?;
    let listed = |record: &[u8]| {
        let path = record.get(2..)?;
        Some(Listed { path: join(prefix, path.strip_suffix(b"/").unwrap_or(path)), is_tracked: record[0] != b'?' })
    };
    let mut all = Vec::from_iter(records(&output).filter_map(listed));
    all.sort_by(|a, b| a.path.cmp(&b.path));
    // A file with a conflict is in the index several times.
    all.dedup_by(|a, b| a.path == b.path);
    Ok(all)
}

/// The ignored files and directories that exist.
pub fn ignored(checkout: &Checkout, prefix: &[u8], scratch: &Path) -> Result<Vec<Vec<u8>>> {
    let list = || checkout.reading(scratch).args("ls-files -z -o -i --directory --exclude-standard");
    // Git fails if it is asked about a path deep in an ignored directory.
    let output = checkout.within(list()).output().or_else(|_| list().output())?;
    let paths = Vec::from_iter(records(&output).map(|path| path.strip_suffix(b"/").unwrap_or(path)));
    // Git also names a directory that merely holds nothing but ignored files, and then names those.
    let is_ignored_itself = |(at, path): &(usize, &&[u8])| !paths.get(at + 1).is_some_and(|next| is_within(next, path));
    Ok(paths.iter().enumerate().filter(is_ignored_itself).map(|(_, path)| join(prefix, path)).collect())
}
