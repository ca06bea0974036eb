//! Appends batches to a log, and puts a packed copy in its place.

use super::file::LogFile;
use super::packed::{Packing, Staged};
use super::recovery::{self, Recovered};
use super::tail::Tail;
use super::{Head, Log, Page};
use crate::budget::Budget;
use acpd_wire::aside;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

pub(super) const FORMAT: u32 = 2;
pub(super) const HEADER_PREFIX: &str = r#"{"acpdLog":"#;
pub(super) const CHANGE_PREFIX: &str = r#"{"change":"#;
pub(super) const CHECKPOINT_PREFIX: &str = r#"{"checkpoint":"#;
pub(super) const COMMIT_PREFIX: &str = r#"{"commit":"#;

/// Opening a log reads back to its last checkpoint, so this bounds the cost at about a millisecond.
const CHECKPOINT_EVERY_BYTES: u64 = 1024 * 1024;
/// The session waits while this much is added to a packed copy. One that has written more keeps its file for now.
const CATCH_UP_BYTES: u64 = 4 * 1024 * 1024;

impl Page {
    pub fn push_change(&mut self, change: &impl Serialize) {
        self.push_private(CHANGE_PREFIX, change);
    }
}

pub(crate) struct Writer {
    log: Arc<Log>,
    file: Arc<LogFile>,
    bytes: u64,
    checkpoint_due_at: u64,
}

impl Writer {
    /// Fails if the file exists. The first commit brings the first checkpoint.
    pub fn create(path: &Path, budget: Budget) -> io::Result<Writer> {
        let mut file = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)?;
        let mut header = Page::default();
        header.push_private(HEADER_PREFIX, &FORMAT);
        if let Err(error) = file.write_all(header.text.as_bytes()) {
            let _ = std::fs::remove_file(path);
            return Err(error);
        }
        let (file, head) =
            (LogFile { file, packed: Default::default() }, Head { bytes: header.size() as u64, ..Head::default() });
        Ok(Writer::new(file, path, head, 0, budget))
    }

    fn new(file: LogFile, path: &Path, head: Head, checkpoint_due_at: u64, budget: Budget) -> Writer {
        let file = Arc::new(file);
        let log = Log {
            file: file.clone().into(),
            path: path.to_owned().into(),
            tail: Tail::new(head, budget.clone()).into(),
            budget,
            name: uuid::Uuid::new_v4(),
            long_lines: Default::default(),
            bookmark: Default::default(),
            grown: Default::default(),
            unsynced: false.into(),
        };
        Writer { log: Arc::new(log), file, bytes: head.bytes, checkpoint_due_at }
    }

    /// Cuts what follows the last commit, keeping it in a file beside the log, and reads from the last sound
    /// checkpoint on. Blocks.
    pub fn recover<S: DeserializeOwned, C: DeserializeOwned>(
        path: &Path,
        budget: Budget,
    ) -> io::Result<(Writer, Recovered<S, C>)> {
        let file = LogFile::open(OpenOptions::new().read(true).write(true).open(path)?, path)?;
        let (recovered, head, checkpoint) = recovery::recover(&file, path)?;
        // After a new checkpoint the damage is not met again, and so it is told once.
        let due = if recovered.has_damage { 1 } else { next_checkpoint(checkpoint.start, checkpoint.end) };
        Ok((Writer::new(file, path, head, due, budget), recovered))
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
        page.push_sealed([COMMIT_PREFIX, first.format(last_id), r#","read":"#, second.format(read)]);
        // Writing costs far less than parsing, so a flood's batches stay on the daemon's thread.
        if let Err(error) = aside::run(page.size() / 8, || self.append(page)) {
            page.truncate(draft);
            // Should this fail too, what stays has no commit line, and the next write covers it.
            let _ = self.file.cut(self.bytes);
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
        struct End<'a>(&'a LogFile, u64);
        impl Write for End<'_> {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0.write(bytes, self.1)?;
                self.1 += bytes.len() as u64;
                Ok(bytes.len())
            }
            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let mut end = End(&self.file, self.bytes);
        if page.long_records.is_empty() {
            return end.write_all(page.text.as_bytes());
        }
        let (mut out, mut written) = (io::BufWriter::with_capacity(aside::LONG_BYTES, end), 0);
        for (at, record) in &page.long_records {
            out.write_all(&page.text.as_bytes()[std::mem::replace(&mut written, *at)..*at])?;
            super::event::on_one_line(record).try_for_each(|piece| out.write_all(piece.as_bytes()))?;
        }
        out.write_all(&page.text.as_bytes()[written..])?;
        out.flush()
    }

    /// Ends the log with `state`, if there is one, and gives what is to be packed. `read` is as in the last commit.
    pub fn begin_packing(&mut self, read: u64, state: Option<&impl Serialize>) -> io::Result<Packing> {
        let state_offset = self.bytes;
        if state.is_some() {
            self.checkpoint_due_at = 1;
            self.commit(&mut Page::default(), read, state, self.log.head().ended)?;
        }
        let (source, path) = (self.file.clone(), self.log.path.lock().clone());
        Ok(Packing { source, path, state_offset, end: self.bytes, last_id: self.log.head().last_id })
    }

    /// Adds to the copy what has been written since, and makes it the log in one step. Sync the log and its folder next.
    pub fn finish_packing(&mut self, staged: Staged) -> io::Result<()> {
        let Staged { file, scratch, mut end } = staged;
        if self.bytes - end > CATCH_UP_BYTES {
            return Err(io::Error::new(io::ErrorKind::Interrupted, "the session is busy again"));
        }
        let has_grown = self.bytes > end;
        self.file.copy(end, self.bytes, |piece| {
            file.write(piece, end)?;
            end += piece.len() as u64;
            Ok(())
        })?;
        // These lines may be long since synced in the file that goes.
        has_grown.then(|| file.file.sync_data()).transpose()?;
        std::fs::rename(&scratch, &*self.log.path.lock())?;
        self.file = Arc::new(file);
        *self.log.file.lock() = self.file.clone();
        Ok(())
    }
}

/// A large state, such as one with images in its queue, is written less often, so that checkpoints stay a small
/// part of the file.
fn next_checkpoint(start: u64, end: u64) -> u64 {
    end + CHECKPOINT_EVERY_BYTES.max(8 * (end - start))
}
