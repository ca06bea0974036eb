//! The interface to a running program, which is a child process in production and may be a task in tests.

use crate::sandbox::{Host, Refusal, Sandbox};
use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::watch;

pub use crate::exit::Exit;

/// What to start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Where it runs.
    pub cwd: PathBuf,
    /// Changes to the inherited environment; `None` removes a variable.
    pub env: Vec<(String, Option<String>)>,
    /// A command rather than an agent: stdin is empty, stderr joins stdout, and no later daemon adopts it.
    pub terminal: bool,
    /// It must run in this sandbox, or not at all. `env` then changes the sandbox's variables.
    pub sandbox: Option<Sandbox>,
}

/// Starts programs.
pub trait ChannelFactory: Send + Sync + 'static {
    /// The error is shown to people: it names the command and the cause.
    ///
    /// It waits for as long as the launch's directory hangs. Dropping the future stops whatever it had started.
    fn open(&self, launch: Launch) -> BoxFuture<'_, io::Result<Channel>>;

    /// Whether it honours [`Launch::sandbox`]. If not, it is given no such launch.
    fn confines(&self) -> bool {
        false
    }

    /// Takes over the programs that an earlier daemon with the same directory left running, and cleans up
    /// after those that cannot be taken over. Called once, at start-up.
    fn adopt(&self) -> BoxFuture<'_, Vec<Channel>> {
        Box::pin(async { Vec::new() })
    }
}

/// A started program. Dropping `output`, `input` and `control` has the same effect as the daemon's death.
pub struct Channel {
    /// Names this run of the program, across adoptions; never used again.
    pub id: String,
    /// What [`Control::set_note`] last stored, for an adopted channel.
    pub note: Option<String>,
    /// Its stdout.
    pub output: Box<dyn Output>,
    /// Its stdin.
    pub input: Box<dyn Input>,
    /// Stops it, and reports its exit.
    pub control: Arc<dyn Control>,
}

/// The program's stdout, as one stream whose bytes are numbered from 0.
pub trait Output: Send {
    /// The number of the first byte that `read` gives. After an adoption it is a point that was released.
    fn start(&self) -> u64 {
        0
    }

    /// Appends up to the spare capacity of `buffer`. Returns 0 when everything has been given and either stdout
    /// is closed or the program has exited, even if a descendant holds the pipe open. Cancel safe.
    fn read<'a>(&'a mut self, buffer: &'a mut BytesMut) -> BoxFuture<'a, io::Result<usize>>;

    /// Says that the bytes before `offset` are stored, so that a later daemon need not read them again.
    fn release(&mut self, _offset: u64) {}
}

/// Makes a message safe to send again: it is dropped unless `number` is above all that its `lane` has carried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Once {
    /// Names one sequence of messages.
    pub lane: String,
    /// The message's place in that sequence.
    pub number: u64,
}

/// The program's stdin.
pub trait Input: Send {
    /// Delivers `line`, which ends with its newline, whole or not at all. Waits while the program is not reading.
    /// The caller may poll it while holding a lock, so it must not call back into the caller.
    fn send(&mut self, line: Bytes, once: Option<Once>) -> BoxFuture<'_, io::Result<()>>;
}

/// How to end a program and its descendants.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    /// Close stdin, then SIGTERM, then SIGKILL.
    Graceful,
    /// SIGKILL now.
    Immediate,
}

/// Stops a program, and reports its exit. Every method works while stdin is full.
pub trait Control: Send + Sync {
    /// Begins to end the whole tree. `Immediate` overtakes an earlier `Graceful`.
    fn stop(&self, how: Stop);

    /// Resolves, as often as it is asked, once the program itself has exited. Descendants may remain.
    fn exited(&self) -> BoxFuture<'_, Exit>;

    /// Resolves once `stop` has left no process of the tree and nothing on disk.
    fn gone(&self) -> BoxFuture<'_, ()>;

    /// How long each job that the program has started has been running. Its standing helpers are no jobs.
    fn jobs(&self) -> BoxFuture<'_, Vec<std::time::Duration>> {
        Box::pin(async { Vec::new() })
    }

    /// The hosts that its sandbox has refused so far. The sender goes with the program.
    fn refusals(&self) -> watch::Receiver<Vec<Refusal>> {
        watch::channel(Vec::new()).1
    }

    /// Lets its sandbox reach these hosts too.
    fn allow(&self, _hosts: Vec<Host>) {}

    /// Stores a few kilobytes for the daemon that adopts this channel.
    fn set_note(&self, _note: String) {}
}
