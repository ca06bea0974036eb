//! Where a directory lies in a git work tree.

use crate::git::Git;
use crate::name::{self, as_path};
use std::fs;
use std::path::{Path, PathBuf};

const MAX_SETTINGS_BYTES: u64 = 4 << 20;

/// A directory in a git work tree. Nothing outside that directory is recorded or restored.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    pub(crate) top: PathBuf,
    /// The way from the top to the directory.
    pub(crate) scope: Vec<u8>,
    pub(crate) git_dir: PathBuf,
    /// What the repository's worktrees share.
    pub(crate) common_dir: PathBuf,
}

impl Checkout {
    /// Takes a canonical path. It starts no process, so it costs little where there is no repository.
    pub fn find(directory: &Path) -> Option<Self> {
        let checkout = directory.ancestors().find_map(Checkout::at)?;
        let scope = directory.strip_prefix(&checkout.top).ok().filter(|scope| !scope.starts_with(".git"))?;
        Some(Checkout { scope: name::bytes(scope).into(), ..checkout })
    }

    /// The work tree whose top is this very directory.
    pub(crate) fn at(top: &Path) -> Option<Self> {
        let pointer = |file: &Path, prefix: &[u8]| {
            let text = small_file(file)?;
            file.parent()?.join(as_path(text.strip_prefix(prefix)?.trim_ascii_end())).canonicalize().ok()
        };
        let dot_git = top.join(".git");
        let git_dir = if fs::metadata(&dot_git).ok()?.is_dir() { dot_git } else { pointer(&dot_git, b"gitdir: ")? };
        fs::symlink_metadata(git_dir.join("HEAD")).ok()?;
        let common_dir = pointer(&git_dir.join("commondir"), b"").or_else(|| git_dir.canonicalize().ok())?;
        Some(Checkout { top: top.into(), scope: Vec::new(), git_dir, common_dir })
    }

    /// The top of the work tree.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// The git directory that all worktrees of the repository share.
    pub fn repository(&self) -> &Path {
        &self.common_dir
    }

    /// The directory itself.
    pub fn directory(&self) -> PathBuf {
        if self.scope.is_empty() { self.top.clone() } else { self.top.join(as_path(&self.scope)) }
    }

    /// For commands that list the index. Git writes trees when it expands a sparse one, and those go to `scratch`.
    pub(crate) fn reading(&self, scratch: &Path) -> Git {
        self.lend_objects(Git::inspecting(&self.top)).env("GIT_OBJECT_DIRECTORY", scratch)
    }

    /// The paths in the index that stand for other repositories.
    pub(crate) fn gitlinks(&self) -> crate::Result<Vec<Vec<u8>>> {
        gitlinks(Git::inspecting(&self.top))
    }

    /// Lets one command read the repository's objects.
    pub(crate) fn lend_objects(&self, git: Git) -> Git {
        git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", name::quoted(name::bytes(&self.common_dir.join("objects"))))
    }

    /// Confines a command to the directory.
    pub(crate) fn within(&self, git: Git) -> Git {
        if self.scope.is_empty() {
            git
        } else {
            git.env("GIT_LITERAL_PATHSPECS", "1").arg("--").arg(as_path(&self.scope))
        }
    }
}

/// Anything may stand under the name of a file of settings, such as a pipe or a link to `/dev/zero`.
pub(crate) fn small_file(path: &Path) -> Option<Vec<u8>> {
    fs::metadata(path).ok().filter(|found| found.is_file() && found.len() <= MAX_SETTINGS_BYTES)?;
    fs::read(path).ok()
}

pub(crate) fn gitlinks(git: Git) -> crate::Result<Vec<Vec<u8>>> {
    let index = git.args("ls-files -z -s --sparse").output()?;
    let links = name::records(&index).filter(|entry| entry.starts_with(b"160000 "));
    Ok(links.filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1).map(Vec::from)).collect())
}
