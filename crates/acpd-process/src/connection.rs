//! The daemon's side of the connection to a keeper.

use crate::channel::{Channel, Control, Exit, Stop};
use crate::input::FrameWriter;
use crate::os::{self, Tree, TreeTag};
use crate::output::Stdout;
use crate::peers::KnownKeeper;
use crate::protocol::{self, FromKeeper, Greeting, KILL_AFTER, MessageReader, Start, TERMINATE_AFTER, ToKeeper};
use crate::sandbox::{Host, Refusal};
use crate::spool::Spool;
use futures_util::future::{BoxFuture, OptionFuture};
use parking_lot::Mutex;
use rustix::process::{Pid, WaitOptions};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};

/// How long a keeper may take to answer a new daemon, or to end after its own deadline, before it counts as frozen.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// What must be removed when a keeper has ended: its tree, its process and its socket.
pub struct Cleanup {
    pub tag: TreeTag,
    pub socket: Option<PathBuf>,
    /// The keeper, if this process image started it.
    pub child: Option<Child>,
}

impl Cleanup {
    pub async fn clear(mut self, tree_is_gone: bool) {
        if !tree_is_gone {
            self.child.as_mut().map(Child::start_kill);
            if !Tree::tagged(self.tag).kill().await {
                tracing::warn!("some processes of an agent could not be killed");
            }
        }
        // The runtime reaps a keeper that is stuck in the kernel, whenever it ends.
        let _ = timeout(os::GIVE_UP_AFTER, OptionFuture::from(self.child.as_mut().map(Child::wait))).await;
        OptionFuture::from(self.socket.map(tokio::fs::remove_file)).await;
    }
}

/// Messages are written before the call returns, so they reach the keeper even if the daemon dies next. They are
/// buffered only while the keeper is not reading.
struct ControlSocket {
    socket: UnixStream,
    unsent: Mutex<Unsent>,
}

#[derive(Default)]
struct Unsent {
    bytes: Vec<u8>,
    /// A newer note replaces this one, which bounds the buffer.
    note: Option<String>,
}

impl ControlSocket {
    fn flush(&self) -> io::Result<()> {
        let mut unsent = self.unsent.lock();
        loop {
            if unsent.bytes.is_empty() {
                let Some(note) = unsent.note.take() else { return Ok(()) };
                unsent.bytes = protocol::encode(&ToKeeper::Note(note));
            }
            match rustix::io::write(&self.socket, &unsent.bytes).map_err(io::Error::from) {
                Ok(written) => drop(unsent.bytes.drain(..written)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(error),
                Err(_keeper_gone) => unsent.bytes.clear(),
            }
        }
    }

    fn is_empty(&self) -> bool {
        self.unsent.lock().bytes.is_empty()
    }
}

#[derive(Default)]
struct ProgramState {
    exit: Option<Exit>,
    gone: bool,
}

/// The descriptors and the note with which a keeper hands over its program.
struct Handover {
    spooled: bool,
    note: Option<String>,
    descriptors: Vec<OwnedFd>,
}

/// The connection lasts as long as this does, or until a stop has finished.
pub struct KeeperConnection {
    id: String,
    tree: Tree,
    control: Arc<ControlSocket>,
    /// The stop that was asked for. A change also wakes the task that flushes the socket.
    stop: watch::Sender<Option<Stop>>,
    state: watch::Receiver<ProgramState>,
    refusals: watch::Receiver<Vec<Refusal>>,
    handover: tokio::sync::Mutex<mpsc::Receiver<Result<Handover, String>>>,
}

impl KeeperConnection {
    pub fn new(id: String, socket: UnixStream, cleanup: Cleanup) -> Arc<KeeperConnection> {
        let control = Arc::new(ControlSocket { socket, unsent: Mutex::default() });
        let (stop, stops) = watch::channel(None);
        let (state_sender, state) = watch::channel(ProgramState::default());
        let (handovers, handover) = mpsc::channel(1);
        let tree = Tree::tagged(cleanup.tag);
        let (refusals, refused) = watch::channel(Vec::new());
        let task = ConnectionTask { control: control.clone(), stops, state: state_sender, refusals, handovers };
        tokio::spawn(task.run(cleanup));
        Arc::new(KeeperConnection { id, tree, control, stop, state, refusals: refused, handover: handover.into() })
    }

