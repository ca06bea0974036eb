//! Shows what a merge would bring in, whoever made those changes.

use super::trial::Trial;
use super::{NAMED, Worktree, refusal, resolve};
use crate::{Error, FileChange, Result};

/// What a merge would change in the base branch now.
#[derive(Debug)]
pub struct Preview {
    /// In the order of their paths.
    pub files: Vec<FileChange>,
    /// Stands for these very changes.
    pub id: String,
    /// What in the worktree or the base branch would stop the merge.
    pub obstacle: Option<String>,
}

impl Worktree {
    /// It runs the repository's filters and merge drivers, as the merge would, but no hook.
    pub fn preview(&self) -> Result<Preview> {
        let checkout = self.checkout()?;
        let trial = Trial::aside(&checkout)?;
        let ([before, after], obstacle) = self.sides(&trial)?;
        Ok(Preview {
            files: FileChange::list(trial.comparing(), &[&before, &after])?,
            id: trial.id_of([&before, &after])?,
            obstacle: self.ready(None).err().or(obstacle).map(in_words),
        })
    }

    /// The same as a patch for the base branch, or the part for one of its files.
    pub fn patch(&self, path: Option<&str>, max_bytes: u64) -> Result<Vec<u8>> {
        let checkout = self.checkout()?;
        let trial = Trial::aside(&checkout)?;
        let [before, after] = self.sides(&trial)?.0;
        let find = |path| FileChange::find(FileChange::list(trial.comparing(), &[&before, &after])?, path);
        FileChange::patch(trial.comparing(), &[&before, &after], path.map(find).transpose()?.as_ref(), max_bytes)
    }

    /// The base before and after the merge. If there can be none, the worktree where it branched off and now, and why.
    fn sides(&self, trial: &Trial) -> Result<([String; 2], Option<Error>)> {
        let tip = trial.commit()?;
        let (base, obstacle) = match self.target() {
            Ok(target) => match trial.merge(&target.commit, &tip).and_then(|merged| merged.clean(&self.base)) {
                Ok(tree) => return Ok(([target.commit, tree], None)),
                Err(obstacle) => (Some(target.commit), obstacle),
            },
            Err(obstacle) => match resolve(&self.path, &self.base)? {
                None => (resolve(&self.repository, "HEAD")?, obstacle),
                commit => (commit, obstacle),
            },
        };
        let common = base.map(|base| trial.git().args("merge-base").arg(base).arg(&tip).answer()).transpose()?;
        let unrelated = || refusal(format!("The worktree has no history in common with {}", self.base));
        Ok(([common.flatten().ok_or_else(unrelated)?, tip], Some(obstacle)))
    }
}

fn in_words(obstacle: Error) -> String {
    let Error::Conflict { why, files } = obstacle else { return obstacle.to_string() };
    let more = (files.len() > NAMED).then(|| format!("and {} more", files.len() - NAMED));
    format!("{why}: {}", Vec::from_iter(files.into_iter().take(NAMED).chain(more)).join(", "))
}
