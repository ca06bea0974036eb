//! The routes that read the first workspace.

use super::fault::Reply;
use super::input::{FileQuery, InWorkspace};
use crate::qwen::files::{
    self, BytesQuery, BytesResult, DirectoryQuery, DirectoryResult, Files, GlobResult, PatternQuery, StatQuery,
    StatResult, TextQuery, TextResult,
};

/// Read a text file, or some of its lines
#[utoipa::path(get, path = "/file", params(TextQuery),
    responses((status = 200, body = TextResult), (status = 404), (status = 413), (status = 422)))]
pub(super) async fn read_file(
    InWorkspace(inspector): InWorkspace,
    FileQuery(query): FileQuery<TextQuery>,
) -> Reply<TextResult> {
    Ok(files::read_file(&Files::of(&inspector)?, query?).await?.into())
}

/// Read bytes of any file
#[utoipa::path(get, path = "/file/bytes", params(BytesQuery),
    responses((status = 200, body = BytesResult), (status = 404)))]
pub(super) async fn read_bytes(
    InWorkspace(inspector): InWorkspace,
    FileQuery(query): FileQuery<BytesQuery>,
) -> Reply<BytesResult> {
    Ok(files::read_bytes(&Files::of(&inspector)?, query?).await?.into())
}

/// The type, size and age of a file
#[utoipa::path(get, path = "/stat", params(StatQuery), responses((status = 200, body = StatResult), (status = 404)))]
pub(super) async fn stat(
    InWorkspace(inspector): InWorkspace,
    FileQuery(query): FileQuery<StatQuery>,
) -> Reply<StatResult> {
    Ok(files::stat(&Files::of(&inspector)?, query?).await?.into())
}

/// List a directory
#[utoipa::path(get, path = "/list", params(DirectoryQuery),
    responses((status = 200, body = DirectoryResult), (status = 404)))]
pub(super) async fn list_directory(
    InWorkspace(inspector): InWorkspace,
    FileQuery(query): FileQuery<DirectoryQuery>,
) -> Reply<DirectoryResult> {
    Ok(files::list_directory(&Files::of(&inspector)?, query?).await?.into())
}

/// Find files by a pattern
#[utoipa::path(get, path = "/glob", params(PatternQuery), responses((status = 200, body = GlobResult), (status = 404)))]
pub(super) async fn glob(
    InWorkspace(inspector): InWorkspace,
    FileQuery(query): FileQuery<PatternQuery>,
) -> Reply<GlobResult> {
    Ok(files::glob(&Files::of(&inspector)?, query?).await?.into())
}
