//! What a sandbox shows of a session's own directories, and what it guards in them.

use super::Facts;
use crate::agent::presets::needs::{PROJECT_SETTINGS, PROJECT_VARIABLES};
use crate::{Error, Result};
use acpd_git::{Checkout, Exposure, Worktree};
use acpd_process::sandbox::{Access, Sandbox};
use std::path::{Path, PathBuf};

pub fn add(sandbox: &mut Sandbox, facts: &Facts, home: &Path) -> Result<()> {
    let (confinement, given) = (&facts.confinement, &facts.settings.sandbox);
    let (cwd, real_home) = (confinement.cwd(), home.canonicalize().unwrap_or_else(|_| home.into()));
    let writable = Vec::from_iter(confinement.worktree.iter().chain(&confinement.directories));
    for directory in &writable {
        if **directory == real_home || directory.parent().is_none() {
            let why =
                format!("it would have all of {}. Start the session in a project's directory", directory.display());
            return Err(Error::NoSandbox(why));
        }
        if directory.canonicalize().is_ok_and(|real| real != **directory) {
            return Err(Error::NoSandbox(format!("{} has become a symbolic link", directory.display())));
        }
    }
    let mut add = |access: Access, paths: &mut dyn Iterator<Item = PathBuf>| {
        sandbox.places.extend(paths.map(|path| (path, access.clone())));
    };
    // A repository that holds the whole home directory is no project.
    if let Some(checkout) = Checkout::find(cwd).filter(|checkout| !real_home.starts_with(checkout.top())) {
        let is_in_workspace = facts.workspaces.iter().any(|root| checkout.top().starts_with(root));
        let shown = if is_in_workspace { checkout.top().into() } else { checkout.top().join(".git") };
        add(Access::Read, &mut [shown, checkout.repository().into()].into_iter());
    }
    // A worktree is written whole, so an agent or git may start at any level of it.
    let levels =
        cwd.ancestors().filter(|level| confinement.worktree.as_ref().is_some_and(|top| level.starts_with(top)));
    let mut starts = Vec::from_iter(levels.chain(confinement.directories.iter().map(PathBuf::as_path)));
    let worktree = confinement.worktree.as_deref().map(Worktree::at).transpose()?.flatten();
    let (own_git, first) = match worktree.as_ref().map(Worktree::confine).transpose()? {
        Some((real, private, exposure)) => (Some((real, Access::Replaced { by: private })), exposure),
        None => (None, Exposure::of(cwd)),
    };
    let others = confinement.directories.iter().skip(1).map(|it| Exposure::of(it));
    let exposures = Vec::from_iter([first].into_iter().chain(others));
    let is_inside = |path: &&PathBuf| writable.iter().any(|directory| path.starts_with(directory));
    let projects = exposures.iter().flat_map(|it| &it.projects).chain(facts.workspaces.iter().filter(is_inside));
    starts.extend(projects.map(PathBuf::as_path));
    starts.sort();
    starts.dedup();
    let everywhere =
        |paths: &[PathBuf]| Vec::from_iter(starts.iter().flat_map(|start| paths.iter().map(|it| start.join(it))));
    let (relative, absolute): (Vec<_>, Vec<_>) = given.write.iter().cloned().partition(|path| path.is_relative());
    add(Access::Read, &mut given.read.iter().map(|path| cwd.join(path)));
    add(Access::Write, &mut writable.iter().copied().cloned().chain(absolute).chain(everywhere(&relative)));

    let names = Vec::from_iter(PROJECT_SETTINGS.into_iter().chain([".git"]).map(PathBuf::from));
    add(Access::Guarded, &mut everywhere(&names).into_iter());
    // A worktree's own copy is thrown away with it.
    let may_be_read = facts.spec.may_read_project_variables();
    let is_kept = |file: &PathBuf| {
        confinement.worktree.is_none() && (may_be_read || file.symlink_metadata().is_ok_and(|it| it.is_file()))
    };
    add(Access::Guarded, &mut everywhere(&[PROJECT_VARIABLES.into()]).into_iter().filter(is_kept));
    // acpd finds git and the agent on these, and runs them outside.
    let search_paths = [std::env::var_os("PATH"), facts.spec.variable("PATH").map(Into::into)];
    let programs = search_paths.iter().flatten().flat_map(std::env::split_paths).filter(|path| path.is_absolute());
    let programs = Vec::from_iter(programs);
    if let Some(both) = programs.iter().find(|path| writable.contains(path)) {
        return Err(Error::NoSandbox(format!(
            "{} is on PATH, so acpd would run what the agent puts there",
            both.display()
        )));
    }
    add(Access::Guarded, &mut programs.into_iter());
    let mut settings = None;
    for exposure in exposures {
        add(Access::Read, &mut exposure.needed.into_iter());
        add(Access::Guarded, &mut exposure.trusted.into_iter());
        settings.get_or_insert(exposure.settings);
    }
    sandbox.places.extend(own_git);
    if let Some(worktree) = worktree {
        // Git would remove the files in a part that can be written.
        let mut guarded = sandbox.guarded();
        guarded
            .retain(|path| !sandbox.places.iter().any(|(it, access)| *access == Access::Write && it.starts_with(path)));
        sandbox.files.extend(worktree.overlook(&guarded)?);
    }
    sandbox.files.push((home.join(".gitconfig"), settings.unwrap_or_default()));
    // Husky installs hooks with every `npm install`, which would fail since it cannot.
    sandbox.env.entry("HUSKY".into()).or_insert("0".into());
    // Its hooks read this first, and so still run.
    let settings = sandbox.env.get("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
    sandbox.files.push((settings.join("husky/init.sh"), "unset HUSKY\n".into()));
    Ok(())
}
