//! The daemon's workspaces.

use crate::{Error, Result};
use parking_lot::RwLock;
use std::path::{Path, PathBuf};

/// Every file operation and new session is compared with each of them.
const MAX_ROOTS: usize = 1000;

/// The directories under which sessions may work, and the paths in them that stay the daemon's own.
#[derive(Debug)]
pub struct Workspaces {
    roots: RwLock<Vec<PathBuf>>,
    pub(super) private: Vec<PathBuf>,
}

impl Workspaces {
    /// Each root must be a directory. The `private` paths need not exist, and are never served, listed or written.
    pub fn new(roots: Vec<PathBuf>, private: Vec<PathBuf>) -> Result<Workspaces> {
        let absolute =
            |path: &PathBuf| std::path::absolute(path).map_err(|error| Error::Invalid(format!("{path:?}: {error}")));
        let private = private.iter().map(absolute).collect::<Result<_>>()?;
        let workspaces = Workspaces { roots: RwLock::default(), private };
        for root in &roots {
            workspaces.add(&absolute(root)?)?;
        }
        Ok(workspaces)
    }

    /// In canonical form. The first is the primary one.
    pub fn roots(&self) -> Vec<PathBuf> {
        self.roots.read().clone()
    }

    /// Makes an absolute directory a root, unless it is one already, and returns its canonical form.
    pub fn add(&self, path: &Path) -> Result<PathBuf> {
        require_absolute(path)?;
        let refuse = |why: &dyn std::fmt::Display| Error::Invalid(format!("{path:?} cannot be a workspace: {why}"));
        let root = path.canonicalize().map_err(|error| refuse(&error))?;
        if !root.is_dir() {
            return Err(refuse(&"it is not a directory"));
        }
        if root.to_str().is_none() {
            return Err(refuse(&"its name is not UTF-8"));
        }
        let mut roots = self.roots.write();
        if !roots.contains(&root) {
            if roots.len() >= MAX_ROOTS {
                return Err(refuse(&format!("a daemon has at most {MAX_ROOTS}; use `acpd workspace rm`")));
            }
            roots.push(root.clone());
        }
        Ok(root)
    }

    /// Returns whether it was a root. The directory need not exist any more.
    pub fn remove(&self, path: &Path) -> bool {
        let resolved = super::resolve(path).ok();
        let mut roots = self.roots.write();
        let found = roots.iter().position(|root| root == path || Some(root) == resolved.as_ref());
        found.map(|at| roots.remove(at)).is_some()
    }

    /// The canonical form of an absolute, existing directory under a root.
    pub fn resolve_dir(&self, path: &Path) -> Result<PathBuf> {
        require_absolute(path)?;
        let usable = |dir: &PathBuf| self.root_of(dir).is_some() && dir.is_dir() && dir.to_str().is_some();
        let outside = || Error::OutsideWorkspace { path: path.to_owned(), roots: self.roots() };
        path.canonicalize().ok().filter(usable).ok_or_else(outside)
    }

    /// The innermost root that holds a canonical path.
    pub fn root_of(&self, path: &Path) -> Option<PathBuf> {
        self.roots.read().iter().filter(|root| path.starts_with(root)).max().cloned()
    }
}

fn require_absolute(path: &Path) -> Result<()> {
    if path.is_absolute() { Ok(()) } else { Err(Error::Invalid(format!("{path:?} is not an absolute path"))) }
}
