//! Removes a worktree, but only if that loses nothing.

use super::{Worktree, copies, resolve, some_of, status};
use crate::checkout::gitlinks;
use crate::disk::{Disk, if_present, paths_in, remove_tree};
use crate::git::Git;
use crate::name::{as_path, shown};
use crate::{Checkout, Result};
use std::collections::HashSet;
use std::fs;
use std::path::Path;

impl Worktree {
    /// Says what work only this worktree has, if any. If it cannot tell, it says that.
    pub fn work(&self) -> Option<String> {
        self.find_work().unwrap_or_else(|error| Some(format!("it could not be checked: {error}")))
    }

    fn find_work(&self) -> Result<Option<String>> {
        if paths_in(&self.path)?.is_empty() {
            return Ok(None);
        }
        // Git would answer for a repository further up.
        if Checkout::at(&self.path).is_none() {
            return Ok(Some("it is no longer a worktree of its repository".into()));
        }
        let (mut disk, mut edited) = (Disk::open(&self.path)?, Vec::new());
        for (path, digest) in &self.copies {
            edited.extend(copies::digest(&mut disk, path)?.is_some_and(|now| now != *digest).then(|| path.clone()));
        }
        if !edited.is_empty() {
            return Ok(Some(format!("it has edited ignored files: {}", some_of(&edited))));
        }
        if let Some(stranded) = self.stranded()? {
            return Ok(Some(stranded));
        }
        let copies = self.copies.iter().map(|(path, _)| &path[..]).collect();
        if let Some(work) = work_in(&self.path, &copies, self.trusted_repositories()?)? {
            return Ok(Some(work));
        }
        Ok(self
            .is_only_way_to(&self.path, "HEAD")?
            .then(|| format!("it has commits that are not merged into {}", self.base)))
    }

    /// Whether a commit is on no branch or tag but this worktree's own branch.
    fn is_only_way_to(&self, top: &Path, commit: &str) -> Result<bool> {
        let others =
            Git::at(top).args("rev-list -1").arg(commit).arg("--not").arg(format!("--exclude={}", self.branch));
        Ok(!others.args("--branches --remotes --tags --").output()?.is_empty())
    }

    /// Removes it, unless it has [`work`](Self::work), which it then gives. Its branch goes if it is merged.
    pub fn remove(&self) -> Result<Option<String>> {
        self.work().map_or_else(|| self.discard().map(|()| None), |work| Ok(Some(work)))
    }

    /// The same for one that nobody has worked in, whatever is in it.
    pub fn discard(&self) -> Result<()> {
        [&self.path, &self.private_top()].into_iter().try_for_each(|top| remove_tree(top))?;
        if Checkout::at(&self.repository).is_some() {
            // This fails if git no longer knows the worktree.
            Git::at(&self.repository).args("worktree remove --force").arg(&self.path).outcome()?;
            if let Some(tip) = resolve(&self.repository, &format!("refs/heads/{}", self.branch))?
                && !self.is_only_way_to(&self.repository, &tip)?
            {
                // This fails if someone has checked the branch out, and then it should stay.
                Git::at(&self.repository).args("branch -q -D").arg(&self.branch).outcome()?;
            }
        }
        Ok(if_present(fs::remove_file(Self::record_of(&self.path))).map(drop)?)
    }
}

/// Looks at the files of a work tree, and at the repositories inside it, whose commits would go with it.
fn work_in(top: &Path, copies: &HashSet<&[u8]>, trusted: Option<Vec<Vec<u8>>>) -> Result<Option<String>> {
    let (uncommitted, mut ignored) = (status::uncommitted(top)?, status::ignored_files(top)?);
    ignored.retain(|path| !copies.contains(&path[..]));
    for (what, paths) in [("uncommitted changes", uncommitted), ("ignored files of its own", ignored)] {
        if !paths.is_empty() {
            return Ok(Some(format!("it has {what}: {}", some_of(&paths))));
        }
    }
    for path in &gitlinks(Git::inspecting(top))? {
        let inner = top.join(as_path(path));
        let has_work = match Checkout::at(&inner).filter(|_| trusted.as_ref().is_none_or(|it| it.contains(path))) {
            None => !paths_in(&inner)?.is_empty(),
            Some(_) => {
                let unpushed =
                    Git::at(&inner).args("rev-list -1 HEAD --branches --glob=refs/stas[h] --not --remotes --");
                !unpushed.output()?.is_empty() || work_in(&inner, &HashSet::new(), None)?.is_some()
            }
        };
        if has_work {
            return Ok(Some(format!("the repository in {} has work of its own", shown(path))));
        }
    }
    Ok(None)
}
