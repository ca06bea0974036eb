//! The directories that sessions may use, and what acpd does in them: files, terminals and the shell.

#![warn(missing_docs)]

mod command;
mod files;
mod host;
mod local;
pub(crate) mod pattern;
mod private;
mod quotas;
mod roots;
mod workers;

pub(crate) use acpd_process::resolve;
pub use command::ShellResult;
pub(crate) use command::{run_shell, run_shell_for};
pub use files::{
    ByteWindow, Entry, EntryKind, FileBytes, FileError, FileErrorKind, FileResult, FileSystem, FileText, GlobQuery,
    Listing, Matches, Stat, Target, TextWindow,
};
pub(crate) use host::{HostServices, OutputSink, TerminalEvent};
pub(crate) use local::LocalFiles;
pub(crate) use roots::Workspaces;
pub(crate) use workers::on_worker;
