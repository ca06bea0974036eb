//! Finds lines in a log file without reading all of it. A newline occurs only between lines, and ids only grow,
//! so the file is its own index.

use super::event::EVENT_PREFIX;
use memchr::{memmem, memrchr};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// One read of a reader that is behind: large enough to hide the hop to a blocking thread.
const PAGE_BYTES: u64 = 256 * 1024;
const PROBE_BYTES: u64 = 16 * 1024;
/// Neighbouring probes overlap by more than any prefix with its number.
const OVERLAP_BYTES: u64 = 64;

fn read(file: &File, from: u64, to: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; to.saturating_sub(from) as usize];
    file.read_exact_at(&mut bytes, from)?;
    Ok(bytes)
}

/// About a page of whole lines from `from`, and at least one. `end` is the end of a line.
pub fn read_lines(file: &File, from: u64, end: u64) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    loop {
        let at = from + lines.len() as u64;
        let mut more = read(file, at, end.min(at + PAGE_BYTES))?;
        let last_newline = memrchr(b'\n', &more);
        let done = last_newline.is_some() || more.is_empty();
        more.truncate(last_newline.map_or(more.len(), |at| at + 1));
        match lines.is_empty() {
            true => lines = more,
            false => lines.append(&mut more),
        }
        if done {
            return Ok(lines);
        }
    }
}

/// The offset and id of the first event whose line starts after `from` and before `end`.
pub fn next_event(file: &File, mut from: u64, end: u64) -> io::Result<Option<(u64, u64)>> {
    let needle = format!("\n{EVENT_PREFIX}");
    while from < end {
        let probe = read(file, from, end.min(from + PROBE_BYTES + OVERLAP_BYTES))?;
        for at in memmem::find_iter(&probe, &needle) {
            let rest = &probe[at + needle.len()..];
            let digits =
                rest.iter().position(|&byte| byte == b',').and_then(|comma| str::from_utf8(&rest[..comma]).ok());
            if let Some(id) = digits.and_then(|digits| digits.parse().ok()) {
                return Ok(Some((from + at as u64 + 1, id)));
            }
        }
        from += PROBE_BYTES;
    }
    Ok(None)
}

/// The start of a line at or shortly before the event `id`.
pub fn offset_of(file: &File, id: u64, end: u64) -> io::Result<u64> {
    let (mut low, mut high) = (0, end);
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
