//! A log's file: packed blocks, if it has any, and then plain lines. Offsets count the log's text, so they are the same
//! before and after packing.

use super::packed::Packed;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub struct LogFile {
    pub file: File,
    pub packed: Packed,
}

impl LogFile {
    /// Blocks to find the blocks in `file`, which belongs at `path`.
    pub fn open(file: File, path: &Path) -> io::Result<LogFile> {
        Ok(LogFile { packed: Packed::find(&file, path)?, file })
    }

    /// Where an offset in the plain lines lies in the file.
    pub fn position(&self, offset: u64) -> u64 {
        self.packed.stored_bytes + offset.saturating_sub(self.packed.text_bytes)
    }

    /// The length of the text, with any unfinished batch.
    pub fn length(&self) -> io::Result<u64> {
        Ok(self.packed.text_bytes + self.file.metadata()?.len().saturating_sub(self.packed.stored_bytes))
    }

    pub fn read(&self, from: u64, to: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; to.saturating_sub(from) as usize];
        let packed_bytes = self.packed.text_bytes.min(to).saturating_sub(from);
        let (packed, plain) = bytes.split_at_mut(packed_bytes as usize);
        self.packed.read(&self.file, from, packed)?;
        self.file.read_exact_at(plain, self.position(from))?;
        Ok(bytes)
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, self.position(offset))
    }

    pub fn cut(&self, offset: u64) -> io::Result<()> {
        self.file.set_len(self.position(offset))
    }

    /// Gives the text in `from..to` to `take`, a piece at a time.
    pub fn copy(&self, from: u64, to: u64, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        const PIECE_BYTES: u64 = 256 * 1024;
        let mut starts = (from..to).step_by(PIECE_BYTES as usize);
        starts.try_for_each(|start| take(&self.read(start, to.min(start + PIECE_BYTES))?))
    }
}
