//! The blocks that were unpacked last. All logs share it, so its size does not grow with their number.

use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const MAX_BYTES: usize = 8 * 1024 * 1024;
const MAX_BLOCKS: usize = 16;

#[derive(Default)]
pub struct Unpacked {
    /// It is `None` for a damaged block.
    pub text: Option<Vec<u8>>,
    /// What the next block of its frame was compressed against.
    pub columns: Vec<u8>,
}

struct Kept {
    owner: u64,
    index: usize,
    block: Arc<Unpacked>,
}

static BLOCKS: Mutex<VecDeque<Kept>> = Mutex::new(VecDeque::new());

/// One file's part of the cache. Dropping it frees that part.
pub struct Cache(u64);

impl Default for Cache {
    fn default() -> Self {
        static OWNERS: AtomicU64 = AtomicU64::new(0);
        Cache(OWNERS.fetch_add(1, Relaxed))
    }
}

impl Cache {
    pub fn get(&self, index: usize) -> Option<Arc<Unpacked>> {
        let mut blocks = BLOCKS.lock();
        let place = blocks.iter().position(|kept| (kept.owner, kept.index) == (self.0, index))?;
        let kept = blocks.remove(place)?;
        let block = kept.block.clone();
        blocks.push_back(kept);
        Some(block)
    }

    pub fn put(&self, index: usize, block: Arc<Unpacked>) {
        let size = |kept: &Kept| kept.block.text.as_ref().map_or(0, Vec::len) + kept.block.columns.len();
        let mut blocks = BLOCKS.lock();
        blocks.push_back(Kept { owner: self.0, index, block });
        while blocks.len() > MAX_BLOCKS || blocks.iter().map(size).sum::<usize>() > MAX_BYTES {
            blocks.pop_front();
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        BLOCKS.lock().retain(|kept| kept.owner != self.0);
    }
}
