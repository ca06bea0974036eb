//! Commits a worktree's changes, and brings them to its base branch.
//!
//! The merge is made without any work tree, and the base branch then only moves forward. So no checkout is ever left
//! in the middle of a merge.

use super::{Worktree, refusal, resolve, status};
use crate::disk::Disk;
use crate::git::Git;
use crate::name::{as_path, join, records, upwards};
use crate::objects::blob_size;
use crate::{Checkout, Error, Result};
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

const BLOCK_BYTES: u64 = 4096;
/// For refs, their logs and new directories.
const SPARE_BYTES: u64 = 1 << 20;

/// What a merge did.
#[derive(Debug)]
pub struct Merged {
    /// The base branch's new commit. It is `None` if there was nothing to merge.
    pub commit: Option<String>,
    /// The work tree whose files changed, if the base branch is checked out.
    pub checkout: Option<PathBuf>,
}

impl Worktree {
    fn git(&self) -> Git {
        Git::at(&self.path)
    }

    fn ready(&self) -> Result<Checkout> {
        let checkout =
            Checkout::at(&self.path).ok_or_else(|| refusal(format!("{:?} is no longer a worktree", self.path)))?;
        if ["rebase-merge", "rebase-apply"].iter().any(|state| checkout.git_dir.join(state).exists()) {
            return Err(refusal("The worktree is in the middle of a rebase; have the agent finish or abort it"));
        }
        let head = self.git().args("symbolic-ref -q HEAD").answer()?;
        if head != Some(format!("refs/heads/{}", self.branch)) {
            let on = head.as_deref().map_or("no branch", |head| head.trim_start_matches("refs/heads/"));
            let own = &self.branch;
            return Err(refusal(format!(
                "The worktree is on {on}, and not on {own}; have the agent bring its work there"
            )));
        }
        let beyond_reach = status::in_inner_repositories(&self.path)?;
        if !beyond_reach.is_empty() {
            let why = "A commit would leave out the work in these submodules or nested repositories";
            return Err(Error::conflict(why, &beyond_reach));
        }
        let unmerged = self.git().args("diff --name-only -z --diff-filter=U").output()?;
        let unmerged = BTreeSet::from_iter(records(&unmerged).map(Vec::from));
        match unmerged.is_empty() {
            true => Ok(checkout),
            false => Err(Error::conflict(
                "These files of the worktree have conflicts that `git add` has not marked as resolved",
                &unmerged,
            )),
        }
    }

    /// Commits all changes that are not ignored. It gives `None` if there are none.
    pub fn commit(&self, message: &str) -> Result<Option<String>> {
        let is_merging = self.ready()?.git_dir.join("MERGE_HEAD").exists();
        self.git().args("add -A").output()?;
        if !is_merging && self.git().args("diff-index --cached --quiet HEAD --").answer()?.is_some() {
            return Ok(None);
        }
        self.git().args("commit -q -F -").output_for(message.as_bytes())?;
        resolve(&self.path, "HEAD")
    }

    /// Commits what is left with this message, and merges it into the base branch. After a conflict, or if a file that
    /// is not committed would be overwritten, nothing has changed. `announce` is told of a checkout before its files change.
    pub fn merge(&self, message: &str, announce: impl FnOnce(&Path) -> Result<()>) -> Result<Merged> {
        let (own, branch) = (self.ready()?, format!("refs/heads/{}", self.base));
        let no_base =
            || refusal(format!("There is no branch {:?} to merge into; merge {} with git", self.base, self.branch));
        let (base, checkout) = (resolve(&self.path, &branch)?.ok_or_else(no_base)?, self.checkout_of(&branch)?);
        self.merged_tree(&base, &self.trial_commit(&own)?, checkout.as_deref())?;
        self.commit(message)?;
        let tip = resolve(&self.path, "HEAD")?.ok_or_else(|| refusal("The worktree has no commit"))?;
        let leads_to = |from: &str, to: &str| self.git().args("merge-base --is-ancestor").arg(from).arg(to).answer();
        if leads_to(&tip, &base)?.is_some() {
            return Ok(Merged { commit: None, checkout: None });
        }
        // A hook may have changed what was committed.
        let tree = self.merged_tree(&base, &tip, checkout.as_deref())?;
        let commit = if leads_to(&base, &tip)?.is_some() { tip } else { self.merge_commit(&tree, [&base, &tip])? };
        match &checkout {
            Some(top) => {
                if Git::at(top).args("symbolic-ref -q HEAD").answer()? != Some(branch) {
                    return Err(refusal(format!("{top:?} has just left {:?}; try again", self.base)));
                }
                announce(top)?;
                Git::at(top).args("merge -q --ff-only --no-autostash --no-squash --no-overwrite-ignore").arg(&commit)
            }
            // A fetch moves a branch only forward, and not while it is being rebased.
            None => {
                let fetch = self.git().args("fetch --no-tags --no-write-fetch-head --no-recurse-submodules .");
                fetch.arg(format!("{commit}:{branch}"))
            }
        }
        .output()?;
        Ok(Merged { commit: Some(commit), checkout })
    }

