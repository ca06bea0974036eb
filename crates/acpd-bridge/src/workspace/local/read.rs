//! Reads a window of a file, in memory that does not depend on the file's size.

use super::browse::Ignores;
use super::confine::Confinement;
use super::{BOM, MAX_EXACT_BYTES, bounded};
use crate::workspace::files::FileErrorKind::{BinaryFile, FileTooLarge, ParseError};
use crate::workspace::files::{ByteWindow, FileBytes, FileResult, FileText, TextWindow};
use crate::workspace::quotas::Progress;
use cap_std::fs::{File, Metadata, MetadataExt};
use memchr::{memchr, memchr_iter, memmem, memrchr};
use sha2::{Digest, Sha256};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

/// The most that a client gets in one answer.
const MAX_READ_BYTES: u64 = 256 * 1024;
const DEFAULT_BYTE_WINDOW: u64 = 64 * 1024;
const MAX_LINES: u64 = 2000;
/// A NUL among this many first bytes makes a file binary.
const PROBE_BYTES: usize = 4096;
/// How far a line is looked for: under a second's work. A cursor reaches further at no cost.
const MAX_SCAN_BYTES: u64 = 1024 * 1024 * 1024;

pub fn bytes(within: &Confinement, path: &Path, window: ByteWindow) -> FileResult<FileBytes> {
    let max_bytes = bounded("maxBytes", window.max_bytes, DEFAULT_BYTE_WINDOW, MAX_READ_BYTES)?;
    let (file, metadata) = open(within, path)?;
    let (offset, size) = (window.offset.unwrap_or(0), metadata.len());
    let bytes = if offset < size { read_at(&file, offset, max_bytes)? } else { Vec::new() };
    let whole = offset == 0 && bytes.len() as u64 == size;
    Ok(FileBytes { path: path.into(), hash: whole.then(|| hash(&bytes)), bytes, offset, size, truncated: !whole })
}

pub fn text(within: &Confinement, path: &Path, window: &TextWindow) -> FileResult<FileText> {
    let (ceiling, max_lines) = if window.exact { (MAX_EXACT_BYTES, u64::MAX) } else { (MAX_READ_BYTES, MAX_LINES) };
    let max_bytes = bounded("maxBytes", window.max_bytes, ceiling, ceiling)?;
    let line = bounded("line", window.line, 1, u64::MAX)?;
    let limit = window.limit.map(|limit| bounded("limit", Some(limit), 1, max_lines)).transpose()?;
    if window.cursor.is_some() && window.line.is_some() {
        return Err(ParseError.because("give `cursor` or `line`, not both"));
    }

    let (file, metadata) = open(within, path)?;
    let size = metadata.len();
    let too_large = || FileTooLarge.because(format!("{size} bytes are over the limit of {ceiling}; read fewer lines"));
    if size > ceiling && window.line.or(limit).or(window.max_bytes).is_none() && window.cursor.is_none() {
        return Err(too_large());
    }
    let head = read_at(&file, 0, MAX_READ_BYTES)?;
    if memchr(0, &head[..head.len().min(PROBE_BYTES)]).is_some() {
        return Err(BinaryFile.because("it is a binary file"));
    }
    let (bom, small) = (head.starts_with(BOM.as_bytes()), size <= MAX_READ_BYTES);
    let start = match &window.cursor {
        Some(cursor) => read_cursor(cursor, &metadata)?,
        None => skip_lines(within.progress, &file, if bom { BOM.len() as u64 } else { 0 }, line - 1)?,
    };

    let mut slice = Slice::read(within.progress, &file, start, limit, max_bytes)?;
    if slice.is_cut && window.exact {
        return Err(too_large());
    }
    if slice.is_cut {
        slice.trim(!small || window.cursor.is_some());
    }
    let end = start + slice.bytes.len() as u64;
    if slice.ends_early && !window.exact {
        slice.bytes.pop();
    }
    Ok(FileText {
        path: path.into(),
        content: String::from_utf8(slice.bytes).map_err(|_| BinaryFile.because("it is not UTF-8 text"))?,
        bom,
        crlf: memmem::find(&head, b"\r\n").is_some(),
        size,
        truncated: slice.is_cut || slice.ends_early || size > max_bytes,
        has_more: end < size,
        next_cursor: (slice.ends_early && end < size).then(|| format!("{:x}-{end:x}", metadata.ino())),
        hash: small.then(|| hash(&head)),
        line_count: small.then(|| memchr_iter(b'\n', &head).count() as u64 + 1),
        ignored: !window.exact && Ignores::above(within, path)?.hides(path, false),
    })
}

