//! Who gets in and what they may do, and how the daemon is configured, started and stopped.

#![allow(clippy::unwrap_used)]

mod audit;
mod certificate;
mod closed;
mod configuration;
mod first_run;
mod listener;
mod local;
mod notifications;
mod operations;
mod owner;
mod policies;
mod push;
mod roles;
mod secrets;
mod sharing;
mod sign_in;
mod support;
mod tls;
mod tokens;
