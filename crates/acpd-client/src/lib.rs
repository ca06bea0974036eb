//! A client of acpd that reconnects and resumes without losing or doubling anything.
//!
//! A [`Client`] behaves like one ACP connection that never breaks. Send it ordinary ACP messages. Behind it, links to
//! the daemon come and go, and:
//!
//! - each session that you have opened goes on from the last event that you were given;
//! - a prompt, `session/new` or `session/fork` whose fate is unknown is sent again under its idempotency key, so it
//!   runs once, and is answered once and before anything of the next turn;
//! - a permission request is asked once, and withdrawn with `$/cancel_request` only when it has been decided;
//! - an answer or a cancel that is given during an outage arrives, and the cancel touches only its own turn.
//!
//! A request of an unknown method may not be safe to repeat. If the link breaks under one, it fails with the
//! `errorKind` `connection_lost`.
//!
//! ```no_run
//! use acpd_client::{Client, Endpoint, Incoming};
//! use acpd_wire::Message;
//! use serde_json::json;
//!
//! # async fn example() -> Result<(), acpd_client::Error> {
//! let mut endpoint = Endpoint::new("https://build.example.com")?;
//! endpoint.token = std::env::var("ACPD_TOKEN").ok();
//! let (mut client, _capabilities) = Client::connect(endpoint, json!({"protocolVersion": 1})).await?;
//!
//! let session = client.call("session/new", json!({"cwd": "/srv/app", "mcpServers": []})).await?;
//! let prompt = json!({"sessionId": session["sessionId"], "prompt": [{"type": "text", "text": "Run the tests"}]});
//! let turn = client.request("session/prompt", prompt).await?;
//! loop {
//!     match client.next().await? {
//!         Incoming::Message(Message::Response { id, .. }) if id == turn => break Ok(()),
//!         Incoming::Message(message) => println!("{message}"),
//!         Incoming::Offline(cause) => eprintln!("reconnecting: {cause}"),
//!         Incoming::Online => eprintln!("back"),
//!     }
//! }
//! # }
//! ```
#![warn(missing_docs)]

mod client;
mod driver;
mod endpoint;
mod error;
mod link;
mod resume;
mod trust;

pub use client::{Client, Incoming, Receiver, Sender};
pub use driver::Event;
pub use endpoint::{Endpoint, Locate, Transport};
pub use error::{Error, error_kind};
pub use trust::Trust;
