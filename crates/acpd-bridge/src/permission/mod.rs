//! Who decides a request from the agent.

mod ballot;
pub mod rules;

pub use acpd_wire::Question;
pub use ballot::option_in;
pub(crate) use ballot::{Ballot, Deciders, Tally, Voter};
