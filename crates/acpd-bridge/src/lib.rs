//! Durable, shared sessions on any ACP agent: the embeddable core of acpd. It knows nothing of HTTP.
//!
//! Begin at [`Bridge::builder`] and [`Session`].
//!
#![doc = include_str!("../embedding.md")]
#![warn(missing_docs)]

pub mod agent;
mod bridge;
mod caller;
pub mod catalog;
mod data_dir;
mod error;
mod exit;
pub mod export;
mod gates;
mod hooks;
pub mod inspect;
mod log;
pub mod permission;
mod session;
mod settings;
mod stats;
pub mod transcript;
pub mod workspace;

pub use acpd_wire::{
    Activity, AgentSessionId, AgentStatus, BallotId, ClientId, Failure, Json, Object, OpenRequest, Participant,
    PendingPrompt, Policy, PromptId, Role, RpcError, Sender, SessionId, Summary, TitleSource,
};
pub use agent::channel::Stop;
pub use agent::presets::AgentSpec;
pub use bridge::{Agent, Bridge, Builder, Listing, Opened};
pub use caller::{Action, Caller, Person, new_client_id};
pub use data_dir::DataDir;
pub use error::{Error, Limit, Refusal, Result};
// For acpd's own fronts.
#[doc(hidden)]
pub use gates::Gates;
pub use log::{Event, Events, kind};
pub use session::{
    Admission, Cancel, Choice, Choose, Counted, ListChange, MAX_NAME_BYTES, NewPrompt, Options, Reader, Session, Setup,
    View, forwarding_needs, with_boolean_options,
};
pub use settings::{Isolation, ServedBy, Settings};
pub use stats::{Counters, Stats, TURN_BUCKET_SECONDS};
