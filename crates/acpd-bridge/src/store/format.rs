//! The version of a data directory.
//!
//! Raise [`FORMAT`] whenever a released acpd would misread what this one writes: for a new kind of record in a log,
//! and for a new migration of the catalog.

use super::dir::stage;
use crate::{Error, Result};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// `docs/storage.md` says what each format has.
const FORMAT: u32 = 2;

fn file(dir: &Path) -> PathBuf {
    dir.join("format")
}

/// Gives the directory's format, or `None` if it has none yet. Fails if a newer acpd wrote it.
pub fn check(dir: &Path) -> Result<Option<u32>> {
    let text = match fs::read_to_string(file(dir)) {
        Ok(text) => text,
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => String::new(),
        Err(error) => return Err(Error::storage(format!("{}: {error}", file(dir).display()))),
    };
    match (text.trim(), text.trim().parse()) {
        ("", _) => Ok(None),
        (_, Ok(found @ ..=FORMAT)) => Ok(Some(found)),
        (found, _) => Err(Error::storage(format!(
            "{} has format {found}, and this acpd reads format {FORMAT}. Use a newer acpd, or another --data-dir",
            dir.display()
        ))),
    }
}

/// Runs `migrate`, and then gives the directory this version's format. The new format is written aside first, so a
/// full disk leaves the directory as it was.
pub fn raise(dir: &Path, migrate: impl FnOnce() -> Result<()>) -> Result<()> {
    let failed = |error: io::Error| Error::storage(format!("{} cannot be upgraded: {error}", dir.display()));
    if check(dir)? == Some(FORMAT) {
        return migrate();
    }
    let staged = stage(&file(dir), &format!("{FORMAT}\n")).map_err(failed)?;
    migrate()?;
    // There is no way back now, and the catalog's own version keeps an earlier acpd out.
    if let Err(staged) = staged.persist(file(dir)) {
        tracing::warn!("the new format is recorded at the next start: {}", staged.error);
    }
    Ok(())
}

/// Marks a directory that holds nothing yet. It is not worth a sync, since an empty file means the same.
pub fn mark_new(dir: &Path) -> io::Result<()> {
    fs::write(file(dir), format!("{FORMAT}\n"))
}
