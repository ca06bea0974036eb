//! Keeps an object store small.

use super::{EMPTY_TREE, Objects, Oid};
use crate::Result;
use crate::disk::{if_present, paths_in};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// A larger pack is rewritten only to get under the cap.
const LARGE_PACK_BYTES: u64 = 4 << 20;

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

impl Objects {
    fn in_pack_directory(&self) -> Result<Vec<PathBuf>> {
        Ok(paths_in(&self.path.join("objects/pack"))?)
    }

    /// The packs, each with its size.
    fn packs(&self) -> Result<Vec<(PathBuf, u64)>> {
        let packs = self.in_pack_directory()?.into_iter().filter(|path| name_of(path).ends_with(".pack"));
        packs.map(|path| Ok((fs::metadata(&path)?.len(), path))).map(|it| it.map(|(size, path)| (path, size))).collect()
    }

    pub fn small_packs(&self) -> Result<usize> {
        Ok(self.packs()?.iter().filter(|(_, size)| *size < LARGE_PACK_BYTES).count())
    }

    /// Puts all that the `trees` need in one new pack, and removes the rest. Large packs stay unless it is `thorough`.
    pub fn compact(&self, trees: &BTreeSet<Oid>, thorough: bool) -> Result<()> {
        self.remove_litter()?;
        let (large, old): (Vec<_>, Vec<_>) =
            self.packs()?.into_iter().partition(|(_, size)| !thorough && *size >= LARGE_PACK_BYTES);
        let git = self.git().args("pack-objects -q --revs --delta-base-offset --window-memory=64m objects/pack/pack");
        let git = large.iter().fold(git, |git, (pack, _)| git.arg(format!("--keep-pack={}", name_of(pack))));
        let input: String = trees.iter().filter(|tree| *tree != EMPTY_TREE).map(|tree| format!("{tree}\n")).collect();
        let made = git.output_for(input.as_bytes()).inspect_err(|_| drop(self.remove_litter()))?;
        let made = format!("pack-{}.pack", String::from_utf8_lossy(&made).trim());
        fs::File::open(self.path.join("objects/pack"))?.sync_all()?;
        for (pack, _) in old.iter().filter(|(pack, _)| name_of(pack) != made) {
            if_present(fs::remove_file(pack.with_extension("idx")))?;
            fs::remove_file(pack)?;
        }
        let mut loose = paths_in(&self.path.join("objects"))?.into_iter().filter(|path| name_of(path).len() == 2);
        Ok(loose.try_for_each(fs::remove_dir_all)?)
    }

    /// Removes what commands that failed or were killed have left.
    pub fn remove_litter(&self) -> Result<()> {
        for path in [self.in_pack_directory()?, paths_in(&self.path)?].concat() {
            let name = name_of(&path);
            let is_half = name.ends_with(".pack") && !path.with_extension("idx").exists();
            if is_half || name.ends_with(".keep") || name.starts_with("tmp_") || name.starts_with("fast_import_crash") {
                if_present(fs::remove_file(path))?;
            }
        }
        for path in paths_in(&self.scratch())? {
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))?;
        }
        Ok(())
    }
}
