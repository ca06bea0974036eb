//! Makes a daemon's calls on its data directory fail.
//!
//! A [`Disk`] writes a [`Fault`] to a file. The test binary's own C functions (`faulty_libc.rs`) ask [`judge`] about
//! each call, which reads that file and appends the call to it. So the shipped code has no switch for this.

use crate::{Daemon, DaemonBuilder};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// Names the scratch directory of a daemon whose disk can fail.
pub const VARIABLE: &str = "FAULTY_DISK_ROOT";
const PLAN: &str = "disk-plan";

/// The kinds of call that can fail.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// Reading a file, or opening one that exists.
    Read,
    /// Writing to a file, or making one.
    Write,
    /// Truncating, renaming or removing a file, which need no room.
    Tidy,
    Sync,
}

/// Which calls fail, and how.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fault {
    pub kinds: Vec<Kind>,
    /// Only calls on paths that contain this text count.
    pub path: String,
    /// This many of them succeed first.
    pub after: usize,
    /// All later ones fail too.
    pub lasts: bool,
    /// If the first to fail is a write, it stores this share of its bytes, and the next call fails in its place.
    pub share: Option<f64>,
}

/// What a call is to do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Pass,
    /// It writes only this many bytes.
    Short(usize),
    Fail,
}

/// A call that a [`Fault`] counted.
#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    /// Relative to the data directory.
    pub path: String,
    pub verdict: Verdict,
}

/// The disk under a daemon's data directory.
pub struct Disk(PathBuf);

impl Fault {
    /// Every call of these kinds fails.
    pub fn all(kinds: &[Kind]) -> Fault {
        Fault { kinds: kinds.into(), lasts: true, ..Fault::default() }
    }

    fn verdict(&self, earlier: &[Call], bytes: usize) -> Verdict {
        let has_failed = earlier.iter().any(|call| call.verdict == Verdict::Fail);
        match self.share {
            _ if earlier.len() < self.after || has_failed && !self.lasts => Verdict::Pass,
            Some(share) if earlier.len() == self.after && bytes > 1 => {
                Verdict::Short(((bytes as f64 * share) as usize).clamp(1, bytes - 1))
            }
            _ => Verdict::Fail,
        }
    }
}

impl Disk {
    /// Lets the daemon's disk fail. That takes the suites' own binary, so `$TESTED_ACPD` has no effect on it.
    pub fn under(builder: DaemonBuilder) -> DaemonBuilder {
        let binary = std::env::var("CARGO_BIN_EXE_acpd-under-test").expect("run this suite with `cargo test`");
        builder.program(&[&binary]).env(VARIABLE, "$ROOT")
    }

    pub fn of(daemon: &Daemon) -> Disk {
        Disk(daemon.root.join(PLAN))
    }

    /// Replaces any earlier fault. It outlasts the daemon.
    pub fn fail(&self, fault: &Fault) {
        let draft = self.0.with_extension("draft");
        fs::write(&draft, line(fault)).unwrap();
        fs::rename(draft, &self.0).unwrap();
    }

    pub fn mend(&self) {
        fs::remove_file(&self.0).unwrap();
    }

    /// The calls that the fault has counted so far.
    pub fn calls(&self) -> Vec<Call> {
        parse(&fs::read_to_string(&self.0).unwrap()).1
    }
}

/// Runs in the daemon, for a call that would write `bytes` or none.
pub fn judge(root: &Path, name: &str, kind: Kind, path: &Path, bytes: usize) -> Option<Verdict> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    // Keepers run this binary too, and their folder is no part of the store.
    let path = path.strip_prefix(root.join("data")).ok().filter(|path| !path.starts_with("keepers"))?.to_str()?;
    let _turn = ONE_AT_A_TIME.lock().unwrap();
    let (mut plan, mut text) = (File::options().read(true).append(true).open(root.join(PLAN)).ok()?, String::new());
    plan.read_to_string(&mut text).unwrap();
    let (fault, earlier) = parse(&text);
    (fault.kinds.contains(&kind) && path.contains(&fault.path)).then(|| {
        let verdict = fault.verdict(&earlier, bytes);
        plan.write_all(line(&Call { name: name.into(), path: path.into(), verdict }).as_bytes()).unwrap();
        verdict
    })
}

fn line(record: &impl Serialize) -> String {
    serde_json::to_string(record).unwrap() + "\n"
}

fn parse(plan: &str) -> (Fault, Vec<Call>) {
    let mut lines = plan.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let fault = serde_json::from_str(lines.next().unwrap()).unwrap();
    (fault, lines.map(|line| serde_json::from_str(line).unwrap()).collect())
}
