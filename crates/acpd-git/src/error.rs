//! Why something was refused or failed.

use std::io;

/// What this crate's calls give.
pub type Result<T> = std::result::Result<T, Error>;

/// Its text is for people.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The `git` program cannot be found.
    #[error("The program git is not installed, or is not on the daemon's PATH")]
    NoGit,
    /// `git` failed, and said this.
    #[error("git {0}")]
    Git(String),
    /// A file could not be read or written.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// There is nothing to do it with, and the text says why.
    #[error("{0}")]
    Unavailable(String),
    /// Nothing was changed, because of these files.
    #[error("{why}")]
    Conflict {
        /// What is the matter with them.
        why: String,
        /// Their paths from the top of the work tree.
        files: Vec<String>,
    },
}

impl Error {
    pub(crate) fn conflict<'a>(why: &str, paths: impl IntoIterator<Item = &'a Vec<u8>>) -> Self {
        Error::Conflict { why: why.into(), files: paths.into_iter().map(|path| crate::name::shown(path)).collect() }
    }

    pub(crate) fn unexpected(command: &str) -> Self {
        Error::Git(format!("{command} gave output of an unknown form"))
    }
}
