//! Who decides a request from the agent.

pub mod rules;
