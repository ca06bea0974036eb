//! Facts about processes, from `/proc`.

use crate::Signal;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, kill_process, prlimit};
use std::fs;
use std::path::Path;

/// One process, told apart from a later one with the same pid.
#[derive(Clone, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// Its Unix session.
    pub session: u32,
    pub zombie: bool,
    started: u64,
}

impl Process {
    pub fn find(pid: u32) -> Option<Process> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (parent, session, started) = (fields[1].parse().ok()?, fields[3].parse().ok()?, fields[19].parse().ok()?);
        Some(Process { pid, parent, session, zombie: matches!(fields[0], "Z" | "X"), started })
    }

    /// Whether it has yet to exit.
    pub fn is_running(&self) -> bool {
        Process::find(self.pid).is_some_and(|now| now.started == self.started && !now.zombie)
    }

    /// Its arguments, joined by spaces.
    pub fn command(&self) -> String {
        let arguments = fs::read_to_string(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        arguments.trim_end_matches('\0').replace('\0', " ")
    }

    pub(crate) fn works_in(&self, directory: &Path) -> bool {
        match fs::read_link(format!("/proc/{}/cwd", self.pid)) {
            Ok(cwd) => cwd.starts_with(directory),
            // Only root can look into a daemon, whose arguments name its data directory.
            Err(_) => self.command().contains(&format!("--data-dir {}/", directory.display())),
        }
    }
}

pub fn is_running(pid: u32) -> bool {
    Process::find(pid).is_some_and(|process| !process.zombie)
}

/// Does nothing if the process is gone.
pub fn signal(pid: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

/// SIGSTOP, and a wait until it has reached every thread.
pub async fn suspend(pid: u32) {
    signal(pid, Signal::STOP);
    let is_stopped =
        |task: fs::DirEntry| fs::read_to_string(task.path().join("stat")).is_ok_and(|it| it.contains(") T "));
    let threads = || fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    crate::eventually("a process to stop", async || threads().all(is_stopped)).await;
}

/// Sets a soft limit. Does nothing if the process is gone.
pub(crate) fn cap(pid: u32, resource: Resource, value: u64) {
    let _ = prlimit(Pid::from_raw(pid as i32), resource, Rlimit { current: Some(value), ..getrlimit(resource) });
}

/// Every process below `pid`, zombies included.
pub fn descendants(pid: u32) -> Vec<Process> {
    trees(|process| process.parent == pid)
}

/// Resident memory, in bytes.
pub fn rss(pid: u32) -> u64 {
    status_bytes(pid, "VmRSS:")
}

/// The most resident memory that it has ever had, in bytes.
pub fn peak_rss(pid: u32) -> u64 {
    status_bytes(pid, "VmHWM:")
}

fn status_bytes(pid: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
}

/// How many files, pipes and sockets are open.
pub fn descriptors(pid: u32) -> usize {
    // Only root can list a daemon's. Since Linux 6.2 the directory's size is their number.
    let path = format!("/proc/{pid}/fd");
    let size = || fs::metadata(&path).ok().map(|found| found.len() as usize).filter(|count| *count > 0);
    fs::read_dir(&path).ok().map(Iterator::count).or_else(size).expect("root, or Linux 6.2")
}

/// Whether this process may read a daemon's descriptors, binary and counters, which are closed to all but root.
pub fn can_inspect_daemons() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        eprintln!("A check of the daemon's entries in /proc is left out, since it takes root.");
    }
    is_root
}

/// The processes that are roots, and all below them.
pub(crate) fn trees(is_root: impl Fn(&Process) -> bool) -> Vec<Process> {
    let pids = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let (mut found, mut others): (Vec<_>, Vec<_>) = pids.filter_map(Process::find).partition(is_root);
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|process| process.pid) {
        found.extend(others.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    found
}
