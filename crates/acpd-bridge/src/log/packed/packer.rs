//! Writes a packed copy of a log, while the log itself is still read and written.

use super::block::{self, Header, Kind, MAX_TEXT_BYTES};
use super::{MAX_FRAME_BLOCKS, MAX_LINE_BYTES, columns, shared};
use crate::log::file::LogFile;
use crate::log::{scan, sum};
use acpd_wire::aside::LONG_BYTES;
use acpd_wire::update_kind;
use memchr::{memchr, memmem};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempPath;

/// A block of short lines has this much text. It is what one damaged byte costs, and one seek unpacks.
const BLOCK_BYTES: usize = 256 * 1024;
/// A block of longer lines has room for this many, so that it sees what they repeat.
const BLOCK_LINES: usize = 16;
/// An image or a list of commands of this size is stored once. A run of several lines is shorter.
const VALUE_BYTES: usize = 2 * sum::RUN_BYTES;
/// This much at the end of a packed log is packed again with what follows, so that short visits leave no small blocks.
const REPACKED_BYTES: u64 = 1024 * 1024;

/// A log as it was when it was asked to be packed. Drop it on a thread that may block, since it can be the last to hold
/// a large file that has been replaced.
pub struct Packing {
    pub(in crate::log) source: Arc<LogFile>,
    pub(in crate::log) path: PathBuf,
    /// The last batch starts here. It holds the whole state, and gets a frame of its own, so that no one damaged block
    /// keeps the session from opening.
    pub(in crate::log) state_offset: u64,
    pub(in crate::log) end: u64,
    pub(in crate::log) last_id: u64,
}

/// A packed copy of a log's text up to `end`, on the disk under a scratch name. Dropping it removes the copy.
pub struct Staged {
    pub(in crate::log) file: LogFile,
    pub(in crate::log) scratch: TempPath,
    pub(in crate::log) end: u64,
}

impl Packing {
    /// Blocks to write the copy at `scratch`. It asks `go_on` before each page of lines.
    pub fn stage(&self, scratch: &Path, go_on: impl Fn() -> io::Result<()>) -> io::Result<Staged> {
        let (file, staged) = super::create(scratch)?;
        let (kept, mut offset) = self.first_block_to_pack()?;
        let packed = &self.source.packed;
        let kept_bytes =
            packed.blocks.get(kept).map(|block| block.position).or(packed.end.map(|(position, _)| position));
        let position = kept_bytes.unwrap_or(packed.stored_bytes);
        // Nothing else uses this descriptor's own position.
        (&self.source.file).rewind()?;
        io::copy(&mut (&self.source.file).take(position), &mut &file)?;
        let values = packed.blocks[..kept].iter().filter(|block| block.header.kind == Kind::Value);
        let values = values.map(|block| (block.header.sum, block.position)).collect();
        let mut packer =
            Packer { log: &self.path, scratch, file, position, values, lines: Lines::new(true), frame: None };
        for end in [self.state_offset, self.end] {
            while offset < end {
                go_on()?;
                let lines = match scan::short_lines(&self.source, offset, end, scan::PAGE_BYTES)? {
                    Some(lines) => lines,
                    None => self.long_line(offset, end)?,
                };
                sum::runs(&lines).try_for_each(|run| packer.add_run(run))?;
                offset += lines.len() as u64;
            }
            packer.write_lines(true)?;
            packer.frame = None;
        }
        // Should this header be damaged, the line break keeps it from spoiling the first plain line.
        packer.write(&Header { id: self.last_id, ..Header::of(Kind::End, b"") }.with_payload(b"\n"))?;
        packer.file.sync_data()?;
        let file = LogFile::open(packer.file, &self.path)?;
        if file.packed.text_bytes != self.end || file.packed.is_cut_short() {
            return Err(io::Error::other("the packed copy does not have the log's length"));
        }
        Ok(Staged { file, scratch: staged, end: self.end })
    }

