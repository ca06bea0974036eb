//! Where a path leads, whether or not anything is there yet.

use rustix::io::Errno;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// As on Linux.
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

/// The absolute `path` with no `.`, `..` or symlink left. Unlike `canonicalize`, it follows a dangling link and
/// keeps the names that do not exist. The answer can be out of date at once, so it confines nothing by itself.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(Errno::NAMETOOLONG.into());
    }
    let (mut resolved, mut links) = (PathBuf::new(), 0);
    follow(&mut resolved, path, &mut links)?;
    Ok(resolved)
}

fn follow(resolved: &mut PathBuf, path: &Path, links: &mut usize) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            Component::RootDir | Component::Prefix(_) => resolved.push(component),
            Component::Normal(name) => {
                resolved.push(name);
                match fs::read_link(&resolved) {
                    Ok(_) if *links == MAX_LINKS => return Err(Errno::LOOP.into()),
                    Ok(target) => {
                        *links += 1;
                        resolved.pop();
                        follow(resolved, &target, links)?;
                    }
                    Err(error) if error.kind() == io::ErrorKind::InvalidFilename => return Err(error),
                    // Not a link, or not there.
                    Err(_) => {}
                }
            }
        }
    }
    Ok(())
}
