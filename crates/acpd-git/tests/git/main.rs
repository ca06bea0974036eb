//! Checkpoints, diffs and undo against the real `git`.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod faults;
mod random;
mod repositories;
mod storage;
mod undoing;
mod worktrees;
mod world;
