//! What a listener and its routes share, whether they serve a daemon or a hub.

use crate::Options;
use crate::seats::Seats;
use crate::tally::Tally;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// One address, and all that is connected to it.
pub struct Site {
    /// How it listens.
    pub options: Options,
    /// Where people reach it, with no slash at its end: `--public-url`, else the listener's own address.
    pub url: String,
    /// Cancelled after the bridge has ended its turns. Fronts then write what is logged and end their streams.
    pub shutdown: CancellationToken,
    /// Tasks that shutdown waits for, such as those of WebSockets.
    pub tasks: TaskTracker,
    pub(crate) seats: Seats,
    /// HTTP requests that were answered with an error.
    pub(crate) refusals: Tally,
    /// Connections and streams that were ended with no answer.
    pub(crate) drops: Tally,
}

impl Site {
    pub(crate) fn new(options: Options, local_url: &str) -> Arc<Self> {
        let (shutdown, tasks, refusals) = Default::default();
        let url = options.public_url.clone().unwrap_or_else(|| local_url.to_owned());
        let drops = Tally::default();
        let seats = Seats::new(options.max_connections, drops.clone());
        Arc::new(Site { options, url, shutdown, tasks, seats, refusals, drops })
    }

    /// The open connections that have shown a token.
    pub fn connections(&self) -> usize {
        self.seats.count().0
    }
}
