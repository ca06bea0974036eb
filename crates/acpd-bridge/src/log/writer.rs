//! Appends batches to a log, and reopens one after any kind of stop.

use super::event::EVENT_PREFIX;
use super::tail::Tail;
use super::{Head, Log, Page, scan};
use crate::budget::Budget;
use acpd_wire::{LineBuffer, aside};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

const FORMAT: u32 = 1;
pub(super) const HEADER_PREFIX: &str = r#"{"acpdLog":"#;
const CHANGE_PREFIX: &str = r#"{"change":"#;
const CHECKPOINT_PREFIX: &str = r#"{"checkpoint":"#;
const COMMIT_PREFIX: &str = r#"{"commit":"#;

/// Opening a log reads back to its last checkpoint, so this bounds the cost at about a millisecond.
const CHECKPOINT_EVERY_BYTES: u64 = 1024 * 1024;

impl Page {
    pub fn push_change(&mut self, change: &impl Serialize) {
        self.push_private(CHANGE_PREFIX, change);
    }
}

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

pub(crate) struct Writer {
    log: Arc<Log>,
    bytes: u64,
    checkpoint_due_at: u64,
}

impl Writer {
    /// Fails if the file exists. The first commit brings the first checkpoint.
    pub fn create(path: &Path, budget: Budget) -> io::Result<Writer> {
        let mut file = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)?;
        let header = format!("{HEADER_PREFIX}{FORMAT}}}\n");
        if let Err(error) = file.write_all(header.as_bytes()) {
            let _ = std::fs::remove_file(path);
            return Err(error);
        }
        Ok(Writer::new(file, path, Head { bytes: header.len() as u64, ..Head::default() }, 0, budget))
    }

    fn new(file: File, path: &Path, head: Head, checkpoint_due_at: u64, budget: Budget) -> Writer {
        let log = Log {
            file,
            path: path.to_owned().into(),
            tail: Tail::new(head, budget.clone()).into(),
            budget,
            name: uuid::Uuid::new_v4(),
            long_lines: Default::default(),
            grown: Default::default(),
            unsynced: false.into(),
        };
        Writer { log: Arc::new(log), bytes: head.bytes, checkpoint_due_at }
    }

    /// Cuts what follows the last commit, keeping it in a file beside the log, and reads from the last sound
    /// checkpoint on. Blocks.
    pub fn recover<S: DeserializeOwned, C: DeserializeOwned>(
        path: &Path,
        budget: Budget,
    ) -> io::Result<(Writer, Recovered<S, C>)> {
        #[derive(Deserialize)]
        struct Commit {
            commit: u64,
            read: u64,
        }
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        let length = file.metadata()?.len();
        let header = record::<u32>(first_line(&scan::read_lines(&file, 0, length.min(64))?), HEADER_PREFIX)?;
        if let Some(newer) = header.filter(|&format| format > FORMAT) {
            return Err(io::Error::other(format!("it has format {newer}, and this acpd reads format {FORMAT}")));
        }
        let (_, mut end, mut commit) =
            last_sound(&file, COMMIT_PREFIX, length, |line| Ok(serde_json::from_slice::<Commit>(line).ok()))?;
        if ends_in_damage(&file, end, length)? {
            end = length;
            let last_event = scan::last_line_with(&file, EVENT_PREFIX, end, end)?;
            let last_id = last_event.map_or(Ok(None), |start| scan::next_event(&file, start - 1, end))?;
            commit.commit = last_id.map_or(0, |(_, id)| id).max(commit.commit);
        }
        let (start, mut offset, checkpoint) =
            last_sound(&file, CHECKPOINT_PREFIX, end, |line| record(line, CHECKPOINT_PREFIX))?;
        let due = next_checkpoint(start, offset);
        let (mut changes, mut has_damage) = (Vec::new(), false);
        while offset < end {
            let lines = scan::read_lines(&file, offset, end)?;
            for line in LineBuffer::split(&lines) {
                if !line.starts_with(CHANGE_PREFIX.as_bytes()) {
                    has_damage |= is_damaged(line)?;
                    continue;
                }
                match record(line, CHANGE_PREFIX)? {
                    Some(change) => changes.push(change),
                    None => {
                        has_damage = true;
                        tracing::warn!(log = %path.display(), near = offset, "skipping a damaged line");
                    }
                }
            }
            offset += lines.len() as u64;
        }
        if end < length {
            set_aside(&file, path, end, length)?;
        }
        let head = Head { last_id: commit.commit, bytes: end, ..Head::default() };
        Ok((
            Writer::new(file, path, head, due, budget),
            Recovered { checkpoint, changes, read: commit.read, has_damage },
        ))
    }

    pub fn log(&self) -> &Arc<Log> {
        &self.log
    }

    /// Writes `page`, then hands it to the readers. `state` is the state after it. If this fails,
    /// `page` and the log are as they were. It gives the number of bytes written.
    pub fn commit(
        &mut self,
        page: &mut Page,
        read: u64,
        state: Option<&impl Serialize>,
        ended: bool,
    ) -> io::Result<u64> {
        let draft = page.mark();
        // Opening a log holds every change since the last checkpoint, so long ones bring the next one nearer.
        let mut due = self.checkpoint_due_at.saturating_sub(3 * page.long_bytes() as u64);
        let start = self.bytes + page.size() as u64;
        if let Some(state) = state.filter(|_| start >= due) {
            page.push_private(CHECKPOINT_PREFIX, state);
            // The first is soon followed by a second, so that no single line holds the whole session.
            let is_first = self.checkpoint_due_at == 0;
            due = if is_first { 1 } else { next_checkpoint(start, self.bytes + page.size() as u64) };
        } else if self.checkpoint_due_at > 0 {
            due = due.max(1);
        }
        let last_id = page.last_id().max(self.log.head().last_id);
        let (mut first, mut second) = (itoa::Buffer::new(), itoa::Buffer::new());
        page.text.extend([COMMIT_PREFIX, first.format(last_id), r#","read":"#, second.format(read), "}\n"]);
        // Writing costs far less than parsing, so a flood's batches stay on the daemon's thread.
        if let Err(error) = aside::run(page.size() / 8, || self.append(page)) {
            page.truncate(draft);
            // Should this fail too, what stays has no commit line, and the next write covers it.
            let _ = self.log.file.set_len(self.bytes);
            return Err(error);
        }
        let written = page.size() as u64;
        self.bytes += written;
        self.checkpoint_due_at = due;
        let has_events = page.first_id().is_some();
        let mut tail = self.log.tail.lock();
        tail.head = Head { last_id, bytes: self.bytes, ended, ..tail.head };
        tail.push(std::mem::take(page));
        drop(tail);
        if has_events {
            self.log.grown.notify_waiters();
        }
        Ok(written)
    }

    /// A long record is written from where it lies. All else takes one write.
    fn append(&self, page: &Page) -> io::Result<()> {
        struct End<'a>(&'a File, u64);
        impl Write for End<'_> {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0.write_all_at(bytes, self.1)?;
                self.1 += bytes.len() as u64;
                Ok(bytes.len())
            }
            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let mut end = End(&self.log.file, self.bytes);
        if page.long_records.is_empty() {
            return end.write_all(page.text.as_bytes());
        }
        let (mut out, mut written) = (io::BufWriter::with_capacity(aside::LONG_BYTES, end), 0);
        for (at, record) in &page.long_records {
            out.write_all(&page.text.as_bytes()[std::mem::replace(&mut written, *at)..*at])?;
            for piece in record.parts().flat_map(|part| part.split_inclusive('\n')) {
                // A line break in JSON lies between its values.
                match piece.strip_suffix('\n') {
                    Some(piece) => write!(out, "{piece} ")?,
                    None => out.write_all(piece.as_bytes())?,
                }
            }
        }
        out.write_all(&page.text.as_bytes()[written..])?;
        out.flush()
    }
}

