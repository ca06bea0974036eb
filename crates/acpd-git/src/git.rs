//! Runs the `git` program.

use crate::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStderr, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A command that takes longer is killed. A pipe in the place of a `.gitignore` would hold one for ever.
const DEADLINE: Duration = Duration::from_secs(10 * 60);
/// Git is first asked to stop, and has this long to remove its locks.
const GRACE: Duration = Duration::from_secs(5);
/// A hook's background job may keep stderr open, so git itself is looked at this often.
const EXIT_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
/// This much of the end of what a command says on stderr is kept.
const COMPLAINT_BYTES: usize = 4096;
/// Of git's variables, only these come from the person. The others would point it at another repository.
const INHERITED: [&str; 6] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH", "GIT_AUTHOR_", "GIT_COMMITTER_"];

/// Gives a command that runs another one in a sandbox, and what must be kept until that has ended.
pub type Confine = Arc<dyn Fn(&Command) -> io::Result<(Command, Box<dyn Send>)> + Send + Sync>;

pub struct Git {
    command: Command,
    confine: Option<Confine>,
    /// The subcommand, for messages.
    name: String,
}

/// How a command ended.
pub struct Ended<T> {
    pub code: Option<i32>,
    pub output: T,
    pub complaint: String,
}

impl Git {
    /// Works in `directory` with the person's settings, hooks and filters.
    pub fn at(directory: &Path) -> Self {
        let mut command = Command::new("git");
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("ACPD_") || text.starts_with("GIT_") && !INHERITED.iter().any(|it| text.starts_with(it))
            {
                command.env_remove(&name);
            }
        }
        command.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_TERMINAL_PROMPT", "0").env("LC_MESSAGES", "C");
        // A relative entry would find a program of the project, which a confined agent may have written.
        let search_path = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or("/".into())));
        if search_path.iter().any(|entry| entry.is_relative()) {
            let absolute = std::env::join_paths(search_path.iter().filter(|entry| entry.is_absolute()));
            command.env("PATH", absolute.ok().filter(|joined| !joined.is_empty()).unwrap_or("/".into()));
        }
        // Git enters the directory itself, so that a hung mount cannot hold up the start.
        command.process_group(0).arg("-C").arg(directory);
        Git { command, confine: None, name: String::new() }
    }

    /// For listing a repository whose settings may be anybody's. To fetch a missing object would run what they name.
    pub fn inspecting(directory: &Path) -> Self {
        Git::at(directory).without_hooks().env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "")
    }

    pub fn confined(self, confine: &Confine) -> Self {
        Git { confine: Some(confine.clone()), ..self }
    }

    /// Call it before [`args`](Self::args).
    pub fn without_hooks(self) -> Self {
        self.setting("core.fsmonitor=").setting("core.hooksPath=/dev/null")
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Call it before [`args`](Self::args).
    pub fn setting(mut self, setting: &str) -> Self {
        self.command.args(["-c", setting]);
        self
    }

    /// Adds the words of a text that holds no path or other name from outside.
    pub fn args(mut self, words: &str) -> Self {
        if self.name.is_empty() {
            self.name = words.split(' ').next().unwrap_or_default().into();
        }
        self.command.args(words.split(' '));
        self
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn output(self) -> Result<Vec<u8>> {
        self.output_for(&[])
    }

    pub fn output_for(self, input: &[u8]) -> Result<Vec<u8>> {
        self.stream(|to| Ok(to.write_all(input)?), read_all)
    }

    /// Its output, if that is one line.
    pub fn line(self) -> Result<String> {
        Ok(as_line(&self.output()?))
    }

    /// The same for a command that says no by exiting with 1.
    pub fn answer(self) -> Result<Option<String>> {
        let name = self.name.clone();
        match self.outcome()? {
            Ended { code: Some(0), output, .. } => Ok(Some(as_line(&output))),
            Ended { code: Some(1), .. } => Ok(None),
            Ended { complaint, .. } => Err(Error::Git(format!("{name} failed: {complaint}"))),
        }
    }

    /// For a command whose exit code is an answer.
    pub fn outcome(self) -> Result<Ended<Vec<u8>>> {
        self.outcome_for(&[])
    }

    pub fn outcome_for(self, input: &[u8]) -> Result<Ended<Vec<u8>>> {
        let ended = self.run(|to| Ok(to.write_all(input)?), read_all)?;
        Ok(Ended { code: ended.code, output: ended.output?, complaint: ended.complaint })
    }

    /// Writes its input and reads its output at the same time.
    pub fn stream<T>(
        self,
        write: impl FnOnce(&mut dyn Write) -> Result<()> + Send,
        read: impl FnOnce(&mut dyn BufRead) -> Result<T>,
    ) -> Result<T> {
        let name = self.name.clone();
        let is_own_fault = |error: &Error| match error {
            Error::Io(error) => !matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::UnexpectedEof),
            other => !matches!(other, Error::Git(_)),
        };
        match self.run(write, read)? {
            Ended { code: Some(0), output, .. } => output,
            Ended { output: Err(error), .. } if is_own_fault(&error) => Err(error),
            Ended { code: None, .. } => Err(Error::Git(format!("{name} was killed, or took too long"))),
            Ended { complaint, .. } => Err(Error::Git(format!("{name} failed: {complaint}"))),
        }
    }

    fn run<T>(
        mut self,
        write: impl FnOnce(&mut dyn Write) -> Result<()> + Send,
        read: impl FnOnce(&mut dyn BufRead) -> Result<T>,
    ) -> Result<Ended<Result<T>>> {
        let mut _held = None;
        if let Some(confine) = &self.confine {
            let (command, held) = confine(&self.command)?;
            (self.command, _held) = (command, Some(held));
        }
        let spawned = self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned
            .map_err(|error| if error.kind() == io::ErrorKind::NotFound { Error::NoGit } else { error.into() })?;
        let (pid, pipes) = (Pid::from_child(&child), (child.stdin.take(), child.stdout.take(), child.stderr.take()));
        let talked = std::thread::scope(|scope| {
            let (Some(stdin), Some(stdout), Some(stderr)) = pipes else { return Err(io::ErrorKind::BrokenPipe.into()) };
            let watching = std::thread::Builder::new().spawn_scoped(scope, move || watch(pid, stderr))?;
            let writing = std::thread::Builder::new().spawn_scoped(scope, move || {
                let mut stdin = BufWriter::with_capacity(1 << 16, stdin);
                write(&mut stdin).and_then(|()| Ok(stdin.flush()?))
            })?;
            let output = read(&mut BufReader::with_capacity(1 << 16, stdout));
            let written = writing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let output = match written {
                Err(Error::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => output.and(Err(error.into())),
                written => written.and(output),
            };
            io::Result::Ok((output, watching.join().unwrap_or_default()))
        });
        let code = child.wait()?.code();
        let (output, complaint) = talked?;
        Ok(Ended { code, output, complaint })
    }
}

fn as_line(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim_end_matches('\n').into()
}

pub fn read_all(from: &mut dyn BufRead) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    from.read_to_end(&mut all)?;
    Ok(all)
}

/// Gives the end of what the process says, and kills it at the deadline. It is not reaped before this returns.
fn watch(pid: Pid, mut stderr: ChildStderr) -> String {
    let (end, mut said, mut buffer) = (Instant::now() + DEADLINE, Vec::new(), [0; 1024]);
    let mut signals = [(end, Signal::TERM), (end + GRACE, Signal::KILL)].into_iter().peekable();
    loop {
        if let Some((_, signal)) = signals.next_if(|(time, _)| *time <= Instant::now()) {
            let _ = kill_process_group(pid, signal);
        }
        let has_exited = !matches!(
            waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT),
            Ok(None)
        );
        match poll(
            &mut [PollFd::new(&stderr, PollFlags::IN)],
            Some(&if has_exited { Timespec::default() } else { EXIT_CHECK }),
        ) {
            Ok(0) if has_exited => break,
            Ok(0) | Err(rustix::io::Errno::INTR) => continue,
            _ => {}
        }
        let Ok(count @ 1..) = stderr.read(&mut buffer) else { break };
        said.extend(&buffer[..count]);
        said.drain(..said.len().saturating_sub(COMPLAINT_BYTES));
    }
    String::from_utf8_lossy(&said).trim().into()
}
