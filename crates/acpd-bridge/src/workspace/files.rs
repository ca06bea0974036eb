//! The file operations that clients and agents share, in no dialect's terms.

use acpd_wire::RpcError;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::path::{Path, PathBuf};

/// The outcome of a file operation.
pub type FileResult<T> = Result<T, FileError>;

/// Files in a workspace. An implementation confines every operation to the [`Target`]'s directories.
pub trait FileSystem: Send + Sync + 'static {
    /// Reads some lines of a UTF-8 file, or all of it.
    fn read_text(&self, target: Target, window: TextWindow) -> BoxFuture<'_, FileResult<FileText>>;

    /// Reads a stretch of any file.
    fn read_bytes(&self, target: Target, window: ByteWindow) -> BoxFuture<'_, FileResult<FileBytes>>;

    /// Describes a file or directory.
    fn stat(&self, target: Target) -> BoxFuture<'_, FileResult<Stat>>;

    /// Lists a directory.
    fn list(&self, target: Target, include_ignored: bool) -> BoxFuture<'_, FileResult<Listing>>;

    /// Searches under the directory `target`.
    fn glob(&self, target: Target, query: GlobQuery) -> BoxFuture<'_, FileResult<Matches>>;

    /// Replaces the file in one step, keeping its mode, BOM and line ends, or creates it and its directories.
    fn write_text(&self, target: Target, content: String) -> BoxFuture<'_, FileResult<()>>;
}

/// A path as it was asked for, and where it may lead.
#[derive(Clone, Debug)]
pub struct Target {
    /// Canonical directories. A relative `path` starts from the first.
    pub dirs: Vec<PathBuf>,
    /// Absolute or relative, with any links and dots.
    pub path: PathBuf,
    /// Nothing at or under these may be written.
    pub read_only: Vec<PathBuf>,
}

impl Target {
    /// A path that must stay inside `dir`.
    pub fn new(dir: impl Into<PathBuf>, path: impl Into<PathBuf>) -> Self {
        Target { dirs: vec![dir.into()], path: path.into(), read_only: Vec::new() }
    }

    /// A path from a result, as seen from the first directory: `.` for that itself, and unchanged if it is elsewhere.
    pub fn relative(&self, path: &Path) -> String {
        match self.dirs.first().and_then(|dir| path.strip_prefix(dir).ok()).unwrap_or(path).to_string_lossy() {
            relative if relative.is_empty() => ".".into(),
            relative => relative.into(),
        }
    }
}

/// Which part of a text file to read; by default all of it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TextWindow {
    /// The first line, from 1.
    pub line: Option<u64>,
    /// The number of lines.
    pub limit: Option<u64>,
    /// At most 256 KiB.
    pub max_bytes: Option<u64>,
    /// The `next_cursor` of an earlier read, in place of `line`.
    pub cursor: Option<String>,
    /// The text may be edited and written back, so it is never cut short and its last line keeps its end. The
    /// bound is then 16 MiB.
    #[serde(skip)]
    pub exact: bool,
}

/// The text that a [`TextWindow`] selects.
#[derive(Clone, Debug, Default)]
pub struct FileText {
    /// Absolute and resolved, like every path in a result.
    pub path: PathBuf,
    /// Without a BOM. A slice that ends before the file does lacks its last `\n`.
    pub content: String,
    /// The file begins with a BOM.
    pub bom: bool,
    /// The file has CRLF line ends.
    pub crlf: bool,
    /// Of the whole file, in bytes.
    pub size: u64,
    /// The window ended the read, or the file is larger than its byte limit.
    pub truncated: bool,
    /// More text follows `content`.
    pub has_more: bool,
    /// Where the next line starts; `None` at the end, and after a line that was cut.
    pub next_cursor: Option<String>,
    /// `sha256:<hex>` of the whole file, if that is at most 256 KiB.
    pub hash: Option<String>,
    /// The number of `\n` plus one, if the file is at most 256 KiB.
    pub line_count: Option<u64>,
    /// An ignore file covers it.
    pub ignored: bool,
}

/// Which bytes of a file to read.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ByteWindow {
    /// By default 0.
    pub offset: Option<u64>,
    /// By default 64 KiB, and at most 256 KiB.
    pub max_bytes: Option<u64>,
}

/// The bytes that a [`ByteWindow`] selects.
#[derive(Clone, Debug, Default)]
pub struct FileBytes {
    /// Absolute and resolved.
    pub path: PathBuf,
    /// Fewer than were asked for only at the end of the file.
    pub bytes: Vec<u8>,
    /// Where they begin.
    pub offset: u64,
    /// Of the whole file.
    pub size: u64,
    /// `bytes` is not the whole file.
    pub truncated: bool,
    /// `sha256:<hex>`, if `bytes` is the whole file.
    pub hash: Option<String>,
}

/// What a name in a directory stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A link, which is not followed.
    Symlink,
    /// A device, FIFO or socket.
    Other,
}

/// A file or directory.
#[derive(Clone, Debug)]
pub struct Stat {
    /// Absolute and resolved.
    pub path: PathBuf,
    /// What it is.
    pub kind: EntryKind,
    /// In bytes.
    pub size: u64,
    /// Milliseconds since 1970.
    pub modified_ms: f64,
}

/// A name in a directory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry {
    /// With U+FFFD for what is not UTF-8.
    pub name: String,
    /// What it stands for.
    pub kind: EntryKind,
    /// An ignore file covers it.
    pub ignored: bool,
}

/// The names in a directory.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// Absolute and resolved.
    pub path: PathBuf,
    /// At most 2,000, by name.
    pub entries: Vec<Entry>,
    /// There are more.
    pub truncated: bool,
    /// The directory itself is ignored.
    pub ignored: bool,
}

/// A search by name.
#[derive(Clone, Debug, Default)]
pub struct GlobQuery {
    /// Relative, and free of `..`.
    pub pattern: String,
    /// By default 5,000, and at most 50,000.
    pub max_results: Option<u64>,
    /// Also search what ignore files cover.
    pub include_ignored: bool,
}

/// What a search found.
#[derive(Clone, Debug, Default)]
pub struct Matches {
    /// Absolute and resolved.
    pub paths: Vec<PathBuf>,
    /// There may be more.
    pub truncated: bool,
}

/// Why a file operation failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct FileError {
    /// For programs.
    pub kind: FileErrorKind,
    /// For people.
    pub message: String,
}

/// Serializes as the `errorKind` of an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileErrorKind {
    /// The path names a place outside the allowed directories.
    PathOutsideWorkspace,
    /// A link leads out of them.
    SymlinkEscape,
    /// A bad parameter, or the wrong type of file.
    ParseError,
    /// Nothing is there.
    PathNotFound,
    /// The file is not UTF-8 text.
    BinaryFile,
    /// The system refuses it, or it is one of acpd's own files.
    PermissionDenied,
    /// It is past the limit of one read or write.
    FileTooLarge,
    /// Any other failure.
    IoError,
}

impl FileErrorKind {
    /// An error of this kind.
    pub fn because(self, message: impl Into<String>) -> FileError {
        FileError { kind: self, message: message.into() }
    }
}

/// The answer to an agent.
impl From<FileError> for RpcError {
    fn from(error: FileError) -> Self {
        let code = match error.kind {
            FileErrorKind::PathNotFound => RpcError::NOT_FOUND,
            FileErrorKind::IoError => RpcError::INTERNAL,
            _ => RpcError::INVALID_PARAMS,
        };
        RpcError::new(code, error.message).with_data(json!({ "errorKind": error.kind }))
    }
}
