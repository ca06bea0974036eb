//! The daemon's side of the connection to a keeper.

use super::input::Sender;
use super::os::{self, Mark, Tree};
use super::output::Stdout;
use super::protocol::{self, Greeting, Inbox, KILL_AFTER, Order, Report, Start, TERMINATE_AFTER};
use super::spool::Spool;
use crate::agent::channel::{Channel, Control, Exit, Stop};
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
const PATIENCE: Duration = Duration::from_secs(10);

/// What is left to clear away when a keeper has ended, well or badly.
pub struct Remains {
    pub mark: Mark,
    pub socket: Option<PathBuf>,
    /// The keeper, if this process image started it.
    pub child: Option<Child>,
}

impl Remains {
    pub async fn clear(mut self, tree_is_gone: bool) {
        if !tree_is_gone {
            self.child.as_mut().map(Child::start_kill);
            if !Tree::marked(self.mark).kill().await {
                tracing::warn!("some processes of an agent could not be killed");
            }
        }
        OptionFuture::from(self.child.as_mut().map(Child::wait)).await;
        OptionFuture::from(self.socket.map(tokio::fs::remove_file)).await;
    }
}

/// Orders go out from the caller's own stack, so they reach the keeper even if the daemon dies next. They wait here
/// only while the keeper is not reading.
struct Orders {
    socket: UnixStream,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    bytes: Vec<u8>,
    /// A newer note replaces it, which bounds the wait.
    note: Option<String>,
}

impl Orders {
    fn flush(&self) -> io::Result<()> {
        let mut waiting = self.waiting.lock();
        loop {
            if waiting.bytes.is_empty() {
                let Some(note) = waiting.note.take() else { return Ok(()) };
                waiting.bytes = protocol::encode(&Order::Note(note));
            }
            match rustix::io::write(&self.socket, &waiting.bytes).map_err(io::Error::from) {
                Ok(written) => drop(waiting.bytes.drain(..written)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(error),
                Err(_keeper_gone) => waiting.bytes.clear(),
            }
        }
    }

    fn is_empty(&self) -> bool {
        self.waiting.lock().bytes.is_empty()
    }
}

#[derive(Default)]
struct Life {
    exit: Option<Exit>,
    gone: bool,
}

/// A keeper's offer of its program.
struct Offer {
    spooled: bool,
    note: Option<String>,
    descriptors: Vec<OwnedFd>,
}

/// The connection lasts as long as this does, or until a stop has run its course.
pub struct Link {
    id: String,
    orders: Arc<Orders>,
    /// The stop that was ordered. A change also wakes the task that flushes the orders.
    stop: watch::Sender<Option<Stop>>,
    life: watch::Receiver<Life>,
    offer: tokio::sync::Mutex<mpsc::Receiver<Result<Offer, String>>>,
}

impl Link {
    pub fn new(id: String, socket: UnixStream, remains: Remains) -> Arc<Link> {
        let orders = Arc::new(Orders { socket, waiting: Mutex::default() });
        let (stop, stops) = watch::channel(None);
        let (lives, life) = watch::channel(Life::default());
        let (offers, offer) = mpsc::channel(1);
        tokio::spawn(Watcher { orders: orders.clone(), stops, life: lives, offers }.run(remains));
        Arc::new(Link { id, orders, stop, life, offer: offer.into() })
    }

    /// Has a new keeper start its program. Dropping the future stops both.
    pub async fn start(self: Arc<Self>, start: Start) -> io::Result<Channel> {
        struct Unclaimed(Option<Arc<Link>>);
        impl Drop for Unclaimed {
            fn drop(&mut self) {
                self.0.iter().for_each(|link| link.stop(Stop::Immediate));
            }
        }
        let mut unclaimed = Unclaimed(Some(self.clone()));
        let name = start.program.name().to_owned();
        self.order(&Order::Start(start));
        let channel = self.channel().await;
        if channel.is_ok() {
            unclaimed.0 = None;
        } else {
            drop(unclaimed);
            self.gone().await;
        }
        channel.map_err(|cause| io::Error::other(format!("cannot start `{name}`: {cause}")))
    }

