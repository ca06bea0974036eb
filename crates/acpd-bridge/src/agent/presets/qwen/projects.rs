//! Where Qwen Code has sessions. It lists only those of the one directory that it is asked about.

use crate::agent::presets::AgentSpec;
use acpd_wire::Object;
use std::fs::{File, read_dir};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// A session whose first record is longer is passed over for another one of its directory.
const MAX_RECORD_BYTES: u64 = 1024 * 1024;

/// It blocks on the agent's home directory.
pub(in crate::agent::presets) fn directories(spec: &AgentSpec) -> Vec<PathBuf> {
    let base = spec.variable("QWEN_RUNTIME_DIR").map_or_else(|| super::user_directory(spec), |dir| spec.expanded(&dir));
    // A project's name has lost its separators, so only its sessions say where it is.
    let directory_of = |project: PathBuf| entries(&project.join("chats")).find_map(|chat| recorded_in(&chat));
    entries(&base.join("projects")).filter_map(directory_of).collect()
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn recorded_in(chat: &Path) -> Option<PathBuf> {
    if chat.extension()? != "jsonl" || !chat.is_file() {
        return None;
    }
    let mut record = String::new();
    BufReader::new(File::open(chat).ok()?.take(MAX_RECORD_BYTES)).read_line(&mut record).ok()?;
    Object::parse(&record).get("cwd")
}
