//! Agents: how they are described, started, shared among sessions and spoken to.

pub(crate) mod environments;
mod hello;
pub(crate) mod instance;
mod peer;
pub(crate) mod pool;
pub mod presets;
pub(crate) mod sandbox;

pub use acpd_process::{self as process, channel, memory};
pub use environments::{Environment, Environments};
pub use hello::Hello;
pub use peer::Peer;

use acpd_wire::Json;

/// A notification from an agent that names no session, such as a change of its sign-in.
#[derive(Clone, Debug)]
pub struct AgentNotice {
    /// The agent's name.
    pub agent: String,
    /// The person whose process sent it.
    pub owner: Option<String>,
    /// Such as `auth/status_update`.
    pub method: String,
    /// As they came.
    pub params: Json,
}
