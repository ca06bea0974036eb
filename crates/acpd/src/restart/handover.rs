//! What one image of the daemon passes to the next.
//!
//! The new binary first runs as a trial, beside the serving daemon, and only checks its settings. Then the daemon
//! executes it. Should it fail even so, it executes the old binary again, which was kept open for that. After a
//! panic the daemon executes its own binary, with no trial.
//!
//! Other processes can read an image for a moment after `exec`, so a given token is passed on only as its digest.

use crate::conceal::{mask_copy, mask_tokens};
use acpd_bridge::agent::Environments;
use acpd_bridge::catalog::TokenDigest;
use acpd_process::conceal::mask_variable;
use acpd_process::restore_descriptor_limit;
use anyhow::{Context, anyhow, bail, ensure};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::WaitOptions;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::net::TcpListener;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

/// Holds a [`Handover`] as JSON.
const VARIABLE: &str = "ACPD_HANDOVER";
/// Proves that the file on disk is an acpd that understood the handover.
const TRIAL_PASSED: &str = "acpd can take over";
/// The daemon restarts after this many panics within [`PANIC_WINDOW`], and exits after one more.
const MAX_PANICS: usize = 3;
const PANIC_WINDOW: Duration = Duration::from_secs(60);
const OWN_BINARY: &str = "/proc/self/exe";
const TRIAL_TIMEOUT: Duration = Duration::from_secs(30);

/// Every later version must be able to read this.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Handover {
    /// The daemon's pid. Any other process that finds this in its environment is a trial or a bystander.
    pid: u32,
    program: OsString,
    arguments: Vec<OsString>,
    data_dir: OsString,
    listener: Option<RawFd>,
    /// The Unix socket.
    #[serde(default)]
    owners: Option<RawFd>,
    /// A file in memory, with the environments that editors have given.
    #[serde(default)]
    environments: Option<RawFd>,
    /// It stands for the token that is masked in the arguments or the environment.
    #[serde(default)]
    token: Option<TokenDigest>,
    /// Holds the lock by which commands know that a daemon is running.
    address: Option<RawFd>,
    /// The binary to go back to.
    predecessor: Option<RawFd>,
    /// Why the restart was undone.
    failure: Option<String>,
    trial: bool,
    /// A signal to stop came too late for the previous image.
    #[serde(default)]
    stop: bool,
    /// The panic that ended the previous image.
    #[serde(default)]
    panic: Option<String>,
    /// The times of the latest panics, in seconds on the monotonic clock.
    #[serde(default)]
    panic_times: Vec<i64>,
}

/// Holds what this image inherited from the previous one, and executes the next.
#[derive(Default)]
pub struct Restarter {
    handover: Handover,
    listener: Option<OwnedFd>,
    owners: Option<OwnedFd>,
    environments: Option<OwnedFd>,
    address: Option<OwnedFd>,
    predecessor: Option<OwnedFd>,
    /// The variables that this image has masked. A predecessor that masked none needs them back.
    unmasked: Vec<(OsString, OsString)>,
}

impl Restarter {
    /// Call it once, before the process starts any other.
    pub fn inherit() -> Restarter {
        let pid = std::process::id();
        let found = std::env::var(VARIABLE).ok().and_then(|text| serde_json::from_str::<Handover>(&text).ok());
        if found.is_some() {
            // Version 0.1.0 put its arguments in it as they were given.
            mask_variable(VARIABLE.as_ref());
        }
        let Some(mut handover) = found.filter(|handover| handover.trial || handover.pid == pid) else {
            let (program, arguments) = (own_path().into(), std::env::args_os().skip(1).collect());
            return Restarter {
                handover: Handover { pid, program, arguments, ..Handover::default() },
                ..Self::default()
            };
        };
        let claim = |number: RawFd| {
            // SAFETY: the previous image of this process left the descriptor open for this one, which takes it once.
            #[allow(unsafe_code)]
            let descriptor = unsafe { OwnedFd::from_raw_fd(number) };
            let _ = fcntl_setfd(&descriptor, FdFlags::CLOEXEC);
            descriptor
        };
        let [listener, owners, environments, address, predecessor] = [
            &mut handover.listener,
            &mut handover.owners,
            &mut handover.environments,
            &mut handover.address,
            &mut handover.predecessor,
        ]
        .map(|fd| fd.take().map(claim));
        if handover.failure.is_some() || handover.panic.is_some() {
            // A process that was executed through `/proc` is named after that link.
            let _ = fs::write("/proc/self/comm", "acpd");
        }
        Restarter { handover, listener, owners, environments, address, predecessor, unmasked: Vec::new() }
    }