    /// Gives its index and its offset. A damaged block is kept as it is.
    fn first_block_to_pack(&self) -> io::Result<(usize, u64)> {
        let (packed, file) = (&self.source.packed, &self.source.file);
        let mut first = (packed.blocks.len(), packed.text_bytes);
        for (index, block) in packed.blocks.iter().enumerate().rev() {
            if packed.text_bytes - block.offset > REPACKED_BYTES || packed.unpack(file, index)?.text.is_none() {
                break;
            }
            if block.header.starts_line {
                first = (index, block.offset);
            }
        }
        Ok(first)
    }

    fn long_line(&self, from: u64, end: u64) -> io::Result<Vec<u8>> {
        match scan::line_end(&self.source, from, end)? {
            to if to - from <= MAX_LINE_BYTES => self.source.read(from, to),
            _ => Err(io::Error::other(format!("it has a line of more than {} MiB", MAX_LINE_BYTES >> 20))),
        }
    }
}

/// The lines that wait for a block.
struct Lines {
    text: Vec<u8>,
    starts_line: bool,
    /// The id and offset of the first event.
    landmark: Option<(u64, usize)>,
    longest: usize,
}

impl Lines {
    fn new(starts_line: bool) -> Lines {
        Lines { text: Vec::new(), starts_line, landmark: None, longest: 0 }
    }
}

struct Frame {
    /// Those of its last block.
    columns: Vec<u8>,
    blocks: usize,
    text_bytes: usize,
}

struct Packer<'a> {
    log: &'a Path,
    scratch: &'a Path,
    file: File,
    position: u64,
    /// The position of each `Value`, by its sum.
    values: HashMap<u32, u64>,
    lines: Lines,
    frame: Option<Frame>,
}

