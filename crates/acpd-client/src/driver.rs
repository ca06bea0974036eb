//! The task that keeps a link up, and moves messages between it, the [`Resumer`] and the program.

use crate::link::{Link, Opened};
use crate::resume::{Resumer, is_restart};
use crate::{Error, Locate};
use acpd_wire::meta::{self, InitializeMeta};
use acpd_wire::{Json, Message};
use std::pin::pin;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
/// The longest that a person waits after the network has come back.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// How often a first connection that is refused or reset is tried again, which rides out a restart.
const FIRST_RETRIES: u32 = 5;
/// How long a closed client goes on trying to deliver what it was given.
const GOODBYE: Duration = Duration::from_secs(3);

/// What [`Receiver::receive`](crate::Receiver::receive) gives.
#[derive(Debug)]
pub enum Event {
    /// One or more JSON-RPC messages, each on a line that ends with a newline.
    Lines(String),
    /// The link has broken, for this reason. The client is trying to make another.
    Offline(Error),
    /// It has made another.
    Online,
}

type Events = mpsc::Sender<Result<Event, Error>>;

pub async fn start(
    daemon: impl Locate,
    initialize: Json,
    messages: mpsc::Receiver<Message>,
    events: Events,
) -> Result<(AbortOnDropHandle<()>, Json), Error> {
    let (mut retries, mut backoff) = (0..FIRST_RETRIES, Backoff::default());
    let opened = loop {
        let (endpoint, began) = (daemon.locate(true).await?, Instant::now());
        let error = match Link::open(&endpoint, initialize.clone(), true).await {
            Ok(opened) => break opened,
            Err(error) => error,
        };
        match &error {
            Error::Unreachable(_) if began.elapsed() < endpoint.patience() && retries.next().is_some() => {}
            Error::Rpc(error) if is_restart(error) => {}
            _ => return Err(error),
        }
        sleep(backoff.next_pause()).await;
    };
    let mut again = initialize.fields();
    meta::write(&mut again, &InitializeMeta { wait_for_agent: Some(false), ..InitializeMeta::default() });
    let resumer = Resumer::new(uuid::Uuid::new_v4().simple().to_string(), &initialize);
    let (hello, driver) = (opened.hello.clone(), Driver { resumer, messages, events, closing: None, backoff });
    Ok((AbortOnDropHandle::new(tokio::spawn(driver.run(daemon, again.into(), opened))), hello))
}

struct Driver {
    resumer: Resumer,
    messages: mpsc::Receiver<Message>,
    events: Events,
    /// When to give up, once the program has closed its side.
    closing: Option<Instant>,
    backoff: Backoff,
}

impl Driver {
    async fn run(mut self, daemon: impl Locate, initialize: Json, mut opened: Opened) {
        let ending = loop {
            let began = Instant::now();
            let cause = self.serve(opened).await;
            // A link that neither lasts nor brings anything counts as a failed attempt.
            if began.elapsed() > LONGEST_PAUSE {
                self.backoff = Backoff::default();
            }
            if matches!(cause, Error::Closed) {
                break cause;
            }
            self.resumer.disconnected();
            self.tell(Ok(Event::Offline(cause))).await;
            match self.reconnect(&daemon, &initialize).await {
                Ok(next) => opened = next,
                Err(error) => break error,
            }
            self.tell(Ok(Event::Online)).await;
        };
        let ending = match ending {
            Error::Closed if self.resumer.has_undelivered() => {
                Error::Unreachable("the daemon does not answer, and may not have had the last messages".into())
            }
            Error::Closed => Error::Closed,
            denial => {
                self.resumer.fail(&denial.to_rpc().message);
                denial
            }
        };
        self.tell(Err(ending)).await;
    }

    /// Gives the reason why the link is no more.
    async fn serve(&mut self, Opened { mut link, hello, early }: Opened) -> Error {
        self.resumer.connected(&hello);
        self.resumer.received(&early);
        while self.closing.is_none() || !self.resumer.is_settled() {
            let (for_app, for_daemon) = (!self.resumer.to_app.is_empty(), !self.resumer.to_daemon.is_empty());
            tokio::select! {
                Ok(room) = self.events.reserve(), if for_app => {
                    room.send(Ok(Event::Lines(std::mem::take(&mut self.resumer.to_app))));
                }
                Ok(room) = link.outgoing.reserve(), if for_daemon => {
                    self.resumer.to_daemon.pop_front().into_iter().zip([room]).for_each(|(next, room)| room.send(next));
                }
                message = self.messages.recv(), if !for_daemon && self.closing.is_none() => match message {
                    Some(message) => self.resumer.submit(message),
                    None => self.closing = Some(Instant::now() + GOODBYE),
                },
                batch = link.incoming.recv(), if !for_app => match batch.unwrap_or(Err(Error::Closed)) {
                    Ok(frames) => {
                        self.resumer.received(&frames);
                        if !self.resumer.to_app.is_empty() {
                            self.backoff = Backoff::default();
                        }
                    }
                    Err(cause) => return cause,
                },
                () = until(self.closing) => return Error::Closed,
            }
        }
        let Link { outgoing, mut incoming, task: _task } = link;
        drop(outgoing);
        tokio::select! {
            () = async { while incoming.recv().await.is_some() {} } => {}
            () = until(self.closing) => {}
        }
        Error::Closed
    }

    async fn reconnect(&mut self, daemon: &impl Locate, initialize: &Json) -> Result<Opened, Error> {
        loop {
            let (pause, awaited) = (self.backoff.next_pause(), self.resumer.is_awaited());
            let mut attempt = pin!(async {
                sleep(pause).await;
                Link::open(&daemon.locate(awaited).await?, initialize.clone(), false).await
            });
            loop {
                if self.closing.is_some() && self.resumer.is_settled() {
                    return Err(Error::Closed);
                }
                tokio::select! {
                    outcome = &mut attempt => match outcome {
                        Err(error) if !error.is_denial() => break,
                        outcome => return outcome,
                    },
                    Ok(room) = self.events.reserve(), if !self.resumer.to_app.is_empty() => {
                        room.send(Ok(Event::Lines(std::mem::take(&mut self.resumer.to_app))));
                    }
                    message = self.messages.recv(), if self.closing.is_none() => match message {
                        Some(message) => self.resumer.submit(message),
                        None => self.closing = Some(Instant::now() + GOODBYE),
                    },
                    () = until(self.closing) => return Err(Error::Closed),
                }
            }
        }
    }

    /// Puts `event` behind the messages that came before it.
    async fn tell(&mut self, event: Result<Event, Error>) {
        let lines = Some(std::mem::take(&mut self.resumer.to_app)).filter(|lines| !lines.is_empty());
        for event in lines.map(Event::Lines).map(Ok).into_iter().chain([event]) {
            let _ = self.events.send(event).await;
        }
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// No pause at first, then doubling ones. They vary, so that a daemon's clients do not all return at once.
#[derive(Default)]
struct Backoff(Duration);

impl Backoff {
    fn next_pause(&mut self) -> Duration {
        let pause = self.0;
        self.0 = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        pause.mul_f32(1.0 - f32::from(uuid::Uuid::new_v4().as_bytes()[0]) / 512.0)
    }
}
