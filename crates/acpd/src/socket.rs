//! The Unix socket in the data directory, by which the daemon's owner needs no token.

use crate::data_dir::DataDir;
use acpd_process::ShortPath;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

const FILE: &str = "acpd.sock";
/// An address has room for 103 bytes on macOS, and for 107 on Linux.
const MAX_PATH_BYTES: usize = 100;

pub type SocketPath = Arc<dyn AsRef<Path> + Send + Sync>;

/// A name of the socket that fits an address, however deep the directory lies.
pub fn path(dir: &DataDir) -> io::Result<SocketPath> {
    let whole = dir.0.join(FILE);
    Ok(if whole.as_os_str().len() > MAX_PATH_BYTES { Arc::new(ShortPath::new(&dir.0, FILE)?) } else { Arc::new(whole) })
}

/// Call it with the directory locked. A socket that was `kept` through a restart is used if it still has its file.
pub fn listen(dir: &DataDir, kept: Option<UnixListener>) -> io::Result<UnixListener> {
    let file = dir.0.join(FILE);
    if let Some(kept) = kept.filter(|_| fs::metadata(&file).is_ok_and(|file| file.file_type().is_socket())) {
        return Ok(kept);
    }
    remove(dir);
    UnixListener::bind((*path(dir)?).as_ref())
}

/// A stopped daemon leaves only plain files, which any tool can copy.
pub fn remove(dir: &DataDir) {
    let _ = fs::remove_file(dir.0.join(FILE));
}
