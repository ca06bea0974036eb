//! The keeper: owns one program's process tree and pipes, for one daemon after another.

use crate::channel::{Exit, Stop};
use crate::input::StdinRelay;
use crate::os::{self, Tree};
use crate::protocol::{self, FromKeeper, Greeting, KILL_AFTER, MessageReader, Start, TERMINATE_AFTER, ToKeeper};
use crate::sandbox::{Network, Upkeep};
use crate::spawn::spawn;
use crate::spool::Spool;
use crate::stderr::Stderr;
use futures_util::future::OptionFuture;
use rustix::process::{Pid, Signal, WaitOptions};
use std::fs::File;
use std::io::{self, ErrorKind, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus, Stdio};
use std::time::Duration;
use tokio::net::unix::pipe;
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{self as signals, SignalKind};
use tokio::time::{Instant, sleep_until};

/// The whole of a keeper process. Call it first thing in `main` when the process was started by
/// [`KeeperOptions::command`](crate::KeeperOptions::command).
///
/// Its stdin is the connection to the daemon, its stdout the socket on which later daemons call, and its last
/// argument the name of that socket in the current directory.
pub fn keeper_main() -> ExitCode {
    match run_as_process() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("acpd: a keeper is started by `acpd serve`, for each agent: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run_as_process() -> io::Result<()> {
    let daemon = net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let listener = net::UnixListener::from(io::stdout().as_fd().try_clone_to_owned()?);
    daemon.local_addr().and(listener.local_addr())?;
    rustix::process::setsid()?;
    daemon.set_nonblocking(true).and(listener.set_nonblocking(true))?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        keep(UnixStream::from_std(daemon)?, Some(UnixListener::from_std(listener)?)).await;
        io::Result::Ok(())
    })?;
    std::env::args_os().next_back().map(std::fs::remove_file);
    Ok(())
}

/// Serves the daemon on `socket` until the tree is gone. A keeper has a `listener` only if it is a process of its own.
pub async fn keep(socket: UnixStream, listener: Option<UnixListener>) {
    let mut daemon = DaemonConnection::greet(socket).await;
    let Ok(ToKeeper::Start(start)) = daemon.next().await else { return };
    match Keeper::start(&start, listener, &mut daemon).await {
        Ok(keeper) => keeper.run(daemon).await,
        Err(cause) => {
            daemon.report(&FromKeeper::Refused(cause.to_string())).await;
            daemon.report(&FromKeeper::Gone).await;
        }
    }
}

/// A connected daemon. Write errors are ignored, because reads give its last messages and then show that it is gone.
struct DaemonConnection {
    socket: UnixStream,
    reader: MessageReader,
}

impl DaemonConnection {
    async fn greet(socket: UnixStream) -> DaemonConnection {
        let (pid, parent) = (Pid::as_raw(Some(rustix::process::getpid())), Pid::as_raw(rustix::process::getppid()));
        let _ = protocol::send(&socket, &Greeting { version: protocol::VERSION, pid, parent }, &[]).await;
        DaemonConnection { socket, reader: MessageReader::default() }
    }

    async fn next(&mut self) -> io::Result<ToKeeper> {
        self.reader.next(&self.socket).await
    }

    /// Resolves when the daemon asks for a stop, or has gone. Other messages are dropped. Cancel safe.
    async fn stops_or_leaves(&mut self) {
        while !matches!(self.next().await, Ok(ToKeeper::Stop(_)) | Err(_)) {}
    }

