//! Checkpoints, diffs, undo and worktrees for a git work tree. It knows nothing of sessions or agents.
//!
//! [`Checkpoints`] is a directory with one object store for each repository. A [`History`] is a named series of turns in
//! one [`Checkout`], each with the files from before and after it. The repository itself is only read, and none of its
//! hooks, filters or monitors run. A [`Worktree`] is the exception: it is made, committed and merged as the
//! person's own git would do it. Every call blocks.

#![warn(missing_docs)]

mod checkout;
mod checkpoints;
mod disk;
mod error;
mod exposure;
mod git;
mod history;
mod ledger;
mod name;
mod objects;
pub mod overview;
mod planted;
mod running;
mod snapshot;
mod store;
mod worktree;

pub use checkout::Checkout;
pub use checkpoints::Checkpoints;
pub use disk::remove_tree;
pub use error::{Error, Result};
pub use exposure::Exposure;
pub use git::Confine;
pub use history::{Changes, History, Restored, TurnRecord, Undo};
pub use objects::{FileChange, Status, Totals};
pub use planted::Planted;
pub use snapshot::Limits;
pub use worktree::{Merged, Preview, Wish, Worktree};
