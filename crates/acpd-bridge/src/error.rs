//! Why the bridge refused or failed. Each front translates these in one place.

use crate::exit::Exit;
use crate::{Action, Role};
use acpd_wire::RpcError;
use std::path::PathBuf;
use std::time::Duration;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("The role {role} may not {action}; that takes a token with the role {}", action.needs())]
    Forbidden { action: Action, role: Role },
    /// Input that is wrong in itself; the text names the field.
    #[error("{0}")]
    Invalid(String),
    #[error("No session has the id {0:?}")]
    SessionNotFound(String),
    #[error("Session {0:?} is closed; load or resume it first")]
    SessionClosed(String),
    #[error("A session with the id {0:?} exists already")]
    SessionExists(String),
    #[error("No agent is named {name:?}; this daemon has {}", known.join(", "))]
    UnknownAgent { name: String, known: Vec<String> },
    #[error("The client id {0:?} was not issued to this token for this session")]
    UnknownClient(String),
    #[error(
        "{path:?} is not a directory under a workspace of this daemon; its workspaces are {roots:?}. `acpd workspace add DIR` adds one"
    )]
    OutsideWorkspace { path: PathBuf, roots: Vec<PathBuf> },
    #[error("The limit of {max} {} is reached; it is set by {}", limit.counts(), limit.flag())]
    LimitReached { limit: Limit, max: usize },
    #[error("No open request has the id {0:?}")]
    RequestNotFound(String),
    #[error("Request {0:?} is already settled")]
    RequestSettled(String),
    #[error("The agent did not offer the option {0:?}")]
    OptionNotOffered(String),
    #[error("The agent has no mode {mode:?}; it offers {}", offered.join(", "))]
    ModeNotOffered { mode: String, offered: Vec<String> },
    #[error("{0}")]
    VoteRefused(Refusal),
    /// The agent answered with this error.
    #[error("{}", .0.cause())]
    Agent(RpcError),
    /// The agent could not be started.
    #[error("{0}")]
    AgentUnavailable(String),
    #[error("{message}")]
    AgentEnded { message: String, exit: Exit },
    #[error("The agent did not answer {method} within {after:?}{hint}")]
    AgentTimeout { method: String, after: Duration, hint: String },
    #[error("{0} is not supported by this agent")]
    Unsupported(String),
    /// The operator has not switched this on; the text names the setting.
    #[error("{0}")]
    Disabled(String),
    #[error("The data directory cannot be used: {0}")]
    Storage(String),
    #[error("Another acpd is using the data directory {}", .0.display())]
    InUse(PathBuf),
    #[error("The daemon stopped in the middle of this turn, and the agent did not outlive it")]
    Interrupted,
    #[error("The daemon is shutting down")]
    ShuttingDown,
}

impl Error {
    /// A stable name for programs.
    pub fn code(&self) -> &'static str {
        match self {
            Error::Forbidden { .. } => "forbidden",
            Error::Invalid(_) => "invalid_request",
            Error::SessionNotFound(_) | Error::SessionClosed(_) => "session_not_found",
            Error::SessionExists(_) => "session_id_conflict",
            Error::UnknownAgent { .. } => "agent_not_found",
            Error::UnknownClient(_) => "invalid_client_id",
            Error::OutsideWorkspace { .. } => "workspace_mismatch",
            Error::LimitReached { limit: Limit::Sessions, .. } => "session_limit_exceeded",
            Error::LimitReached { limit: Limit::Agents, .. } => "agent_limit_exceeded",
            Error::LimitReached { limit: Limit::Prompts, .. } => "prompt_queue_full",
            Error::LimitReached { limit: Limit::Readers, .. } => "subscriber_limit_exceeded",
            Error::RequestNotFound(_) => "request_not_found",
            Error::RequestSettled(_) => "request_already_settled",
            Error::OptionNotOffered(_) => "invalid_option_id",
            Error::ModeNotOffered { .. } => "invalid_approval_mode",
            Error::VoteRefused(_) => "permission_forbidden",
            Error::Agent(_) => "agent_error",
            Error::AgentUnavailable(_) => "agent_unavailable",
            Error::AgentEnded { .. } => "channel_closed",
            Error::AgentTimeout { .. } => "agent_timeout",
            Error::Unsupported(_) => "not_supported",
            Error::Disabled(_) => "disabled",
            Error::Storage(_) | Error::InUse(_) => "storage_error",
            Error::Interrupted => "interrupted",
            Error::ShuttingDown => "daemon_shutdown",
        }
    }

    /// The error as a JSON-RPC client should see it. The agent's own errors pass unchanged.
    pub fn to_rpc(&self) -> RpcError {
        let code = match self {
            Error::Agent(error) => return error.clone(),
            Error::SessionNotFound(_) | Error::SessionClosed(_) => RpcError::NOT_FOUND,
            Error::LimitReached { .. } => RpcError::OVERLOADED,
            Error::Unsupported(_) | Error::Disabled(_) => RpcError::METHOD_NOT_FOUND,
            Error::Forbidden { .. } | Error::VoteRefused(_) => RpcError::INVALID_REQUEST,
            Error::AgentUnavailable(_)
            | Error::AgentEnded { .. }
            | Error::AgentTimeout { .. }
            | Error::Storage(_)
            | Error::InUse(_)
            | Error::Interrupted
            | Error::ShuttingDown => RpcError::INTERNAL,
            _ => RpcError::INVALID_PARAMS,
        };
        let mut data = serde_json::json!({"errorKind": self.code()});
        match self {
            Error::AgentEnded { exit, .. } => {
                data["exitCode"] = exit.code.into();
                data["signalCode"] = exit.signal.clone().into();
            }
            Error::RequestNotFound(_) | Error::RequestSettled(_) => data["httpStatus"] = 404.into(),
            _ => {}
        }
        RpcError::new(code, self.to_string()).with_data(data)
    }

    pub(crate) fn storage(cause: impl std::fmt::Display) -> Self {
        Error::Storage(cause.to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Sessions,
    Agents,
    Prompts,
    Readers,
}

impl Limit {
    fn counts(self) -> &'static str {
        match self {
            Limit::Sessions => "awake sessions",
            Limit::Agents => "agent processes",
            Limit::Prompts => "pending prompts in a session",
            Limit::Readers => "readers of a session",
        }
    }

    fn flag(self) -> &'static str {
        match self {
            Limit::Sessions => "--max-sessions",
            Limit::Agents => "--max-agents",
            Limit::Prompts => "--max-pending-prompts-per-session",
            Limit::Readers => "--max-readers-per-session",
        }
    }
}

/// Why the policy did not count a vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("Only the sender of the prompt may answer this request")]
    NotDesignated,
    #[error("Only those who were in the session when the request was raised may vote on it")]
    NotAVoter,
    #[error("Only a client on the daemon's own machine may answer this request")]
    NotLocal,
}

impl Refusal {
    /// The `reason` of a `permission_forbidden` event.
    pub fn reason(self) -> &'static str {
        match self {
            Refusal::NotDesignated | Refusal::NotAVoter => "designated_mismatch",
            Refusal::NotLocal => "remote_not_allowed",
        }
    }
}
