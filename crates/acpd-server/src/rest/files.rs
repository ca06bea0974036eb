//! Reading the first workspace.

use super::fault::{Fault, Reply, Result};
use super::input::{Flag, InWorkspace, Query};
use acpd_bridge::workspace::{ByteWindow, Entry, EntryKind, FileErrorKind, FileSystem, GlobQuery, Target, TextWindow};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use utoipa::{IntoParams, ToSchema};

/// The file system and the query, with the errors of file routes.
fn begin<T>(at: &InWorkspace, query: Result<Query<T>>) -> Result<(&Arc<dyn FileSystem>, T)> {
    let files = at.0.files()?;
    let malformed = |fault: Fault| FileErrorKind::ParseError.because(acpd_wire::RpcError::from(fault).message);
    Ok((files, query.map_err(malformed)?.0))
}

fn target(at: &InWorkspace, path: &str) -> Result<Target> {
    match path.is_empty() {
        true => Err(FileErrorKind::ParseError.because("`path` is empty").into()),
        false => Ok(Target::new(at.0.agent().cwd(), path)),
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct TextQuery {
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
pub(super) struct FileText {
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

/// Read a text file, or some of its lines
#[utoipa::path(get, path = "/file", params(TextQuery),
    responses((status = 200, body = FileText), (status = 404), (status = 413), (status = 422)))]
pub(super) async fn read_file(at: InWorkspace, query: Result<Query<TextQuery>>) -> Reply<FileText> {
    let (files, TextQuery { path, max_bytes, line, limit, cursor }) = begin(&at, query)?;
    let target = target(&at, &path)?;
    let text = files.read_text(target.clone(), TextWindow { line, limit, max_bytes, cursor, exact: false }).await?;
    let reply = FileText {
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
    };
    Ok(reply.into())
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct BytesQuery {
    #[param(min_length = 1, example = "README.md")]
    path: String,
    offset: Option<u64>,
    #[param(minimum = 1, maximum = 262144, default = 65536)]
    max_bytes: Option<u64>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct FileBytes {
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

/// Read bytes of any file
#[utoipa::path(get, path = "/file/bytes", params(BytesQuery),
    responses((status = 200, body = FileBytes), (status = 404)))]
pub(super) async fn read_bytes(at: InWorkspace, query: Result<Query<BytesQuery>>) -> Reply<FileBytes> {
    let (files, BytesQuery { path, offset, max_bytes }) = begin(&at, query)?;
    let target = target(&at, &path)?;
    let read = files.read_bytes(target.clone(), ByteWindow { offset, max_bytes }).await?;
    let reply = FileBytes {
        kind: "file_bytes",
        path: target.relative(&read.path),
        offset: read.offset,
        size_bytes: read.size,
        returned_bytes: read.bytes.len(),
        truncated: read.truncated,
        content_base64: BASE64_STANDARD.encode(&read.bytes),
        hash: read.hash,
        bytes: read.bytes,
    };
    Ok(reply.into())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct StatQuery {
    #[param(min_length = 1, example = "README.md")]
    path: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct FileStat {
    kind: &'static str,
    path: String,
    /// `file`, `directory`, `symlink` or `other`.
    #[serde(rename = "type")]
    #[schema(value_type = String)]
    pub file_type: EntryKind,
    size_bytes: u64,
    modified_ms: f64,
}

/// The type, size and age of a file
#[utoipa::path(get, path = "/stat", params(StatQuery), responses((status = 200, body = FileStat), (status = 404)))]
pub(super) async fn stat(at: InWorkspace, query: Result<Query<StatQuery>>) -> Reply<FileStat> {
    let (files, StatQuery { path }) = begin(&at, query)?;
    let target = target(&at, &path)?;
    let stat = files.stat(target.clone()).await?;
    let path = target.relative(&stat.path);
    Ok(FileStat { kind: "stat", path, file_type: stat.kind, size_bytes: stat.size, modified_ms: stat.modified_ms }
        .into())
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct DirectoryQuery {
    #[param(min_length = 1, example = ".")]
    path: String,
    #[serde(default)]
    #[param(value_type = Option<bool>)]
    include_ignored: Flag,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Directory {
    kind: &'static str,
    path: String,
    /// At most 2,000 of `{name, kind, ignored}`.
    #[schema(value_type = Vec<Object>)]
    entries: Vec<Entry>,
    truncated: bool,
    matched_ignore: Option<&'static str>,
}

/// List a directory
#[utoipa::path(get, path = "/list", params(DirectoryQuery),
    responses((status = 200, body = Directory), (status = 404)))]
pub(super) async fn list_directory(at: InWorkspace, query: Result<Query<DirectoryQuery>>) -> Reply<Directory> {
    let (files, DirectoryQuery { path, include_ignored }) = begin(&at, query)?;
    let target = target(&at, &path)?;
    let listing = files.list(target.clone(), include_ignored.0).await?;
    let reply = Directory {
        kind: "list",
        path: target.relative(&listing.path),
        entries: listing.entries,
        truncated: listing.truncated,
        matched_ignore: listing.ignored.then_some("directory"),
    };
    Ok(reply.into())
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct PatternQuery {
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
pub(super) struct Matches {
    kind: &'static str,
    pattern: String,
    cwd: String,
    pub matches: Vec<String>,
    count: usize,
    truncated: bool,
    duration_ms: u64,
}

/// Find files by a pattern
#[utoipa::path(get, path = "/glob", params(PatternQuery), responses((status = 200, body = Matches), (status = 404)))]
pub(super) async fn glob(at: InWorkspace, query: Result<Query<PatternQuery>>) -> Reply<Matches> {
    let (files, PatternQuery { pattern, cwd, max_results, include_ignored }) = begin(&at, query)?;
    let (cwd, started) = (cwd.unwrap_or_default(), std::time::Instant::now());
    let target = target(&at, if cwd.is_empty() { "." } else { &cwd })?;
    let query = GlobQuery { pattern: pattern.clone(), max_results, include_ignored: include_ignored.0 };
    let found = files.glob(target.clone(), query).await?;
    let reply = Matches {
        kind: "glob",
        pattern,
        cwd: if cwd.is_empty() { cwd } else { target.relative(&target.path) },
        matches: found.paths.iter().map(|path| target.relative(path)).collect(),
        count: found.paths.len(),
        truncated: found.truncated,
        duration_ms: started.elapsed().as_millis() as u64,
    };
    Ok(reply.into())
}
