//! Every refusal and failure of this dialect, as an HTTP reply and as a JSON-RPC error.

use crate::access::{Code, Problem};
use acpd_bridge::workspace::{FileError, FileErrorKind};
use acpd_bridge::{Error, Limit};
use acpd_wire::{Json, Object, RpcError};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

pub(super) type Result<T> = std::result::Result<T, Fault>;

/// A JSON body, or a fault.
pub(super) type Reply<T> = Result<axum::Json<T>>;

#[derive(Debug)]
pub(super) struct Fault(Box<Parts>);

#[derive(Debug)]
struct Parts {
    status: StatusCode,
    /// What it counts as in `/metrics`.
    cause: &'static str,
    /// `error`, and mostly `code` and what the code is about.
    body: Object,
    rpc: RpcError,
}

impl Fault {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        let body = Object::default().with("error", &message).with("code", code);
        let rpc = RpcError::new(RpcError::INVALID_PARAMS, message).with_data(Object::default().with("errorKind", code));
        Fault(Box::new(Parts { status, cause: code, body, rpc }))
    }

    pub fn invalid(code: &'static str, message: impl Into<String>) -> Self {
        Fault::new(StatusCode::BAD_REQUEST, code, message)
    }

    /// Adds a field to the HTTP body.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.0.body.set(key, value);
        self
    }

    /// Gives the HTTP reply a more telling status and code.
    #[must_use]
    pub fn recoded(mut self, status: StatusCode, code: &str) -> Self {
        self.0.status = status;
        self.with("code", code)
    }
}

fn status_of(error: &Error) -> StatusCode {
    use Error::*;
    match error {
        Invalid(_)
        | UnknownAgent { .. }
        | UnknownClient(_)
        | OutsideWorkspace { .. }
        | OptionNotOffered(_)
        | ModeNotOffered { .. } => StatusCode::BAD_REQUEST,
        Forbidden { .. } | VoteRefused(_) | Disabled(_) => StatusCode::FORBIDDEN,
        SessionNotFound(_) | SessionClosed(_) | RequestNotFound(_) | RequestSettled(_) => StatusCode::NOT_FOUND,
        SessionExists(_) => StatusCode::CONFLICT,
        LimitReached { limit: Limit::Readers, .. } => StatusCode::TOO_MANY_REQUESTS,
        LimitReached { .. } | ShuttingDown | Storage(_) => StatusCode::SERVICE_UNAVAILABLE,
        Unsupported(_) => StatusCode::NOT_IMPLEMENTED,
        AgentUnavailable(_) | AgentEnded { .. } => StatusCode::BAD_GATEWAY,
        AgentTimeout { .. } | WorkspaceTimeout { .. } => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let mut fault = Fault::new(status_of(&error), error.code(), error.to_string());
        fault.0.rpc = error.to_rpc();
        match error {
            Error::SessionNotFound(id) | Error::SessionClosed(id) | Error::SessionExists(id) => {
                fault.with("sessionId", id)
            }
            Error::UnknownClient(id) => fault.with("clientId", id),
            Error::OutsideWorkspace { path, roots } => {
                fault.with("boundWorkspace", roots.first()).with("requestedWorkspace", path)
            }
            Error::LimitReached { limit: Limit::Prompts, max } => fault.with("limit", max).with("pendingCount", max),
            Error::LimitReached { limit: Limit::Sessions, max } => fault.with("limit", max).with("scope", "total"),
            Error::LimitReached { max, .. } => fault.with("limit", max),
            Error::OptionNotOffered(id) => fault.with("optionId", id),
            Error::ModeNotOffered { offered, .. } => fault.with("field", "mode").with("allowed", offered),
            Error::VoteRefused(refusal) => fault.with("reason", refusal.reason()),
            Error::Agent(RpcError { code, message, data }) => data
                .iter()
                .fold(fault.with("error", message).with("code", code), |fault, data| fault.with("data", data)),
            Error::AgentTimeout { method, after, .. } => {
                let code = match method.as_str() {
                    acpd_wire::method::LOAD | acpd_wire::method::RESUME => "session_restore_timeout",
                    acpd_wire::method::INITIALIZE | acpd_wire::method::NEW => "init_timeout",
                    _ => "agent_timeout",
                };
                let fault = fault.with("code", code).with("errorKind", code).with("retryable", true);
                fault.with("phase", method).with("timeoutMs", after.as_millis())
            }
            _ => fault,
        }
    }
}

impl From<FileError> for Fault {
    fn from(error: FileError) -> Self {
        use FileErrorKind::*;
        let status = match error.kind {
            PathOutsideWorkspace | SymlinkEscape | ParseError => StatusCode::BAD_REQUEST,
            PermissionDenied => StatusCode::FORBIDDEN,
            PathNotFound => StatusCode::NOT_FOUND,
            FileTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            BinaryFile => StatusCode::UNPROCESSABLE_ENTITY,
            IoError => StatusCode::SERVICE_UNAVAILABLE,
        };
        let kind = Object::default().with("errorKind", error.kind);
        let body = kind.clone().with("error", &error.message).with("status", status.as_u16());
        let code = if error.kind == IoError { RpcError::INTERNAL } else { RpcError::INVALID_PARAMS };
        Fault(Box::new(Parts {
            status,
            cause: "file_error",
            body,
            rpc: RpcError::new(code, error.message).with_data(kind),
        }))
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Fault::new(problem.status, problem.code, problem.message)
    }
}

impl From<Fault> for RpcError {
    fn from(fault: Fault) -> Self {
        let Parts { status, rpc, .. } = *fault.0;
        if status == StatusCode::INTERNAL_SERVER_ERROR {
            return rpc;
        }
        // Qwen's SDK reports this as the status of the call.
        let data = rpc.data.as_ref().map(Json::fields).unwrap_or_default().with("httpStatus", status.as_u16());
        rpc.with_data(data)
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        Code(self.0.cause).refusal(self.0.status, &self.0.body)
    }
}
