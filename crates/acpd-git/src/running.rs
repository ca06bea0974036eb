//! Notices when two histories work on the same files at once. It is kept in files, since turns outlive a daemon.

use crate::disk::{if_present, make_private_directory, paths_in};
use crate::name::{self, as_path};
use parking_lot::Mutex;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

/// Each turn that is under way has a file with its directory. A zero byte follows once it has had company.
pub struct Running(Mutex<PathBuf>);

impl Running {
    pub fn new(directory: PathBuf) -> Self {
        Running(Mutex::new(directory))
    }

    pub fn begin(&self, key: &str, directory: &Path) -> io::Result<()> {
        let markers = self.0.lock();
        make_private_directory(&markers)?;
        let company: &[u8] = if disturb(&markers, key, directory)? { b"\0" } else { b"" };
        fs::write(markers.join(key), [name::bytes(directory), company].concat())
    }

    /// Says that files are about to change outside any turn.
    pub fn disturb(&self, key: &str, directory: &Path) -> io::Result<()> {
        disturb(&self.0.lock(), key, directory).map(drop)
    }

    /// Says whether the turn has had company, if it is under way.
    pub fn had_company(&self, key: &str) -> io::Result<Option<bool>> {
        Ok(if_present(fs::read(self.0.lock().join(key)))?.map(|marker| marker.ends_with(b"\0")))
    }

    pub fn end(&self, key: &str) -> io::Result<()> {
        if_present(fs::remove_file(self.0.lock().join(key))).map(drop)
    }

    pub fn end_all_but(&self, keys: &[String]) -> io::Result<()> {
        let markers = self.0.lock();
        let is_stale = |marker: &PathBuf| !keys.iter().any(|key| marker.ends_with(key));
        paths_in(&markers)?.into_iter().filter(is_stale).try_for_each(fs::remove_file)
    }
}

/// Marks the other turns in, above or below `directory`. Says whether there is one.
fn disturb(markers: &Path, key: &str, directory: &Path) -> io::Result<bool> {
    let mut found = false;
    for marker in paths_in(markers)?.into_iter().filter(|marker| !marker.ends_with(key)) {
        let content = fs::read(&marker)?;
        let other = as_path(content.strip_suffix(b"\0").unwrap_or(&content));
        if other.is_absolute() && (other.starts_with(directory) || directory.starts_with(other)) {
            found = true;
            if !content.ends_with(b"\0") {
                io::Write::write_all(&mut fs::File::options().append(true).open(&marker)?, b"\0")?;
            }
        }
    }
    Ok(found)
}
