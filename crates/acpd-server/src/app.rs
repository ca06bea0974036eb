//! What every handler shares.

use crate::Options;
use crate::options::MAX_WATCHER_BODY_BYTES;
use crate::seats::Seats;
use crate::tally::Tally;
use acpd_bridge::Bridge;
use std::ops::Deref;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// A clone costs one reference count.
#[derive(Clone)]
pub(crate) struct App(Arc<Shared>);

pub(crate) struct Shared {
    pub bridge: Bridge,
    pub options: Options,
    /// Where people reach the daemon, with no slash at its end: `--public-url`, else the listener's own address.
    pub url: String,
    /// Cancelled after the bridge has ended its turns. Fronts then write what is logged and end their streams.
    pub shutdown: CancellationToken,
    /// Tasks that shutdown waits for, such as those of WebSockets.
    pub tasks: TaskTracker,
    pub seats: Seats,
    /// One very long message from a client is handled at a time, since that takes several times its size.
    long_input: Arc<Semaphore>,
    /// HTTP requests that were answered with an error.
    pub refusals: Tally,
    /// Connections and streams that were ended with no answer.
    pub drops: Tally,
}

impl App {
    pub fn new(bridge: Bridge, options: Options, local_url: &str) -> Self {
        let (shutdown, tasks, refusals) = Default::default();
        let url = options.public_url.clone().unwrap_or_else(|| local_url.to_owned());
        let drops = Tally::default();
        let seats = Seats::new(options.max_connections, drops.clone());
        App(Arc::new(Shared {
            bridge,
            options,
            url,
            shutdown,
            tasks,
            seats,
            long_input: Semaphore::new(1).into(),
            refusals,
            drops,
        }))
    }

    /// Waits until a client's message of `bytes` may be handled. Keep the result until that is done.
    pub async fn input_turn(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        if bytes > MAX_WATCHER_BODY_BYTES { self.long_input.clone().acquire_owned().await.ok() } else { None }
    }
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}
