//! The network fronts of acpd: ACP over HTTP and WebSocket, REST and the console.
//!
//! A [`Server`] serves a [`Bridge`](acpd_bridge::Bridge) on one socket, to those who show a token.
//!
//! ```
//! use acpd_bridge::{AgentSpec, Bridge, Settings, Stop};
//! use acpd_server::{Options, Secrets, Server};
//! use std::net::TcpListener;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (data, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let bridge = Bridge::builder(data.path())
//!     .workspace(project.path())
//!     .agent(AgentSpec::from_command(vec!["qwen".into(), "--acp".into()]))
//!     .settings(Settings { preheat: false, ..Settings::default() })
//!     .start()
//!     .await?;
//! let secrets = Secrets { shared: Some(acpd_bridge::catalog::token_digest("a long secret")), optional: false };
//! let server = Server::start(bridge.clone(), TcpListener::bind("127.0.0.1:0")?, Options::default(), secrets).await?;
//! assert!(server.local_url().starts_with("http://127.0.0.1:"));
//!
//! // A program would now wait for a signal, or for `server.next_order()`.
//! bridge.shutdown(Stop::Graceful).await;
//! server.stop().await;
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

// From the outside in: a module uses none of an earlier group.
mod server;

mod admin;

mod listening;
mod uplink;

mod listener;

mod acp;

mod console;
mod notify;
mod rest;

mod access;
mod dialect_status;

mod probe;
mod qwen;

mod app;
mod bodies;
mod error;
mod options;
mod outbound;
mod pipe;
mod seats;
mod site;
mod sse;
mod tally;
mod tls;
mod translation;
mod vault;

pub use access::INSIDER_REFUSAL;
pub use admin::Order;
pub use error::StartError;
pub use options::{NotifyFormat, Options, Scope, Secrets};
pub use server::Server;
pub use tls::{Acme, TlsFiles};

/// What acpd's hub shares with the daemon. It may change in any version.
#[doc(hidden)]
pub mod parts {
    pub use crate::access::{Door, Gate, Place, Problem, SIGN_IN_PATH, read_json, read_small_body};
    pub use crate::acp::websocket_response;
    pub use crate::admin::{AuditQuery, CODE_LIFE, MAX_CODES, NewToken, SignIn, browser_label, no_store};
    pub use crate::admin::{PUSH_PATH, PushRoutes};
    pub use crate::console::router as console;
    pub use crate::listener::Sockets;
    pub use crate::listening::Listening;
    pub use crate::notify::{Decider, Notice, Push, Subscriber, Subscribers, Subscription, is_for};
    pub use crate::pipe::Pipe;
    pub use crate::site::Site;
    pub use crate::vault::Vault;
}

use app::App;
