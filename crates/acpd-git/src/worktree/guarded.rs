//! Lets a confined git work around the paths that its sandbox guards.
//!
//! A rebase, a merge or a stash would stop half way at a file that cannot be written. So the agent's git takes those
//! paths to be outside a sparse checkout, and acpd updates them afterwards, with the person's own versions only.

use super::{Worktree, status};
use crate::checkout::small_file;
use crate::disk::{if_present, replace};
use crate::git::Git;
use crate::name::{as_path, records};
use crate::{Checkout, Result};
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

pub(super) const SPARSE_SETTINGS: &str =
    "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n[sparse]\n\texpectFilesOutsideOfPatterns = true\n";

/// The person's own sparse checkout is left as it is.
pub(super) fn is_sparse(checkout: &Checkout) -> bool {
    checkout.git_dir.join("info/sparse-checkout").exists()
}

impl Worktree {
    /// Notes what its sandbox guards. Gives the files, with their texts, that the agent's git must find in the sandbox.
    pub fn overlook(&self, guarded: &[PathBuf]) -> Result<Vec<(PathBuf, String)>> {
        let checkout = self.checkout()?;
        let own = guarded.iter().filter_map(|path| path.strip_prefix(&self.path).ok()?.to_str());
        let own = BTreeSet::from_iter(own.filter(|path| !path.is_empty() && !path.contains('\n')));
        let noted = String::from_iter(own.iter().flat_map(|path| [path, "\0"]));
        replace(&self.private_top().join("guarded"), &self.private_top(), noted.as_bytes())?;

        let escaped = |path: &&str| {
            String::from_iter(path.chars().flat_map(|it| "\\*?[ ".contains(it).then_some('\\').into_iter().chain([it])))
        };
        let patterns = |sign: &str| String::from_iter(own.iter().map(|path| format!("{sign}/{}\n", escaped(path))));
        let ignored = small_file(&checkout.common_dir.join("info/exclude")).unwrap_or_default();
        // `git stash -u` and `git clean` would try to remove what holds a guarded path's place.
        let ignored = format!("{}\n{}", String::from_utf8_lossy(&ignored), patterns(""));
        let sparse = (!is_sparse(&checkout)).then(|| ("info/sparse-checkout", format!("/*\n{}", patterns("!"))));
        let files = [("info/exclude", ignored)].into_iter().chain(sparse);
        Ok(files.map(|(name, text)| (checkout.git_dir.join(name), text)).collect())
    }

    /// Updates the guarded files that the agent's `commit` has taken from the base branch. `HEAD` is still at `tip`.
    pub(super) fn bring_guarded_files_to(&self, commit: &str, tip: &str) -> Result<()> {
        let noted = if_present(fs::read(self.private_top().join("guarded")))?.unwrap_or_default();
        let differing = |from: &str| -> Result<BTreeSet<Vec<u8>>> {
            let compare = Git::inspecting(&self.path).args("diff-tree -r -z --no-renames --name-only");
            let all = compare.arg(from).arg(commit).output()?;
            let is_guarded = |path: &&[u8]| records(&noted).any(|guard| as_path(path).starts_with(as_path(guard)));
            Ok(records(&all).filter(is_guarded).map(Vec::from).collect())
        };
        let mut paths = differing(tip)?;
        if paths.is_empty() {
            return Ok(());
        }
        let base = self.target()?.commit;
        let Some(shared) = self.git().args("merge-base").arg(base).arg(commit).answer()? else { return Ok(()) };
        let (agents, persons) = (differing(&shared)?, status::uncommitted(&self.path)?);
        paths.retain(|path| !agents.contains(path) && !persons.contains(path));
        if !paths.is_empty() {
            let restore = self.git().env("GIT_LITERAL_PATHSPECS", "1").args("restore --worktree --source").arg(commit);
            let listed = Vec::from_iter(paths.into_iter().flat_map(|path| path.into_iter().chain([0])));
            restore.args("--pathspec-from-file=- --pathspec-file-nul").output_for(&listed)?;
        }
        Ok(())
    }
}
