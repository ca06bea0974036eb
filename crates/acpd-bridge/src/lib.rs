//! Durable, shared sessions on any ACP agent: the embeddable core of acpd. It knows nothing of HTTP.
//!
//! A [`Bridge`] starts agents and keeps sessions. A [`Session`] takes commands, each with its [`Caller`], and
//! yields [`Event`]s through a [`Reader`].
//!
//! ```no_run
//! use acpd_bridge::{AgentSpec, Bridge, Caller, NewPrompt, Setup, Stop};
//!
//! # async fn example() -> acpd_bridge::Result<()> {
//! let agent = AgentSpec::from_command(vec!["qwen".into(), "--acp".into()]);
//! let bridge = Bridge::builder("/var/lib/example").agent(agent).workspace("/srv/repo").start().await?;
//! let me = Caller::owner();
//! let session = bridge.create(&me, Setup::default()).await?.session;
//! let admitted = session.prompt(&me, NewPrompt::text("What is in this repository?"))?;
//! let mut reader = session.read(&me, admitted.after)?;
//! while !reader.next().await?.iter().inspect(|event| println!("{}", event.data)).any(|event| event.ends_turn()) {}
//! bridge.shutdown(Stop::Graceful).await;
//! # Ok(())
//! # }
//! ```

mod activity;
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

pub use activity::Activity;
pub use agent::channel::Stop;
pub use agent::presets::AgentSpec;
pub use bridge::{Agent, AgentStatus, Bridge, Builder, Listing, Opened};
pub use caller::{Action, Caller, Person, Role, new_client_id};
pub use data_dir::DataDir;
pub use error::{Error, Limit, Refusal, Result};
pub use gates::Gates;
pub use log::{Event, Events, kind};
pub use session::{
    Admission, Cancel, Choice, Choose, Counted, Failure, ListChange, NewPrompt, OpenRequest, Options, Participant,
    PendingPrompt, Reader, Sender, Session, Setup, Summary, TitleSource, View, forwarding_needs,
};
pub use settings::{Isolation, Policy, Scope, ServedBy, Settings};
pub use stats::{Counters, Stats, TURN_BUCKET_SECONDS};