    /// The digest of the token that an earlier image has masked.
    pub fn masked_token(&self) -> Option<TokenDigest> {
        self.handover.token
    }

    /// Masks the token, now that the settings are read, and keeps its digest for the next image.
    pub fn mask_token(&mut self, digest: Option<TokenDigest>) {
        self.unmasked = mask_tokens();
        self.handover.token = digest;
    }

    /// The environments that the previous image had been given.
    pub fn environments(&self) -> anyhow::Result<Environments> {
        let Some(file) = &self.environments else { return Ok(Environments::new()) };
        let mut file = File::from(file.try_clone()?);
        file.rewind()?;
        Ok(serde_json::from_reader(io::BufReader::new(file))?)
    }

    pub fn pass_on_environments(&mut self, environments: &Environments) -> io::Result<()> {
        if !environments.is_empty() {
            let mut file = acpd_process::anonymous_file()?;
            file.write_all(&serde_json::to_vec(environments)?)?;
            self.environments = Some(file.into());
        }
        Ok(())
    }

    /// The Unix socket that the previous image listened on.
    pub fn owners(&self) -> io::Result<Option<UnixListener>> {
        self.owners.as_ref().map(|owners| owners.try_clone().map(Into::into)).transpose()
    }

    /// A trial changes nothing: it checks what it can and ends with [`pass_trial`](Self::pass_trial).
    pub fn is_trial(&self) -> bool {
        self.handover.trial
    }

    pub fn pass_trial(&self, data_dir: &Path) -> anyhow::Result<ExitCode> {
        let (now, before) = (data_dir.display(), Path::new(&self.handover.data_dir));
        ensure!(data_dir == before, "the settings now lead to the data directory {now}, not {}", before.display());
        println!("{TRIAL_PASSED}");
        Ok(ExitCode::SUCCESS)
    }

    /// The socket that the previous image listened on.
    pub fn listener(&self) -> io::Result<Option<TcpListener>> {
        self.listener.as_ref().map(|listener| listener.try_clone().map(Into::into)).transpose()
    }

    /// Closes that socket. An image that takes over after a failure gets this one.
    pub fn set_listener(&mut self, listener: Option<TcpListener>) {
        self.listener = listener.map(Into::into);
    }

    /// Why the last restart was undone, if this image is the old binary brought back.
    pub fn failure(&self) -> Option<&str> {
        self.handover.failure.as_deref()
    }

    /// The panic that ended the previous image.
    pub fn panic(&self) -> Option<&str> {
        self.handover.panic.as_deref()
    }

    /// Fails if the previous image ended with one panic too many.
    pub fn check_panics(&self) -> anyhow::Result<()> {
        if let Some(cause) = self.panic().filter(|_| self.panics_too_often()) {
            let count = self.handover.panic_times.len();
            bail!(
                "the daemon panicked {count} times within {PANIC_WINDOW:?}, and gives up; its agents wait for the \
                 next `acpd serve`. The last time it {cause}"
            );
        }
        Ok(())
    }

    pub fn panics_too_often(&self) -> bool {
        self.handover.panic_times.len() > MAX_PANICS
    }

    pub fn record_panic(&mut self, cause: String) {
        let now = clock_gettime(ClockId::Monotonic).tv_sec;
        self.handover.panic_times.retain(|time| now.abs_diff(*time) < PANIC_WINDOW.as_secs());
        self.handover.panic_times.push(now);
        self.handover.panic = Some(cause);
    }

    /// Becomes the running binary again, or the old one in the midst of an upgrade. Returns only with an error.
    pub fn restart_after_panic(&self) -> anyhow::Error {
        let cause = self.fall_back(anyhow!("it {}", self.panic().unwrap_or_default()));
        let program = if cfg!(target_os = "linux") { OWN_BINARY.as_ref() } else { Path::new(&self.handover.program) };
        self.execute(program, self.handover.clone(), None).context(cause)
    }

    /// Whether an image of this process was told to stop and could not.
    pub fn must_stop(&self) -> bool {
        self.handover.stop
    }

    pub fn pass_on_stop(&mut self) {
        self.handover.stop = true;
    }