    /// Takes over a running keeper's program. If that fails, it is stopped before this returns.
    pub async fn adopt(self: Arc<Self>) -> io::Result<Channel> {
        let silent = |_| Err(io::Error::other("its keeper does not answer"));
        let channel = timeout(PATIENCE, self.channel()).await;
        if channel.is_err() {
            // Nothing that it is told would be heard, so there is no use in waiting for it.
            rustix::net::shutdown(&self.orders.socket, rustix::net::Shutdown::Both)?;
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
        let offer = self.offer.lock().await.recv().await.unwrap_or_else(|| Err("its keeper ended".into()));
        let Offer { spooled, note, descriptors } = offer.map_err(io::Error::other)?;
        let mut descriptors = descriptors.into_iter();
        // The kernel leaves out those that would pass this process's limit.
        let mut next = || descriptors.next().ok_or(io::Error::from(rustix::io::Errno::MFILE));
        let (input, stdout) = (UnixStream::from_std(next()?.into())?, next()?);
        let spool = if spooled { Some(Spool::open([next()?, next()?])?) } else { None };
        Ok(Channel {
            id: self.id.clone(),
            note,
            output: Box::new(Stdout::new(stdout, spool, self.clone())?),
            input: Box::new(Sender::new(input, self.clone())),
            control: self.clone(),
        })
    }

    pub fn order(&self, order: &Order) {
        self.orders.waiting.lock().bytes.extend(protocol::encode(order));
        self.flush();
    }

    fn flush(&self) {
        if self.orders.flush().is_err() {
            self.stop.send_modify(|_| {});
        }
    }
}

impl Control for Link {
    fn stop(&self, how: Stop) {
        let is_news =
            |ordered: &mut Option<Stop>| *ordered != Some(Stop::Immediate) && ordered.replace(how) != Some(how);
        if self.stop.send_if_modified(is_news) {
            self.order(&Order::Stop(how));
        }
    }

    fn exited(&self) -> BoxFuture<'_, Exit> {
        let mut life = self.life.clone();
        Box::pin(async move {
            let life = life.wait_for(|life| life.exit.is_some()).await;
            life.ok().and_then(|life| life.exit.clone()).unwrap_or_default()
        })
    }

    fn gone(&self) -> BoxFuture<'_, ()> {
        let mut life = self.life.clone();
        Box::pin(async move { drop(life.wait_for(|life| life.gone).await) })
    }

    fn set_note(&self, note: String) {
        self.orders.waiting.lock().note = Some(note);
        self.flush();
    }
}

/// The task that hears a keeper out and clears up after it.
struct Watcher {
    orders: Arc<Orders>,
    stops: watch::Receiver<Option<Stop>>,
    life: watch::Sender<Life>,
    offers: mpsc::Sender<Result<Offer, String>>,
}

/// What a keeper has said of itself.
#[derive(Default)]
struct Heard {
    /// Its pid, if it is this process's child.
    child: Option<Pid>,
    tree_is_gone: bool,
}

impl Watcher {
    async fn run(self, remains: Remains) {
        let mut heard = Heard::default();
        tokio::select! {
            _ = self.listen(&mut heard) => {}
            frozen = self.pass_on_orders() => if !frozen { return },
        }
        let inherited = heard.child.filter(|_| remains.socket.is_some() && remains.child.is_none());
        remains.clear(heard.tree_is_gone).await;
        // A daemon that replaced itself is still the parent of its keepers.
        if let Some(keeper) = inherited {
            os::eventually(move || !matches!(rustix::process::waitpid(Some(keeper), WaitOptions::NOHANG), Ok(None)))
                .await;
        }
        self.life.send_modify(|life| {
            life.gone = true;
            life.exit.get_or_insert_with(|| Exit {
                code: None,
                signal: Some("SIGKILL".into()),
                stderr: "acpd: the keeper of this process was lost".into(),
            });
        });
    }

    /// Returns when the keeper has gone.
    async fn listen(&self, heard: &mut Heard) -> io::Result<()> {
        let (socket, mut inbox) = (&self.orders.socket, Inbox::default());
        let Greeting { version, pid, parent } = inbox.next(socket).await?;
        heard.child = Pid::from_raw(pid.max(0)).filter(|_| parent as u32 == std::process::id());
        if version != protocol::VERSION {
            let ours = protocol::VERSION;
            let _ = self.offers.try_send(Err(format!("its keeper speaks version {version}, and this acpd {ours}")));
            loop {
                inbox.next::<serde::de::IgnoredAny>(socket).await?;
            }
        }
        loop {
            match inbox.next(socket).await? {
                Report::Ready { spooled, note } => {
                    let descriptors = std::mem::take(&mut inbox.descriptors);
                    let _ = self.offers.try_send(Ok(Offer { spooled, note, descriptors }));
                }
                Report::Refused(cause) => drop(self.offers.try_send(Err(cause))),
                Report::Exited(exit) => self.life.send_modify(|life| life.exit = Some(exit)),
                Report::Gone => heard.tree_is_gone = true,
            }
        }
    }

    /// Returns true when the keeper has ignored a stop, and false when the channel was abandoned.
    async fn pass_on_orders(&self) -> bool {
        let (mut stops, mut deadline, mut held) = (self.stops.clone(), None::<Instant>, true);
        while held || deadline.is_some() {
            let flush = self.orders.socket.async_io(Interest::WRITABLE, || self.orders.flush());
            tokio::select! {
                changed = stops.changed(), if held => {
                    held = changed.is_ok();
                    let due = stops.borrow().map(|how| match how {
                        Stop::Graceful => Instant::now() + KILL_AFTER + PATIENCE,
                        Stop::Immediate => Instant::now() + TERMINATE_AFTER,
                    });
                    deadline = deadline.into_iter().chain(due).min();
                }
                _ = flush, if !self.orders.is_empty() => {}
                Some(()) = OptionFuture::from(deadline.map(sleep_until)) => return true,
            }
        }
        false
    }
}
