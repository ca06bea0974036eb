//! Makes and finds worktrees. Unlike checkpoints, these commands run the repository's hooks and filters.

mod copies;
mod guarded;
mod merge;
mod preview;
mod private;
mod removal;
mod status;
mod trial;

pub use merge::Merged;
pub use preview::Preview;

use crate::disk::{if_present, make_private_directory, paths_in, replace};
use crate::git::Git;
use crate::name::{as_path, shown};
use crate::{Checkout, Error, Exposure, Result};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

/// A message names this many files.
const NAMED: usize = 10;

/// A worktree that this crate has made. Its record lies beside it, so it outlasts whatever it was made for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    /// Its top.
    pub path: PathBuf,
    /// The branch that was made for it.
    pub branch: String,
    /// The branch that it began from, or the commit if `HEAD` was detached.
    pub base: String,
    /// The top of the work tree that it was made from.
    pub repository: PathBuf,
    /// The ignored files that it was given, each with a digest of its content.
    copies: Vec<(Vec<u8>, String)>,
}

/// What a new worktree is to be.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    /// It makes the worktree's name unique.
    pub tag: String,
    /// By default the branch is named after the tag.
    pub branch: Option<String>,
    /// It is for a sandbox, so making it runs no hook.
    pub is_confined: bool,
}

impl Worktree {
    /// Makes a worktree under `root`, on a new branch from `HEAD`. Also gives what a
    /// person should know of it.
    pub fn create(root: &Path, from: &Checkout, wish: &Wish) -> Result<(Self, Vec<String>)> {
        let git = || Git::at(&from.top);
        let head = resolve(&from.top, "HEAD")?.ok_or_else(|| refusal("The repository has no commit to begin from"))?;
        let base =
            git().args("symbolic-ref -q HEAD").answer()?.and_then(|it| Some(it.strip_prefix("refs/heads/")?.into()));
        let worktree = Worktree::named(root, &from.top, wish, base.unwrap_or_else(|| head.clone()))?;
        let (worktree, mut notes) = worktree.make(root, from, &head, false, wish.is_confined)?;
        match status::uncommitted(&from.top) {
            Ok(lacking) if lacking.is_empty() => {}
            Ok(lacking) => notes.push(format!("The worktree lacks the uncommitted edits to {}.", some_of(&lacking))),
            Err(error) => notes.push(format!("The worktree lacks any uncommitted edits. {error}")),
        }
        Ok((worktree, notes))
    }

    /// Makes another with the same base, commits and files. `from` is a directory in this one.
    pub fn fork(&self, root: &Path, from: &Checkout, wish: &Wish) -> Result<(Self, Vec<String>)> {
        let head = resolve(&self.path, "HEAD")?.ok_or_else(|| refusal("The worktree has no commit to begin from"))?;
        let is_confined = wish.is_confined || self.is_confined();
        if self.is_confined() {
            // The agent can commit what it cannot write, such as a filter's script, and the checkout runs outside.
            let (trusted, mut differing) = (Exposure::of(&self.path).trusted, status::uncommitted(&self.path)?);
            differing.retain(|path| trusted.iter().any(|it| self.path.join(as_path(path)).starts_with(it)));
            differing.retain(|path| !self.path.join(as_path(path)).is_dir());
            if !differing.is_empty() {
                let paths = some_of(&differing);
                return Err(refusal(format!(
                    "Git would run or trust {paths}, which differs from the sandbox's commit"
                )));
            }
        }
        Worktree::named(root, &self.repository, wish, self.base.clone())?.make(root, from, &head, true, is_confined)
    }

    fn named(root: &Path, repository: &Path, Wish { tag, branch, .. }: &Wish, base: String) -> Result<Self> {
        if root.starts_with(repository) {
            return Err(refusal(format!("Worktrees would be inside the repository, in {root:?}")));
        }
        let branch = branch.clone().unwrap_or_else(|| format!("acpd/{tag}"));
        let check = || Git::at(repository).args("check-ref-format").arg(format!("refs/heads/{branch}")).answer();
        if branch.starts_with('-') || branch.contains('\0') || ["HEAD", "@"].contains(&&*branch) || check()?.is_none() {
            return Err(refusal(format!("{branch:?} cannot be the name of a branch")));
        }
        if resolve(repository, &format!("refs/heads/{branch}"))?.is_some() {
            return Err(refusal(format!("The branch {branch:?} exists already")));
        }
        let name: String = repository.file_name().unwrap_or_default().to_string_lossy().chars().take(40).collect();
        let path = root.join(format!("{}-{tag}", name.trim_start_matches('.')));
        Ok(Worktree { path, branch, base, repository: repository.into(), copies: Vec::new() })
    }

