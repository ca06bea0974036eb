//! Clocks, epoll, and what /proc says about the server.

use std::fs;
use std::os::fd::RawFd;

fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
    let mut t = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `t` is a valid out pointer.
    (unsafe { libc::clock_gettime(clock, &mut t) } == 0).then(|| t.tv_sec as u64 * 1_000_000_000 + t.tv_nsec as u64)
}

pub fn now() -> u64 {
    clock_ns(libc::CLOCK_MONOTONIC).unwrap()
}

/// User + system time of all threads of `pid`, without its children: the counter
/// behind utime + stime in /proc/PID/stat, not rounded to 10 ms ticks.
pub fn cpu_ns(pid: u32) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: `clock` is a valid out pointer.
    (unsafe { libc::clock_getcpuclockid(pid as i32, &mut clock) } == 0).then(|| clock_ns(clock))?
}

/// The server and its keepers. Agents are not part of it.
#[derive(Clone, Copy)]
pub struct Server(pub u32);

impl Server {
    pub fn cpu_ns(self) -> u64 {
        self.processes().filter_map(cpu_ns).sum()
    }

    /// In MiB. In `VmRSS` and `VmHWM`, a page that the processes share counts once for each; `Pss:` divides it among
    /// all that map it.
    pub fn memory_mib(self, field: &str) -> f64 {
        let file = if field.starts_with("Vm") { "status" } else { "smaps_rollup" };
        let kib = |pid| {
            let status = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
            status.lines().find(|line| line.starts_with(field))?.split_whitespace().nth(1)?.parse::<f64>().ok()
        };
        self.processes().filter_map(kib).sum::<f64>() / 1024.0
    }

    /// Makes `VmHWM` start again from the present size.
    pub fn reset_peak(self) {
        self.processes().for_each(|pid| drop(fs::write(format!("/proc/{pid}/clear_refs"), "5")));
    }

    pub fn descriptors(self) -> usize {
        self.processes().filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok()).map(Iterator::count).sum()
    }

    fn processes(self) -> impl Iterator<Item = u32> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0)).into_iter().flatten().flatten();
        let children: String =
            threads.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
        let is_keeper =
            |pid: &u32| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.starts_with(b"acpd\0keeper\0"));
        let keepers: Vec<_> =
            children.split_whitespace().filter_map(|pid| pid.parse().ok()).filter(is_keeper).collect();
        keepers.into_iter().chain([self.0])
    }
}

/// Level-triggered, so one blocking read per readiness never blocks.
pub struct Epoll(RawFd);

impl Epoll {
    pub fn new() -> Self {
        // SAFETY: no pointers are involved.
        Epoll(unsafe { libc::epoll_create1(libc::EPOLL_CLOEXEC) })
    }

    pub fn watch(&self, fd: RawFd, token: usize, on: bool) {
        let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: token as u64 };
        let op = if on { libc::EPOLL_CTL_ADD } else { libc::EPOLL_CTL_DEL };
        // SAFETY: `event` outlives the call.
        unsafe { libc::epoll_ctl(self.0, op, fd, &mut event) };
    }

    pub fn wait(&self, timeout_ms: i32) -> impl Iterator<Item = usize> + use<> {
        let mut events = [libc::epoll_event { events: 0, u64: 0 }; 128];
        // SAFETY: the length passed is that of `events`.
        let n = unsafe { libc::epoll_wait(self.0, events.as_mut_ptr(), 128, timeout_ms) };
        events.into_iter().take(n.max(0) as usize).map(|e| e.u64 as usize)
    }
}
