//! The HTTP status of each error of Qwen's dialect. REST answers with it, and `/acp` reports it as `httpStatus`.

use crate::qwen::{Error, McpFailure};
use acpd_bridge::Limit;
use acpd_bridge::workspace::FileErrorKind;
use axum::http::StatusCode;

pub(crate) fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::Bridge(error) => of_bridge(error),
        Error::File(error) => of_file(error.kind),
        Error::NotAnObject(_) | Error::BadParams(_) | Error::BadField { .. } | Error::McpNeedsClient => {
            StatusCode::BAD_REQUEST
        }
        Error::UnsupportedField(_) => StatusCode::NOT_IMPLEMENTED,
        Error::ShellDisabled(_) | Error::ShellNeedsClient => StatusCode::FORBIDDEN,
        Error::Mcp(McpFailure::UnknownServer, _) => StatusCode::NOT_FOUND,
        Error::Mcp(McpFailure::InvalidConfig, _) => StatusCode::BAD_REQUEST,
        Error::Mcp(McpFailure::OverBudget, _) => StatusCode::CONFLICT,
        Error::Mcp(McpFailure::RestartFailed | McpFailure::SpawnFailed, _) => StatusCode::BAD_GATEWAY,
        Error::DraftFailed(_) => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn of_bridge(error: &acpd_bridge::Error) -> StatusCode {
    use acpd_bridge::Error::*;
    match error {
        Invalid(_)
        | UnknownAgent { .. }
        | UnknownClient(_)
        | OutsideWorkspace { .. }
        | OptionNotOffered(_)
        | ModeNotOffered { .. } => StatusCode::BAD_REQUEST,
        Forbidden { .. } | Confined | VoteRefused(_) | Disabled(_) => StatusCode::FORBIDDEN,
        SessionNotFound(_) | SessionClosed(_) | RequestNotFound(_) | RequestSettled(_) => StatusCode::NOT_FOUND,
        SessionExists(_)
        | SessionBusy
        | FilesConflict { .. }
        | NoChanges(_)
        | NoRepository(_)
        | NoGit
        | NoSandbox(_) => StatusCode::CONFLICT,
        LimitReached { limit: Limit::Readers, .. } => StatusCode::TOO_MANY_REQUESTS,
        LimitReached { .. } | ShuttingDown | Storage(_) => StatusCode::SERVICE_UNAVAILABLE,
        Unsupported(_) => StatusCode::NOT_IMPLEMENTED,
        AgentUnavailable(_) | AgentEnded { .. } => StatusCode::BAD_GATEWAY,
        AgentTimeout { .. } | WorkspaceTimeout { .. } => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn of_file(kind: FileErrorKind) -> StatusCode {
    use FileErrorKind::*;
    match kind {
        PathOutsideWorkspace | SymlinkEscape | ParseError => StatusCode::BAD_REQUEST,
        PermissionDenied => StatusCode::FORBIDDEN,
        PathNotFound => StatusCode::NOT_FOUND,
        FileTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        BinaryFile => StatusCode::UNPROCESSABLE_ENTITY,
        IoError => StatusCode::SERVICE_UNAVAILABLE,
    }
}
