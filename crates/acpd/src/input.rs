//! Text as people save and export it.

use anyhow::{Context, ensure};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Eight times the largest message that a daemon takes by default.
pub const MAX_BYTES: u64 = 256 * 1024 * 1024;

pub fn read(source: impl Read) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
    Ok(bytes)
}

/// Without its byte order mark. UTF-16 that has none passes for UTF-8 but for its NULs.
pub fn text(bytes: &[u8]) -> anyhow::Result<&str> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    Ok(text.context("it is not UTF-8 text (UTF-16, perhaps); save it as UTF-8")?.trim_start_matches('\u{feff}'))
}

pub fn read_text(path: &Path) -> anyhow::Result<String> {
    Ok(text(&read(File::open(path)?)?)?.to_owned())
}

/// An empty variable counts as unset. One from a file with CRLF ends in a CR.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}
