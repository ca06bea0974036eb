//! Reads what a log holds after any kind of stop, and cuts what was never committed.

use super::event::EVENT_PREFIX;
use super::file::LogFile;
use super::sum::{self, Check};
use super::writer::{CHANGE_PREFIX, CHECKPOINT_PREFIX, COMMIT_PREFIX, FORMAT, HEADER_PREFIX};
use super::{Head, packed, scan};
use acpd_wire::LineBuffer;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// What a log holds besides its events.
pub(crate) struct Recovered<State, Change> {
    pub checkpoint: State,
    pub changes: Vec<Change>,
    /// How far the agent's output had been logged.
    pub read: u64,
    /// A line after the checkpoint was damaged, so a change may be missing.
    pub has_damage: bool,
}

impl<State, Change> Recovered<State, Change> {
    /// What a log holds whose last line is this checkpoint.
    pub fn at(checkpoint: State, read: u64) -> Self {
        Recovered { checkpoint, changes: Vec::new(), read, has_damage: false }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    pub commit: u64,
    read: u64,
}

/// Also gives the log's head, and where its last sound checkpoint lies. Blocks.
pub fn recover<S: DeserializeOwned, C: DeserializeOwned>(
    file: &LogFile,
    path: &Path,
) -> io::Result<(Recovered<S, C>, Head, Range<u64>)> {
    check_format(file)?;
    let length = file.length()?;
    mend_last_commit(file, length)?;
    let (last_commit, mut commit) = last_sound(file, COMMIT_PREFIX, length, |line| Ok(commit_in(line)))?;
    let mut end = last_commit.end.max(file.packed.text_bytes);
    let has_lost_commit = ends_in_damage(file, end, length)?;
    if has_lost_commit {
        end = length;
    }
    // The events after the last commit stay, so their ids must not be given again.
    if has_lost_commit || file.packed.is_cut_short() {
        let last_event = scan::last_line_with(file, EVENT_PREFIX, end, end)?;
        let last_id = last_event.map_or(Ok(None), |start| scan::id_at(file, start, end))?;
        // No more events can have followed the last commit than there are bytes.
        let is_possible = |id: &u64| *id <= commit.commit.saturating_add(end - last_commit.end);
        commit.commit = last_id.filter(is_possible).unwrap_or(0).max(commit.commit);
    }
    let last_id = commit.commit.max(file.packed.last_id());
    if last_id > i64::MAX as u64 {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "its last event has an impossible id"));
    }
    let (place, checkpoint) = last_sound(file, CHECKPOINT_PREFIX, end, |line| record(line, CHECKPOINT_PREFIX))?;
    let mut found = Recovered { has_damage: file.packed.is_cut_short(), ..Recovered::at(checkpoint, commit.read) };
    read_changes(file, place.end..end, &mut found)?;
    if found.has_damage {
        tracing::warn!(log = %path.display(), "skipping damaged lines");
    }
    if end < length {
        set_aside(file, path, end, length)?;
    }
    Ok((found, Head { last_id, bytes: end, ..Head::default() }, place))
}

/// A packed log names its format in each block.
pub fn check_format(file: &LogFile) -> io::Result<()> {
    let start = if file.packed.text_bytes == 0 { file.read(0, file.length()?.min(64))? } else { Vec::new() };
    match record::<u32>(first_line(&start), HEADER_PREFIX)?.filter(|&format| format > FORMAT) {
        Some(newer) => Err(io::Error::other(format!("it has format {newer}, and this acpd reads format {FORMAT}"))),
        None => Ok(()),
    }
}

fn read_changes<S, C: DeserializeOwned>(
    file: &LogFile,
    lines: Range<u64>,
    found: &mut Recovered<S, C>,
) -> io::Result<()> {
    let (mut offset, mut held) = (lines.start, 0);
    while offset < lines.end {
        let page;
        (page, offset) = scan::read_lines(file, offset, lines.end)?;
        for line in sum::runs(&page) {
            // A damaged event is marked where it is read.
            if line.starts_with(EVENT_PREFIX.as_bytes()) {
                found.has_damage |= may_hide_a_change(line);
                continue;
            }
            if !line.starts_with(CHANGE_PREFIX.as_bytes()) {
                found.has_damage |= is_damaged(line)?;
                continue;
            }
            held += if offset <= file.packed.text_bytes { line.len() as u64 } else { 0 };
            if held > packed::MAX_LINE_BYTES {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "it has too many changes after its last state"));
            }
            let change = record(line, CHANGE_PREFIX)?;
            found.has_damage |= change.is_none();
            found.changes.extend(change);
        }
    }
    Ok(())
}

/// Damage that begins in an event can run on over line breaks, and so join the next records to that event.
fn may_hide_a_change(run: &[u8]) -> bool {
    let is_overwritten = || run.iter().filter(|byte| **byte < b' ' && !b"\n\t".contains(byte)).nth(1).is_some();
    match sum::check(run) {
        Check::Sound => false,
        Check::Bare => memchr::memchr(0, run).is_some(),
        Check::Damaged => is_overwritten() || memchr::memmem::find(run, CHANGE_PREFIX.as_bytes()).is_some(),
    }
}

fn first_line(lines: &[u8]) -> &[u8] {
    LineBuffer::split(lines).next().unwrap_or_default()
}

