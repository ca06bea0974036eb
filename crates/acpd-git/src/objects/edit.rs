//! Makes a tree from another. The cost depends on what changes, and not on the size of the tree.

use super::{LINK, Objects, Oid, Version};
use crate::disk::Disk;
use crate::git::read_all;
use crate::name::{quoted, shown};
use crate::{Error, Result};
use std::io::{self, Read, Write};

/// A smaller file is read whole before it is sent, so it may change meanwhile.
const STREAMED_FROM_BYTES: u64 = 8 << 20;

pub struct Edit<'a>(&'a mut dyn Write);

impl Objects {
    /// When it returns, the new tree is on the disk.
    pub fn edit(&self, tree: &str, edit: impl FnOnce(&mut Edit) -> Result<()> + Send) -> Result<Oid> {
        let write = |to: &mut dyn Write| {
            write!(to, "commit refs/edit\ncommitter acpd <> 0 +0000\ndata 0\nM 040000 {tree} \"\"\n")?;
            edit(&mut Edit(to))?;
            // The reset keeps git from writing the ref.
            Ok(write!(to, "ls \"\"\n\nreset refs/edit\ndone\n")?)
        };
        let answer = self.git().args("fast-import --quiet --done").stream(write, read_all);
        let answer = answer.inspect_err(|_| drop(self.remove_litter()))?;
        let oid = answer.strip_prefix(b"040000 tree ").and_then(|rest| str::from_utf8(rest.get(..40)?).ok());
        oid.map(Oid::from).ok_or_else(|| Error::unexpected("fast-import"))
    }

    /// Gives these paths these versions.
    pub fn with<'a>(
        &self,
        tree: &str,
        versions: impl IntoIterator<Item = (&'a Vec<u8>, &'a Option<Version>)>,
    ) -> Result<Oid> {
        let mut versions = Vec::from_iter(versions);
        // A removal takes all that is below its path, so it must not follow what is put there.
        versions.sort_by_key(|(_, version)| version.is_some());
        if versions.is_empty() {
            return Ok(tree.into());
        }
        self.edit(tree, |edit| {
            versions.into_iter().try_for_each(|(path, version)| match version {
                Some(version) => edit.put(path, version),
                None => edit.remove(path),
            })
        })
    }
}

impl Edit<'_> {
    pub fn remove(&mut self, path: &[u8]) -> Result<()> {
        Ok(writeln!(self.0, "D {}", quoted(path))?)
    }

    pub fn put(&mut self, path: &[u8], version: &Version) -> Result<()> {
        Ok(writeln!(self.0, "M {:o} {} {}", version.mode, version.oid, quoted(path))?)
    }

    /// Stores a file's own bytes. Says whether it could be read.
    pub fn read(&mut self, disk: &mut Disk, path: &[u8], mode: u32) -> Result<bool> {
        let Ok((size, mut content)) = content_of(disk, path, mode) else { return Ok(false) };
        writeln!(self.0, "M {mode:o} inline {}\ndata {size}", quoted(path))?;
        match io::copy(&mut content, self.0)? == size {
            true => Ok(true),
            false => Err(Error::Unavailable(format!("{} changed while it was read", shown(path)))),
        }
    }
}

fn content_of(disk: &mut Disk, path: &[u8], mode: u32) -> io::Result<(u64, Box<dyn Read>)> {
    let mut content = Vec::new();
    if mode == LINK {
        content = disk.read_link(path)?;
    } else {
        let file = disk.open_file(path)?;
        let size = file.metadata()?.len();
        if size >= STREAMED_FROM_BYTES {
            return Ok((size, Box::new(file.take(size))));
        }
        file.take(size).read_to_end(&mut content)?;
    }
    Ok((content.len() as u64, Box::new(io::Cursor::new(content))))
}
