//! The people in a session, and what they may do.

use crate::ClientId;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Each role may do all that the roles before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Watches.
    Viewer,
    /// Also answers the agent's requests.
    Approver,
    /// Also creates, prompts, cancels and reads files.
    Operator,
    /// Also manages the agents and the daemon.
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Role::Viewer => "viewer",
            Role::Approver => "approver",
            Role::Operator => "operator",
            Role::Admin => "admin",
        })
    }
}

/// Who sent a prompt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Sender {
    /// The client id that they acted under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_id: Option<ClientId>,
    /// The name of the token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// A client that is reading the session, or holds an id in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Participant {
    /// The client id that they act under.
    pub client_id: Option<ClientId>,
    /// The name of their token.
    pub name: Option<String>,
    /// What to call them: their name, or else how they were let in, such as `the owner`.
    #[serde(default)]
    pub label: String,
    /// The role of their token.
    pub role: Role,
}
