//! Replaces a file in one step, in the form that its owner keeps it in.

use super::confine::Confinement;
use super::read::read_at;
use super::{BOM, MAX_EXACT_BYTES};
use crate::workspace::files::{FileErrorKind, FileResult};
use cap_std::fs::MetadataExt;
use cap_tempfile::TempFile;
use memchr::{memchr_iter, memmem};
use std::borrow::Cow;
use std::io::Write;
use std::os::unix::fs::fchown;
use std::path::Path;

/// How much of the old file tells its line ends.
const SAMPLE_BYTES: u64 = 1024 * 1024;
/// This much is synced at a time, so that a slow disk shows progress.
const PIECE_BYTES: usize = 1024 * 1024;

pub fn text(within: &Confinement, path: &Path, content: &str) -> FileResult<()> {
    if content.len() as u64 > MAX_EXACT_BYTES {
        let cause = format!("{} bytes are over the limit of {MAX_EXACT_BYTES}", content.len());
        return Err(FileErrorKind::FileTooLarge.because(cause));
    }
    let (parent, name) = within.split(path)?;
    let dir = within.make_dir(parent)?;
    // Opened for writing, because a rename would replace even a file that is read-only.
    let old = match within.open_file(&dir, name, true) {
        Err(error) if error.kind == FileErrorKind::PathNotFound => None,
        opened => Some(opened?),
    };
    let mut new = TempFile::new(&dir)?;
    let mut sample = Vec::new();
    if let Some((file, metadata)) = old {
        // Only root may give a file away; anyone else's edit becomes theirs, as with most editors. The group
        // is set by itself, so that it is kept even then.
        let _ = fchown(new.as_file(), None, Some(metadata.gid()));
        let _ = fchown(new.as_file(), Some(metadata.uid()), None);
        new.as_file().set_permissions(metadata.permissions())?;
        sample = read_at(&file, 0, SAMPLE_BYTES)?;
    }
    if sample.starts_with(BOM.as_bytes()) && !content.starts_with(BOM) {
        new.write_all(BOM.as_bytes())?;
    }
    for piece in with_line_ends_of(&sample, content).as_bytes().chunks(PIECE_BYTES) {
        new.write_all(piece)?;
        if piece.len() == PIECE_BYTES {
            new.as_file().sync_data()?;
        }
        within.progress.report()?;
    }
    new.as_file().sync_all()?;
    // A write that was reported as failed must not replace the file when its mount comes back.
    within.progress.report()?;
    new.replace(name)?;
    Ok(dir.open(".")?.sync_all()?)
}

/// Agents add LF lines to CRLF text, or turn all of it into LF. Text that keeps a mixed file mixed is left alone.
fn with_line_ends_of<'a>(old: &[u8], content: &'a str) -> Cow<'a, str> {
    let (crlf, all) = (memmem::find_iter(old, b"\r\n").count(), memchr_iter(b'\n', old).count());
    if 2 * crlf > all && (crlf == all || !content.contains("\r\n")) {
        content.replace("\r\n", "\n").replace('\n', "\r\n").into()
    } else {
        content.into()
    }
}
