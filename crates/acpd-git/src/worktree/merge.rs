//! Commits a worktree's changes, and brings them to its base branch.
//!
//! The merge is made without any work tree, and the base branch then only moves forward. So no checkout is ever left
//! in the middle of a merge.

use super::trial::Trial;
use super::{Worktree, refusal, resolve, status};
use crate::disk::Disk;
use crate::git::{Confine, Git};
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

/// Where a merge goes.
pub(super) struct Target {
    pub commit: String,
    /// Its full name. A detached `HEAD` has none.
    branch: Option<String>,
    checkout: Option<PathBuf>,
}

impl Worktree {
    /// Without `confine` it does not see what a confined agent has left undone in its own git.
    pub(super) fn ready(&self, confine: Option<&Confine>) -> Result<Checkout> {
        let (checkout, git) = (self.checkout()?, || self.inside(confine).unwrap_or_else(|_| self.git()));
        if ["rebase-merge", "rebase-apply"].iter().any(|state| self.agents_git_dir(&checkout).join(state).exists()) {
            return Err(refusal("The worktree is in the middle of a rebase; have the agent finish or abort it"));
        }
        let head = git().args("symbolic-ref -q HEAD").answer()?;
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
        let unmerged = git().setting("core.fsmonitor=").args("diff-files --name-only -z --diff-filter=U").output()?;
        let unmerged = BTreeSet::from_iter(records(&unmerged).map(Vec::from));
        match unmerged.is_empty() {
            true => Ok(checkout),
            false => Err(Error::conflict(
                "These files of the worktree have conflicts that `git add` has not marked as resolved",
                &unmerged,
            )),
        }
    }

    /// Commits all changes that are not ignored. It gives `None` if there are none. A worktree that
    /// [`is_confined`](Self::is_confined) takes `confine`.
    pub fn commit(&self, message: &str, confine: Option<&Confine>) -> Result<Option<String>> {
        let exchange = || confine.filter(|_| self.is_confined()).map_or(Ok(()), |confine| self.exchange(confine));
        exchange()?;
        let is_merging = self.agents_git_dir(&self.ready(confine)?).join("MERGE_HEAD").exists();
        self.inside(confine)?.args("add -A").output()?;
        if !is_merging && self.inside(confine)?.args("diff-index --cached --quiet HEAD --").answer()?.is_some() {
            return Ok(None);
        }
        self.inside(confine)?.args("commit -q -F -").output_for(message.as_bytes())?;
        exchange()?;
        resolve(&self.path, "HEAD")
    }

