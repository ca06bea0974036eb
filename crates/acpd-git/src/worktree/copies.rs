//! Copies files from one work tree to a new one.

use super::status;
use crate::disk::Disk;
use crate::git::Git;
use crate::name::{as_path, records, split};
use crate::objects::LINK;
use crate::{Checkout, Error, Result};
use rustix::fs::{AtFlags, Mode, OFlags, openat, symlinkat, unlinkat};
use sha2::{Digest, Sha256};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Copies what `.worktreeinclude` names, if both work trees ignore it. Gives each path with its digest.
pub fn copy_included(from: &Path, to: &Path) -> Result<Vec<(Vec<u8>, String)>> {
    if !from.join(".worktreeinclude").is_file() {
        return Ok(Vec::new());
    }
    let named = Git::at(from).args("ls-files -z -o -i --exclude-from=.worktreeinclude").output()?;
    // A copy that the new worktree did not ignore would be committed with its work.
    copy_listed(from, to, &ignored_among(to, &ignored_among(from, &named)?)?)
}

/// Likewise for the hooks that a tool such as Husky has installed in the work tree. A sandbox cannot install them.
pub fn copy_hooks(from: &Path, to: &Path) -> Result<Vec<(Vec<u8>, String)>> {
    let hooks = Git::at(from).args("config core.hooksPath").answer()?.unwrap_or_default();
    if hooks.is_empty() || hooks.starts_with(['/', '~']) || hooks.contains("..") {
        return Ok(Vec::new());
    }
    let list = Git::inspecting(from).env("GIT_LITERAL_PATHSPECS", "1").args("ls-files -z -o -i --exclude-standard --");
    copy_listed(from, to, &list.arg(hooks).output()?)
}

fn copy_listed(from: &Path, to: &Path, paths: &[u8]) -> Result<Vec<(Vec<u8>, String)>> {
    let (mut source, mut target, mut copies) = (Disk::open(from)?, Disk::open(to)?, Vec::new());
    for path in records(paths).filter(|path| !path.ends_with(b"/")) {
        copy(&mut source, &mut target, path)?;
        copies.extend(digest(&mut target, path)?.map(|digest| (path.into(), digest)));
    }
    Ok(copies)
}

fn ignored_among(top: &Path, paths: &[u8]) -> Result<Vec<u8>> {
    match Git::at(top).args("check-ignore -z --stdin").outcome_for(paths)? {
        ended if matches!(ended.code, Some(0 | 1)) => Ok(ended.output),
        ended => Err(Error::Git(format!("check-ignore failed: {}", ended.complaint))),
    }
}

/// Makes the uncommitted edits of one work tree in another that is at the same commit.
pub fn copy_edits(from: &Path, to: &Path) -> Result<()> {
    copy_paths(from, to, status::uncommitted(from)?)
}

fn copy_paths(from: &Path, to: &Path, mut paths: Vec<Vec<u8>>) -> Result<()> {
    let (mut source, mut target) = (Disk::open(from)?, Disk::open(to)?);
    // A directory is emptied before a file takes its place.
    paths.sort_by(|a, b| b.cmp(a));
    for path in &paths {
        if target.stat(path)?.is_some_and(|stat| !stat.is_directory()) {
            let (parent, name) = target.parent(path)?;
            unlinkat(parent, name, AtFlags::empty()).map_err(io::Error::from)?;
        }
    }
    for path in &paths {
        let (inner, there) = (from.join(as_path(path)), to.join(as_path(path)));
        if source.stat(path)?.is_some_and(|stat| stat.is_directory()) && Checkout::at(&inner).is_some() {
            // A repository inside may be at another commit, so all its files are copied.
            target.directory(path, true)?;
            let files = Git::inspecting(&inner).args("ls-files -z -c -o --exclude-standard").output()?;
            let files = records(&files).map(|file| file.strip_suffix(b"/").unwrap_or(file).to_vec());
            copy_paths(&inner, &there, std::collections::BTreeSet::from_iter(files).into_iter().collect())?;
        } else {
            copy(&mut source, &mut target, path)?;
        }
    }
    Ok(())
}

fn copy(source: &mut Disk, target: &mut Disk, path: &[u8]) -> io::Result<()> {
    let Some(stat) = source.stat(path)?.filter(|stat| stat.git_mode().is_some()) else { return Ok(()) };
    let (directory, name) = split(path);
    let parent = target.directory(directory, true)?;
    let _ = unlinkat(parent, name, AtFlags::empty()).or_else(|_| unlinkat(parent, name, AtFlags::REMOVEDIR));
    if stat.git_mode() == Some(LINK) {
        return Ok(symlinkat(source.read_link(path)?, parent, name)?);
    }
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = std::fs::File::from(openat(parent, name, flags, Mode::from_raw_mode(0o600))?);
    io::copy(&mut source.open_file(path)?, &mut file)?;
    file.set_permissions(PermissionsExt::from_mode(stat.mode & 0o777))
}

/// It is `None` if no file is there.
pub fn digest(disk: &mut Disk, path: &[u8]) -> io::Result<Option<String>> {
    let mut hasher = Sha256::new();
    match disk.stat(path)?.and_then(|stat| stat.git_mode()) {
        None => return Ok(None),
        Some(LINK) => hasher.update(disk.read_link(path)?),
        Some(_) => drop(io::copy(&mut disk.open_file(path)?, &mut hasher)?),
    }
    Ok(Some(format!("{:x}", hasher.finalize())))
}
