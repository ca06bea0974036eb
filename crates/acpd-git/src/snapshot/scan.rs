//! Finds the files that a snapshot is to hold, in repositories inside the work tree too.

use super::cache::Cache;
use super::listing::{self, Listed};
use crate::disk::{Disk, Stat};
use crate::name::as_path;
use crate::{Checkout, Result};
use std::path::Path;

#[derive(Default)]
pub struct Scan {
    /// They are in order.
    pub files: Vec<(Listed, Stat)>,
    pub ignored: Vec<Vec<u8>>,
    /// What could not be looked at.
    pub unreadable: Vec<Vec<u8>>,
    /// Each with the way to it.
    pub repositories: Vec<(Vec<u8>, Checkout)>,
}

impl Scan {
    /// Looks at the files that the cache knows while git makes its lists.
    pub fn run(checkout: &Checkout, cache: &Path, scratch: &Path, with_ignored: bool) -> Result<(Self, Cache)> {
        let (mut disk, mut scan) = (Disk::open(&checkout.top)?, Scan::default());
        let (cache, stats, wanted, ignored) = std::thread::scope(|scope| {
            let wanted = std::thread::Builder::new().spawn_scoped(scope, || listing::wanted(checkout, b"", scratch))?;
            let ignored = || if with_ignored { listing::ignored(checkout, b"", scratch) } else { Ok(Vec::new()) };
            let ignored = std::thread::Builder::new().spawn_scoped(scope, ignored)?;
            let cache = Cache::load(cache);
            let stats = Vec::from_iter(cache.files.iter().map(|(path, _)| disk.stat(path).ok().flatten()));
            Result::Ok((cache, stats, finish(wanted)?, finish(ignored)?))
        })?;
        scan.ignored = ignored;
        scan.repositories.push((Vec::new(), checkout.clone()));
        let mut lists = vec![wanted];
        while let Some(list) = lists.pop() {
            let first = list.first().map_or(0, |first| cache.files.partition_point(|(path, _)| *path < first.path));
            let mut known = cache.files[first..].iter().zip(&stats[first..]).peekable();
            for listed in list {
                while known.next_if(|((path, _), _)| *path < listed.path).is_some() {}
                let seen = known.peek().filter(|((path, _), _)| *path == listed.path).and_then(|(_, stat)| **stat);
                match seen.map_or_else(|| disk.stat(&listed.path), |stat| Ok(Some(stat))) {
                    Ok(Some(stat)) if stat.is_directory() => {
                        lists.extend(scan.enter(checkout, listed.path, scratch, with_ignored));
                    }
                    Ok(Some(stat)) if stat.git_mode().is_some() => scan.files.push((listed, stat)),
                    Ok(None) => {}
                    _ => scan.unreadable.push(listed.path),
                }
            }
        }
        if scan.repositories.len() > 1 {
            scan.files.sort_by(|a, b| a.0.path.cmp(&b.0.path));
            scan.files.dedup_by(|a, b| a.0.path == b.0.path);
        }
        Ok((scan, cache))
    }

    /// Lists a submodule or another repository, if the directory is one.
    fn enter(&mut self, outer: &Checkout, path: Vec<u8>, scratch: &Path, with_ignored: bool) -> Option<Vec<Listed>> {
        let inner = Checkout::at(&outer.top.join(as_path(&path)))?;
        let ignored = if with_ignored { listing::ignored(&inner, &path, scratch) } else { Ok(Vec::new()) };
        let (Ok(wanted), Ok(ignored)) = (listing::wanted(&inner, &path, scratch), ignored) else {
            self.unreadable.push(path);
            return None;
        };
        self.ignored.extend(ignored);
        self.repositories.push((path, inner));
        Some(wanted)
    }
}

fn finish<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