    /// Says that the start has succeeded and the agents are adopted. The sockets and `address` then stay open while
    /// `self` lives, and through a restart.
    pub fn ready(&mut self, listener: OwnedFd, owners: Option<UnixListener>, address: Option<File>, data_dir: &Path) {
        self.address = address.map(Into::into).or(self.address.take());
        let restarted = self.listener.replace(listener).is_some();
        self.handover.data_dir = data_dir.into();
        (self.owners, self.environments, self.predecessor) = (owners.map(Into::into), None, None);
        mask_copy(&mut self.handover.arguments);
        self.unmasked.clear();
        // Keepers that ended during the restart are children that nothing else knows of.
        while restarted && matches!(rustix::process::wait(WaitOptions::NOHANG), Ok(Some(_))) {}
    }

    /// Runs the binary on disk as a trial, while this daemon goes on serving.
    pub fn try_successor(&self) -> impl Future<Output = anyhow::Result<()>> + use<> {
        let program = PathBuf::from(&self.handover.program);
        let trial = Self::command(&program, &Handover { trial: true, ..self.planned_handover() });
        let verdict = async {
            let output = tokio::process::Command::from(trial?).stdin(Stdio::null()).kill_on_drop(true).output();
            let output = tokio::time::timeout(TRIAL_TIMEOUT, output).await.context("it did not answer")??;
            let complaint = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "{} ({})", complaint.trim().trim_start_matches("acpd: "), output.status);
            ensure!(output.stdout.trim_ascii_end().ends_with(TRIAL_PASSED.as_bytes()), "it is not acpd");
            Ok(())
        };
        async move {
            verdict.await.with_context(|| format!("{} cannot start, so this daemon goes on serving", program.display()))
        }
    }

    /// A restart that was asked for passes on no earlier failure or panic.
    fn planned_handover(&self) -> Handover {
        Handover { failure: None, panic: None, panic_times: Vec::new(), ..self.handover.clone() }
    }

    /// Becomes the binary on disk. Returns only with an error, which [`fall_back`](Self::fall_back) takes.
    pub fn hand_over(&mut self) -> anyhow::Error {
        self.predecessor = File::open(OWN_BINARY).ok().map(Into::into);
        self.handover = self.planned_handover();
        self.execute(Path::new(&self.handover.program), self.handover.clone(), self.predecessor.as_ref())
    }

    /// In the midst of a restart, becomes the old binary again. Otherwise, or if that fails too, returns `error`.
    pub fn fall_back(&self, error: anyhow::Error) -> anyhow::Error {
        let Some(predecessor) = &self.predecessor else { return error };
        let _ = fcntl_setfd(predecessor, FdFlags::CLOEXEC);
        let handover = Handover { failure: Some(format!("{error:#}")), ..self.handover.clone() };
        let cause = self.execute(format!("/proc/self/fd/{}", predecessor.as_raw_fd()).as_ref(), handover, None);
        anyhow!("{error:#}; and on going back to the old binary: {cause:#}")
    }

    fn execute(&self, program: &Path, mut handover: Handover, predecessor: Option<&OwnedFd>) -> anyhow::Error {
        let leave_open = |fd: &OwnedFd| fcntl_setfd(fd, FdFlags::empty()).ok().map(|()| fd.as_raw_fd());
        handover.listener = self.listener.as_ref().and_then(leave_open);
        handover.owners = self.owners.as_ref().and_then(leave_open);
        handover.environments = self.environments.as_ref().and_then(leave_open);
        handover.address = self.address.as_ref().and_then(leave_open);
        handover.predecessor = predecessor.and_then(leave_open);
        restore_descriptor_limit();
        let cause = Self::command(program, &handover)
            .map_or_else(|cause| cause, |mut command| command.envs(self.unmasked.clone()).exec());
        anyhow!(cause).context(format!("cannot execute {}", program.display()))
    }

    fn command(program: &Path, handover: &Handover) -> io::Result<Command> {
        let mut command = Command::new(program);
        command.arg0(&handover.program).args(&handover.arguments).env(VARIABLE, serde_json::to_string(handover)?);
        Ok(command)
    }
}

/// The path by which this program was started, links and all, since an upgrade may repoint one.
fn own_path() -> PathBuf {
    let real = std::env::current_exe().and_then(fs::canonicalize).unwrap_or_default();
    let called = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let is_bare_name = called.components().count() == 1;
    let on_path = std::env::split_paths(&search_path).filter(|_| is_bare_name).map(|dir| dir.join(&called));
    let mut candidates = on_path.chain([called.clone()]).filter_map(|path| std::path::absolute(path).ok());
    candidates.find(|path| fs::canonicalize(path).is_ok_and(|target| target == real)).unwrap_or(real)
}
