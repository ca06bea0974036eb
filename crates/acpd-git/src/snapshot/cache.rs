//! Remembers what each file of the last snapshot looked like, so that only the others are read.

use crate::Result;
use crate::disk::replace;
use crate::objects::{EMPTY_TREE, Oid};
use std::io::Read;
use std::path::Path;

/// A signature that no file has.
pub const UNSURE: u64 = 0;

/// It has exactly the files of `tree`, in order.
pub struct Cache {
    pub tree: Oid,
    pub files: Vec<(Vec<u8>, u64)>,
}

impl Cache {
    pub fn empty() -> Self {
        Cache { tree: EMPTY_TREE.into(), files: Vec::new() }
    }

    /// One that is missing or cut short is empty.
    pub fn load(path: &Path) -> Self {
        std::fs::read(path).ok().and_then(|content| Cache::parse(&content)).unwrap_or_else(Cache::empty)
    }

    pub fn tree_in(path: &Path) -> Option<Oid> {
        let mut tree = [0; 40];
        std::fs::File::open(path).ok()?.read_exact(&mut tree).ok()?;
        tree.iter().all(u8::is_ascii_hexdigit).then(|| String::from_utf8_lossy(&tree).into())
    }

    fn parse(content: &[u8]) -> Option<Self> {
        let (tree, rest) = content.split_at_checked(40)?;
        let (mut rest, count) = rest.split_last_chunk::<8>()?;
        let mut files = Vec::new();
        while let Some((signature, after)) = rest.split_first_chunk::<8>() {
            let (length, after) = after.split_first_chunk::<4>()?;
            let (path, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            files.push((path.to_vec(), u64::from_le_bytes(*signature)));
            rest = after;
        }
        let is_whole = u64::from_le_bytes(*count) == files.len() as u64 && tree.iter().all(u8::is_ascii_hexdigit);
        is_whole.then(|| Cache { tree: String::from_utf8_lossy(tree).into(), files })
    }

    pub fn save(&self, path: &Path, scratch: &Path) -> Result<()> {
        let mut content = Vec::from(self.tree.as_bytes());
        for (path, signature) in &self.files {
            content.extend(signature.to_le_bytes());
            content.extend((path.len() as u32).to_le_bytes());
            content.extend(path);
        }
        content.extend((self.files.len() as u64).to_le_bytes());
        Ok(replace(path, scratch, &content)?)
    }
}