    /// Has a new keeper start its program. Dropping the future stops both.
    pub async fn start(self: Arc<Self>, start: Start) -> io::Result<Channel> {
        struct StopOnDrop(Option<Arc<KeeperConnection>>);
        impl Drop for StopOnDrop {
            fn drop(&mut self) {
                self.0.iter().for_each(|connection| connection.stop(Stop::Immediate));
            }
        }
        let mut guard = StopOnDrop(Some(self.clone()));
        let name = start.program.name().to_owned();
        self.send(&ToKeeper::Start(start.into()));
        let channel = self.channel().await;
        if channel.is_ok() {
            guard.0 = None;
        } else {
            drop(guard);
            self.gone().await;
        }
        channel.map_err(|cause| io::Error::other(format!("cannot start `{name}`: {cause}")))
    }

    /// Takes over a running keeper's program. If that fails, it is stopped before this returns.
    pub async fn adopt(self: Arc<Self>) -> io::Result<Channel> {
        let silent = |_| Err(io::Error::other("its keeper does not answer"));
        let channel = timeout(ANSWER_TIMEOUT, self.channel()).await;
        if channel.is_err() {
            // A frozen keeper would not read a stop, so closing the socket starts the clean-up at once.
            rustix::net::shutdown(&self.control.socket, rustix::net::Shutdown::Both)?;
        }
        let channel = channel.unwrap_or_else(silent);
        if channel.is_err() {
            self.stop(Stop::Graceful);
            if timeout(TERMINATE_AFTER, self.gone()).await.is_err() {
                self.stop(Stop::Immediate);
                self.gone().await;
            }
        }
        channel
    }

    async fn channel(self: &Arc<Self>) -> io::Result<Channel> {
        let handover = self.handover.lock().await.recv().await.unwrap_or_else(|| Err("its keeper ended".into()));
        let Handover { spooled, note, descriptors } = handover.map_err(io::Error::other)?;
        let mut descriptors = descriptors.into_iter();
        // The kernel drops the descriptors that would exceed this process's limit.
        let mut next = || descriptors.next().ok_or(io::Error::from(rustix::io::Errno::MFILE));
        let (input, stdout) = (UnixStream::from_std(next()?.into())?, next()?);
        let spool = if spooled { Some(Spool::open([next()?, next()?])?) } else { None };
        Ok(Channel {
            id: self.id.clone(),
            note,
            output: Box::new(Stdout::new(stdout, spool, self.clone())?),
            input: Box::new(FrameWriter::new(input, self.clone())),
            control: self.clone(),
        })
    }

    pub fn send(&self, message: &ToKeeper) {
        self.control.unsent.lock().bytes.extend(protocol::encode(message));
        self.flush();
    }

    fn flush(&self) {
        if self.control.flush().is_err() {
            self.stop.send_modify(|_| {});
        }
    }
}

impl Control for KeeperConnection {
    fn stop(&self, how: Stop) {
        let is_new = |asked: &mut Option<Stop>| *asked != Some(Stop::Immediate) && asked.replace(how) != Some(how);
        if self.stop.send_if_modified(is_new) {
            self.send(&ToKeeper::Stop(how));
        }
    }

    fn exited(&self) -> BoxFuture<'_, Exit> {
        let mut state = self.state.clone();
        Box::pin(async move {
            let state = state.wait_for(|state| state.exit.is_some()).await;
            state.ok().and_then(|state| state.exit.clone()).unwrap_or_default()
        })
    }

    fn gone(&self) -> BoxFuture<'_, ()> {
        let mut state = self.state.clone();
        Box::pin(async move { drop(state.wait_for(|state| state.gone).await) })
    }

    fn jobs(&self) -> BoxFuture<'_, Vec<Duration>> {
        let tree = self.tree;
        let look = timeout(os::GIVE_UP_AFTER, crate::threads::detached(move || tree.jobs()));
        // A look that hangs has met a process in the middle of its start, which is work.
        Box::pin(async { look.await.ok().and_then(Result::ok).unwrap_or_else(|| vec![Duration::ZERO]) })
    }

    fn refusals(&self) -> watch::Receiver<Vec<Refusal>> {
        self.refusals.clone()
    }

    fn allow(&self, hosts: Vec<Host>) {
        self.send(&ToKeeper::Allow(hosts));
    }

    fn set_note(&self, note: String) {
        self.control.unsent.lock().note = Some(note);
        self.flush();
    }
}

