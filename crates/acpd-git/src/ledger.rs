//! What a history has recorded: a file of JSON lines that only grows, and another for the turn that is under way.

use crate::Result;
use crate::disk::{if_present, replace};
use crate::objects::{Oid, Totals};
use crate::snapshot::Snapshot;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// The files before and after a turn, or an undo.
#[derive(Clone, Serialize, Deserialize)]
pub struct Span {
    /// In nanoseconds since 1970. It also names an undo.
    pub at: u64,
    pub directory: PathBuf,
    pub before: Oid,
    pub after: Oid,
    /// The earlier permissions of changed files, where git's two modes do not express them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub permissions: Vec<(Vec<u8>, u32)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub turn: u64,
    pub span: Span,
    pub totals: Totals,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// Files that count as added, but are older than the turn. Its first checkpoint has no copy of them.
    #[serde(default, skip_serializing_if = "HashSet::is_empty")]
    pub older: HashSet<String>,
}

/// Why a step may hold changes that are not its turn's.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Doubt {
    Shared,
    RecordedLate,
}

/// An undo or a redo. It is written before any file is touched.
#[derive(Clone, Serialize, Deserialize)]
pub struct Restore {
    pub turns: Vec<u64>,
    pub span: Span,
    /// It is a redo, and takes back the undo of this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redoes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub enum Line {
    Step(Step),
    Restore(Restore),
    /// The last restore has written all its files.
    Finished,
}

/// A turn that has begun.
#[derive(Serialize, Deserialize)]
pub struct Open {
    pub turn: u64,
    pub directory: PathBuf,
    pub snapshot: Snapshot,
}

#[derive(Default)]
pub struct Recorded {
    pub steps: Vec<Step>,
    /// Those that have not been redone, oldest first.
    pub undos: Vec<Restore>,
    /// The last restore, if it was cut short.
    pub unfinished: Option<Restore>,
}

pub struct Ledger {
    /// Its files have this path, with an extension each.
    pub stem: PathBuf,
}

impl Ledger {
    pub fn file(&self, extension: &str) -> PathBuf {
        self.stem.with_extension(extension)
    }

    /// A line that a crash cut short is passed over.
    pub fn read(&self) -> Result<Recorded> {
        let (text, mut all) = (if_present(fs::read(self.file("jsonl")))?.unwrap_or_default(), Recorded::default());
        for line in text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            all.unfinished = None;
            match line {
                Line::Step(step) if all.steps.last().is_some_and(|last| last.turn == step.turn) => {}
                Line::Step(step) => all.steps.push(step),
                Line::Restore(restore) => {
                    match restore.redoes {
                        Some(undo) => all.undos.retain(|other| other.span.at != undo),
                        None => all.undos.push(restore.clone()),
                    }
                    all.unfinished = Some(restore);
                }
                Line::Finished => {}
            }
        }
        Ok(all)
    }

    pub fn append(&self, line: &Line) -> Result<()> {
        let text = format!("\n{}", serde_json::to_string(line).map_err(std::io::Error::other)?);
        let mut file = fs::File::options().create(true).append(true).mode(0o600).open(self.file("jsonl"))?;
        file.write_all(text.as_bytes())?;
        if matches!(line, Line::Restore(_)) {
            file.sync_data()?;
        }
        Ok(())
    }

    pub fn open_turn(&self) -> Result<Option<Open>> {
        Ok(if_present(fs::read(self.file("open")))?.and_then(|text| serde_json::from_slice(&text).ok()))
    }

    pub fn set_open_turn(&self, open: &Open, scratch: &Path) -> Result<()> {
        Ok(replace(&self.file("open"), scratch, &serde_json::to_vec(open).map_err(std::io::Error::other)?)?)
    }

    pub fn close_turn(&self) -> Result<()> {
        Ok(if_present(fs::remove_file(self.file("open"))).map(drop)?)
    }
}

impl Recorded {
    pub fn is_undone(&self, turn: u64) -> bool {
        self.undos.iter().any(|undo| undo.turns.contains(&turn))
    }
}
