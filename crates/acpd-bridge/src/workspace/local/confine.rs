//! Keeps an operation inside its directories and away from the daemon's own files.
//!
//! A path is first resolved by name, which gives the right error and lets links inside the workspace work. It is
//! then opened from the workspace's root through `cap-std`, one name at a time and following no link, so a link that
//! is swapped in meanwhile can only make the operation fail.

use crate::workspace::files::{FileError, FileErrorKind, FileResult};
use crate::workspace::private::PrivateFile;
use crate::workspace::quotas::Progress;
use crate::workspace::resolve;
use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions};
use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

pub struct Confinement<'a> {
    pub dirs: Vec<PathBuf>,
    pub roots: Vec<PathBuf>,
    pub private: Vec<Arc<PrivateFile>>,
    pub progress: &'a Progress,
}

impl Confinement<'_> {
    /// The absolute path without links that `path` means, if it may be used.
    pub fn locate(&self, path: &Path) -> FileResult<PathBuf> {
        if path.as_os_str().is_empty() {
            return Err(FileErrorKind::ParseError.because("the path is empty"));
        }
        let spelled = self.dirs.first().ok_or_else(outside)?.join(path);
        let resolved = resolve(&spelled)?;
        match self.dir_of(&resolved) {
            Some(_) if self.is_private(&resolved) => Err(private()),
            Some(_) => Ok(resolved),
            None if self.dir_of(&without_dots(&spelled)).is_some() => {
                Err(FileErrorKind::SymlinkEscape.because("a symlink leads out of the workspace"))
            }
            None => Err(outside()),
        }
    }

    /// The innermost of the operation's directories that holds `path`.
    pub fn dir_of(&self, path: &Path) -> Option<&PathBuf> {
        self.dirs.iter().filter(|dir| path.starts_with(dir)).max()
    }

    pub fn is_private(&self, path: &Path) -> bool {
        self.private.iter().any(|private| {
            // What exists is also known by its inode, however the disk treats case.
            path.starts_with(&private.path)
                || (private.id.is_none() && path.as_os_str().eq_ignore_ascii_case(&private.path))
        })
    }

    /// Opens a located directory.
    pub fn open_dir(&self, path: &Path) -> FileResult<Dir> {
        self.descend(path, |dir, name| self.open_child(dir, name))
    }

    /// Opens a located directory, making it and its parents as needed.
    pub fn make_dir(&self, path: &Path) -> FileResult<Dir> {
        self.descend(path, |dir, name| match dir.create_dir(name) {
            Ok(()) => self.open_child(dir, name),
            Err(error) => self.open_child(dir, name).map_err(|unopened| match error.kind() {
                io::ErrorKind::AlreadyExists => unopened,
                _ => error.into(),
            }),
        })
    }

    fn descend(&self, path: &Path, step: impl Fn(&Dir, &OsStr) -> FileResult<Dir>) -> FileResult<Dir> {
        // The outermost root, because an inner one could be swapped for a link like any directory in it.
        let root = self.roots.iter().filter(|root| path.starts_with(root)).min().ok_or_else(outside)?;
        let top = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
        path.iter().skip(root.iter().count()).try_fold(top, |dir, name| step(&dir, name))
    }

    pub fn open_child(&self, dir: &Dir, name: &OsStr) -> FileResult<Dir> {
        self.progress.report()?;
        let child = dir.open_dir_nofollow(name)?;
        self.admit(&child.dir_metadata()?)?;
        Ok(child)
    }

    /// The parent and name of a located path, unless that is one of the operation's directories itself.
    pub fn split<'a>(&self, path: &'a Path) -> FileResult<(&'a Path, &'a OsStr)> {
        let inside = |(parent, _): &(&Path, _)| self.dir_of(parent).is_some();
        path.parent().zip(path.file_name()).filter(inside).ok_or_else(not_regular)
    }

    /// Opens a regular file. Nothing else is opened, since a FIFO blocks and a device may react.
    pub fn open_file(&self, dir: &Dir, name: &OsStr, writable: bool) -> FileResult<(File, Metadata)> {
        let found = dir.symlink_metadata(name)?;
        if !found.is_file() {
            return Err(not_regular());
        }
        // Also before opening: to close one of the catalog's files here would release SQLite's locks on it.
        self.admit(&found)?;
        let mut options = OpenOptions::new();
        let file = dir.open_with(name, options.read(true).write(writable).follow(FollowSymlinks::No).nonblock(true))?;
        let metadata = file.metadata()?;
        self.admit(&metadata)?;
        if metadata.is_file() { Ok((file, metadata)) } else { Err(not_regular()) }
    }

    /// Refuses the daemon's own files under any name.
    pub fn admit(&self, metadata: &Metadata) -> FileResult<()> {
        let id = (metadata.dev(), metadata.ino());
        let has_other_names = metadata.is_file() && metadata.nlink() > 1;
        let is_private =
            |private: &Arc<PrivateFile>| private.id == Some(id) || (has_other_names && private.entries.contains(&id));
        if self.private.iter().any(is_private) { Err(private()) } else { Ok(()) }
    }
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, component| {
        match component {
            Component::ParentDir => drop(plain.pop()),
            _ => plain.push(component),
        }
        plain
    })
}

fn outside() -> FileError {
    FileErrorKind::PathOutsideWorkspace.because("it is outside the workspace")
}

fn private() -> FileError {
    FileErrorKind::PermissionDenied.because("acpd's own data, configuration and keys are not served")
}

fn not_regular() -> FileError {
    FileErrorKind::ParseError.because("it is not a regular file")
}