/// The task that reads a keeper's messages, and cleans up when the keeper ends.
struct ConnectionTask {
    control: Arc<ControlSocket>,
    stops: watch::Receiver<Option<Stop>>,
    state: watch::Sender<ProgramState>,
    refusals: watch::Sender<Vec<Refusal>>,
    handovers: mpsc::Sender<Result<Handover, String>>,
}

/// What a keeper has said of itself.
#[derive(Default)]
struct KeeperFacts {
    /// Its pid, if it is this process's child.
    child: Option<Pid>,
    /// It is set if the keeper is a process of its own.
    _known: Option<KnownKeeper>,
    tree_is_gone: bool,
}

impl ConnectionTask {
    async fn run(self, cleanup: Cleanup) {
        let mut facts = KeeperFacts::default();
        tokio::select! {
            _ = self.listen(&mut facts) => {}
            frozen = self.flush_until_done() => if !frozen { return },
        }
        let inherited = facts.child.filter(|_| cleanup.socket.is_some() && cleanup.child.is_none());
        cleanup.clear(facts.tree_is_gone).await;
        // A daemon that replaced itself is still the parent of its keepers.
        if let Some(keeper) = inherited {
            os::eventually(move || !matches!(rustix::process::waitpid(Some(keeper), WaitOptions::NOHANG), Ok(None)))
                .await;
        }
        self.state.send_modify(|state| {
            state.gone = true;
            state.exit.get_or_insert_with(|| Exit {
                code: None,
                signal: Some("SIGKILL".into()),
                stderr: "acpd: the keeper of this process was lost".into(),
            });
        });
    }

    /// Returns when the keeper has gone.
    async fn listen(&self, facts: &mut KeeperFacts) -> io::Result<()> {
        let (socket, mut reader) = (&self.control.socket, MessageReader::default());
        let Greeting { version, pid, parent } = reader.next(socket).await?;
        facts.child = Pid::from_raw(pid.max(0)).filter(|_| parent as u32 == std::process::id());
        facts._known = Pid::from_raw(pid.max(0)).filter(|_| pid as u32 != std::process::id()).map(KnownKeeper::new);
        if version != protocol::VERSION {
            let ours = protocol::VERSION;
            let _ = self.handovers.try_send(Err(format!("its keeper speaks version {version}, and this acpd {ours}")));
            loop {
                reader.next::<serde::de::IgnoredAny>(socket).await?;
            }
        }
        loop {
            match reader.next(socket).await? {
                FromKeeper::Ready { spooled, note } => {
                    let descriptors = std::mem::take(&mut reader.descriptors);
                    let _ = self.handovers.try_send(Ok(Handover { spooled, note, descriptors }));
                }
                FromKeeper::Refused(cause) => drop(self.handovers.try_send(Err(cause))),
                FromKeeper::Exited(exit) => self.state.send_modify(|state| state.exit = Some(exit)),
                FromKeeper::HostsRefused(all) => drop(self.refusals.send_replace(all)),
                FromKeeper::Gone => facts.tree_is_gone = true,
            }
        }
    }

    /// Returns true when the keeper has ignored a stop, and false when the channel was abandoned.
    async fn flush_until_done(&self) -> bool {
        let (mut stops, mut deadline, mut held) = (self.stops.clone(), None::<Instant>, true);
        while held || deadline.is_some() {
            let flush = self.control.socket.async_io(Interest::WRITABLE, || self.control.flush());
            tokio::select! {
                changed = stops.changed(), if held => {
                    held = changed.is_ok();
                    let due = stops.borrow().map(|how| match how {
                        Stop::Graceful => Instant::now() + KILL_AFTER + ANSWER_TIMEOUT,
                        Stop::Immediate => Instant::now() + TERMINATE_AFTER,
                    });
                    deadline = deadline.into_iter().chain(due).min();
                }
                _ = flush, if !self.control.is_empty() => {}
                Some(()) = OptionFuture::from(deadline.map(sleep_until)) => return true,
            }
        }
        false
    }
}
