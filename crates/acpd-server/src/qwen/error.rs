//! Why an operation was refused or failed. Each front translates these in one place.

use acpd_bridge::workspace::FileError;
use acpd_wire::{Json, RpcError};
use std::fmt::Display;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Bridge(#[from] acpd_bridge::Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("The body is not a JSON object: {0}")]
    NotAnObject(String),
    /// The params are wrong, and no one field is to blame.
    #[error("{0}")]
    BadParams(String),
    #[error("`{field}`: {why}")]
    BadField { field: String, why: String },
    /// Qwen's SDK has this field, and acpd cannot honour it.
    #[error("`{0}` is not supported by acpd; leave it out")]
    UnsupportedField(&'static str),
    #[error("{0}")]
    ShellDisabled(acpd_bridge::Error),
    #[error("A shell command needs the header X-Qwen-Client-Id")]
    ShellNeedsClient,
    #[error("This call needs the header X-Qwen-Client-Id")]
    McpNeedsClient,
    /// Qwen Code refused a change of its MCP servers, for a cause that the dialect has a code for.
    #[error("{}", .1.cause())]
    Mcp(McpFailure, RpcError),
    /// Qwen Code could not draft a subagent.
    #[error("{}", .0.cause())]
    DraftFailed(RpcError),
}

/// The dialect's code for a bad value of each field. Any other field has `invalid_request`.
const FIELD_CODES: &[(&str, &str)] = &[
    ("approvalMode", "invalid_approval_mode"),
    ("archiveState", "invalid_archive_state"),
    ("config", "missing_required_field"),
    ("deadlineMs", "invalid_deadline_ms"),
    ("description", "invalid_description"),
    ("direction", "invalid_transcript_cursor"),
    ("displayName", "invalid_metadata"),
    ("enabled", "invalid_enabled_flag"),
    ("entryIndex", "invalid_entry_index"),
    ("historyPageSize", "invalid_transcript_limit"),
    ("limit", "invalid_transcript_limit"),
    ("maxQueued", "invalid_max_queued"),
    ("mode", "invalid_approval_mode"),
    ("name", "invalid_server_name"),
    ("persist", "invalid_persist_flag"),
    ("serverName", "invalid_server_name"),
    ("sessionId", "invalid_session_id"),
    ("sessionScope", "invalid_session_scope"),
    ("timeoutMs", "invalid_timeout"),
    ("toolName", "invalid_tool_name"),
];

impl Error {
    pub fn bad_field(field: &str, why: impl Display) -> Self {
        Error::BadField { field: field.into(), why: why.to_string() }
    }

    /// The name that programs know it by.
    pub fn code(&self) -> &'static str {
        match self {
            Error::Bridge(error) => error.code(),
            Error::File(_) => "file_error",
            Error::NotAnObject(_) => "invalid_json",
            Error::BadParams(_) => "invalid_request",
            Error::BadField { field, .. } => {
                FIELD_CODES.iter().find(|(name, _)| name == field).map_or("invalid_request", |(_, code)| code)
            }
            Error::UnsupportedField(_) => "not_supported",
            Error::ShellDisabled(_) => "session_shell_disabled",
            Error::ShellNeedsClient => "client_id_required",
            Error::McpNeedsClient => "missing_client_id",
            Error::Mcp(failure, _) => failure.code(),
            Error::DraftFailed(_) => "agent_generate_failed",
        }
    }
}

/// The causes that Qwen Code names in the `errorKind` of an error's data.
#[derive(Clone, Copy, Debug)]
pub enum McpFailure {
    UnknownServer,
    InvalidConfig,
    OverBudget,
    RestartFailed,
    SpawnFailed,
}

impl McpFailure {
    pub(super) fn of(error: &RpcError) -> Option<Self> {
        use McpFailure::*;
        let kind = error.data.as_ref().map(Json::fields)?.string("errorKind")?;
        [UnknownServer, InvalidConfig, OverBudget, RestartFailed, SpawnFailed]
            .into_iter()
            .find(|one| one.code() == kind)
    }

    fn code(self) -> &'static str {
        match self {
            McpFailure::UnknownServer => "mcp_server_not_found",
            McpFailure::InvalidConfig => "invalid_config",
            McpFailure::OverBudget => "mcp_budget_would_exceed",
            McpFailure::RestartFailed => "mcp_restart_failed",
            McpFailure::SpawnFailed => "mcp_server_spawn_failed",
        }
    }
}
