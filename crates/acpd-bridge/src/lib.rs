//! Durable, shared sessions on any ACP agent: the embeddable core of acpd. It knows nothing of HTTP.
//!
//! Begin at [`Bridge::builder`] and [`Session`].
//!
#![doc = include_str!("../embedding.md")]
#![warn(missing_docs)]

pub mod agent;
mod authority;
mod bridge;
mod budget;
mod caller;
mod changes;
mod clock;
mod directory;
mod error;
mod exit;
pub mod export;
mod gates;
mod hooks;
pub mod inspect;
mod log;
pub mod permission;
mod search;
mod seldom;
mod session;
mod settings;
mod stats;
mod store;
mod tasks;
pub mod transcript;
pub mod workspace;

pub use acpd_git::overview;
pub use acpd_wire::{
    Activity, AgentSessionId, AgentStatus, BallotId, ClientId, Failure, Json, Object, OpenRequest, Participant,
    PendingPrompt, Policy, PromptId, Role, RpcError, Sender, SessionId, Summary, TitleSource,
};
pub use agent::channel::Stop;
pub use agent::presets::AgentSpec;
pub use authority::MAX_NAME_BYTES;
pub use bridge::{Agent, Bridge, Builder, Prepared};
pub use budget::{Account, Backlog, Budget, Charge};
pub use caller::{Action, Caller, Person, Via, new_client_id};
pub use directory::{Creation, Listing, Opened, Setup, Watch};
pub use error::{Error, Limit, Refusal, Result};
pub use store::{DataDir, catalog};
// For acpd's own fronts.
#[doc(hidden)]
pub use gates::Gates;
pub use log::{Damage, Event, Events, kind, read_log};
#[doc(hidden)]
pub use seldom::Seldom;
pub use session::{
    Admission, Amendment, Cancel, Choice, Choose, Counted, ListChange, NewPrompt, Options, Reader, Session, Steers,
    View, forwarding_needs, with_boolean_options,
};
pub use settings::{Isolation, SandboxSettings, ServedBy, SettingNames, Settings};
pub use stats::{Counters, Stats, TURN_BUCKET_SECONDS};
