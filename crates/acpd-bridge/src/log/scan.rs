//! Finds lines in a log file without reading all of it. A newline occurs only between lines, and ids only grow,
//! so the file is its own index.

use super::event::EVENT_PREFIX;
use acpd_wire::aside::LONG_BYTES;
use memchr::{memchr, memmem, memrchr};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// One read of a reader that is behind: large enough to hide the hop to a blocking thread.
pub const PAGE_BYTES: u64 = 256 * 1024;
const PROBE_BYTES: u64 = 16 * 1024;
/// Neighbouring probes overlap by more than any prefix with its number.
const OVERLAP_BYTES: u64 = 64;

pub fn read(file: &File, from: u64, to: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; to.saturating_sub(from) as usize];
    file.read_exact_at(&mut bytes, from)?;
    Ok(bytes)
}

/// About a page of whole lines from `from`, and at least one. `end` is the end of a line.
pub fn read_lines(file: &File, from: u64, end: u64) -> io::Result<Vec<u8>> {
    match short_lines(file, from, end, PAGE_BYTES)? {
        Some(lines) => Ok(lines),
        None => read(file, from, line_end(file, from, end)?),
    }
}

/// About `bytes` of whole lines from `from`, and at least one. It is `None` if that one is long.
pub fn short_lines(file: &File, from: u64, end: u64, bytes: u64) -> io::Result<Option<Vec<u8>>> {
    for (bytes, find) in [(bytes, memrchr as fn(u8, &[u8]) -> _), (LONG_BYTES as u64, memchr)] {
        let mut lines = read(file, from, end.min(from + bytes))?;
        if let Some(length) = find(b'\n', &lines).map(|at| at + 1).or((from + bytes >= end).then_some(lines.len())) {
            lines.truncate(length);
            return Ok(Some(lines));
        }
    }
    Ok(None)
}

/// The end of the line that `from` lies in.
pub fn line_end(file: &File, mut from: u64, end: u64) -> io::Result<u64> {
    while from < end {
        if let Some(at) = memchr(b'\n', &read(file, from, end.min(from + PAGE_BYTES))?) {
            return Ok(from + at as u64 + 1);
        }
        from += PAGE_BYTES;
    }
    Ok(end)
}

/// The id of the event whose line starts at `from`, if an event's does.
pub fn id_at(file: &File, from: u64, end: u64) -> io::Result<Option<u64>> {
    Ok(read(file, from, end.min(from + OVERLAP_BYTES))?.strip_prefix(EVENT_PREFIX.as_bytes()).and_then(leading_id))
}

fn leading_id(rest: &[u8]) -> Option<u64> {
    str::from_utf8(&rest[..memchr(b',', rest)?]).ok()?.parse().ok()
}

/// The offset and id of the first event whose line starts after `from` and before `end`.
pub fn next_event(file: &File, mut from: u64, end: u64) -> io::Result<Option<(u64, u64)>> {
    let needle = format!("\n{EVENT_PREFIX}");
    while from < end {
        let probe = read(file, from, end.min(from + PROBE_BYTES + OVERLAP_BYTES))?;
        for at in memmem::find_iter(&probe, &needle) {
            if let Some(id) = leading_id(&probe[at + needle.len()..]) {
                return Ok(Some((from + at as u64 + 1, id)));
            }
        }
        from += PROBE_BYTES;
    }
    Ok(None)
}

/// The start of a line at or shortly before the event `id`.
pub fn offset_of(file: &File, id: u64, end: u64) -> io::Result<u64> {
    let (mut low, mut high) = (0, if id > 1 { end } else { 0 });
    while high.saturating_sub(low) > PROBE_BYTES {
        let middle = low + (high - low) / 2;
        match next_event(file, middle, end.min(high + OVERLAP_BYTES))? {
            Some((offset, found)) if found <= id => low = offset,
            _ => high = middle,
        }
    }
    Ok(low)
}

/// The start of the last line, other than the first, that starts with `prefix` before `before`.
pub fn last_line_with(file: &File, prefix: &str, mut before: u64, end: u64) -> io::Result<Option<u64>> {
    let needle = format!("\n{prefix}");
    while before > 1 {
        let from = before.saturating_sub(4 * PROBE_BYTES);
        let probe = read(file, from, end.min(before - 2 + needle.len() as u64))?;
        if let Some(at) = memmem::rfind(&probe, needle.as_bytes()) {
            return Ok(Some(from + at as u64 + 1));
        }
        before = from + 1;
    }
    Ok(None)
}
