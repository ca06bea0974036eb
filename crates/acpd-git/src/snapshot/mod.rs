//! Puts the files of a checkout in the store, as a tree of their own bytes.

mod borrow;
mod cache;
mod listing;
mod scan;

pub use cache::Cache;

use crate::disk::{Disk, Stat, if_present, now};
use crate::name::{self, is_within, upwards};
use crate::objects::{LINK, Objects, Oid, Version};
use crate::{Checkout, Error, Result};
use cache::UNSURE;
use scan::Scan;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

/// Reading less than this is faster than asking the repository for it.
const BORROW_FROM_FILES: usize = 200;
const BORROW_FROM_BYTES: u64 = 16 << 20;

/// What checkpoints may hold.
#[derive(Clone, Debug)]
pub struct Limits {
    /// An untracked file that is larger is left out.
    pub max_file_bytes: u64,
    /// Past this size of a repository's store, its oldest checkpoints go.
    pub max_store_bytes: u64,
    /// These files and directories are never stored. The paths are canonical.
    pub private: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub tree: Oid,
    pub ignored: Vec<Vec<u8>>,
    /// What is too large or cannot be read, each with its signature.
    pub left_out: Vec<(Vec<u8>, u64)>,
    /// Those that git's two modes do not express.
    pub permissions: Vec<(Vec<u8>, u32)>,
}

impl Snapshot {
    /// The second snapshot of a turn leaves out whatever the `first` one did.
    pub fn take(objects: &Objects, checkout: &Checkout, limits: &Limits, first: Option<&Snapshot>) -> Result<Self> {
        let cache = cache_path(objects, &checkout.directory());
        Self::take_once(objects, checkout, limits, first).or_else(|error| {
            // The cache may name a tree that a power cut has lost.
            let may_be_stale = matches!(&error, Error::Git(said) if said.starts_with("fast-import"));
            match may_be_stale && if_present(std::fs::remove_file(cache))?.is_some() {
                true => Self::take_once(objects, checkout, limits, first),
                false => Err(error),
            }
        })
    }

    fn take_once(objects: &Objects, checkout: &Checkout, limits: &Limits, first: Option<&Snapshot>) -> Result<Self> {
        let (began, cache_path) = (now(), cache_path(objects, &checkout.directory()));
        let (scan, old) = Scan::run(checkout, &cache_path, &objects.scratch(), first.is_none())?;
        let Scan { mut files, ignored, unreadable, repositories } = scan;
        let mut left_out = Vec::from_iter(unreadable.into_iter().map(|path| (path, UNSURE)));
        let private = Vec::from_iter(limits.private.iter().filter_map(|path| path.strip_prefix(&checkout.top).ok()));
        let (was_ignored, was_left_out) = first.map(Snapshot::omissions).unwrap_or_default();
        let is_among = |path: &[u8], set: &HashSet<&[u8]>| !set.is_empty() && upwards(path).any(|it| set.contains(it));
        files.retain(|(listed, stat)| {
            let path = &listed.path;
            if private.iter().any(|private| is_within(path, name::bytes(private))) || is_among(path, &was_ignored) {
                return false;
            }
            let is_left_out = !listed.is_tracked && stat.size > limits.max_file_bytes || is_among(path, &was_left_out);
            left_out.extend(is_left_out.then(|| (path.clone(), stat.signature())));
            !is_left_out
        });

        let (mut removed, mut changed, mut known) = (Vec::new(), Vec::new(), old.files.iter().peekable());
        for (listed, stat) in &files {
            removed.extend(std::iter::from_fn(|| known.next_if(|(path, _)| *path < listed.path)).map(|it| &it.0[..]));
            if known.next_if(|(path, _)| *path == listed.path).is_none_or(|(_, was)| *was != stat.signature()) {
                changed.push((&listed.path[..], *stat));
            }
        }
        removed.extend(known.map(|(path, _)| &path[..]));
        let is_odd = |mode: u32| mode & 0o170_000 != LINK && !matches!(mode & 0o7777 | 0o020, 0o664 | 0o775);
        let odd = files.iter().filter(|(_, stat)| first.is_none() && is_odd(stat.mode));
        let permissions = odd.map(|(listed, stat)| (listed.path.clone(), stat.mode & 0o7777)).collect();
        if removed.is_empty() && changed.is_empty() {
            return Ok(Snapshot { tree: old.tree, ignored, left_out, permissions });
        }

        let borrowed = borrow_from(objects, &repositories, &changed);
        let to_read = changed.iter().filter(|(path, _)| !borrowed.contains_key(*path));
        if to_read.map(|(_, stat)| stat.size).fold(0, u64::saturating_add) > limits.max_store_bytes {
            let cap = limits.max_store_bytes;
            return Err(Error::Unavailable(format!("The files to record have more than the cap of {cap} bytes")));
        }
        let (mut disk, mut unread) = (Disk::open(&checkout.top)?, HashSet::new());
        let tree = objects.edit(&old.tree, |edit| {
            removed.iter().try_for_each(|path| edit.remove(path))?;
            for (path, stat) in &changed {
                let mode = stat.git_mode().unwrap_or_default();
                match borrowed.get(*path) {
                    Some(oid) => edit.put(path, &Version { mode, oid: oid.clone() })?,
                    None if edit.read(&mut disk, path, mode)? => {}
                    None => {
                        edit.remove(path)?;
                        left_out.push((path.to_vec(), stat.signature()));
                        unread.insert(path.to_vec());
                    }
                }
            }
            Ok(())
        })?;
        let signature = |stat: Stat| if stat.had_settled_by(began) { stat.signature() } else { UNSURE };
        let files = files.into_iter().filter(|(listed, _)| unread.is_empty() || !unread.contains(&listed.path));
        let cache = Cache { tree, files: files.map(|(listed, stat)| (listed.path, signature(stat))).collect() };
        cache.save(&cache_path, &objects.scratch())?;
        Ok(Snapshot { tree: cache.tree, ignored, left_out, permissions })
    }

    fn omissions(&self) -> (HashSet<&[u8]>, HashSet<&[u8]>) {
        (self.ignored.iter().map(|path| &path[..]).collect(), self.left_out.iter().map(|(path, _)| &path[..]).collect())
    }
}

pub fn cache_path(objects: &Objects, directory: &std::path::Path) -> PathBuf {
    objects.path.join("caches").join(name::digest(name::bytes(directory)))
}

/// Whatever cannot be borrowed, for any reason, is read.
fn borrow_from(
    objects: &Objects,
    repositories: &[(Vec<u8>, Checkout)],
    changed: &[(&[u8], Stat)],
) -> HashMap<Vec<u8>, Oid> {
    let from = |repository: &(Vec<u8>, Checkout)| {
        let inside =
            changed.iter().filter(|(path, stat)| is_within(path, &repository.0) && stat.git_mode() != Some(LINK));
        let files: HashMap<_, _> = inside.copied().collect();
        let bytes = files.values().map(|stat| stat.size).fold(0, u64::saturating_add);
        let is_worth_it = files.len() >= BORROW_FROM_FILES || bytes >= BORROW_FROM_BYTES;
        is_worth_it.then(|| borrow::borrow(objects, repository, &files).ok()).flatten().unwrap_or_default()
    };
    repositories.iter().flat_map(from).collect()
}