    /// The commit that [`commit`](Self::commit) would make, on no branch.
    fn trial_commit(&self, own: &Checkout) -> Result<String> {
        let scratch = tempfile::tempdir_in(&own.git_dir)?;
        let (index, original) = (scratch.path().join("index"), own.git_dir.join("index"));
        // By an index's time git tells which of its entries may be out of date.
        let written = std::fs::metadata(&original)?.modified()?;
        std::fs::copy(&original, &index)?;
        std::fs::File::options().write(true).open(&index)?.set_modified(written)?;
        let git = || self.git().env("GIT_INDEX_FILE", &index);
        git().args("add -A").output()?;
        let commit = self.git().args("commit-tree -m trial -p HEAD").arg(git().args("write-tree").line()?);
        resolve(&self.path, "MERGE_HEAD")?.iter().fold(commit, |commit, parent| commit.arg("-p").arg(parent)).line()
    }

    fn merge_commit(&self, tree: &str, [base, tip]: [&str; 2]) -> Result<String> {
        let signs = self.git().args("config --bool commit.gpgSign").answer()?.is_some_and(|value| value == "true");
        let commit = self.git().args(if signs { "commit-tree -S -m" } else { "commit-tree -m" });
        commit.arg(format!("Merge branch '{}'", self.branch)).arg("-p").arg(base).arg("-p").arg(tip).arg(tree).line()
    }

    /// Fails unless the merge is clean, and fits into the base branch's `checkout`.
    fn merged_tree(&self, base: &str, tip: &str, checkout: Option<&Path>) -> Result<String> {
        let merged =
            self.git().args("merge-tree --write-tree -z --name-only --no-messages").arg(base).arg(tip).outcome()?;
        let mut parts = records(&merged.output);
        let tree = match (merged.code, parts.next()) {
            (Some(0), Some(tree)) => String::from_utf8_lossy(tree).into_owned(),
            (Some(1), Some(_)) => {
                let why = format!("These files conflict with {}", self.base);
                return Err(Error::conflict(&why, &Vec::from_iter(parts.map(Vec::from))));
            }
            _ => {
                return Err(Error::Git(format!(
                    "merge-tree failed, and needs git 2.38 or later: {}",
                    merged.complaint
                )));
            }
        };
        let Some(top) = checkout else { return Ok(tree) };
        let changes = self.git().args("diff-tree -r -z --no-renames --name-status").arg(base).arg(&tree).output()?;
        let endangered = endangered(top, &Vec::from_iter(records(&changes)))?;
        let why = format!("The merge would overwrite these uncommitted or ignored files in {}", top.display());
        if !endangered.is_empty() {
            return Err(Error::conflict(&why, &endangered));
        }
        self.check_room(top, [base, &tree]).map(|()| tree)
    }

    /// On a full disk git stops half way, and leaves a checkout with some files new and one cut short.
    fn check_room(&self, top: &Path, [before, after]: [&str; 2]) -> Result<()> {
        let changes = self.git().args("diff-tree -r --no-renames --diff-filter=d").arg(before).arg(after).line()?;
        let blobs: String =
            changes.lines().filter_map(|line| line.split(' ').nth(3)).flat_map(|oid| [oid, "\n"]).collect();
        let sizes = self.git().args("cat-file --batch-check --buffer").output_for(blobs.as_bytes())?;
        let disk = rustix::fs::statvfs(top).map_err(std::io::Error::from)?;
        let index = Checkout::at(top).and_then(|it| it.git_dir.join("index").metadata().ok()).map_or(0, |it| it.len());
        let files: u64 =
            String::from_utf8_lossy(&sizes).lines().filter_map(blob_size).map(|size| size + BLOCK_BYTES).sum();
        let needed = files + index + SPARE_BYTES;
        // Some file systems give no sizes at all.
        match disk.f_blocks == 0 || disk.f_bavail.saturating_mul(disk.f_frsize) >= needed {
            true => Ok(()),
            false => Err(refusal(format!("Nothing was merged, since the disk of {top:?} lacks {needed} free bytes"))),
        }
    }

    fn checkout_of(&self, branch: &str) -> Result<Option<PathBuf>> {
        let (list, mut last) = (self.git().args("worktree list --porcelain -z").output()?, None);
        for line in records(&list) {
            last = line.strip_prefix(b"worktree ").or(last);
            if line.strip_prefix(b"branch ") == Some(branch.as_bytes()) {
                return Ok(last.map(|path| as_path(path).into()));
            }
        }
        Ok(None)
    }
}

/// The files that are in the way of `changes`, which has a letter and then a path for each. Git's own check lets
/// ignored files be overwritten.
fn endangered(top: &Path, changes: &[&[u8]]) -> Result<BTreeSet<Vec<u8>>> {
    let (uncommitted, mut disk) = (HashSet::<Vec<u8>>::from_iter(status::uncommitted(top)?), Disk::open(top)?);
    let changes = changes.as_chunks::<2>().0;
    let leaving =
        HashSet::<&[u8]>::from_iter(changes.iter().filter(|[letter, _]| *letter == b"D").map(|[_, path]| *path));
    let mut found = BTreeSet::new();
    for [letter, path] in changes {
        found.extend(uncommitted.get(*path).cloned());
        let mut places = Vec::from_iter(upwards(path).filter(|_| *letter == b"A").map(Vec::from));
        // A submodule that becomes a file would lose what is in its directory.
        places.extend((*letter == b"T" && disk.stat(path)?.is_some_and(|it| it.is_directory())).then(|| path.to_vec()));
        while let Some(place) = places.pop() {
            match disk.stat(&place)? {
                Some(stat) if !stat.is_directory() => found.extend((!leaving.contains(&place[..])).then_some(place)),
                Some(_) if place.len() >= path.len() => places.extend(
                    disk.entries(&place)?.iter().filter(|name| *name != b".git").map(|name| join(&place, name)),
                ),
                _ => {}
            }
        }
    }
    Ok(found)
}
