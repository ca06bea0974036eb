//! Reading the first workspace.

use super::params::Flag;
use super::{Error, Result};
use acpd_bridge::inspect::Inspector;
use acpd_bridge::workspace::{ByteWindow, Entry, EntryKind, FileErrorKind, FileSystem, GlobQuery, Target, TextWindow};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use std::path::Path;
use utoipa::{IntoParams, ToSchema};

/// The files of the agent's directory, for a caller who may read them.
pub struct Files<'a> {
    system: &'a dyn FileSystem,
    pub root: &'a Path,
}

impl<'a> Files<'a> {
    pub fn of(inspector: &'a Inspector) -> Result<Self> {
        Ok(Files { system: &**inspector.files()?, root: inspector.agent().cwd() })
    }

    fn target(&self, path: &str) -> Result<Target> {
        match path.is_empty() {
            true => Err(FileErrorKind::ParseError.because("`path` is empty").into()),
            false => Ok(Target::new(self.root, path)),
        }
    }
}

/// The file operations report arguments that cannot be read as a file error, like their other failures.
pub fn bad_query(error: Error) -> Error {
    FileErrorKind::ParseError.because(error.to_string()).into()
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct TextQuery {
    #[param(min_length = 1, example = "README.md")]
    path: String,
    #[param(minimum = 1, maximum = 262144)]
    max_bytes: Option<u64>,
    /// The first line.
    #[param(minimum = 1)]
    line: Option<u64>,
    /// The number of lines.
    #[param(minimum = 1)]
    limit: Option<u64>,
    /// The `nextCursor` of an earlier read, in place of `line`.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = FileText)]
pub struct TextResult {
    kind: &'static str,
    path: String,
    content: String,
    encoding: &'static str,
    bom: bool,
    /// `lf` or `crlf`.
    line_ending: &'static str,
    size_bytes: u64,
    returned_bytes: usize,
    truncated: bool,
    /// Of the whole file.
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<String>,
    matched_ignore: Option<&'static str>,
    original_line_count: Option<u64>,
    next_cursor: Option<String>,
    has_more: bool,
}

pub async fn read_file(files: &Files<'_>, query: TextQuery) -> Result<TextResult> {
    let TextQuery { path, max_bytes, line, limit, cursor } = query;
    let target = files.target(&path)?;
    let text =
        files.system.read_text(target.clone(), TextWindow { line, limit, max_bytes, cursor, exact: false }).await?;
    Ok(TextResult {
        kind: "file",
        path: target.relative(&text.path),
        returned_bytes: text.content.len(),
        content: text.content,
        encoding: "utf-8",
        bom: text.bom,
        line_ending: if text.crlf { "crlf" } else { "lf" },
        size_bytes: text.size,
        truncated: text.truncated,
        hash: text.hash,
        matched_ignore: text.ignored.then_some("file"),
        original_line_count: text.line_count,
        next_cursor: text.next_cursor,
        has_more: text.has_more,
    })
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct BytesQuery {
    #[param(min_length = 1, example = "README.md")]
    path: String,
    offset: Option<u64>,
    #[param(minimum = 1, maximum = 262144, default = 65536)]
    max_bytes: Option<u64>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = FileBytes)]
pub struct BytesResult {
    kind: &'static str,
    path: String,
    offset: u64,
    size_bytes: u64,
    returned_bytes: usize,
    truncated: bool,
    content_base64: String,
    /// Only if the whole file is returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<String>,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

pub async fn read_bytes(files: &Files<'_>, query: BytesQuery) -> Result<BytesResult> {
    let BytesQuery { path, offset, max_bytes } = query;
    let target = files.target(&path)?;
    let read = files.system.read_bytes(target.clone(), ByteWindow { offset, max_bytes }).await?;
    Ok(BytesResult {
        kind: "file_bytes",
        path: target.relative(&read.path),
        offset: read.offset,
        size_bytes: read.size,
        returned_bytes: read.bytes.len(),
        truncated: read.truncated,
        content_base64: BASE64_STANDARD.encode(&read.bytes),
        hash: read.hash,
        bytes: read.bytes,
    })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StatQuery {
    #[param(min_length = 1, example = "README.md")]
    path: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = FileStat)]
pub struct StatResult {
    kind: &'static str,
    path: String,
    /// `file`, `directory`, `symlink` or `other`.
    #[serde(rename = "type")]
    #[schema(value_type = String)]
    pub file_type: EntryKind,
    size_bytes: u64,
    modified_ms: f64,
}

pub async fn stat(files: &Files<'_>, query: StatQuery) -> Result<StatResult> {
    let StatQuery { path } = query;
    let target = files.target(&path)?;
    let stat = files.system.stat(target.clone()).await?;
    let path = target.relative(&stat.path);
    Ok(StatResult { kind: "stat", path, file_type: stat.kind, size_bytes: stat.size, modified_ms: stat.modified_ms })
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct DirectoryQuery {
    #[param(min_length = 1, example = ".")]
    path: String,
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    include_ignored: Flag,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Directory)]
pub struct DirectoryResult {
    kind: &'static str,
    path: String,
    /// At most 2,000 of `{name, kind, ignored}`.
    #[schema(value_type = Vec<Object>)]
    entries: Vec<Entry>,
    truncated: bool,
    matched_ignore: Option<&'static str>,
}

pub async fn list_directory(files: &Files<'_>, query: DirectoryQuery) -> Result<DirectoryResult> {
    let DirectoryQuery { path, include_ignored } = query;
    let target = files.target(&path)?;
    let listing = files.system.list(target.clone(), include_ignored.0).await?;
    Ok(DirectoryResult {
        kind: "list",
        path: target.relative(&listing.path),
        entries: listing.entries,
        truncated: listing.truncated,
        matched_ignore: listing.ignored.then_some("directory"),
    })
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct PatternQuery {
    #[param(min_length = 1, example = "**/*.md")]
    pattern: String,
    /// The directory to search under.
    cwd: Option<String>,
    #[param(minimum = 1, maximum = 50000, default = 5000)]
    max_results: Option<u64>,
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    include_ignored: Flag,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Matches)]
pub struct GlobResult {
    kind: &'static str,
    pattern: String,
    cwd: String,
    pub matches: Vec<String>,
    count: usize,
    truncated: bool,
    duration_ms: u64,
}

pub async fn glob(files: &Files<'_>, query: PatternQuery) -> Result<GlobResult> {
    let PatternQuery { pattern, cwd, max_results, include_ignored } = query;
    let (cwd, started) = (cwd.unwrap_or_default(), std::time::Instant::now());
    let target = files.target(if cwd.is_empty() { "." } else { &cwd })?;
    let query = GlobQuery { pattern: pattern.clone(), max_results, include_ignored: include_ignored.0 };
    let found = files.system.glob(target.clone(), query).await?;
    Ok(GlobResult {
        kind: "glob",
        pattern,
        cwd: if cwd.is_empty() { cwd } else { target.relative(&target.path) },
        matches: found.paths.iter().map(|path| target.relative(path)).collect(),
        count: found.paths.len(),
        truncated: found.truncated,
        duration_ms: started.elapsed().as_millis() as u64,
    })
}
