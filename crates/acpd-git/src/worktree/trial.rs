//! Works out a commit and a merge without moving a branch or touching a file.

use super::resolve;
use crate::git::Git;
use crate::name::{digest, records};
use crate::{Checkout, Error, Result};
use tempfile::TempDir;

/// An id of changes has this many digits.
const ID_DIGITS: usize = 16;

pub struct Trial<'a> {
    checkout: &'a Checkout,
    /// It takes the index and the objects that git writes.
    scratch: Option<TempDir>,
}

/// The files after a merge, and those among them that conflict.
pub struct Outcome {
    pub tree: String,
    pub conflicts: Option<Vec<Vec<u8>>>,
}

impl Outcome {
    /// The tree, unless the merge into `base` conflicts.
    pub fn clean(self, base: &str) -> Result<String> {
        let Some(conflicts) = self.conflicts else { return Ok(self.tree) };
        let why = format!(
            "Have the agent merge {base} into its branch, and then merge again. These files conflict with {base}"
        );
        Err(Error::conflict(&why, &conflicts))
    }
}

impl<'a> Trial<'a> {
    /// One that leaves nothing in the repository.
    pub fn aside(checkout: &'a Checkout) -> Result<Self> {
        // A temporary directory may be in memory, and a worktree's own lies on the disk that a commit would use.
        let scratch = tempfile::Builder::new().prefix("acpd-trial").tempdir_in(&checkout.git_dir)?;
        super::private::copy_with_time(&checkout.git_dir.join("index"), &scratch.path().join("index"))?;
        Ok(Trial { checkout, scratch: Some(scratch) })
    }

    /// One whose trees can be committed.
    pub fn in_place(checkout: &'a Checkout) -> Self {
        Trial { checkout, scratch: None }
    }

    pub fn git(&self) -> Git {
        let Some(scratch) = &self.scratch else { return Git::at(&self.checkout.top) };
        let git = self.checkout.reading(scratch.path()).setting("core.splitIndex=false");
        // A partial clone may lack the blobs that are to be compared.
        git.env("GIT_INDEX_FILE", scratch.path().join("index")).env("GIT_NO_LAZY_FETCH", "0")
    }

    /// A commit of all the files, on no branch. What git cannot add is left out, and would fail a real commit.
    pub fn commit(&self) -> Result<String> {
        self.git().args("add -A --ignore-errors").answer()?;
        let commit = self.git().setting("user.name=acpd").setting("user.email=acpd@localhost");
        let commit = commit.args("commit-tree -m trial -p HEAD").arg(self.git().args("write-tree").line()?);
        let merging = resolve(&self.checkout.top, "MERGE_HEAD")?;
        merging.iter().fold(commit, |commit, parent| commit.arg("-p").arg(parent)).line()
    }

    /// Whether committing all the files would change anything.
    pub fn differs_from_head(&self) -> Result<bool> {
        Ok(self.comparing().args("--quiet HEAD").arg(self.commit()?).answer()?.is_none())
    }

    pub fn merge(&self, base: &str, tip: &str) -> Result<Outcome> {
        let merge = self.git().args("merge-tree --write-tree -z --name-only --no-messages");
        let merged = merge.arg(base).arg(tip).outcome()?;
        let mut parts = records(&merged.output);
        match (merged.code, parts.next()) {
            (Some(code @ (0 | 1)), Some(tree)) => Ok(Outcome {
                tree: String::from_utf8_lossy(tree).into(),
                conflicts: (code == 1).then(|| parts.map(Vec::from).collect()),
            }),
            _ => Err(Error::Git(format!("merge-tree failed, and needs git 2.38 or later: {}", merged.complaint))),
        }
    }

    pub fn comparing(&self) -> Git {
        self.git().args("diff-tree -r --ignore-submodules=none")
    }

    /// It stays the same while the same paths go from the same versions to the same versions.
    pub fn id_of(&self, [before, after]: [&str; 2]) -> Result<String> {
        let changes = self.comparing().args("-z --no-renames").arg(before).arg(after).output()?;
        Ok(digest(&changes)[..ID_DIGITS].into())
    }
}