/// A large state, such as one with images in its queue, is written less often, so that checkpoints stay a small
/// part of the file.
fn next_checkpoint(start: u64, end: u64) -> u64 {
    end + CHECKPOINT_EVERY_BYTES.max(8 * (end - start))
}

fn first_line(lines: &[u8]) -> &[u8] {
    LineBuffer::split(lines).next().unwrap_or_default()
}

/// Gives `None` for a damaged line. A sound one that names something unknown is from a newer acpd, and is an error.
fn record<T: DeserializeOwned>(line: &[u8], prefix: &str) -> io::Result<Option<T>> {
    let Some(json) = line.strip_prefix(prefix.as_bytes()).and_then(|rest| rest.strip_suffix(b"}\n")) else {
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

/// Judges a line that is no change. It fails for a sound record of a kind that this acpd does not write.
fn is_damaged(line: &[u8]) -> io::Result<bool> {
    if [EVENT_PREFIX, COMMIT_PREFIX, CHECKPOINT_PREFIX].iter().any(|prefix| line.starts_with(prefix.as_bytes())) {
        return Ok(false);
    }
    match serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(line).map(|fields| Vec::from_iter(fields.into_keys()))
    {
        // An event or a commit whose first key is damaged still has its other keys.
        Ok(keys) if keys.len() == 1 => Err(from_a_newer_acpd(&format!("`{}`", keys.concat()))),
        _ => Ok(true),
    }
}

fn from_a_newer_acpd(name: &str) -> io::Error {
    io::Error::other(format!("it holds a record, {name}, that only a newer acpd can read"))
}

/// The start, end and value of the last whole line before `end` that has `prefix` and parses.
fn last_sound<T>(
    file: &File,
    prefix: &str,
    end: u64,
    parse: impl Fn(&[u8]) -> io::Result<Option<T>>,
) -> io::Result<(u64, u64, T)> {
    let mut before = end;
    while let Some(start) = scan::last_line_with(file, prefix, before, end)? {
        let lines = scan::read_lines(file, start, end)?;
        let line = first_line(&lines);
        if let Some(value) = parse(line)?.filter(|_| line.ends_with(b"\n")) {
            return Ok((start, start + line.len() as u64, value));
        }
        before = start;
    }
    Err(io::Error::new(io::ErrorKind::InvalidData, format!("it has no sound line that starts with {prefix}")))
}

/// Whether the last line after `committed` is whole and yet of no kind that a batch holds. A torn write leaves no
/// such line, so it was the batch's commit, and clients may have seen the batch.
fn ends_in_damage(file: &File, committed: u64, length: u64) -> io::Result<bool> {
    let Some(start) = scan::last_line_with(file, "", length, length)?.filter(|&start| start >= committed) else {
        return Ok(false);
    };
    let line = scan::read_lines(file, start, length)?;
    let belongs =
        [EVENT_PREFIX, CHANGE_PREFIX, CHECKPOINT_PREFIX].iter().any(|prefix| line.starts_with(prefix.as_bytes()));
    Ok(line.ends_with(b"\n") && !belongs)
}

fn set_aside(mut file: &File, path: &Path, end: u64, length: u64) -> io::Result<()> {
    use std::io::{Seek, SeekFrom};
    let aside = path.with_extension("torn");
    tracing::warn!(log = %path.display(), bytes = length - end, kept = %aside.display(), "cutting an unfinished batch");
    file.seek(SeekFrom::Start(end))?;
    // On a full disk the copy fails, and the log must open all the same.
    let _ = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(aside)
        .and_then(|mut to| io::copy(&mut file, &mut to));
    file.set_len(end)
}
