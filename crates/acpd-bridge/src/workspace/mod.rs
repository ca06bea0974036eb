//! The directories that sessions may use, and what acpd does in them: files, terminals and the shell.

mod command;
mod files;
mod host;
mod local;
mod resolve;
mod roots;

pub use command::{ShellResult, run_shell};
pub use files::{
    ByteWindow, Entry, EntryKind, FileBytes, FileError, FileErrorKind, FileResult, FileSystem, FileText, GlobQuery,
    Listing, Matches, Stat, Target, TextWindow,
};
pub use host::{HostServices, OutputSink, TerminalEvent};
pub use local::LocalFiles;
pub(crate) use resolve::resolve;
pub use roots::Workspaces;
