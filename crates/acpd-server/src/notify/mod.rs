//! Tells people who are not watching that a session needs them.

mod courier;
mod daemon;
mod decider;
mod message;
mod push;
mod schedule;
mod webhook;

pub(crate) use daemon::{Notifier, web_push, what_is_asked};
pub use decider::{Decider, Notice};
pub use push::{Push, Subscriber, Subscribers, Subscription, is_for};