    /// Commits what is left with this message, and merges it into the base branch. After a conflict, or if a file that
    /// is not committed would be overwritten, nothing has changed. `announce` is told of a checkout before its files change.
    ///
    /// With `reviewed`, the id of a [`Preview`](super::Preview), it merges those very changes or none.
    pub fn merge(
        &self,
        message: &str,
        reviewed: Option<&str>,
        confine: Option<&Confine>,
        announce: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Merged> {
        confine.filter(|_| self.is_confined()).map(|confine| self.exchange(confine)).transpose()?;
        let (own, target) = (self.ready(confine)?, self.target()?);
        let base = &target.commit;
        let check = |trial: &Trial, tip: &str, changed: &str| {
            let tree = trial.merge(base, tip)?.clean(&self.base)?;
            if reviewed.is_some() && reviewed != Some(&trial.id_of([base, &tree])?) {
                return Err(refusal(format!("Nothing was merged, since {changed}. Review them again")));
            }
            target.checkout.iter().try_for_each(|top| check_fit(trial, top, [base, &tree])).map(|()| tree)
        };
        let trial = Trial::aside(&own)?;
        check(&trial, &trial.commit()?, "the changes are not those that were reviewed")?;
        drop(trial);
        self.commit(message, confine)?;
        // The agent's own git made that commit, and could have put anything in it. Only the files can be reviewed.
        if self.is_confined() && Trial::aside(&own)?.differs_from_head()? {
            return Err(refusal(
                "Nothing was merged, since the sandbox's commit differs from the worktree's files. `git status` there \
                 shows how. If you have edited hooks or an agent's settings yourself, commit those with git",
            ));
        }
        let tip = resolve(&self.path, "HEAD")?.ok_or_else(|| refusal("The worktree has no commit"))?;
        if self.leads_to(&tip, base)? {
            return Ok(Merged { commit: None, checkout: None });
        }
        let tree = check(&Trial::in_place(&own), &tip, "the changes were altered during the commit, as by a hook")?;
        let commit = if self.leads_to(base, &tip)? { tip } else { self.merge_commit(&tree, [base, &tip])? };
        match (&target.checkout, &target.branch) {
            (None, Some(branch)) => {
                // A fetch moves a branch only forward, and not while it is being rebased.
                let fetch = self.git().args("fetch --no-tags --no-write-fetch-head --no-recurse-submodules .");
                fetch.arg(format!("{commit}:{branch}"))
            }
            (top, branch) => {
                let top = top.as_ref().unwrap_or(&self.repository);
                if Git::at(top).args("symbolic-ref -q HEAD").answer()? != *branch {
                    return Err(refusal(format!("{top:?} has just left {:?}; try again", self.base)));
                }
                announce(top)?;
                self.git_at(top)
                    .args("merge -q --ff-only --no-autostash --no-squash --no-overwrite-ignore")
                    .arg(&commit)
            }
        }
        .output()?;
        Ok(Merged { commit: Some(commit), checkout: target.checkout })
    }

    pub(super) fn leads_to(&self, from: &str, to: &str) -> Result<bool> {
        Ok(self.git().args("merge-base --is-ancestor").arg(from).arg(to).answer()?.is_some())
    }

    /// The base branch. For a worktree that began on no branch, it is the `HEAD` that is still detached there or after.
    pub(super) fn target(&self) -> Result<Target> {
        let branch = format!("refs/heads/{}", self.base);
        if let Some(commit) = resolve(&self.path, &branch)? {
            return Ok(Target { commit, checkout: self.checkout_of(&branch)?, branch: Some(branch) });
        }
        let refused = |why: String| refusal(format!("{why}; merge {} with git", self.branch));
        if resolve(&self.path, &self.base)?.as_ref() != Some(&self.base) {
            return Err(refused(format!("There is no branch {:?} to merge into", self.base)));
        }
        let (top, moved) = (&self.repository, || refused(format!("{:?} has moved on", self.repository)));
        // These detach `HEAD` only for a while, and would leave the merge behind.
        let is_passing = |it: &Checkout| {
            ["rebase-merge", "rebase-apply", "BISECT_LOG"].iter().any(|at| it.git_dir.join(at).exists())
        };
        if Checkout::at(top).is_none_or(|it| is_passing(&it)) {
            return Err(refused(format!("{top:?} is gone, or is in a rebase or a bisection")));
        }
        let commit = resolve(top, "HEAD")?.ok_or_else(moved)?;
        match Git::at(top).args("symbolic-ref -q HEAD").answer()?.is_none() && self.leads_to(&self.base, &commit)? {
            true => Ok(Target { commit, branch: None, checkout: Some(top.clone()) }),
            false => Err(moved()),
        }
    }

    fn merge_commit(&self, tree: &str, [base, tip]: [&str; 2]) -> Result<String> {
        let signs = self.git().args("config --bool commit.gpgSign").answer()?.is_some_and(|value| value == "true");
        let commit = self.git().args(if signs { "commit-tree -S -m" } else { "commit-tree -m" });
        commit.arg(format!("Merge branch '{}'", self.branch)).arg("-p").arg(base).arg("-p").arg(tip).arg(tree).line()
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

/// Fails unless the checkout at `top` can go from one tree to the other and lose nothing.
fn check_fit(trial: &Trial, top: &Path, [before, after]: [&str; 2]) -> Result<()> {
    let changes = trial.git().args("diff-tree -r -z --no-renames --name-status").arg(before).arg(after).output()?;
    let endangered = endangered(top, &Vec::from_iter(records(&changes)))?;
    if !endangered.is_empty() {
        let why = format!(
            "Commit or move your own files first. The merge would overwrite these uncommitted or ignored ones in {}",
            top.display()
        );
        return Err(Error::conflict(&why, &endangered));
    }
    check_room(trial, top, [before, after])
}

/// On a full disk git stops half way, and leaves a checkout with some files new and one cut short.
fn check_room(trial: &Trial, top: &Path, [before, after]: [&str; 2]) -> Result<()> {
    let changes = trial.git().args("diff-tree -r --no-renames --diff-filter=d").arg(before).arg(after).line()?;
    let blobs: String = changes.lines().filter_map(|line| line.split(' ').nth(3)).flat_map(|oid| [oid, "\n"]).collect();
    let sizes = trial.git().args("cat-file --batch-check --buffer").output_for(blobs.as_bytes())?;
    let disk = rustix::fs::statvfs(top).map_err(std::io::Error::from)?;
    let index = Checkout::at(top).and_then(|it| it.git_dir.join("index").metadata().ok()).map_or(0, |it| it.len());
    let files: u64 = String::from_utf8_lossy(&sizes).lines().filter_map(blob_size).map(|size| size + BLOCK_BYTES).sum();
    let needed = files + index + SPARE_BYTES;
    // Some file systems give no sizes at all.
    match disk.f_blocks == 0 || disk.f_bavail.saturating_mul(disk.f_frsize) >= needed {
        true => Ok(()),
        false => Err(refusal(format!("Nothing was merged, since the disk of {top:?} lacks {needed} free bytes"))),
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
