//! The hub of acpd: one address for many daemons.
//!
//! A daemon, here called a host, dials out and serves its routes inside that tunnel. The hub checks who is calling,
//! passes the request on, and keeps one list of all sessions. It trusts a host only with that host's own affairs.
//! Replicas share nothing but the database, and no event passes through that.

#![warn(missing_docs)]

// From the outside in: a module uses none of an earlier group.
mod server;

mod routes;

mod door;
mod search;
mod warden;

mod dispatch;
mod presence;

mod feed;
mod relay;
mod reports;

mod herald;

mod notices;

mod hub;
mod person;
mod roster;
mod tunnel;

mod headers;
mod inflow;
mod store;

pub use server::{Server, Settings, StartError};
pub use store::Database;
