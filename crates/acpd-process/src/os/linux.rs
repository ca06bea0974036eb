//! On Linux, output leaves the pipe atomically, and every descendant of a program can be found.

use super::kin::{LockLimits, parent_of};
use rustix::fs::MemfdFlags;
use rustix::io::Errno;
use rustix::net::RecvFlags;
use rustix::pipe::SpliceFlags;
use rustix::process::{self, Pid, PidfdFlags, Resource, Rlimit, Signal};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The unit of times in `/proc`, which is the same on every machine.
const TICK: Duration = Duration::from_millis(10);

pub const RECEIVE: RecvFlags = RecvFlags::CMSG_CLOEXEC;

pub fn current_exe() -> PathBuf {
    "/proc/self/exe".into()
}

/// Differs after every start of the machine.
pub fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}

/// Makes a file that has no name.
pub fn anonymous_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("acpd-spool", MemfdFlags::CLOEXEC)?.into())
}

/// Moves bytes to the file's position. Wherever this process dies, each is in the pipe or in the file.
pub fn move_from_pipe(pipe: BorrowedFd, file: &File, limit: usize) -> io::Result<usize> {
    Ok(rustix::pipe::splice(pipe, None, file, None, limit, SpliceFlags::NONBLOCK)?)
}

/// Where the bytes end that have been moved to the file.
pub fn moved_until(mut file: &File) -> io::Result<u64> {
    file.stream_position()
}

/// Makes the next move go to `offset`. The pages after it are kept, to be written again.
pub fn reuse_from(mut file: &File, offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset)).map(drop)
}

/// Sets a pipe's size to 1 MiB or to the usual 64 KiB, if it can. Pipes are wide only while they need to be: past
/// 64 MiB in all, the kernel makes every new pipe of that user tiny.
pub fn widen_pipe(pipe: BorrowedFd, wide: bool) {
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, if wide { 1 << 20 } else { 1 << 16 });
}

/// Names a file in a directory of any depth within the 108 bytes of a socket address.
pub struct ShortPath {
    path: PathBuf,
    _dir: File,
}

impl ShortPath {
    /// The name is good for as long as this lives.
    pub fn new(dir: &Path, name: &str) -> io::Result<ShortPath> {
        let dir = File::open(dir)?;
        Ok(ShortPath { path: format!("/proc/self/fd/{}/{name}", dir.as_raw_fd()).into(), _dir: dir })
    }
}

impl AsRef<Path> for ShortPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// A number that every process of one tree carries, by which the tree is found after its keeper was killed.
///
/// It is the soft limit on file locks. The kernel has not enforced that limit since 2.4, anyone may read it, and
/// unlike a variable, a descriptor or a process group it survives `env -i`, `setsid` and the loss of a parent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeTag(u64);

impl TreeTag {
    pub fn new(random: u64) -> TreeTag {
        TreeTag(random >> 2 | 1 << 62)
    }

    /// Tags this process and its future descendants, and lowers their [`Ceiling`](super::Ceiling) by one. Safe between
    /// `fork` and `exec`.
    pub fn apply(self) {
        // Some languages read a limit as a signed number.
        let ceiling = process::getrlimit(Resource::Locks).maximum.unwrap_or(u64::MAX).min(1 << 63).saturating_sub(1);
        let _ =
            process::setrlimit(Resource::Locks, Rlimit { current: Some(self.0.min(ceiling)), maximum: Some(ceiling) });
    }

    pub fn is_on(self, pid: Pid) -> bool {
        LockLimits::of(pid).is_ok_and(|limits| limits.soft == self.0)
    }
}

/// The processes that carry a tag, and all their descendants.
#[derive(Clone, Copy)]
pub struct Tree {
    tag: TreeTag,
    /// Set in a keeper process, below which everything belongs to the tree.
    root: Option<Pid>,
}

impl Tree {
    pub fn tagged(tag: TreeTag) -> Tree {
        Tree { tag, root: None }
    }

    /// Makes this process the root: orphaned descendants become its children.
    pub fn below_this_process(tag: TreeTag) -> io::Result<Tree> {
        let root = Some(process::getpid());
        process::set_child_subreaper(root)?;
        tag.apply();
        // `ps` would otherwise show it as "exe".
        let _ = fs::write("/proc/self/comm", "acpd-keeper");
        Ok(Tree { tag, root })
    }

