//! Where a directory lies in a git work tree.

use crate::git::Git;
use crate::name::{self, as_path};
use std::fs;
use std::path::{Path, PathBuf};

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
            fs::metadata(file).ok().filter(|found| found.is_file() && found.len() < 8192)?;
            let text = fs::read(file).ok()?;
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
        let git = Git::at(&self.top).without_hooks();
        self.lend_objects(git).env("GIT_OBJECT_DIRECTORY", scratch).env("GIT_NO_LAZY_FETCH", "1")
    }

    /// The paths in the index that stand for other repositories.
    pub(crate) fn gitlinks(&self) -> crate::Result<Vec<Vec<u8>>> {
        gitlinks(Git::at(&self.top))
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

pub(crate) fn gitlinks(git: Git) -> crate::Result<Vec<Vec<u8>>> {
    let index = git.without_hooks().args("ls-files -z -s --sparse").output()?;
    let links = name::records(&index).filter(|entry| entry.starts_with(b"160000 "));
    Ok(links.filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1).map(Vec::from)).collect())
}
