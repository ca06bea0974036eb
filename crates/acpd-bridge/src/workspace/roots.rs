//! The daemon's workspaces, and the only way to touch one.

use super::private::{PrivateFile, PrivatePath};
use super::quotas::{DEADLINE, Place, Threads};
use crate::{Error, Result};
use futures_util::future::{join_all, try_join_all};
use parking_lot::RwLock;
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// Every file operation and new session is compared with each of them.
const MAX_ROOTS: usize = 1000;
/// How long a start waits for a workspace. Running turns reach no client meanwhile.
const START_PATIENCE: Duration = Duration::from_secs(2);

/// The directories under which sessions may work, and the paths in them that stay the daemon's own.
#[derive(Debug)]
pub struct Workspaces {
    roots: Arc<RwLock<Vec<PathBuf>>>,
    private: Vec<Arc<PrivatePath>>,
    /// Each directory in it counts as a root, although it is not listed as one.
    worktrees: Option<PathBuf>,
    short_calls: Threads,
    /// These have threads of their own, so that long searches keep no session from starting.
    file_operations: Threads,
    /// So do these, since they may hang on a mount that is not their workspace's.
    roaming_calls: Threads,
}

impl Workspaces {
    /// Each root must be a directory. The `private` paths need not exist, and are never served, listed or written.
    pub async fn open(roots: Vec<PathBuf>, private: Vec<PathBuf>) -> Result<Workspaces> {
        let workspaces = Workspaces::empty(private)?;
        workspaces.restore(roots).await.into_iter().collect::<Result<()>>()?;
        workspaces.private_files().await?;
        Ok(workspaces)
    }

    /// Adds roots at start-up, in order, and gives the outcome for each. One that does not answer is kept as it is
    /// spelled until it does, so that a hung mount neither stops the daemon nor loses its workspace.
    pub async fn restore(&self, roots: Vec<PathBuf>) -> Vec<Result<()>> {
        let insert = |root: &PathBuf| absolute(root).and_then(|root| self.insert(root.clone()).map(|()| root));
        let inserted = Vec::from_iter(roots.iter().map(insert));
        join_all(inserted.into_iter().map(async |root| self.settle(root?).await)).await
    }

    /// Replaces a root by its canonical form, or removes it if it cannot be one.
    async fn settle(&self, root: PathBuf) -> Result<()> {
        let (roots, spelled) = (self.roots.clone(), root.clone());
        let settling = self.off_thread(&root, move || {
            let checked = as_root(&spelled);
            let (mut roots, mut seen) = (roots.write(), HashSet::new());
            if let Some(at) = roots.iter().position(|root| *root == spelled) {
                roots.splice(at..=at, checked.clone());
                roots.retain(|root| seen.insert(root.clone()));
            }
            checked.map(drop)
        });
        tokio::time::timeout(START_PATIENCE, settling).await.unwrap_or_else(|_| {
            tracing::warn!("{}", Error::WorkspaceTimeout { path: root.clone(), after: START_PATIENCE });
            Ok(Ok(()))
        })?
    }

