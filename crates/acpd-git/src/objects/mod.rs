//! A git object store with no refs, no index and none of the person's settings. So it has no lock file to go stale,
//! and converts nothing.

mod compare;
mod edit;
mod packs;
mod weave;

pub use compare::{Difference, FileChange, Status, Totals};

use crate::disk::{make_private_directory, replace};
use crate::git::Git;
use crate::{Error, Result};
use std::io::{self, Read, Write};
use std::path::PathBuf;

pub type Oid = String;

pub const EMPTY_TREE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
pub const LINK: u32 = 0o120_000;
/// A larger file is not merged by lines.
const MAX_MERGED_BYTES: u64 = 16 << 20;
const CONFIG: &str = "[core]\nbare = true\ncompression = 1\nbigFileThreshold = 32m\nprotectNTFS = false\n\
                      protectHFS = false\nattributesFile = /dev/null\nfsync = objects,pack-metadata\n\
                      [fastimport]\nunpackLimit = 0\n[pack]\nthreads = 1\nwriteReverseIndex = false\n";

/// A file's content, and its mode as git has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub mode: u32,
    pub oid: Oid,
}

pub struct Objects {
    pub path: PathBuf,
}

/// What a merge does with lines that both sides changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Clash {
    Fails,
    /// The lines that the change itself wrote or removed go its way, and no others.
    TakesTheChange,
}

impl Objects {
    pub fn create(&self) -> Result<()> {
        if !self.path.join("HEAD").exists() {
            for directory in ["objects/pack", "refs", "scratch", "histories", "caches"] {
                make_private_directory(&self.path.join(directory))?;
            }
            replace(&self.path.join("config"), &self.scratch(), CONFIG.as_bytes())?;
            replace(&self.path.join("HEAD"), &self.scratch(), b"ref: refs/heads/none\n")?;
        }
        Ok(())
    }

    /// Nothing in it outlasts a call.
    pub fn scratch(&self) -> PathBuf {
        self.path.join("scratch")
    }

    pub fn git(&self) -> Git {
        let git = Git::at(&self.path).env("GIT_DIR", ".").env("HOME", &self.path).env("XDG_CONFIG_HOME", &self.path);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_ATTR_NOSYSTEM", "1")
    }

    /// Gives `take` each blob in turn, with its place in `oids`.
    pub fn read(&self, oids: &[&str], mut take: impl FnMut(usize, &mut dyn Read) -> Result<()>) -> Result<()> {
        let ask = |to: &mut dyn Write| oids.iter().try_for_each(|oid| Ok(writeln!(to, "{oid}")?));
        self.git().args("cat-file --batch").stream(ask, |from| {
            for at in 0..oids.len() {
                let mut head = String::new();
                from.read_line(&mut head)?;
                let size = blob_size(&head).ok_or_else(|| Error::Git(format!("cat-file says: {}", head.trim())))?;
                let mut content = (&mut *from).take(size);
                take(at, &mut content)?;
                io::copy(&mut content, &mut io::sink())?;
                // It is missing if git died in the middle of the blob.
                from.read_exact(&mut [0])?;
            }
            Ok(())
        })
    }

    /// Makes in `onto` the change that led `from` one version `to` another. It is `None` if that cannot be done.
    pub fn carry_over(
        &self,
        (from, to): (&Option<Version>, &Option<Version>),
        onto: &Option<Version>,
        clash: Clash,
    ) -> Result<Option<Option<Version>>> {
        if onto == from || onto == to {
            return Ok(Some(to.clone()));
        }
        let (Some(from), Some(to), Some(onto)) = (from, to, onto) else { return Ok(None) };
        if [from, to, onto].iter().any(|version| version.mode == LINK) {
            return Ok(None);
        }
        let oid = match &onto.oid {
            oid if *oid == from.oid => Some(to.oid.clone()),
            oid if *oid == to.oid || from.oid == to.oid => Some(oid.clone()),
            oid => self.merge_lines([oid, &from.oid, &to.oid], clash)?,
        };
        Ok(oid.map(|oid| Some(Version { mode: if from.mode == to.mode { onto.mode } else { to.mode }, oid })))
    }

    fn merge_lines(&self, sides: [&str; 3], clash: Clash) -> Result<Option<Oid>> {
        let (scratch, mut fits) = (tempfile::tempdir_in(self.scratch())?, true);
        let file = |at: usize| scratch.path().join(at.to_string());
        self.read(&sides, |at, content| {
            let copied = io::copy(&mut content.take(MAX_MERGED_BYTES), &mut std::fs::File::create(file(at))?)?;
            fits &= copied < MAX_MERGED_BYTES;
            Ok(())
        })?;
        let merged = match clash {
            _ if !fits => None,
            Clash::Fails => {
                let merged = self.git().args("merge-file -p").arg(file(0)).arg(file(1)).arg(file(2)).outcome()?;
                (merged.code == Some(0)).then_some(merged.output)
            }
            Clash::TakesTheChange => self.weave([0, 1, 2].map(file))?,
        };
        let Some(merged) = merged else { return Ok(None) };
        let oid = self.git().args("hash-object -w --no-filters --stdin").output_for(&merged)?;
        Ok(Some(String::from_utf8_lossy(&oid).trim().into()))
    }
}

/// The size in a line from `git cat-file`, if the line is about a blob that is there.
pub fn blob_size(line: &str) -> Option<u64> {
    line.trim_end().split_once(" blob ")?.1.parse().ok()
}
