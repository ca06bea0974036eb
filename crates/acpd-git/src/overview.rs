//! Reads a repository as the person's own git shows it: its status, its uncommitted changes and its log.

#![allow(missing_docs, reason = "the fields have git's own names")]

use crate::disk::Disk;
use crate::git::{Git, read_all};
use crate::name::{self, as_path, is_within, records, shown};
use crate::objects::LINK;
use crate::{Checkout, Error, Result};
use std::io::Read;
use std::path::PathBuf;

/// No more of a file or of a patch is read.
const MAX_BYTES: u64 = 1_000_000;
/// The lines of further untracked files are not counted.
const COUNTED_UNTRACKED: usize = 500;
/// No more of each kind of ref are listed.
const MAX_REFS: usize = 5000;
/// The branches that were checked out lately are looked for in this many moves of `HEAD`.
const RECENT_MOVES: usize = 200;
const RECENT_BRANCHES: usize = 20;
const REF_FORMAT: &str = "--format=%(refname:lstrip=2)%00%(symref)%00%(HEAD)%00%(creatordate:unix)%00%(subject)%00\
                          %(upstream:short)%00%(upstream:track,nobracket)%00%(push:short)%00%(push:track,nobracket)";
const COMMIT_FORMAT: &str = "--format=%H%x00%h%x00%an%x00%ae%x00%at%x00%D%x00%P%x00%s%x00%b";

/// Files outside the checkout's directory are left out of its changes, and so are the `private` ones.
pub struct Overview {
    pub checkout: Checkout,
    pub private: Vec<PathBuf>,
}

#[derive(Default)]
pub struct State {
    /// The start of the commit's id, if `HEAD` is detached.
    pub branch: String,
    pub is_detached: bool,
    pub staged: u64,
    pub unstaged: u64,
    pub untracked: u64,
    pub conflicted: u64,
    /// How far the branch is ahead of its upstream, and behind it.
    pub upstream: Option<(u64, u64)>,
    pub stashes: u64,
    /// Such as `merge` or `rebase`.
    pub operation: Option<&'static str>,
}

#[derive(Default)]
pub struct FileCount {
    pub path: String,
    pub old_path: Option<String>,
    /// Added and removed. A binary file has none.
    pub lines: Option<(u64, u64)>,
    pub is_untracked: bool,
    pub is_deleted: bool,
    /// It has more lines than were counted.
    pub is_cut: bool,
}

pub struct Commit {
    pub id: String,
    pub short_id: String,
    pub author: String,
    pub email: String,
    /// In seconds since 1970.
    pub time: i64,
    pub refs: String,
    pub parents: Vec<String>,
    pub subject: String,
    pub body: String,
}

/// A branch or a tag.
pub struct Ref {
    pub name: String,
    pub is_head: bool,
    /// In seconds since 1970.
    pub time: i64,
    pub subject: String,
    pub upstream: Option<Tracked>,
    pub push: Option<Tracked>,
}

/// The branch that another pulls from or pushes to.
#[derive(Default)]
pub struct Tracked {
    pub name: String,
    pub is_gone: bool,
    pub ahead: u64,
    pub behind: u64,
}

#[derive(Default)]
pub struct Refs {
    pub local: Vec<Ref>,
    pub remote: Vec<Ref>,
    /// The newest first.
    pub tags: Vec<Ref>,
    /// The other branches that were checked out lately, the last one first.
    pub recent: Vec<String>,
    /// The branch, or the start of the commit's id if it `is_detached`.
    pub head: String,
    pub is_detached: bool,
}

#[derive(Default)]
pub struct LogQuery {
    pub limit: usize,
    pub skip: usize,
    /// By default `HEAD`.
    pub range: Option<String>,
    /// All branches and tags.
    pub all: bool,
}

impl Overview {
    fn git(&self) -> Git {
        Git::at(&self.checkout.top).setting("core.fsmonitor=").env("GIT_LITERAL_PATHSPECS", "1")
    }

