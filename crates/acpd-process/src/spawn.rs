//! Forks and executes a program. Entering its directory or reading its file may hang, so the start can be cancelled.

use crate::os::{self, Tree};
use crate::threads;
use rustix::process::{Pid, Signal};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;

/// Runs `command`, which enters `directory` and joins `tree`. The caller must reap the process.
///
/// If `cancelled` resolves first, whatever was forked is killed before the error is returned.
pub async fn spawn(
    mut command: Command,
    directory: &Path,
    tree: Tree,
    cancelled: impl Future<Output = ()>,
) -> io::Result<Pid> {
    let running = Arc::new(());
    let thread = Arc::downgrade(&running);
    let spawning = threads::in_directory(directory, move || {
        let _running = running;
        command.spawn().map(|child| KillOnDrop(Some(child))).map_err(explain)
    });
    tokio::select! {
        biased;
        child = spawning => return child?.0.take().map(|child| Pid::from_child(&child)).ok_or(ErrorKind::Other.into()),
        () = cancelled => {}
    }
    // The thread may not have forked yet, so an empty tree counts only once the thread has finished.
    os::eventually(move || {
        let is_finished = thread.strong_count() == 0;
        !tree.signal(&[Signal::KILL]) && is_finished
    })
    .await;
    Err(io::Error::other("the start was cancelled"))
}

fn explain(error: io::Error) -> io::Error {
    match error.kind() {
        // The file was found a moment ago, so what is missing is its interpreter.
        ErrorKind::NotFound => io::Error::other("its `#!` line names no program, or the file has CRLF line ends"),
        _ => error,
    }
}

/// Kills and reaps a child that no keeper has taken.
struct KillOnDrop(Option<Child>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL);
            drop(threads::detached(move || child.wait()));
        }
    }
}
