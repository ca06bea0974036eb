//! Durable, shared sessions on any ACP agent: the embeddable core of acpd.

pub mod agent;
mod caller;
pub mod catalog;
mod error;
pub mod permission;
mod settings;
pub mod workspace;

pub use caller::{Action, Caller, Person, Role};
pub use error::{Error, Limit, Refusal, Result};
pub use settings::{Isolation, Policy, Scope, ServedBy, Settings};