    fn make(
        mut self,
        root: &Path,
        from: &Checkout,
        commit: &str,
        with_edits: bool,
        is_confined: bool,
    ) -> Result<(Self, Vec<String>)> {
        make_private_directory(root).map_err(|error| refusal(format!("{root:?} cannot be made: {error}")))?;
        fs::create_dir(&self.path)?;
        let filled = self.save().and_then(|()| self.fill(from, commit, with_edits, is_confined));
        match filled.and_then(|notes| self.save().map(|()| notes)) {
            Ok(notes) => Ok((self, notes)),
            // Nobody has been given it, so it holds no work.
            Err(error) => {
                let left = self.discard().is_err().then(|| refusal(format!("{error}. {:?} is left", self.path)));
                Err(left.unwrap_or(error))
            }
        }
    }

    fn fill(&mut self, from: &Checkout, commit: &str, with_edits: bool, is_confined: bool) -> Result<Vec<String>> {
        let git = |top: &Path| if is_confined { Git::at(top).without_hooks() } else { Git::at(top) };
        let add = git(&from.top).args("worktree add -q --no-track -b").arg(&self.branch).arg(&self.path).arg(commit);
        let (added, mut notes) = (add.output(), Vec::new());
        // Git keeps a worktree whose post-checkout hook fails, as that of a missing git-lfs does.
        if let Err(error) = added {
            Checkout::at(&self.path).ok_or_else(|| refusal(error.to_string()))?;
            notes.push(format!("The worktree was made, but {error}"));
        }
        // A confined agent may have committed any address as a submodule's, so a fork gets only those known already.
        let update = if is_confined && with_edits { "--recursive" } else { "--recursive --init" };
        if self.path.join(".gitmodules").exists()
            && let Err(error) = git(&self.path).args("submodule update -q --jobs 4").args(update).output()
        {
            notes.push(format!("The worktree lacks submodules, since {error}"));
        }
        if with_edits {
            copies::copy_edits(&from.top, &self.path)?;
        }
        self.copies = copies::copy_included(&from.top, &self.path)?;
        if is_confined {
            self.copies.extend(copies::copy_hooks(&from.top, &self.path)?);
        }
        crate::disk::Disk::open(&self.path)?.directory(&from.scope, true)?;
        is_confined.then(|| self.confine()).transpose()?;
        Ok(notes)
    }

    fn git(&self) -> Git {
        self.git_at(&self.path)
    }

    fn git_at(&self, top: &Path) -> Git {
        if self.is_confined() { Git::at(top).without_hooks() } else { Git::at(top) }
    }

    /// Someone has deleted its directory.
    pub fn is_missing(&self) -> bool {
        matches!(self.path.try_exists(), Ok(false))
    }

    /// Fails, and says why, if it can no longer be worked in.
    pub fn checkout(&self) -> Result<Checkout> {
        let Worktree { path, branch, .. } = self;
        let what = || if self.is_missing() { "has been deleted" } else { "is no longer a worktree" };
        let gone = || refusal(format!("{path:?} {}. What was committed there is on the branch {branch}", what()));
        Checkout::at(path).ok_or_else(gone)
    }

    fn record_of(path: &Path) -> PathBuf {
        path.with_added_extension("json")
    }

    fn save(&self) -> Result<()> {
        let record = serde_json::to_vec(self).map_err(std::io::Error::other)?;
        Ok(replace(&Self::record_of(&self.path), self.path.parent().unwrap_or(&self.path), &record)?)
    }

    /// It is `None` once the worktree has been removed.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        let record = if_present(fs::read(Self::record_of(path)))?;
        Ok(record.and_then(|text| serde_json::from_slice::<Self>(&text).ok()).filter(|found| found.path == path))
    }

    /// All that were made under `root`, in order.
    pub fn all(root: &Path) -> Result<Vec<Self>> {
        let mut records = paths_in(root)?;
        records.retain(|path| path.extension().is_some_and(|it| it == "json") && path.is_file());
        records.sort();
        records.iter().filter_map(|record| Self::at(&record.with_extension("")).transpose()).collect()
    }
}

fn refusal(why: impl Into<String>) -> Error {
    Error::Unavailable(why.into())
}

fn resolve(top: &Path, name: &str) -> Result<Option<String>> {
    Git::at(top).args("rev-parse -q --verify").arg(format!("{name}^{{commit}}")).answer()
}

fn some_of(paths: &[Vec<u8>]) -> String {
    let more = (paths.len() > NAMED).then(|| format!("and {} more", paths.len() - NAMED));
    Vec::from_iter(paths.iter().take(NAMED).map(|path| shown(path)).chain(more)).join(", ")
}
