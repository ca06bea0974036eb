//! Who decides a request from the agent.

mod ballot;
mod cast;
pub mod rules;
mod voting;

pub use acpd_wire::Question;
pub use ballot::option_in;
pub(crate) use ballot::{Ballot, Deciders, Tally, Voter};
pub(crate) use cast::Cast;
