//! What git says is not committed in a work tree. The person's settings cannot hide any of it.

use crate::Result;
use crate::git::Git;
use crate::name::records;
use std::path::Path;

fn status(top: &Path, more: &str) -> Result<Vec<u8>> {
    Git::at(top)
        .setting("core.fsmonitor=")
        .args("status -z --porcelain --no-renames --ignore-submodules=none -uall")
        .args(more)
        .output()
}

/// Staged, unstaged and untracked paths, and those whose edits git has been told to overlook.
pub fn uncommitted(top: &Path) -> Result<Vec<Vec<u8>>> {
    let path = |record: &[u8]| record.get(3..).map(|path| path.strip_suffix(b"/").unwrap_or(path).to_vec());
    let mut paths = Vec::from_iter(records(&status(top, "--ignored=no")?).filter_map(path));
    for record in records(&Git::at(top).args("ls-files -z -v").output()?) {
        let Some(path) = record.get(2..).filter(|_| matches!(record[0], b'h' | b's' | b'S')) else { continue };
        let name = crate::name::as_path(path);
        let indexed =
            || Git::at(top).args("rev-parse -q --verify").arg(crate::name::as_path(&[b":0:", path].concat())).answer();
        if top.join(name).is_file() && Git::at(top).args("hash-object --").arg(name).answer()? != indexed()? {
            paths.push(path.into());
        }
    }
    Ok(paths)
}

/// The submodules that have uncommitted work, and the repositories that are neither ignored nor submodules.
pub fn in_inner_repositories(top: &Path) -> Result<Vec<Vec<u8>>> {
    let path = |record: &[u8]| match Vec::from_iter(record.splitn(9, |byte| *byte == b' '))[..] {
        [b"1", _, [b'S', _, edited, untracked], .., path] if [*edited, *untracked] != *b".." => Some(path.to_vec()),
        _ => record.strip_prefix(b"? ")?.strip_suffix(b"/").map(Vec::from),
    };
    Ok(records(&status(top, "--porcelain=v2")?).filter_map(path).collect())
}

/// The ignored files that are not in an ignored directory.
pub fn ignored_files(top: &Path) -> Result<Vec<Vec<u8>>> {
    let output = status(top, "--ignored=matching")?;
    let ignored = records(&output).filter_map(|record| record.strip_prefix(b"!! "));
    Ok(ignored.filter(|path| !path.ends_with(b"/")).map(Vec::from).collect())
}