    async fn report(&self, report: &FromKeeper) {
        let _ = protocol::send(&self.socket, report, &[]).await;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Serving,
    AwaitingDaemon { until: Instant },
    StdinClosed { terminate_at: Instant, kill_at: Instant },
    Terminated { kill_at: Instant },
    Killing,
}

struct Keeper {
    phase: Phase,
    program: Pid,
    terminal: bool,
    tree: Tree,
    exit: Option<Exit>,
    stdin: StdinRelay,
    stdout: PipeReader,
    stderr: Stderr,
    spool: Option<[File; 2]>,
    note: Option<String>,
    adopt_window: Duration,
    successor_window: Duration,
    listener: Option<UnixListener>,
    child_signals: signals::Signal,
    stop_signals: Option<signals::Signal>,
    upkeep: Option<Upkeep>,
    network: Option<Network>,
}

impl Keeper {
    async fn start(
        Start { program, tag, adopt_window }: &Start,
        listener: Option<UnixListener>,
        daemon: &mut DaemonConnection,
    ) -> io::Result<Keeper> {
        let (own_process, terminal) = (listener.is_some(), program.terminal);
        let child_signals = signals::signal(SignalKind::child())?;
        let mut stop_signals = own_process.then(|| signals::signal(SignalKind::terminate())).transpose()?;
        let spool = (own_process && !terminal).then(Spool::create).transpose()?;
        let tree = if own_process { Tree::below_this_process(*tag)? } else { Tree::tagged(*tag) };

        let mut cancelled = Box::pin(async {
            tokio::select! {
                () = daemon.stops_or_leaves() => {}
                Some(_) = OptionFuture::from(stop_signals.as_mut().map(signals::Signal::recv)) => {}
            }
        });
        let (mut command, confinement) = unless(&mut cancelled, program.command(*tag)).await?;
        let (stdout, stdout_writer) = io::pipe()?;
        let (stdin, stderr) = if terminal {
            command.stdin(Stdio::null()).stderr(stdout_writer.try_clone()?);
            (None, None)
        } else {
            let ((stdin, stdin_reader), (stderr_writer, stderr)) = (pipe::pipe()?, pipe::pipe()?);
            command.stdin(stdin_reader.into_blocking_fd()?).stderr(stderr_writer.into_blocking_fd()?);
            (Some(stdin), Some(stderr))
        };
        command.stdout(stdout_writer);
        let program = spawn(command, program.directory(), tree, &mut cancelled).await?;
        let ((upkeep, opening), tree) = (confinement.unzip(), tree.led_by(program));
        let opened =
            unless(cancelled, async { OptionFuture::from(opening.map(|it| it.open())).await.transpose() }).await;
        if opened.is_err() {
            tree.kill().await;
            let _ = rustix::process::waitpid(Some(program), WaitOptions::NOHANG);
        }
        Ok(Keeper {
            phase: Phase::Serving,
            program,
            terminal,
            tree,
            exit: None,
            stdin: StdinRelay::new(stdin),
            stdout,
            stderr: Stderr::new(stderr),
            spool,
            note: None,
            adopt_window: *adopt_window,
            successor_window: Duration::ZERO,
            listener,
            child_signals,
            stop_signals,
            upkeep,
            network: opened?.flatten(),
        })
    }

    async fn run(mut self, first: DaemonConnection) {
        self.hand_over(&first).await;
        let mut daemon = Some(first);
        let mut has_children = true;
        while self.phase != Phase::Killing && (has_children || !self.is_stopping()) {
            // The next daemon waits until this one has disconnected, so that the spool never has two users.
            let listener = self.listener.as_ref().filter(|_| daemon.is_none());
            let deadline = self.deadline();
            tokio::select! {
                never = self.stdin.run() => match never {},
                never = self.stderr.drain() => match never {},
                Some(message) = OptionFuture::from(daemon.as_mut().map(DaemonConnection::next)) => match message {
                    Ok(message) => self.handle(message).await,
                    Err(error) if error.kind() == ErrorKind::InvalidData => {}
                    Err(_) => {
                        daemon = None;
                        self.await_daemon();
                    }
                },
                Some(call) = OptionFuture::from(listener.map(UnixListener::accept)) => if let Ok((socket, _)) = call {
                    self.hand_over(daemon.insert(DaemonConnection::greet(socket).await)).await;
                },
                _ = self.child_signals.recv() => has_children = self.reap(daemon.as_ref()).await,
                Some(_) = OptionFuture::from(self.stop_signals.as_mut().map(signals::Signal::recv)) => {
                    self.stop(Stop::Graceful);
                }
                Some(Ok(())) = OptionFuture::from(self.network.as_mut().map(|it| it.refusals.changed())) => {
                    if let Some(daemon) = &daemon {
                        self.report_refusals(daemon).await;
                    }
                }
                Some(Some(path)) = OptionFuture::from(self.upkeep.as_mut().map(|it| it.breach.recv())) => {
                    self.stderr.add(&format!("the sandbox was ended, since {path:?} was replaced from outside"));
                    self.stop(Stop::Immediate);
                }
                Some(()) = OptionFuture::from(deadline.map(sleep_until)) => self.escalate().await,
            }
        }
        let ended = self.tree.kill().await;
        self.reap(daemon.as_ref()).await;
        OptionFuture::from(self.upkeep.take().map(Upkeep::finish)).await;
        if let Some(daemon) = daemon.filter(|_| ended) {
            daemon.report(&FromKeeper::Gone).await;
        }
    }

