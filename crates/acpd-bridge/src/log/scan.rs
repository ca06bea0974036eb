//! Finds lines in a log without reading all of it. A newline occurs only between lines, and ids only grow, so the text
//! is its own index.

use super::event::EVENT_PREFIX;
use super::file::LogFile;
use super::packed::MAX_LINE_BYTES;
use super::sum::{self, Check, SEAL_BYTES};
use acpd_wire::aside::LONG_BYTES;
use memchr::{memchr, memmem, memrchr};
use std::io;
use std::ops::Range;

/// One read of a reader that is behind: large enough to hide the hop to a blocking thread.
pub const PAGE_BYTES: u64 = 256 * 1024;
const PROBE_BYTES: u64 = 16 * 1024;
/// Neighbouring probes overlap by more than any prefix with its number.
const OVERLAP_BYTES: u64 = 64;

/// About a page of whole runs from `from`, and at least one line, with their end. `end` is the end of a line.
pub fn read_lines(file: &LogFile, from: u64, end: u64) -> io::Result<(Vec<u8>, u64)> {
    if let Some(lines) = short_lines(file, from, end, PAGE_BYTES)? {
        let to = from + lines.len() as u64;
        return Ok((lines, to));
    }
    let to = line_end(file, from, end)?;
    Ok((long_line(file, from, to)?, to))
}

/// A few blocks could unpack to a line of any length. One that acpd would not have packed reads as a damaged line.
pub fn long_line(file: &LogFile, from: u64, to: u64) -> io::Result<Vec<u8>> {
    match file.packed.text_bytes.min(to).saturating_sub(from) > MAX_LINE_BYTES {
        true => Ok(b"\0\n".into()),
        false => file.read(from, to),
    }
}

/// About `bytes` of whole runs from `from`, and at least one line. It is `None` if that one is long.
pub fn short_lines(file: &LogFile, from: u64, end: u64, bytes: u64) -> io::Result<Option<Vec<u8>>> {
    // No run is as long as the second read, so lines that never end one are damaged, and may be cut anywhere.
    let first_run = |lines: &[u8]| sum::end_of_first_run(lines).or_else(|| Some(memrchr(b'\n', lines)? + 1));
    for (bytes, find) in [(bytes, sum::end_of_last_run as fn(&[u8]) -> _), (LONG_BYTES as u64, first_run)] {
        let mut lines = file.read(from, end.min(from + bytes))?;
        if let Some(length) = find(&lines).or((from + bytes >= end).then_some(lines.len())) {
            lines.truncate(length);
            return Ok(Some(lines));
        }
    }
    Ok(None)
}

/// The end of the line that `from` lies in.
pub fn line_end(file: &LogFile, mut from: u64, end: u64) -> io::Result<u64> {
    while from < end {
        if let Some(at) = memchr(b'\n', &file.read(from, end.min(from + PAGE_BYTES))?) {
            return Ok(from + at as u64 + 1);
        }
        from += PAGE_BYTES;
    }
    Ok(end)
}

/// Whether a long line has a sum that does not fit it. It holds little of the line at a time.
pub fn fails_its_sum(file: &LogFile, from: u64, to: u64) -> io::Result<bool> {
    let (content_end, mut hasher) = (to.saturating_sub(SEAL_BYTES as u64), crc32fast::Hasher::new());
    file.copy(from, content_end, |piece| {
        hasher.update(piece);
        Ok(())
    })?;
    let seal = file.read(content_end, to)?;
    Ok(sum::has_seal(&seal) && seal != sum::seal(hasher.finalize()))
}

/// The id of the event whose line starts at `from`, if an event's does.
pub fn id_at(file: &LogFile, from: u64, end: u64) -> io::Result<Option<u64>> {
    Ok(id_of(&file.read(from, end.min(from + OVERLAP_BYTES))?))
}

pub fn id_of(line: &[u8]) -> Option<u64> {
    let rest = line.strip_prefix(EVENT_PREFIX.as_bytes())?;
    str::from_utf8(&rest[..memchr(b',', rest)?]).ok()?.parse().ok()
}

/// The offset and id of the first event that begins a run after `from` and before `end`.
pub fn next_event(file: &LogFile, mut from: u64, end: u64) -> io::Result<Option<(u64, u64)>> {
    let needle = format!("\n{EVENT_PREFIX}");
    while from < end {
        let probe = file.read(from, end.min(from + PROBE_BYTES + OVERLAP_BYTES))?;
        for at in memmem::find_iter(&probe, &needle).filter(|&at| at > 1 && sum::ends_run(&probe, at)) {
            if let Some(id) = id_of(&probe[at + 1..]) {
                return Ok(Some((from + at as u64 + 1, id)));
            }
        }
        from += PROBE_BYTES;
    }
    Ok(None)
}

/// The start of a run at or shortly before the event `id`, which starts `within` these offsets.
pub fn offset_of(file: &LogFile, id: u64, within: Range<u64>, end: u64) -> io::Result<u64> {
    let (mut low, mut high) = if id > 1 { (within.start, within.end) } else { (0, 0) };
    loop {
        while high.saturating_sub(low) > PROBE_BYTES {
            let middle = low + (high - low) / 2;
            match next_event(file, middle, end.min(high + OVERLAP_BYTES))? {
                Some((offset, found)) if found <= id && offset < high => low = offset,
                _ => high = middle,
            }
        }
        // A damaged id may have led the search past the event.
        let lines = if low > 0 { short_lines(file, low, end, 2 * sum::RUN_BYTES as u64)? } else { None };
        if lines.is_none_or(|lines| sum::runs(&lines).next().map(sum::check) != Some(Check::Damaged)) {
            return Ok(low);
        }
        (low, high) = (0, low);
    }
}

/// The start of the last line, other than the first, that starts with `prefix` before `before`.
pub fn last_line_with(file: &LogFile, prefix: &str, mut before: u64, end: u64) -> io::Result<Option<u64>> {
    let needle = format!("\n{prefix}");
    while before > 1 {
        let from = before.saturating_sub(4 * PROBE_BYTES);
        let probe = file.read(from, end.min(before - 2 + needle.len() as u64))?;
        if let Some(at) = memmem::rfind(&probe, needle.as_bytes()) {
            return Ok(Some(from + at as u64 + 1));
        }
        before = from + 1;
    }
    Ok(None)
}
