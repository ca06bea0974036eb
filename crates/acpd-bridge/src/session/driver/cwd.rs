//! A session's directory, which can be borrowed without a lock although the session may move.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Earlier paths are kept, since someone may still have borrowed them.
pub(super) struct Cwd {
    path: PathBuf,
    next: OnceLock<Box<Cwd>>,
}

impl Cwd {
    pub fn new(path: PathBuf) -> Self {
        Cwd { path, next: OnceLock::new() }
    }

    pub fn get(&self) -> &Path {
        &self.last().path
    }

    /// Call it under the session's lock, so that no other move comes between.
    pub fn move_to(&self, path: PathBuf) {
        self.last().next.get_or_init(|| Box::new(Cwd::new(path)));
    }

    fn last(&self) -> &Cwd {
        std::iter::successors(Some(self), |cwd| cwd.next.get().map(|next| &**next)).last().unwrap_or(self)
    }
}