    async fn hand_over(&mut self, daemon: &DaemonConnection) {
        if self.is_stopping() {
            return daemon.report(&FromKeeper::Refused("it is already stopping".into())).await;
        }
        let input: OwnedFd = match self.stdin.attach().and_then(UnixStream::into_std) {
            Ok(input) => input.into(),
            Err(cause) => return daemon.report(&FromKeeper::Refused(cause.to_string())).await,
        };
        (self.phase, self.successor_window) = (Phase::Serving, Duration::ZERO);
        let mut attached = vec![input.as_fd(), self.stdout.as_fd()];
        attached.extend(self.spool.iter().flatten().map(File::as_fd));
        let ready = FromKeeper::Ready { spooled: self.spool.is_some(), note: self.note.clone() };
        let _ = protocol::send(&daemon.socket, &ready, &attached).await;
        self.report_refusals(daemon).await;
        if let Some(exit) = &self.exit {
            daemon.report(&FromKeeper::Exited(exit.clone())).await;
        }
    }

    async fn report_refusals(&mut self, daemon: &DaemonConnection) {
        if let Some(all) = self.network.as_mut().map(|network| network.refusals.borrow_and_update().clone()) {
            daemon.report(&FromKeeper::HostsRefused(all)).await;
        }
    }

    async fn handle(&mut self, message: ToKeeper) {
        match message {
            ToKeeper::Start(_) => {}
            ToKeeper::Note(note) => self.note = Some(note),
            ToKeeper::AwaitSuccessor(window) => self.successor_window = window,
            ToKeeper::Stop(how) => self.stop(how),
            ToKeeper::Allow(hosts) => drop(OptionFuture::from(self.network.as_mut().map(|it| it.allow(hosts))).await),
        }
    }

    fn await_daemon(&mut self) {
        self.stdin.detach();
        let window = self.adopt_window.max(self.successor_window);
        if self.spool.is_none() || window.is_zero() {
            self.stop(Stop::Graceful);
        } else if self.phase == Phase::Serving {
            // The program can then work on for longer before its output blocks it.
            os::widen_pipe(self.stdout.as_fd(), true);
            let longest = Duration::from_secs(u32::MAX.into());
            self.phase = Phase::AwaitingDaemon { until: Instant::now() + window.min(longest) };
        }
    }

    fn stop(&mut self, how: Stop) {
        if how == Stop::Immediate {
            self.phase = Phase::Killing;
        } else if !self.is_stopping() {
            self.stdin.close();
            let now = Instant::now();
            // A terminal command has no stdin to close, so it gets SIGTERM at once.
            let terminate_at = if self.terminal { now } else { now + TERMINATE_AFTER };
            self.phase = Phase::StdinClosed { terminate_at, kill_at: now + KILL_AFTER };
        }
    }

    fn is_stopping(&self) -> bool {
        !matches!(self.phase, Phase::Serving | Phase::AwaitingDaemon { .. })
    }

    fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Serving | Phase::Killing => None,
            Phase::AwaitingDaemon { until } => Some(until),
            Phase::StdinClosed { terminate_at, .. } => Some(terminate_at),
            Phase::Terminated { kill_at } => Some(kill_at),
        }
    }

    async fn escalate(&mut self) {
        match self.phase {
            Phase::StdinClosed { kill_at, .. } => {
                self.tree.terminate().await;
                self.phase = Phase::Terminated { kill_at };
            }
            Phase::Terminated { .. } => self.stop(Stop::Immediate),
            _ => self.stop(Stop::Graceful),
        }
    }

    /// Collects the children that have exited, and says whether any are left.
    async fn reap(&mut self, daemon: Option<&DaemonConnection>) -> bool {
        loop {
            let waited = match self.listener {
                Some(_) => rustix::process::wait(WaitOptions::NOHANG),
                None if self.exit.is_some() => return false,
                None => rustix::process::waitpid(Some(self.program), WaitOptions::NOHANG),
            };
            match waited {
                Ok(Some((pid, status))) if pid == self.program && self.exit.is_none() => {
                    let exit = self.exit.insert(self.stderr.exit(ExitStatus::from_raw(status.as_raw()))).clone();
                    if let Some(daemon) = daemon {
                        // A command often ends because of a refusal, and nobody listens after its end.
                        self.report_refusals(daemon).await;
                        daemon.report(&FromKeeper::Exited(exit)).await;
                    }
                }
                Ok(Some(_orphan)) => {}
                Ok(None) => return true,
                Err(_no_children) => return false,
            }
        }
    }
}

async fn unless<T>(cancelled: impl Future<Output = ()>, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::select! {
        biased;
        done = work => done,
        () = cancelled => Err(io::Error::other("the start was cancelled")),
    }
}

/// A keeper that is a task is dropped with its runtime, and must not leave its program behind.
impl Drop for Keeper {
    fn drop(&mut self) {
        if self.exit.is_none() && self.phase != Phase::Killing {
            self.tree.signal(&[Signal::KILL]);
        }
    }
}
