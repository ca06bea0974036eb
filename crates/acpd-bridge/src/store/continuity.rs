//! Tells whether the logs can be trusted to hold everything that clients have seen.

use super::DataDir;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// No machine has this name, so the next start draws a new generation.
const SYNC_FAILED: &str = "a sync failed";

pub struct Continuity {
    file: PathBuf,
    /// The machine's boot and the directory's identity.
    here: String,
    generation: AtomicU64,
    sync_failed: AtomicBool,
}

/// The content of the file.
#[derive(Serialize, Deserialize)]
struct Record {
    generation: u64,
    /// Says where a daemon is running. It is `None` once that daemon has synced everything and stopped.
    running_on: Option<String>,
}

impl Continuity {
    pub fn new(dir: &DataDir) -> Result<Self> {
        let boot = acpd_process::boot_id().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let here = format!("{boot}/{}", dir.inode().map_err(Error::storage)?);
        let file = dir.path().join("continuity.json");
        Ok(Continuity { file, here, generation: 0.into(), sync_failed: false.into() })
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    /// Notes that a daemon is running. After `kill -9` the kernel still has every write. After a reboot without a
    /// clean stop, or in a copy of a live directory, it may not, and so a new generation begins.
    pub fn begin(&self) -> io::Result<()> {
        let earlier = fs::read(&self.file).ok().and_then(|text| serde_json::from_slice::<Record>(&text).ok());
        let trusted = earlier.filter(|earlier| earlier.running_on.as_ref().is_none_or(|there| *there == self.here));
        self.generation.store(trusted.as_ref().map_or_else(new_generation, |earlier| earlier.generation), Relaxed);
        match trusted.is_some_and(|earlier| earlier.running_on.is_some()) {
            true => Ok(()),
            false => self.write(Some(&self.here)),
        }
    }

    /// The kernel may drop what it failed to write, now or at any time later. So a new generation begins at once,
    /// and another with the next daemon.
    pub fn distrust(&self) -> io::Result<()> {
        self.sync_failed.store(true, Relaxed);
        self.generation.store(new_generation(), Relaxed);
        self.write(Some(SYNC_FAILED))
    }

    pub fn finish(&self) -> io::Result<()> {
        self.write(self.sync_failed.load(Relaxed).then_some(SYNC_FAILED))
    }

    /// It writes in place and at one length, so that it works on a full disk. A torn write only starts a new
    /// generation.
    fn write(&self, running_on: Option<&str>) -> io::Result<()> {
        let record = Record { generation: self.generation(), running_on: running_on.map(Into::into) };
        let mut file = File::options().create(true).write(true).truncate(false).open(&self.file)?;
        file.write_all(format!("{:<159}\n", acpd_wire::Json::of(&record).text()).as_bytes())?;
        file.sync_data()
    }
}

fn new_generation() -> u64 {
    uuid::Uuid::new_v4().as_u64_pair().1 >> 16
}
