//! The directory that a command is run in, as the daemon sees it, and the sessions that belong there.

use super::remote::Finder;
use acpd_client::Client;
use acpd_wire::extension::GetStatus;
use std::path::{Path, PathBuf};

pub struct Project {
    pub directory: PathBuf,
    workspaces: Vec<PathBuf>,
}

impl Project {
    /// `given` replaces the current directory. That means nothing to a daemon on another machine, unless it has the
    /// same paths.
    pub async fn find(finder: &Finder, client: &mut Client, given: Option<&Path>) -> anyhow::Result<Self> {
        let here = std::path::absolute(given.unwrap_or(Path::new(".")))?;
        let workspaces = client.call_typed(&GetStatus {}).await?.workspaces;
        let directory = match (finder.data_dir(), &workspaces[..]) {
            (Some(_), _) => here.canonicalize().unwrap_or(here),
            (None, [only]) if given.is_none() && !here.starts_with(only) => only.clone(),
            (None, _) => here,
        };
        // JSON cannot hold a path that is not UTF-8.
        Ok(Project { directory: directory.to_string_lossy().as_ref().into(), workspaces })
    }

    /// This directory and those above it, the nearest first, as far as the top of its workspace.
    pub fn and_above(&self) -> impl Iterator<Item = &Path> {
        let top = self.workspace_of(&self.directory).unwrap_or(&self.directory);
        self.directory.ancestors().take_while(move |directory| directory.starts_with(top))
    }

    fn workspace_of(&self, path: &Path) -> Option<&PathBuf> {
        self.workspaces.iter().filter(|root| path.starts_with(root)).max()
    }

    /// Whether a session in `cwd` works in, above or below this directory, and in no other workspace.
    pub fn holds(&self, cwd: &Path) -> bool {
        (cwd.starts_with(&self.directory) || self.directory.starts_with(cwd))
            && self.workspace_of(&self.directory).is_none_or(|own| self.workspace_of(cwd) == Some(own))
    }
}
