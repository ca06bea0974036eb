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

mod listener;

mod acp;
mod admin;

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
mod seats;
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

use app::App;
