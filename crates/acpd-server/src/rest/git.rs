//! The routes that read the repository of the first workspace.

use super::fault::{Reply, Result};
use super::input::{ClaimedCaller, FileQuery};
use crate::qwen::{self, files::bad_query};
use acpd_bridge::catalog::now_ms;
use acpd_bridge::overview::{Commit, FileCount, LogQuery, Ref};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

const LISTED_FILES: usize = 500;
const LOG_PAGE: usize = 50;
const MAX_LOG_PAGE: usize = 200;

/// What every answer begins with.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Head {
    v: u8,
    workspace_cwd: String,
    /// There is a repository, and it has what was asked for.
    available: bool,
}

fn workspace(claimed: &ClaimedCaller) -> String {
    claimed.bridge.workspaces().first().map(|path| path.to_string_lossy().into()).unwrap_or_default()
}

fn head(claimed: &ClaimedCaller, available: bool) -> Head {
    Head { v: 1, workspace_cwd: workspace(claimed), available }
}

/// A bad query is reported only to someone who may read files.
fn checked<T>(claimed: &ClaimedCaller, FileQuery(query): FileQuery<T>) -> Result<T> {
    claimed.bridge.files(&claimed.claim)?;
    Ok(query?)
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct GitStatus {
    v: u8,
    workspace_cwd: String,
    branch: Option<String>,
    #[serde(flatten)]
    #[schema(ignore)]
    counts: Option<serde_json::Value>,
}

/// The branch, and how many files are staged, edited and untracked
#[utoipa::path(get, path = "/workspace/git", responses((status = 200, body = GitStatus)))]
pub(super) async fn git_status(claimed: ClaimedCaller) -> Reply<GitStatus> {
    let state = claimed.bridge.read_repository(&claimed.claim, |overview| overview.state()).await?;
    let counts = state.as_ref().map(|state| {
        let (ahead, behind) = state.upstream.unwrap_or_default();
        let mut counts = serde_json::json!({
            "detached": state.is_detached, "staged": state.staged, "unstaged": state.unstaged,
            "untracked": state.untracked, "conflicted": state.conflicted, "hasUpstream": state.upstream.is_some(),
            "ahead": ahead, "behind": behind, "stashCount": state.stashes, "computedAt": now_ms(),
        });
        state.operation.iter().for_each(|operation| counts["operation"] = (*operation).into());
        counts
    });
    Ok(GitStatus { v: 2, workspace_cwd: workspace(&claimed), branch: state.map(|state| state.branch), counts }.into())
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct GitFile {
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    old_path: Option<String>,
    added: u64,
    removed: u64,
    is_binary: bool,
    is_untracked: bool,
    is_deleted: bool,
    truncated: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct GitFiles {
    files: Vec<GitFile>,
    files_count: usize,
    lines_added: u64,
    lines_removed: u64,
    hidden_count: usize,
}

impl From<Vec<FileCount>> for GitFiles {
    fn from(all: Vec<FileCount>) -> Self {
        let (files_count, lines) = (all.len(), all.iter().filter_map(|file| file.lines));
        let (lines_added, lines_removed) = lines.fold((0, 0), |sum, lines| (sum.0 + lines.0, sum.1 + lines.1));
        let listed = |FileCount { path, old_path, lines, is_untracked, is_deleted, is_cut: truncated }| {
            let (added, removed) = lines.unwrap_or_default();
            GitFile { path, old_path, added, removed, is_binary: lines.is_none(), is_untracked, is_deleted, truncated }
        };
        let files = Vec::from_iter(all.into_iter().take(LISTED_FILES).map(listed));
        GitFiles { hidden_count: files_count - files.len(), files, files_count, lines_added, lines_removed }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct GitDiff {
    #[serde(flatten)]
    head: Head,
    #[serde(flatten)]
    files: GitFiles,
}

/// The files that differ from HEAD
#[utoipa::path(get, path = "/workspace/git/diff", responses((status = 200, body = GitDiff)))]
pub(super) async fn git_diff(claimed: ClaimedCaller) -> Reply<GitDiff> {
    let files = claimed.bridge.read_repository(&claimed.claim, |overview| overview.uncommitted()).await?.flatten();
    Ok(GitDiff { head: head(&claimed, files.is_some()), files: files.unwrap_or_default().into() }.into())
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct HunksQuery {
    /// From the top of the repository.
    path: String,
    /// Where a renamed file was.
    old_path: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct GitHunk {
    old_start: u64,
    old_lines: u64,
    new_start: u64,
    new_lines: u64,
    lines: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct GitHunks {
    #[serde(flatten)]
    head: Head,
    path: String,
    hunks: Vec<GitHunk>,
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated: Option<bool>,
}

fn hunks_in(text: &str) -> Vec<GitHunk> {
    let range = |word: Option<&str>| {
        let word = word.and_then(|word| word.get(1..)).unwrap_or_default();
        let (start, count) = word.split_once(',').unwrap_or((word, "1"));
        (start.parse().unwrap_or(0), count.parse().unwrap_or(0))
    };
    let mut hunks = Vec::<GitHunk>::new();
    for line in text.split('\n').take_while(|line| !line.starts_with("diff ")) {
        if let Some(mut words) = line.strip_prefix("@@ ").map(|rest| rest.split(' ')) {
            let ((old_start, old_lines), (new_start, new_lines)) = (range(words.next()), range(words.next()));
            hunks.push(GitHunk { old_start, old_lines, new_start, new_lines, lines: Vec::new() });
        } else if let Some(hunk) = hunks.last_mut().filter(|_| !line.is_empty()) {
            hunk.lines.push(line.into());
        }
    }
    hunks
}

/// How one file differs from HEAD
#[utoipa::path(get, path = "/workspace/git/diff/file", params(HunksQuery), responses((status = 200, body = GitHunks)))]
pub(super) async fn git_hunks(claimed: ClaimedCaller, query: FileQuery<HunksQuery>) -> Reply<GitHunks> {
    let HunksQuery { path, old_path } = checked(&claimed, query)?;
    let asked = path.clone();
    let found = claimed.bridge.read_repository(&claimed.claim, move |overview| {
        let (text, is_cut) = overview.hunks(&asked, old_path.as_deref().filter(|path| !path.is_empty()))?;
        Ok((hunks_in(&text), is_cut))
    });
    let (hunks, is_cut) = found.await?.unwrap_or_default();
    Ok(GitHunks { head: head(&claimed, !hunks.is_empty()), path, hunks, truncated: is_cut.then_some(true) }.into())
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct GitCommit {
    sha: String,
    short_sha: String,
    author_name: String,
    author_email: String,
    /// Seconds since 1970.
    author_date: i64,
    subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    refs: Option<String>,
    parents: Vec<String>,
}

impl From<Commit> for GitCommit {
    fn from(commit: Commit) -> Self {
        GitCommit {
            sha: commit.id,
            short_sha: commit.short_id,
            author_name: commit.author,
            author_email: commit.email,
            author_date: commit.time,
            subject: commit.subject,
            refs: Some(commit.refs).filter(|refs| !refs.is_empty()),
            parents: commit.parents,
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct GitLogQuery {
    /// By default 50, and at most 200.
    limit: Option<u32>,
    skip: Option<u16>,
    /// Such as `main..HEAD`.
    range: Option<String>,
    /// With `1`, all branches and tags.
    all: Option<String>,
    #[param(ignore)]
    search: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct GitLog {
    #[serde(flatten)]
    head: Head,
    entries: Vec<GitCommit>,
    has_more: bool,
}

/// The latest commits
#[utoipa::path(get, path = "/workspace/git/log", params(GitLogQuery), responses((status = 200, body = GitLog)))]
pub(super) async fn git_log(claimed: ClaimedCaller, query: FileQuery<GitLogQuery>) -> Reply<GitLog> {
    let GitLogQuery { limit, skip, range, all, search } = checked(&claimed, query)?;
    qwen::params::refuse_field("search", search)?;
    let (limit, skip) =
        (limit.map_or(LOG_PAGE, |limit| limit as usize).clamp(1, MAX_LOG_PAGE), skip.unwrap_or(0).into());
    let (range, all) = (range.filter(|range| !range.is_empty()), all.as_deref() == Some("1"));
    let query = LogQuery { limit: limit + 1, skip, range, all };
    let log = claimed.bridge.read_repository(&claimed.claim, move |overview| overview.log(&query)).await?.flatten();
    let (head, log) = (head(&claimed, log.is_some()), log.unwrap_or_default());
    Ok(GitLog { head, has_more: log.len() > limit, entries: log.into_iter().take(limit).map(Into::into).collect() }
        .into())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct CommitQuery {
    #[param(pattern = "^[0-9a-fA-F]{7,64}$")]
    sha: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct GitCommitDetail {
    #[serde(flatten)]
    head: Head,
    #[serde(flatten)]
    #[schema(ignore)]
    commit: Option<GitCommit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(flatten)]
    #[schema(ignore)]
    files: Option<GitFiles>,
}

/// One commit, with the fields of a log's entry and of a diff
#[utoipa::path(get, path = "/workspace/git/log/commit", params(CommitQuery),
    responses((status = 200, body = GitCommitDetail)))]
pub(super) async fn git_commit(claimed: ClaimedCaller, query: FileQuery<CommitQuery>) -> Reply<GitCommitDetail> {
    let CommitQuery { sha } = checked(&claimed, query)?;
    if !(7..=64).contains(&sha.len()) || !sha.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(bad_query(qwen::Error::bad_field("sha", "expected 7 to 64 hexadecimal digits")).into());
    }
    let found = claimed.bridge.read_repository(&claimed.claim, move |overview| overview.commit(&sha)).await?.flatten();
    let (head, (commit, files)) = (head(&claimed, found.is_some()), found.unzip());
    let body = commit.as_ref().map(|commit| commit.body.clone());
    Ok(GitCommitDetail { head, commit: commit.map(Into::into), body, files: files.map(Into::into) }.into())
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct GitBranch {
    name: String,
    is_head: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream_gone: Option<bool>,
    ahead: u64,
    behind: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    push_target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    push_gone: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    push_ahead: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    push_behind: Option<u64>,
    /// Seconds since 1970.
    commit_date: i64,
    commit_subject: String,
}

impl From<Ref> for GitBranch {
    fn from(Ref { name, is_head, time, subject, upstream, push }: Ref) -> Self {
        let (ahead, behind) = upstream.as_ref().map(|it| (it.ahead, it.behind)).unwrap_or_default();
        let (push_ahead, push_behind) = push.as_ref().filter(|it| !it.is_gone).map(|it| (it.ahead, it.behind)).unzip();
        GitBranch {
            name,
            is_head,
            upstream_gone: upstream.as_ref().and_then(|it| it.is_gone.then_some(true)),
            upstream: upstream.map(|it| it.name),
            ahead,
            behind,
            push_gone: push.as_ref().and_then(|it| it.is_gone.then_some(true)),
            push_target: push.map(|it| it.name),
            push_ahead,
            push_behind,
            commit_date: time,
            commit_subject: subject,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct GitTag {
    name: String,
    /// Seconds since 1970.
    date: i64,
    subject: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct GitBranches {
    #[serde(flatten)]
    start: Head,
    local: Vec<GitBranch>,
    remote: Vec<GitBranch>,
    tags: Vec<GitTag>,
    /// The other branches that were checked out lately.
    recent: Vec<String>,
    head: String,
    detached: bool,
}

/// The branches and tags, at most 5,000 of each kind
#[utoipa::path(get, path = "/workspace/git/branches", responses((status = 200, body = GitBranches)))]
pub(super) async fn git_branches(claimed: ClaimedCaller) -> Reply<GitBranches> {
    let refs = claimed.bridge.read_repository(&claimed.claim, |overview| overview.refs()).await?;
    let (start, refs) = (head(&claimed, refs.is_some()), refs.unwrap_or_default());
    let [local, remote] = [refs.local, refs.remote].map(|branches| branches.into_iter().map(Into::into).collect());
    let tags = refs.tags.into_iter().map(|it| GitTag { name: it.name, date: it.time, subject: it.subject }).collect();
    Ok(GitBranches { start, local, remote, tags, recent: refs.recent, head: refs.head, detached: refs.is_detached }
        .into())
}