    fn is_shown(&self, path: &[u8]) -> bool {
        let mut private = self.private.iter().filter_map(|private| private.strip_prefix(&self.checkout.top).ok());
        is_within(path, &self.checkout.scope) && !private.any(|private| is_within(path, name::bytes(private)))
    }

    fn has_commit(&self, name: &str) -> Result<bool> {
        Ok(self
            .git()
            .args("rev-parse -q --verify --end-of-options")
            .arg(format!("{name}^{{commit}}"))
            .answer()?
            .is_some())
    }

    pub fn state(&self) -> Result<State> {
        let output = self.git().args("status --porcelain=v2 --branch --show-stash -unormal").output()?;
        let (mut state, mut commit) = (State::default(), String::new());
        let number = |text: &str| text.trim_start_matches(['+', '-']).parse().unwrap_or(0);
        for line in String::from_utf8_lossy(&output).lines() {
            match Vec::from_iter(line.splitn(4, ' '))[..] {
                ["#", "branch.oid", id] => commit = id.chars().take(7).collect(),
                ["#", "branch.head", "(detached)"] => (state.branch, state.is_detached) = (commit.clone(), true),
                ["#", "branch.head", name] => state.branch = name.into(),
                ["#", "branch.ab", ahead, behind] => state.upstream = Some((number(ahead), number(behind))),
                ["#", "stash", count] => state.stashes = number(count),
                ["1" | "2", sides, ..] => {
                    state.staged += u64::from(!sides.starts_with('.'));
                    state.unstaged += u64::from(!sides.ends_with('.'));
                }
                ["u", ..] => state.conflicted += 1,
                ["?", ..] => state.untracked += 1,
                _ => {}
            }
        }
        let marks = [
            ("rebase-merge", "rebase"),
            ("rebase-apply", "rebase"),
            ("MERGE_HEAD", "merge"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("REVERT_HEAD", "revert"),
            ("BISECT_LOG", "bisect"),
        ];
        state.operation = marks.into_iter().find(|(file, _)| self.checkout.git_dir.join(file).exists()).map(|it| it.1);
        Ok(state)
    }

    /// How the files differ from `HEAD`, the untracked ones last. It is `None` before the first commit.
    pub fn uncommitted(&self) -> Result<Option<Vec<FileCount>>> {
        if !self.has_commit("HEAD")? {
            return Ok(None);
        }
        let (mut disk, mut files) = (Disk::open(&self.checkout.top)?, Vec::new());
        for (path, file) in counts(&self.checkout.within(self.git().args("diff-index -z -M --numstat HEAD")).output()?)
        {
            let is_deleted = disk.stat(path).is_ok_and(|stat| stat.is_none());
            files.extend(self.is_shown(path).then_some(FileCount { is_deleted, ..file }));
        }
        for (at, path) in self.untracked(&self.checkout.scope)?.iter().enumerate() {
            let content = (at < COUNTED_UNTRACKED).then(|| start_of(&mut disk, path)).flatten();
            let is_cut = content.as_ref().is_none_or(|content| content.len() as u64 > MAX_BYTES);
            let text = Some(content.unwrap_or_default()).filter(|content| !is_binary(content));
            let lines = text.map(|text| (text.split_inclusive(|byte| *byte == b'\n').count() as u64, 0));
            files.push(FileCount { path: shown(path), lines, is_untracked: true, is_cut, ..FileCount::default() });
        }
        Ok(Some(files))
    }

    fn untracked(&self, within: &[u8]) -> Result<Vec<Vec<u8>>> {
        let place = as_path(if within.is_empty() { b"." } else { within });
        let output = self.git().args("ls-files -z -o --exclude-standard --").arg(place).output()?;
        Ok(records(&output).filter(|path| self.is_shown(path)).map(Vec::from).collect())
    }

    /// The hunks by which one file differs from `HEAD`, and whether they were cut short.
    pub fn hunks(&self, path: &str, old_path: Option<&str>) -> Result<(String, bool)> {
        let is_plain =
            |path: &str| path.split('/').all(|part| !matches!(part, "" | "." | "..")) && !path.contains('\0');
        let paths = Vec::from_iter(old_path.into_iter().chain([path]));
        if !paths.iter().all(|path| is_plain(path) && self.is_shown(path.as_bytes())) || !self.has_commit("HEAD")? {
            return Ok(Default::default());
        }
        let mut text = if self.untracked(path.as_bytes())? == [path.as_bytes()] {
            let content = start_of(&mut Disk::open(&self.checkout.top)?, path.as_bytes()).filter(|it| !is_binary(it));
            let added = Vec::from_iter(
                String::from_utf8_lossy(&content.unwrap_or_default()).lines().map(|line| format!("+{line}\n")),
            );
            if added.is_empty() { String::new() } else { format!("@@ -0,0 +1,{} @@\n{}", added.len(), added.concat()) }
        } else {
            // A directory's name would match all that is below it, private files too.
            let listed = paths.iter().fold(self.git().args("diff-index -z --name-only HEAD --"), Git::arg).output()?;
            if !records(&listed).all(|found| paths.iter().any(|path| path.as_bytes() == found)) {
                return Ok(Default::default());
            }
            let read = |from: &mut dyn std::io::BufRead| {
                let start = read_all(&mut from.take(2 * MAX_BYTES))?;
                Ok(std::io::copy(from, &mut std::io::sink()).map(|_| start)?)
            };
            let patch =
                paths.iter().fold(self.git().args("diff-index -M -p HEAD --"), Git::arg).stream(|_| Ok(()), read)?;
            let patch = String::from_utf8_lossy(&patch);
            patch.find("\n@@ ").map(|at| patch[at + 1..].into()).unwrap_or_default()
        };
        let is_cut = text.len() as u64 > MAX_BYTES;
        text.truncate(text.floor_char_boundary(MAX_BYTES as usize));
        Ok((text, is_cut))
    }

    pub fn refs(&self) -> Result<Refs> {
        let list = |words: &str| {
            let list = self.git().args("for-each-ref").arg(REF_FORMAT).arg(format!("--count={MAX_REFS}"));
            Result::Ok(Vec::from_iter(list.args(words).line()?.lines().filter_map(ref_in)))
        };
        let branch = self.git().args("symbolic-ref -q --short HEAD").answer()?;
        let is_detached = branch.is_none();
        let head = branch.map_or_else(|| self.git().args("rev-parse --short HEAD").line(), Ok)?;
        // This fails before the first commit, and then there are no moves.
        let moves = self.git().args("log -g --no-show-signature --format=%gs").arg(format!("-{RECENT_MOVES}"));
        let (moves, local, mut recent) = (moves.outcome()?.output, list("refs/heads")?, Vec::<String>::new());
        for line in String::from_utf8_lossy(&moves).lines().filter(|line| line.starts_with("checkout: ")) {
            let name = line.rsplit(' ').next().unwrap_or_default().to_owned();
            let is_other_branch = local.iter().any(|branch| branch.name == name && !branch.is_head);
            if is_other_branch && !recent.contains(&name) && recent.len() < RECENT_BRANCHES {
                recent.push(name);
            }
        }
        let (remote, tags) = (list("refs/remotes")?, list("--sort=-creatordate refs/tags")?);
        Ok(Refs { local, remote, tags, recent, head, is_detached })
    }

    /// It is `None` if the range names no commit.
    pub fn log(&self, query: &LogQuery) -> Result<Option<Vec<Commit>>> {
        let log = self.git().args("log -z --no-show-signature --no-notes").arg(COMMIT_FORMAT);
        let log = log.arg(format!("-{}", query.limit)).arg(format!("--skip={}", query.skip));
        let log = if query.all { log.args("--date-order --branches --remotes --tags") } else { log };
        let range = query.range.as_deref().unwrap_or("HEAD");
        if range.contains('\0') {
            return Ok(None);
        }
        let ended = log.arg("--end-of-options").arg(range).arg("--").outcome()?;
        let text = String::from_utf8_lossy(&ended.output);
        let fields = Vec::from_iter(text.split('\0'));
        let commit = |[id, short_id, author, email, time, refs, parents, subject, body]: &[&str; 9]| Commit {
            id: id.to_string(),
            short_id: short_id.to_string(),
            author: author.to_string(),
            email: email.to_string(),
            time: time.parse().unwrap_or(0),
            refs: refs.to_string(),
            parents: parents.split_whitespace().map(String::from).collect(),
            subject: subject.to_string(),
            body: body.trim_end().into(),
        };
        Ok((ended.code == Some(0)).then(|| fields.as_chunks().0.iter().map(commit).collect()))
    }

    /// A commit, and how it differs from its first parent.
    pub fn commit(&self, id: &str) -> Result<Option<(Commit, Vec<FileCount>)>> {
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::Unavailable(format!("{id:?} is not the id of a commit")));
        }
        let query = LogQuery { limit: 1, range: Some(format!("{id}^{{commit}}")), ..LogQuery::default() };
        let Some(commit) = self.log(&query)?.and_then(|mut log| log.pop()) else { return Ok(None) };
        let compare = self.git().args("diff-tree -r -z -M --numstat --root --no-commit-id");
        let output = commit.parents.iter().take(1).chain([&commit.id]).fold(compare, Git::arg).output()?;
        let files = counts(&output).into_iter().filter(|(path, _)| self.is_shown(path)).map(|(_, file)| file).collect();
        Ok(Some((commit, files)))
    }
}

