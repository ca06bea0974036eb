//! The commands that work with a daemon's sessions.

mod attach;
mod cancel;
mod changes;
mod connect;
mod decide;
mod doctor;
mod editor;
mod exit;
mod export;
mod fork;
mod keyboard;
mod list;
mod print_log;
mod project;
mod prompt;
mod question;
mod queue;
pub mod remote;
mod sandbox;
mod screen;
mod search;
mod settings;
mod share;
mod status;
mod tidy;
mod time;
mod update;
mod wait;
pub mod web;
mod worktree;

use crate::text::note;
use acpd_client::Error;
use exit::Exit;
use std::io;
use std::process::ExitCode;
use std::time::Duration;

/// The client would wait for ever for a daemon that has gone. This leaves an agent its minute to start.
const SHORT_COMMAND: Duration = Duration::from_secs(90);

#[derive(clap::Subcommand)]
pub enum Command {
    Connect(connect::Connect),
    Prompt(prompt::Prompt),
    Wait(wait::Wait),
    Attach(attach::Attach),
    #[command(alias = "list")]
    Ls(list::Ls),
    Search(search::Search),
    Approve(decide::Approve),
    Deny(decide::Deny),
    AllowNetwork(sandbox::AllowNetwork),
    Cancel(cancel::Cancel),
    Queue(queue::Queue),
    Fork(fork::Fork),
    Diff(changes::Diff),
    Undo(changes::Undo),
    Redo(changes::Redo),
    Commit(worktree::Commit),
    Merge(worktree::Merge),
    Worktree(worktree::Worktrees),
    Export(export::Export),
    Rename(tidy::Rename),
    Close(tidy::Close),
    Archive(tidy::Archive),
    Rm(tidy::Rm),
    Web(web::Web),
    Share(share::Share),
    Status(status::Status),
    Doctor(doctor::Doctor),
    PrintLog(print_log::PrintLog),
}

pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Connect(connect) => connect.run().await,
        Command::Prompt(prompt) => prompt.run().await.map(ExitCode::from),
        Command::Wait(wait) => wait.run().await.map(ExitCode::from),
        Command::Attach(attach) => attach.run().await.map(done),
        Command::Ls(ls) => briefly(ls.run()).await,
        Command::Search(search) => briefly(search.run()).await,
        Command::Approve(approve) => briefly(approve.run()).await,
        Command::Deny(deny) => briefly(deny.run()).await,
        Command::AllowNetwork(allow) => briefly(allow.run()).await,
        Command::Cancel(cancel) => briefly(cancel.run()).await,
        Command::Queue(queue) => briefly(queue.run()).await,
        Command::Fork(fork) => briefly(fork.run()).await,
        Command::Diff(diff) => briefly(diff.run()).await,
        Command::Undo(undo) => briefly(undo.run()).await,
        Command::Redo(redo) => briefly(redo.run()).await,
        // A repository's hooks may take any time.
        Command::Commit(commit) => commit.run().await.map(done),
        Command::Merge(merge) => merge.run().await.map(done),
        Command::Worktree(worktrees) => worktrees.run().await.map(done),
        Command::Export(export) => export.run().await.map(done),
        Command::Rename(rename) => briefly(rename.run()).await,
        Command::Close(close) => briefly(close.run()).await,
        Command::Archive(archive) => briefly(archive.run()).await,
        Command::Rm(rm) => rm.run().await.map(done),
        Command::Web(web) => briefly(web.run()).await,
        Command::Share(share) => briefly(share.run()).await,
        Command::Status(status) => briefly(status.run()).await,
        Command::Doctor(doctor) => doctor.run().await,
        Command::PrintLog(print) => print.run(),
    }
}

/// Reports the failure of any command. The daemon's errors may quote an agent, so they are made printable here.
pub fn fail(error: anyhow::Error) -> ExitCode {
    // Whoever closed the pipe, as `head` does, has all that they want.
    if error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    note(format_args!("acpd: {error:#}"));
    Exit::of_error(&error).into()
}

async fn briefly(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<ExitCode> {
    in_time(command).await.map(|()| ExitCode::SUCCESS)
}

async fn in_time<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let silent = |_| Error::Unreachable(format!("the daemon has not answered for {SHORT_COMMAND:?}"));
    tokio::time::timeout(SHORT_COMMAND, work).await.map_err(silent)?
}