/// A file whose every read counts as progress, so that a long one on a slow disk does not time out.
struct Reported<'a>(&'a File, &'a Progress);

impl Read for Reported<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.report()?;
        self.0.read(buffer)
    }
}

struct Slice {
    bytes: Vec<u8>,
    /// It ends with the `\n` of the last line that was asked for, or that fitted.
    ends_early: bool,
    /// It ends where the byte limit fell.
    is_cut: bool,
}

impl Slice {
    fn read(progress: &Progress, mut file: &File, start: u64, limit: Option<u64>, max_bytes: u64) -> io::Result<Self> {
        file.seek(SeekFrom::Start(start))?;
        let (mut reader, mut bytes, mut lines) =
            (BufReader::new(Reported(file, progress).take(max_bytes + 1)), Vec::new(), 0);
        while limit != Some(lines) && reader.read_until(b'\n', &mut bytes)? > 0 && bytes.ends_with(b"\n") {
            lines += 1;
        }
        let ends_early = limit == Some(lines);
        Ok(Slice { is_cut: !ends_early && bytes.len() as u64 > max_bytes, ends_early, bytes })
    }

    /// Takes off the byte past the limit, and the rest of its line or of its character.
    fn trim(&mut self, to_whole_lines: bool) {
        let line_end = memrchr(b'\n', &self.bytes).filter(|_| to_whole_lines).map(|at| at + 1);
        let is_continuation = |byte: &u8| byte & 0xC0 == 0x80;
        let character_end = || self.bytes.iter().rposition(|byte| !is_continuation(byte)).unwrap_or(0);
        self.bytes.truncate(line_end.unwrap_or_else(character_end));
        self.ends_early = line_end.is_some();
    }
}

/// The offset that lies `lines` lines after `start`, or the end of the file.
fn skip_lines(progress: &Progress, mut file: &File, start: u64, lines: u64) -> FileResult<u64> {
    file.seek(SeekFrom::Start(start))?;
    let (mut reader, mut skipped) =
        (BufReader::with_capacity(64 * 1024, Reported(file, progress).take(MAX_SCAN_BYTES)), 0);
    for _ in 0..lines {
        match reader.skip_until(b'\n')? {
            0 => break,
            length => skipped += length as u64,
        }
    }
    if skipped == MAX_SCAN_BYTES {
        return Err(FileTooLarge.because(format!("that line lies past the first {MAX_SCAN_BYTES} bytes")));
    }
    Ok(start + skipped)
}

fn read_cursor(cursor: &str, metadata: &Metadata) -> FileResult<u64> {
    let offset =
        cursor.strip_prefix(&format!("{:x}-", metadata.ino())).and_then(|hex| u64::from_str_radix(hex, 16).ok());
    let stale = || ParseError.because("`cursor` is not from this file, or the file was replaced");
    offset.filter(|&offset| offset <= metadata.len()).ok_or_else(stale)
}

fn open(within: &Confinement, path: &Path) -> FileResult<(File, Metadata)> {
    let (parent, name) = within.split(path)?;
    within.open_file(&within.open_dir(parent)?, name, false)
}

pub fn read_at(mut file: &File, offset: u64, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(max_bytes.min(DEFAULT_BYTE_WINDOW) as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn hash(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}