/// A ref that only points to another, such as `origin/HEAD`, is left out.
fn ref_in(line: &str) -> Option<Ref> {
    let [name, "", head, time, subject, upstream, pulled, push, pushed] = Vec::from_iter(line.split('\0'))[..] else {
        return None;
    };
    let tracked = |name: &str, track: &str| {
        let count = |word| track.split(", ").find_map(|part| part.strip_prefix(word)?.parse().ok()).unwrap_or(0);
        let (ahead, behind) = (count("ahead "), count("behind "));
        (!name.is_empty()).then(|| Tracked { name: name.into(), is_gone: track == "gone", ahead, behind })
    };
    Some(Ref {
        name: name.into(),
        is_head: head == "*",
        time: time.parse().unwrap_or(0),
        subject: subject.into(),
        upstream: tracked(upstream, pulled),
        push: tracked(push, pushed),
    })
}

/// Reads the output of `--numstat -z`.
fn counts(output: &[u8]) -> Vec<(&[u8], FileCount)> {
    let mut parts = records(output);
    let next = || {
        let mut fields = parts.next()?.splitn(3, |byte| *byte == b'\t');
        let mut count = || str::from_utf8(fields.next()?).ok()?.parse().ok();
        let lines = count().zip(count());
        let (old, path) = match fields.next()? {
            [] => (Some(parts.next()?), parts.next()?),
            path => (None, path),
        };
        Some((path, FileCount { path: shown(path), old_path: old.map(shown), lines, ..FileCount::default() }))
    };
    std::iter::from_fn(next).collect()
}

fn start_of(disk: &mut Disk, path: &[u8]) -> Option<Vec<u8>> {
    if disk.stat(path).ok()??.git_mode()? == LINK {
        return disk.read_link(path).ok();
    }
    let mut content = Vec::new();
    disk.open_file(path).ok()?.take(MAX_BYTES + 1).read_to_end(&mut content).ok().map(|_| content)
}

/// By git's own test.
fn is_binary(content: &[u8]) -> bool {
    content.iter().take(8000).any(|byte| *byte == 0)
}