pub fn commit_in(line: &[u8]) -> Option<Commit> {
    let content = sum::content(Some(line).filter(|line| line.starts_with(COMMIT_PREFIX.as_bytes()))?)?;
    serde_json::from_slice(&[content, b"}"].concat()).ok()
}

/// Gives `None` for a damaged line. A sound one that names something unknown is from a newer acpd, and is an error.
fn record<T: DeserializeOwned>(line: &[u8], prefix: &str) -> io::Result<Option<T>> {
    let Some(json) = sum::content(line).and_then(|content| content.strip_prefix(prefix.as_bytes())) else {
        return Ok(None);
    };
    match serde_json::from_slice(json) {
        Ok(record) => Ok(Some(record)),
        Err(error) => match error.to_string().strip_prefix("unknown variant ") {
            Some(name) if serde_json::from_slice::<IgnoredAny>(json).is_ok() => {
                Err(from_a_newer_acpd(name.split(',').next().unwrap_or(name)))
            }
            _ => Ok(None),
        },
    }
}

/// Whether a line that has no sum is a whole private record.
pub fn is_bare_record(line: &[u8]) -> bool {
    let is_whole = |prefix| matches!(record::<IgnoredAny>(line, prefix), Ok(Some(_)));
    commit_in(line).is_some() || [HEADER_PREFIX, CHANGE_PREFIX, CHECKPOINT_PREFIX].into_iter().any(is_whole)
}

/// Judges a line that is no event and no change. It fails for a sound record of a kind that this acpd does not write.
fn is_damaged(line: &[u8]) -> io::Result<bool> {
    let check = sum::check(line);
    if line.starts_with(COMMIT_PREFIX.as_bytes()) {
        return Ok(check != Check::Sound && commit_in(line).is_none());
    }
    // A checkpoint that comes after the last sound one is not sound.
    if check == Check::Damaged || line.starts_with(CHECKPOINT_PREFIX.as_bytes()) {
        return Ok(true);
    }
    let mut fields = serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(line).unwrap_or_default();
    if check == Check::Sound {
        fields.remove("sum");
    }
    // An event or a commit whose first key is damaged still has its other keys.
    match fields.pop_first() {
        Some((key, _)) if fields.is_empty() || check == Check::Sound => Err(from_a_newer_acpd(&format!("`{key}`"))),
        _ => Ok(true),
    }
}

fn from_a_newer_acpd(name: &str) -> io::Error {
    io::Error::other(format!("it holds a record, {name}, that only a newer acpd can read"))
}

/// The place and value of the last whole line before `end` that has `prefix` and parses.
fn last_sound<T>(
    file: &LogFile,
    prefix: &str,
    end: u64,
    parse: impl Fn(&[u8]) -> io::Result<Option<T>>,
) -> io::Result<(Range<u64>, T)> {
    let mut before = end;
    while let Some(start) = scan::last_line_with(file, prefix, before, end)? {
        let (lines, _) = scan::read_lines(file, start, end)?;
        let line = first_line(&lines);
        if let Some(value) = parse(line)? {
            return Ok((start..start + line.len() as u64, value));
        }
        before = start;
    }
    Err(io::Error::new(io::ErrorKind::InvalidData, format!("it has no sound line that starts with {prefix}")))
}

/// With a line break around it damaged, the last commit would look like a torn write, and its batch would be cut.
fn mend_last_commit(file: &LogFile, length: u64) -> io::Result<()> {
    let from = length.saturating_sub(128).max(file.packed.text_bytes);
    let tail = file.read(from, length)?;
    let Some(start) = memchr::memmem::rfind(&tail, COMMIT_PREFIX.as_bytes()).and_then(|at| at.checked_sub(1)) else {
        return Ok(());
    };
    let mended = [b"\n", &tail[start + 1..tail.len() - 1], b"\n"].concat();
    match mended != tail[start..] && sum::check(&mended[1..]) == Check::Sound {
        true => file.write(&mended, from + start as u64),
        false => Ok(()),
    }
}

/// Whether the last line after `committed` is whole and yet of no kind that a batch holds. A torn write leaves no
/// such line, so it was the batch's commit, and clients may have seen the batch.
fn ends_in_damage(file: &LogFile, committed: u64, length: u64) -> io::Result<bool> {
    let Some(start) = scan::last_line_with(file, "", length, length)?.filter(|&start| start >= committed) else {
        return Ok(false);
    };
    let opening = file.read(start, length.min(start + CHECKPOINT_PREFIX.len() as u64))?;
    let belongs =
        [EVENT_PREFIX, CHANGE_PREFIX, CHECKPOINT_PREFIX].iter().any(|prefix| opening.starts_with(prefix.as_bytes()));
    Ok(file.read(length - 1, length)? == b"\n" && !belongs)
}

fn set_aside(file: &LogFile, path: &Path, end: u64, length: u64) -> io::Result<()> {
    let aside = path.with_extension("torn");
    tracing::warn!(log = %path.display(), bytes = length - end, kept = %aside.display(), "cutting an unfinished batch");
    // On a full disk the copy fails, and the log must open all the same.
    let _ = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(aside)
        .and_then(|mut to| file.copy(end, length, |piece| to.write_all(piece)));
    file.cut(end)
}
