//! Copies blobs from a repository, which is much faster than reading and compressing the files again.
//!
//! A blob is taken only if it is sure to hold the file's own bytes: the index has the file as it is now, no filter
//! applies to it, and both have one size, which they lack after a change of line ends.

use crate::disk::Stat;
use crate::git::Git;
use crate::name::join;
use crate::objects::{Objects, Oid, blob_size};
use crate::{Checkout, Result};
use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

/// Gives the blob for each of the `files` that can be had so, once it is in the store.
pub fn borrow(
    objects: &Objects,
    (prefix, checkout): &(Vec<u8>, Checkout),
    files: &HashMap<&[u8], Stat>,
) -> Result<Vec<(Vec<u8>, Oid)>> {
    let written = std::fs::metadata(checkout.git_dir.join("index"))?.modified()?;
    let written = written.duration_since(UNIX_EPOCH).unwrap_or_default();
    let list = checkout.reading(&objects.scratch()).args("ls-files -z -s --debug --");
    let index = list.arg(":(attr:!filter !working-tree-encoding !ident)").output()?;
    let (mut rest, mut fresh) = (&index[..], Vec::new());
    while let Some(entry) = Entry::take(&mut rest) {
        let path = join(prefix, entry.path);
        // A write in the same tick as the index's may have left no trace.
        if let Some(stat) = files.get(&*path).filter(|stat| entry.matches(stat) && stat.changed < written) {
            fresh.push((path, entry.oid, stat.size));
        }
    }
    let theirs = sizes(checkout.lend_objects(objects.git()), &fresh)?;
    let mut same = theirs.into_iter();
    fresh.retain(|(_, _, size)| same.next() == Some(Some(*size)));
    let ours = sizes(objects.git(), &fresh)?;
    let missing = fresh.iter().zip(ours).filter(|(_, size)| size.is_none());
    let missing: String = missing.map(|((_, oid, _), _)| format!("{oid}\n")).collect();
    if !missing.is_empty() {
        let copy = checkout.lend_objects(objects.git()).args("pack-objects -q --window=0 objects/pack/pack");
        copy.output_for(missing.as_bytes())?;
    }
    Ok(fresh.into_iter().map(|(path, oid, _)| (path, oid.into())).collect())
}

fn sizes(git: Git, blobs: &[(Vec<u8>, &str, u64)]) -> Result<Vec<Option<u64>>> {
    let input: String = blobs.iter().flat_map(|(_, oid, _)| [oid, "\n"]).collect();
    let output = git.args("cat-file --batch-check --buffer").output_for(input.as_bytes())?;
    Ok(String::from_utf8_lossy(&output).lines().map(blob_size).collect())
}

struct Entry<'a> {
    path: &'a [u8],
    oid: &'a str,
    /// The index keeps 32 bits of each.
    numbers: Vec<u32>,
}

impl<'a> Entry<'a> {
    /// Git does not promise this form. If it changes, nothing matches, and the files are read.
    fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let (head, after) = rest.split_at(rest.iter().position(|byte| *byte == 0)?);
        let (fields, path) = head.split_at(head.iter().position(|byte| *byte == b'\t')?);
        let end = after.iter().enumerate().filter(|(_, byte)| **byte == b'\n').nth(4)?.0;
        let words = str::from_utf8(&after[1..end]).ok()?.split([' ', ':', '\t', '\n']);
        *rest = &after[end + 1..];
        let oid = str::from_utf8(fields).ok()?.split(' ').nth(1)?;
        Some(Entry { path: &path[1..], oid, numbers: words.filter_map(|word| word.parse().ok()).collect() })
    }

    fn matches(&self, stat: &Stat) -> bool {
        let [c_secs, c_nanos, m_secs, m_nanos, _, inode, _, _, size, ..] = self.numbers[..] else { return false };
        let is = |time: Duration, parts| (time.as_secs() as u32, time.subsec_nanos()) == parts;
        // The store names its objects by SHA-1.
        self.oid.len() == 40
            && is(stat.changed, (c_secs, c_nanos))
            && is(stat.modified, (m_secs, m_nanos))
            && (inode, size) == (stat.inode as u32, stat.size as u32)
    }
}
