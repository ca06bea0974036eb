//! Reads a whole log, to print it or to find its damage. It changes nothing, so a daemon may be using the log.

use super::file::LogFile;
use super::sum::{self, Check};
use super::{Page, recovery, scan};
use std::fs::File;
use std::io;
use std::path::Path;

/// What is wrong with a log.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Damage {
    /// How many stretches of it cannot be read.
    pub places: u64,
    /// How many events are missing between those that can.
    pub lost_events: u64,
}

impl Damage {
    /// Whether nothing is wrong.
    pub fn is_none(&self) -> bool {
        *self == Damage::default()
    }
}

impl std::fmt::Display for Damage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "its log is damaged (unreadable places: {}, lost events: {})", self.places, self.lost_events)
    }
}

/// Gives the sound lines of the log at `path` to `take`, unpacked, and says what is missing. It blocks.
pub fn read_log(path: &Path, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<Damage> {
    let file = LogFile::open(File::open(path)?, path)?;
    recovery::check_format(&file)?;
    let (end, mut offset, mut last_id, mut was_sound) = (file.length()?, 0, 0, true);
    let (mut damage, mut has_state) = (Damage { places: file.packed.is_cut_short().into(), lost_events: 0 }, false);
    while offset < end {
        let lines;
        (lines, offset) = scan::read_lines(&file, offset, end)?;
        // An unfinished batch is no damage.
        let whole = if offset < end { lines.len() } else { sum::end_of_last_run(&lines).unwrap_or(0) };
        for run in sum::runs(&lines[..whole]) {
            let ids = Page::ids_in(run);
            let is_sound = match sum::check(run) {
                Check::Sound => true,
                Check::Bare => !ids.is_empty() || recovery::is_bare_record(run),
                Check::Damaged => false,
            };
            damage.places += u64::from(std::mem::replace(&mut was_sound, is_sound) && !is_sound);
            if !is_sound {
                continue;
            }
            let committed = recovery::commit_in(run).map(|commit| (commit.commit, 0));
            for (id, itself) in ids.into_iter().map(|id| (id, 1)).chain(committed) {
                damage.lost_events =
                    damage.lost_events.saturating_add(id.saturating_sub(last_id).saturating_sub(itself));
                last_id = last_id.max(id);
            }
            has_state |= run.starts_with(super::writer::CHECKPOINT_PREFIX.as_bytes());
            take(run)?;
        }
    }
    damage.places = damage.places.max(u64::from(!has_state));
    Ok(damage)
}
