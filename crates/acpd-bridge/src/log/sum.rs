//! The checksums in a log.
//!
//! A line ends with the CRC-32 of what comes before it. A sum for each chunk would slow a flood, so short updates of one
//! batch form a *run*: each but the last ends in a space, and the last has the sum of all.

use memchr::{memchr_iter, memrchr_iter};

/// This is the most that one changed byte can cost, unless a single line is longer.
pub const RUN_BYTES: usize = 4096;
/// Ends a line whose sum is on a later one.
pub const OPEN_END: &str = "} \n";
/// Ends a line of format 1.
pub const BARE_END: &str = "}\n";
const BEFORE_SUM: &str = r#","sum":""#;
const AFTER_SUM: &str = "\"}\n";
pub const SEAL_BYTES: usize = BEFORE_SUM.len() + 8 + AFTER_SUM.len();

/// The end of a line that has this sum.
pub fn seal(sum: u32) -> [u8; SEAL_BYTES] {
    let mut seal = *b",\"sum\":\"00000000\"}\n";
    for (place, digit) in seal[BEFORE_SUM.len()..][..8].iter_mut().enumerate() {
        *digit = b"0123456789abcdef"[(sum >> (28 - 4 * place)) as usize & 15];
    }
    seal
}

pub fn push_seal(text: &mut String, sum: u32) {
    text.push_str(str::from_utf8(&seal(sum)).unwrap_or_default());
}

pub fn has_seal(line: &[u8]) -> bool {
    let end = line.last_chunk::<SEAL_BYTES>();
    end.is_some_and(|end| end.starts_with(BEFORE_SUM.as_bytes()) && end.ends_with(AFTER_SUM.as_bytes()))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    Sound,
    /// It is one line with no sum, as in format 1. Only parsing it can show damage.
    Bare,
    Damaged,
}

pub fn check(run: &[u8]) -> Check {
    if has_seal(run) {
        let (content, end) = run.split_at(run.len() - SEAL_BYTES);
        return if *end == seal(crc32fast::hash(content)) { Check::Sound } else { Check::Damaged };
    }
    match run.ends_with(BARE_END.as_bytes()) && memchr::memchr(b'\n', run) == Some(run.len() - 1) {
        true => Check::Bare,
        false => Check::Damaged,
    }
}

/// A line that stands alone, without its sum and its last brace. It is `None` if the line is damaged.
pub fn content(line: &[u8]) -> Option<&[u8]> {
    match check(line) {
        Check::Sound => Some(&line[..line.len() - SEAL_BYTES]),
        Check::Bare => Some(&line[..line.len() - BARE_END.len()]),
        Check::Damaged => None,
    }
}

/// Whether the line break at `at` ends a run.
pub fn ends_run(bytes: &[u8], at: usize) -> bool {
    !bytes[..at].ends_with(b"} ")
}

pub fn end_of_first_run(bytes: &[u8]) -> Option<usize> {
    memchr_iter(b'\n', bytes).find(|&at| ends_run(bytes, at)).map(|at| at + 1)
}

pub fn end_of_last_run(bytes: &[u8]) -> Option<usize> {
    memrchr_iter(b'\n', bytes).find(|&at| ends_run(bytes, at)).map(|at| at + 1)
}

pub fn runs(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = end_of_first_run(bytes).unwrap_or(bytes.len());
        bytes.split_off(..length).filter(|run| !run.is_empty())
    })
}
