//! Who decides a request from the agent.

mod ballot;
pub mod rules;

pub use ballot::Question;
pub(crate) use ballot::{Ballot, Deciders, Tally, Voter, answer_of_kind};
