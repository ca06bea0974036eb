//! The network fronts of acpd: ACP over HTTP and WebSocket, REST and the console.

mod access;
mod acp;
mod admin;
mod chunks;
mod console;
mod listener;
mod notify;
mod options;
mod rest;
mod server;
mod sse;

pub use options::{NotifyFormat, Options, Secrets, TlsFiles};
pub use server::{Order, Server, StartError};

use acpd_bridge::Bridge;
use std::ops::Deref;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// What every handler shares. A clone costs one reference count.
#[derive(Clone)]
pub(crate) struct App(Arc<Shared>);

pub(crate) struct Shared {
    pub bridge: Bridge,
    pub options: Arc<Options>,
    /// Where people reach the daemon, with no slash at its end: `--public-url`, else the listener's own address.
    pub url: String,
    /// Cancelled after the bridge has ended its turns. Fronts then write what is logged and end their streams.
    pub shutdown: CancellationToken,
    /// Tasks that shutdown waits for, such as those of WebSockets.
    pub tasks: TaskTracker,
    keys: access::Keys,
    seats: listener::Seats,
    admin: admin::Admin,
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}
