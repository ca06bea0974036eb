//! Holds a program's output from the moment it leaves the pipe until it is logged, wherever the daemon dies.
//!
//! The spool is two files in memory, which the keeper holds open. Bytes move from the pipe to the current one in one
//! system call, and the same call advances the file position that keeper and daemon share, so that position always
//! says how much has been taken. The other file is reused once all of it has been released.
//!
//! Each file starts with a header: the stream offset of its first byte, and a released offset. The file with the
//! higher first offset is the current one, so a single small write switches files. Nothing at or after the highest
//! released offset in a header is ever overwritten.

use crate::os;
use bytes::{Buf, BytesMut};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

const HEADER_BYTES: u64 = 16;
/// The files take turns at this size, so that their pages are reused while they are still in the processor's cache.
const TURN_BYTES: u64 = 256 * 1024;
/// A file that a long line has grown past this is cut back before it is reused.
const KEPT_BYTES: u64 = 4 * 1024 * 1024;

struct SpoolFile {
    file: File,
    /// The stream offset of the byte after the header.
    base: u64,
}

impl SpoolFile {
    /// Also gives the released offset in its header.
    fn open(file: File) -> io::Result<(SpoolFile, u64)> {
        let mut header = [0; HEADER_BYTES as usize];
        file.read_exact_at(&mut header, 0)?;
        let mut fields = &header[..];
        Ok((SpoolFile { file, base: fields.get_u64() }, fields.get_u64()))
    }

    fn write_header(&mut self, base: u64, released: u64) -> io::Result<()> {
        self.file.write_all_at([base.to_be_bytes(), released.to_be_bytes()].as_flattened(), 0)?;
        self.base = base;
        Ok(())
    }
}

/// In stream offsets, `previous.base <= released <= given <= taken`.
pub struct Spool {
    current: SpoolFile,
    previous: SpoolFile,
    released: u64,
    given: u64,
    taken: u64,
}

impl Spool {
    /// The files of an empty spool.
    pub fn create() -> io::Result<[File; 2]> {
        let mut files = [os::anonymous_file()?, os::anonymous_file()?];
        files.iter_mut().try_for_each(|file| file.write_all(&[0; HEADER_BYTES as usize]))?;
        Ok(files)
    }

    /// Carries on from wherever the last user of these files stopped.
    pub fn open([first, second]: [OwnedFd; 2]) -> io::Result<Spool> {
        let (mut current, released) = SpoolFile::open(first.into())?;
        let (mut previous, also_released) = SpoolFile::open(second.into())?;
        if previous.base > current.base {
            std::mem::swap(&mut current, &mut previous);
        }
        let taken = current.base + os::moved_until(&current.file)? - HEADER_BYTES;
        let released = released.max(also_released);
        Ok(Spool { current, previous, released, given: released, taken })
    }

    /// The offset of the next byte that `give` gives.
    pub fn position(&self) -> u64 {
        self.given
    }

    /// Records that the bytes before `offset` are stored, so that the next daemon skips them. It takes about 0.4 µs.
    pub fn release(&mut self, offset: u64) {
        if self.released < offset
            && offset <= self.given
            && self.current.write_header(self.current.base, offset).is_ok()
        {
            self.released = offset;
        }
    }

    pub fn has_more(&self) -> bool {
        self.given < self.taken
    }

    /// Moves up to `limit` bytes out of the pipe.
    pub fn take(&mut self, pipe: BorrowedFd, limit: usize) -> io::Result<usize> {
        if self.taken - self.current.base >= TURN_BYTES && self.released >= self.current.base {
            self.switch()?;
        }
        let moved = os::move_from_pipe(pipe, &self.current.file, limit)?;
        self.taken += moved as u64;
        Ok(moved)
    }

    /// Appends the next of the bytes that were taken.
    pub fn give(&mut self, buffer: &mut BytesMut) -> io::Result<usize> {
        let (part, end) = match self.given < self.current.base {
            true => (&self.previous, self.current.base),
            false => (&self.current, self.taken),
        };
        let at = HEADER_BYTES + self.given - part.base;
        let read = os::read_into(buffer, (end - self.given) as usize, &part.file, Some(at))?;
        self.given += read as u64;
        Ok(read)
    }

    /// Gives back the memory of what is released.
    pub fn trim(&mut self) -> io::Result<()> {
        if self.released == self.taken && self.taken > self.current.base {
            self.switch()?;
        }
        if self.released >= self.current.base {
            self.previous.file.set_len(HEADER_BYTES)?;
        }
        self.current.file.set_len(HEADER_BYTES + self.taken - self.current.base)
    }

    /// The current file must not be empty, and the previous one must be wholly released.
    fn switch(&mut self) -> io::Result<()> {
        let grown = self.current.base - self.previous.base > KEPT_BYTES;
        os::reuse_from(&self.previous.file, HEADER_BYTES)?;
        self.previous.write_header(self.taken, self.released)?;
        std::mem::swap(&mut self.current, &mut self.previous);
        if grown { self.current.file.set_len(HEADER_BYTES) } else { Ok(()) }
    }
}