    /// The tag finds more than the leader's process group would.
    pub fn led_by(self, _leader: Pid) -> Tree {
        self
    }

    /// Signals every process but this one, and says whether any was still running. Blocks.
    pub fn signal(self, signals: &[Signal]) -> bool {
        // Parents are signalled first, or a shell would see its command die and go on to the next.
        let members = self.running();
        members.iter().for_each(|member| member.signal(signals));
        !members.is_empty()
    }

    /// The age of each process that is a job, as opposed to the program or one of its helpers. Blocks.
    ///
    /// The program, and a helper such as an MCP or language server, stay in the Unix session that the tree began in,
    /// and are spoken to over their stdin. Agents start a command in a new Unix session, or with nothing to read.
    pub fn jobs(self) -> Vec<Duration> {
        let members = self.running();
        let since_boot = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        let since_boot = Duration::try_from(since_boot).unwrap_or_default();
        let Some((first, others)) = members.split_first() else { return Vec::new() };
        let jobs = others.iter().filter(|member| member.session != first.session || !member.is_spoken_to());
        jobs.map(|job| since_boot.saturating_sub(TICK.mul_f64(job.started as f64))).collect()
    }

    /// The members other than this process, oldest first.
    fn running(self) -> Vec<Process> {
        let own = process::getpid();
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        // Reading `stat` waits for a process that hangs in `exec`, and `status` does not. So only members' is read.
        let members = self.members(pids.filter(|pid| *pid != own).map(|pid| (pid, parent_of(pid).ok().flatten())));
        let mut members = Vec::from_iter(members.into_iter().filter_map(Process::read));
        // A pid may have been reused between the two reads.
        let confirmed = self.members(members.iter().map(|member| (member.pid, member.parent)));
        members.retain(|member| member.running && confirmed.contains(&member.pid));
        members.sort_by_key(|member| (member.started, member.pid.as_raw_nonzero()));
        members
    }

    /// Picks the tree's members from processes that are each given with their parent.
    fn members(self, processes: impl Iterator<Item = (Pid, Option<Pid>)>) -> Vec<Pid> {
        let is_top = |(pid, parent): &(Pid, Option<Pid>)| match self.root {
            Some(root) => *parent == Some(root),
            None => self.tag.is_on(*pid),
        };
        let (mut members, mut others): (Vec<_>, Vec<_>) = processes.partition(is_top);
        let mut next = 0;
        while let Some(&(member, _)) = members.get(next) {
            members.extend(others.extract_if(.., |(_, parent)| *parent == Some(member)));
            next += 1;
        }
        members.into_iter().map(|(pid, _)| pid).collect()
    }
}

struct Process {
    pid: Pid,
    parent: Option<Pid>,
    session: i32,
    running: bool,
    started: u64,
}

impl Process {
    fn read(pid: Pid) -> Option<Process> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The fields follow the name, which may hold anything. proc_pid_stat(5) numbers the first of them 3.
        let fields: Vec<_> =
            str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3).copied();
        let (state, threads) = (field(3)?, field(20)?);
        Some(Process {
            pid,
            parent: Pid::from_raw(field(4)?.parse().ok()?),
            session: field(6)?.parse().ok()?,
            running: !matches!(state, "Z" | "X") || threads != "1",
            started: field(22)?.parse().ok()?,
        })
    }

    /// Whether its stdin is a pipe or a socket. It says yes for a process that does not let anyone look.
    fn is_spoken_to(&self) -> bool {
        match fs::read_link(format!("/proc/{}/fd/0", self.pid)) {
            Ok(stdin) => stdin.is_relative(),
            Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
        }
    }

    /// Signals this very process, and never another that has taken its pid since it was read.
    fn signal(&self, signals: &[Signal]) {
        let handle = process::pidfd_open(self.pid, PidfdFlags::empty());
        if Process::read(self.pid).is_none_or(|now| now.started != self.started) {
            return;
        }
        for &signal in signals {
            let _ = match &handle {
                Ok(handle) => process::pidfd_send_signal(handle, signal),
                Err(Errno::SRCH) => return,
                // Kernels before 5.3 and some sandboxes have no such handles.
                Err(_) => process::kill_process(self.pid, signal),
            };
        }
    }
}
