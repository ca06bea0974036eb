//! The [`FileSystem`] of the machine that acpd runs on.

mod browse;
mod confine;
mod read;
#[cfg(test)]
mod tests;
mod write;

use super::files::{
    ByteWindow, FileBytes, FileError, FileErrorKind, FileResult, FileSystem, FileText, GlobQuery, Listing, Matches,
    Stat, Target, TextWindow,
};
use super::roots::Workspaces;
use confine::Confinement;
use futures_util::future::BoxFuture;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;

/// In all workspaces together, since each may hold a few tens of MiB. Further ones wait.
const MAX_OPERATIONS: usize = 24;
/// An operation that takes longer may hang, so from then on it counts only among its workspace's threads.
const COUNTED_FOR: Duration = Duration::from_secs(1);
/// The most text that an agent reads or writes in one call.
const MAX_EXACT_BYTES: u64 = 16 * 1024 * 1024;
const BOM: &str = "\u{feff}";

pub struct LocalFiles {
    workspaces: Arc<Workspaces>,
    memory: Semaphore,
}

impl LocalFiles {
    pub fn new(workspaces: Arc<Workspaces>) -> Self {
        LocalFiles { workspaces, memory: Semaphore::new(MAX_OPERATIONS) }
    }

    fn run<T: Send + 'static>(
        &self,
        target: Target,
        operation: impl FnOnce(&Confinement, &Path) -> FileResult<T> + Send + 'static,
    ) -> BoxFuture<'_, FileResult<T>> {
        Box::pin(async move {
            let spelled = target.dirs.first().map_or_else(|| target.path.clone(), |dir| dir.join(&target.path));
            let place = self.workspaces.place_for_file(&spelled).await?;
            let counted = self.memory.acquire().await;
            let (mut roots, private) = (self.workspaces.roots(), self.workspaces.private_files().await?);
            roots.extend(
                self.workspaces.root_of(&target.path).filter(|root| !roots.contains(root) && !root.ends_with("..")),
            );
            let mut running = std::pin::pin!(place.run(move |progress| {
                let confinement = Confinement { dirs: target.dirs, roots, private, progress };
                let outcome = confinement.locate(&target.path).and_then(|path| operation(&confinement, &path));
                outcome.map_err(|error| error.kind.because(format!("{:?}: {error}", target.path)))
            }));
            if let Ok(outcome) = tokio::time::timeout(COUNTED_FOR, &mut running).await {
                return outcome?;
            }
            drop(counted);
            running.await?
        })
    }
}

impl FileSystem for LocalFiles {
    fn read_text(&self, target: Target, window: TextWindow) -> BoxFuture<'_, FileResult<FileText>> {
        self.run(target, move |within, path| read::text(within, path, &window))
    }

    fn read_bytes(&self, target: Target, window: ByteWindow) -> BoxFuture<'_, FileResult<FileBytes>> {
        self.run(target, move |within, path| read::bytes(within, path, window))
    }

    fn stat(&self, target: Target) -> BoxFuture<'_, FileResult<Stat>> {
        self.run(target, browse::stat)
    }

    fn list(&self, target: Target, include_ignored: bool) -> BoxFuture<'_, FileResult<Listing>> {
        self.run(target, move |within, path| browse::list(within, path, include_ignored))
    }

    fn glob(&self, target: Target, query: GlobQuery) -> BoxFuture<'_, FileResult<Matches>> {
        self.run(target, move |within, path| browse::glob(within, path, &query))
    }

    fn write_text(&self, target: Target, content: String) -> BoxFuture<'_, FileResult<()>> {
        let read_only = target.read_only.clone();
        self.run(target, move |within, path| {
            // Some file systems ignore case.
            let is_under = |top: &PathBuf| path.ancestors().any(|it| it.as_os_str().eq_ignore_ascii_case(top));
            match read_only.iter().any(|top| is_under(top) || super::resolve(top).is_ok_and(|top| is_under(&top))) {
                true => Err(FileErrorKind::PermissionDenied.because("the sandbox keeps it read-only")),
                false => write::text(within, path, &content),
            }
        })
    }
}

impl From<crate::Error> for FileError {
    fn from(error: crate::Error) -> Self {
        FileErrorKind::IoError.because(error.to_string())
    }
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::NotFound => FileErrorKind::PathNotFound,
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => FileErrorKind::PermissionDenied,
            ErrorKind::NotADirectory | ErrorKind::IsADirectory => FileErrorKind::ParseError,
            ErrorKind::InvalidInput | ErrorKind::InvalidFilename => FileErrorKind::ParseError,
            _ if error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error()) => FileErrorKind::SymlinkEscape,
            _ => FileErrorKind::IoError,
        };
        kind.because(error.to_string())
    }
}

/// A parameter that counts from 1.
fn bounded(name: &str, value: Option<u64>, default: u64, max: u64) -> FileResult<u64> {
    match value.unwrap_or(default) {
        0 => Err(FileErrorKind::ParseError.because(format!("`{name}` must be at least 1"))),
        value if value > max => Err(FileErrorKind::ParseError.because(format!("`{name}` must be at most {max}"))),
        value => Ok(value),
    }
}
