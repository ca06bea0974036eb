//! What the end-to-end suites share. Everything here panics when a test cannot go on, and no wait is longer than
//! [`PATIENCE`].
//!
//! - [`Daemon`]: the real binary in a scratch directory, in front of the scripted agent. The commands and the
//!   configuration of that agent are in [`acpd_script_agent`]; `daemon.agent` holds its gates and its journal.
//! - [`Endpoint`]: an address, a token and headers. It makes REST calls, opens [`Sse`] streams and [`Acp`] connections.
//! - [`Acp`]: a raw client with one API for every [`Transport`]. It reads only while a test waits on it, so a client
//!   that is left alone is a stalled one, and one that is dropped has vanished without a goodbye.
//! - [`Proxy`]: a TCP relay that cuts, swallows and freezes.
//! - [`hub`]: joins a daemon to a hub. [`Postgres`] is a database for its replicas.
//! - [`Disk`]: fails the daemon's calls on its data directory.
//! - [`Webhook`]: takes what the daemon posts to `--notify-url`.
//! - [`Embedded`]: the bridge and the agent inside the test, on a paused clock.
//! - [`stated`]: the value that `docs/limits.md` gives a limit.
//! - [`process`]: process trees, memory and descriptors, from `/proc`.
//!
//! ```no_run
//! use acpd_testkit::{Daemon, Transport};
//!
//! # async fn example() {
//! let daemon = Daemon::start().await;
//! let mut laptop = daemon.acp(Transport::WebSocket).await;
//! let session = laptop.new_session().await;
//! laptop.prompt(&session, "echo before ;; ask ;; echo after").await;
//! laptop.permission().await;
//! drop(laptop);
//!
//! let mut phone = daemon.acp(Transport::Http1).await;
//! phone.load(&session).await;
//! let question = phone.permission().await;
//! phone.choose(&question, "allow").await;
//! phone.until_text(&session, "after").await;
//! assert_eq!(daemon.agent.answers().len(), 1);
//! # }
//! ```

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod acp;
mod daemon;
pub mod disk;
mod embedded;
mod endpoint;
pub mod hub;
pub mod limits;
mod postgres;
pub mod process;
mod proxy;
pub mod push;
mod sse;
mod webhook;

pub use acp::{Acp, Frame, Transport};
pub use acpd_script_agent::{self, Store};
pub use daemon::{Daemon, DaemonBuilder, Failure, TOKEN, acpd_binary, script_agent_binary};
pub use disk::{Disk, Fault};
pub use embedded::{Conversation, Embedded, Logged};
pub use endpoint::{Endpoint, Reply};
pub use limits::{stated, stated_time};
pub use postgres::Postgres;
pub use proxy::{Flow, Proxy};
pub use rustix::process::Signal;
pub use sse::{Sse, SseEvent};
pub use webhook::{Post, Webhook};

use std::time::Duration;

/// Long enough for a loaded machine. It only ever ends a test that would hang.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Awaits `future`, and names `what` if it takes longer than [`PATIENCE`].
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Polls until `holds`, for state that announces itself with no event.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    within(what, async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// The sequence numbers of the numbered chunks (`flood`, `pace`, `big`, `mix`) in `text`, merged or not.
pub fn sequence(text: &str) -> Vec<u64> {
    text.split('~').skip(1).filter_map(|mark| mark.split_once(':')?.0.parse().ok()).collect()
}
