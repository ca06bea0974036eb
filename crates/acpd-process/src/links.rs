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
    resolve_noting(path, &mut Vec::new())
}

/// The same, and adds each link that it followed to `links`, with that link's text.
pub fn resolve_noting(path: &Path, links: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<PathBuf> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(Errno::NAMETOOLONG.into());
    }
    let mut resolved = PathBuf::new();
    follow(&mut resolved, path, links)?;
    Ok(resolved)
}

fn follow(resolved: &mut PathBuf, path: &Path, links: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            Component::RootDir | Component::Prefix(_) => resolved.push(component),
            Component::Normal(name) => {
                resolved.push(name);
                match fs::read_link(&resolved) {
                    Ok(_) if links.len() == MAX_LINKS => return Err(Errno::LOOP.into()),
                    Ok(target) => {
                        links.push((resolved.clone(), target.clone()));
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