    /// Runs `work`, which touches `path`, on a thread of that path's workspace. It fails with
    /// [`Error::WorkspaceTimeout`] once the file system has not answered for 10 s, and if `work` has not begun by
    /// then it never runs.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        path: &Path,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.enter(&self.short_calls, path).await?.run(|_| work()).await
    }

    /// As [`off_thread`](Self::off_thread), for work that needs `directory` and may touch any other path.
    pub async fn off_thread_roaming<T: Send + 'static>(
        &self,
        directory: &Path,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        // The directory may itself hang, which other calls may have found out already.
        self.canonical(directory).await?;
        self.enter(&self.roaming_calls, directory).await?.run(|_| work()).await
    }

    /// The canonical form of an absolute, existing directory under a root.
    pub async fn locate(&self, path: &Path) -> Result<PathBuf> {
        require_absolute(path)?;
        let spelled = path.to_owned();
        let found = self.off_thread(path, move || spelled.canonicalize().ok().filter(|dir| dir.is_dir())).await?;
        let usable = |dir: &PathBuf| self.root_of(dir).is_some() && dir.to_str().is_some();
        found.filter(usable).ok_or_else(|| Error::OutsideWorkspace { path: path.into(), roots: self.roots() })
    }

    /// The canonical form of a path, or the path as it is if it does not exist.
    pub async fn canonical(&self, path: &Path) -> Result<PathBuf> {
        let spelled = path.to_owned();
        self.off_thread(path, move || spelled.canonicalize().unwrap_or(spelled)).await
    }

    /// The canonical form of an absolute directory that can be a root.
    pub async fn check_root(&self, path: &Path) -> Result<PathBuf> {
        require_absolute(path)?;
        let spelled = path.to_owned();
        self.off_thread(path, move || as_root(&spelled)).await?
    }

    /// Fails if [`insert`](Self::insert) would.
    pub fn check_room(&self, root: &Path) -> Result<()> {
        has_room(&self.roots.read(), root)
    }

    /// Makes a checked directory a root, unless it is one already.
    pub fn insert(&self, root: PathBuf) -> Result<()> {
        let mut roots = self.roots.write();
        has_room(&roots, &root)?;
        if !roots.contains(&root) {
            roots.push(root);
        }
        Ok(())
    }

    /// Takes a canonical path, and returns whether it was a root.
    pub fn remove_root(&self, root: &Path) -> bool {
        self.roots.write().extract_if(.., |other| other == root).count() > 0
    }

    /// In canonical form. The first is the primary one.
    pub fn roots(&self) -> Vec<PathBuf> {
        self.roots.read().clone()
    }

    /// The innermost root that holds a canonical path.
    pub fn root_of(&self, path: &Path) -> Option<PathBuf> {
        let worktree =
            self.worktrees.as_ref().and_then(|all| Some(all.join(path.strip_prefix(all).ok()?.iter().next()?)));
        self.roots.read().iter().filter(|root| path.starts_with(root)).max().cloned().max(worktree)
    }

    /// Lets sessions work in the worktrees under `directory`, which need not exist.
    pub async fn with_worktrees(mut self, directory: &Path) -> Result<Self> {
        let spelled = absolute(directory)?;
        let resolving = self.off_thread(directory, {
            let path = spelled.clone();
            move || super::resolve(&path)
        });
        let resolved = tokio::time::timeout(START_PATIENCE, resolving).await.ok().and_then(|found| found.ok()?.ok());
        self.worktrees = Some(resolved.unwrap_or(spelled));
        Ok(self)
    }

    /// Where worktrees are made.
    pub fn worktrees(&self) -> Option<&Path> {
        self.worktrees.as_deref()
    }

    /// Waits for a thread for a file operation on `path`.
    pub(super) async fn place_for_file(&self, path: &Path) -> Result<Place> {
        self.enter(&self.file_operations, path).await
    }

    /// The paths that stay the daemon's own, in canonical form.
    pub async fn private_paths(&self) -> Result<Vec<PathBuf>> {
        Ok(self.private_files().await?.iter().map(|file| file.path.clone()).collect())
    }

    pub(super) async fn private_files(&self) -> Result<Vec<Arc<PrivateFile>>> {
        try_join_all(self.private.iter().map(PrivatePath::look_up)).await
    }

    async fn enter(&self, threads: &Threads, path: &Path) -> Result<Place> {
        // A path with `..` may lead anywhere, so it gets no thread of the workspace in which it begins.
        let climbs = path.components().any(|step| step == Component::ParentDir);
        threads.enter(self.root_of(path).filter(|_| !climbs).as_deref(), path).await
    }

    fn empty(private: Vec<PathBuf>) -> Result<Workspaces> {
        Ok(Workspaces {
            roots: Arc::default(),
            worktrees: None,
            private: private.iter().map(|path| absolute(path).map(PrivatePath::new)).collect::<Result<_>>()?,
            short_calls: Threads::new(DEADLINE),
            file_operations: Threads::new(DEADLINE),
            roaming_calls: Threads::new(DEADLINE),
        })
    }
}

/// Looks at the disk.
fn as_root(path: &Path) -> Result<PathBuf> {
    match path.canonicalize().map_err(|error| refusal(path, error))? {
        root if !root.is_dir() => Err(refusal(path, "it is not a directory")),
        root if root.to_str().is_none() => Err(refusal(path, "its name is not UTF-8")),
        root => Ok(root),
    }
}

fn has_room(roots: &[PathBuf], root: &Path) -> Result<()> {
    if roots.len() >= MAX_ROOTS && !roots.iter().any(|other| other == root) {
        return Err(refusal(root, format!("a daemon has at most {MAX_ROOTS}; use `acpd workspace rm`")));
    }
    Ok(())
}

fn refusal(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("{path:?} cannot be a workspace: {why}"))
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|error| Error::Invalid(format!("{path:?}: {error}")))
}

fn require_absolute(path: &Path) -> Result<()> {
    if path.is_absolute() { Ok(()) } else { Err(Error::Invalid(format!("{path:?} is not an absolute path"))) }
}