impl Packer<'_> {
    fn add_run(&mut self, run: &[u8]) -> io::Result<()> {
        if self.lines.text.len() + run.len() > MAX_TEXT_BYTES && run.len() <= MAX_TEXT_BYTES {
            self.write_lines(true)?;
        }
        self.lines.landmark = self.lines.landmark.or_else(|| Some((scan::id_of(run)?, self.lines.text.len())));
        self.lines.longest = self.lines.longest.max(run.len());
        let mut added = 0;
        for (value, is_shared) in values_in(run) {
            self.add_text(&run[added..value.start])?;
            self.write_lines(false)?;
            added = value.end;
            match is_shared {
                true => run[value].chunks(MAX_TEXT_BYTES).try_for_each(|text| self.write_shared(text))?,
                false => run[value].chunks(BLOCK_BYTES).try_for_each(|text| self.write_value(text))?,
            }
        }
        self.add_text(&run[added..])?;
        let is_full = self.lines.text.len() >= (BLOCK_LINES * self.lines.longest).clamp(BLOCK_BYTES, MAX_TEXT_BYTES);
        if is_full { self.write_lines(true) } else { Ok(()) }
    }

    fn add_text(&mut self, mut text: &[u8]) -> io::Result<()> {
        while self.lines.text.len() + text.len() > MAX_TEXT_BYTES {
            let part;
            (part, text) = text.split_at(MAX_TEXT_BYTES - self.lines.text.len());
            self.lines.text.extend_from_slice(part);
            self.write_lines(false)?;
        }
        self.lines.text.extend_from_slice(text);
        Ok(())
    }

    fn write_lines(&mut self, ends_line: bool) -> io::Result<()> {
        let Lines { text, starts_line, landmark, longest } = std::mem::replace(&mut self.lines, Lines::new(ends_line));
        if text.is_empty() {
            return Ok(());
        }
        let parts = columns::split(&text);
        let (parts, columns) = (parts.each_ref().map(Vec::as_slice), parts.concat());
        let alone = || block::compress(&parts, &[]);
        let (payload, earlier) = match self.frame.take().filter(|frame| frame.blocks < MAX_FRAME_BLOCKS) {
            Some(frame) if frame.text_bytes < BLOCK_BYTES => (block::compress(&parts, &frame.columns)?, Some(frame)),
            // A frame grows further only while its lines mostly repeat, as a growing output's do.
            Some(frame) if longest > sum::RUN_BYTES || !starts_line => {
                let (joined, alone) = (block::compress(&parts, &frame.columns)?, alone()?);
                if 2 * joined.len() < alone.len() { (joined, Some(frame)) } else { (alone, None) }
            }
            _ => (alone()?, None),
        };
        // The log is about to be replaced, so no fault in the packing may go unnoticed.
        let unpacked = block::decompress(&payload, earlier.as_ref().map_or(&[], |frame| &frame.columns));
        if unpacked.and_then(|columns| columns::join(&columns, text.len())).is_none_or(|joined| joined != text) {
            return Err(io::Error::other("a block does not unpack to its lines"));
        }
        let (kind, (id, id_offset)) =
            (if earlier.is_some() { Kind::MoreLines } else { Kind::Lines }, landmark.unwrap_or_default());
        self.write(
            &Header { starts_line, id, id_offset: id_offset as u32, ..Header::of(kind, &text) }.with_payload(&payload),
        )?;
        let (blocks, text_bytes) = earlier.map_or((0, 0), |frame| (frame.blocks, frame.text_bytes));
        self.frame = Some(Frame { columns, blocks: blocks + 1, text_bytes: text_bytes + text.len() });
        Ok(())
    }

    fn write_value(&mut self, text: &[u8]) -> io::Result<()> {
        let header = Header::of(Kind::Repeat, text);
        if let Some(&original) = self.values.get(&header.sum)
            && block::read_value(&self.file, original)?.is_some_and(|found| found == text)
        {
            return self.write(&header.with_payload(&original.to_le_bytes()));
        }
        self.values.insert(header.sum, self.position);
        self.write(&block::value(text)?)
    }

    fn write_shared(&mut self, text: &[u8]) -> io::Result<()> {
        let name = shared::keep(self.log, text, &self.scratch.with_extension("shared.scratch"))?;
        self.write(&Header::of(Kind::Shared, text).with_payload(name.as_bytes()))
    }

    fn write(&mut self, block: &[u8]) -> io::Result<()> {
        self.file.write_all_at(block, self.position)?;
        self.position += block.len() as u64;
        Ok(())
    }
}

/// The parts of a run that may well come again, each with whether other logs will have it too.
fn values_in(run: &[u8]) -> Vec<(Range<usize>, bool)> {
    if run.len() < VALUE_BYTES {
        return Vec::new();
    }
    if let Some(list) = list_of_commands(run) {
        return vec![(list, true)];
    }
    let (mut values, mut at) = (Vec::new(), 0);
    while let Some(start) = run.get(at..).and_then(|rest| memchr(b'"', rest)).map(|quote| at + quote + 1)
        && let Some(length) = columns::string_length(&run[start..])
    {
        let key = run[..start - 1].trim_ascii_end();
        if length >= VALUE_BYTES && (key.ends_with(br#""data":"#) || key.ends_with(br#""blob":"#)) {
            values.push((start..start + length, false));
        } else if length >= LONG_BYTES {
            // An output may still be growing, so its last piece stays among the lines.
            values.push((start..start + length - length % BLOCK_BYTES, false));
        }
        at = start + length + 1;
    }
    values
}

fn list_of_commands(line: &[u8]) -> Option<Range<usize>> {
    const DATA_KEY: &[u8] = br#","data":"#;
    scan::id_of(line)?;
    let data = memmem::find(line, DATA_KEY)? + DATA_KEY.len()..sum::content(line)?.len();
    let update = str::from_utf8(line.get(data.clone())?).ok()?;
    (update_kind(update) == "available_commands_update").then_some(data)
}
