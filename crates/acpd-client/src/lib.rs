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
//! `examples/ask.rs` is a whole program:
//!
#![doc = concat!("```no_run\n", include_str!("../examples/ask.rs"), "```")]
#![deny(missing_docs)]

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
