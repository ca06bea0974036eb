//! The prompts that were typed before, in this run and in earlier ones.

use super::pane::Pane;
use crate::data_dir::DataDir;
use reedline::{FileBackedHistory, History, HistoryItem, HistoryItemId, HistorySessionId, Result, SearchQuery};
use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};

const ENTRIES: usize = 1000;

/// Keeps prompts and commands, and leaves out the answers to requests.
pub struct Prompts {
    kept: FileBackedHistory,
    pane: Pane,
}

impl Prompts {
    /// If its file cannot be used, the history lasts for this run only.
    pub fn open(pane: Pane) -> Self {
        Prompts { kept: in_file().unwrap_or_default(), pane }
    }
}

/// The editor would make a file that others can read.
fn in_file() -> anyhow::Result<FileBackedHistory> {
    let root = DataDir::root()?;
    DirBuilder::new().recursive(true).mode(0o700).create(&root)?;
    let path = root.join("history");
    File::options().append(true).create(true).mode(0o600).open(&path)?;
    Ok(FileBackedHistory::with_file(ENTRIES, path)?)
}

impl History for Prompts {
    fn save(&mut self, item: HistoryItem) -> Result<HistoryItem> {
        let state = self.pane.lock();
        if state.answering.is_none() && !state.is_masked { self.kept.save(item) } else { Ok(item) }
    }

    fn load(&self, id: HistoryItemId) -> Result<HistoryItem> {
        self.kept.load(id)
    }

    fn count(&self, query: SearchQuery) -> Result<i64> {
        self.kept.count(query)
    }

    fn search(&self, query: SearchQuery) -> Result<Vec<HistoryItem>> {
        self.kept.search(query)
    }

    fn update(&mut self, id: HistoryItemId, updater: &dyn Fn(HistoryItem) -> HistoryItem) -> Result<()> {
        self.kept.update(id, updater)
    }

    fn clear(&mut self) -> Result<()> {
        self.kept.clear()
    }

    fn delete(&mut self, id: HistoryItemId) -> Result<()> {
        self.kept.delete(id)
    }

    fn sync(&mut self) -> std::io::Result<()> {
        self.kept.sync()
    }

    fn session(&self) -> Option<HistorySessionId> {
        self.kept.session()
    }
}
