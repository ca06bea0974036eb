//! Every refusal and failure of this dialect, as an HTTP reply.

use crate::access::{Code, Problem};
use crate::dialect_status::status_of;
use crate::qwen;
use acpd_bridge::{Error, Limit, Session};
use acpd_wire::{Json, Object, RpcError};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

pub(super) type Result<T> = std::result::Result<T, Fault>;

/// A JSON body, or a fault.
pub(super) type Reply<T> = Result<axum::Json<T>>;

#[derive(Debug)]
pub(crate) struct Fault {
    status: StatusCode,
    /// What it counts as in `/metrics`.
    cause: &'static str,
    /// It has `error`, and mostly `code` and what the code is about.
    body: Object,
}

impl Fault {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Fault { status, cause: code, body: Object::default().with("error", message.into()).with("code", code) }
    }

    pub fn invalid(code: &'static str, message: impl Into<String>) -> Self {
        Fault::new(StatusCode::BAD_REQUEST, code, message)
    }

    pub fn bad_field(field: &str, why: impl std::fmt::Display) -> Self {
        qwen::Error::bad_field(field, why).into()
    }

    pub fn in_session(error: Error, session: &Session) -> Self {
        Fault::from(error).with("sessionId", session.id())
    }

    /// Adds a field to the body.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.body.set(key, value);
        self
    }

    fn with_details_of(self, error: Error) -> Self {
        match error {
            Error::SessionNotFound(id) | Error::SessionClosed(id) | Error::SessionExists(id) => {
                self.with("sessionId", id)
            }
            Error::UnknownClient(id) => self.with("clientId", id),
            Error::OutsideWorkspace { path, roots } => {
                self.with("boundWorkspace", roots.first()).with("requestedWorkspace", path)
            }
            Error::LimitReached { limit: Limit::Prompts, max, .. } => self.with("limit", max).with("pendingCount", max),
            Error::LimitReached { limit: Limit::Sessions, max, .. } => self.with("limit", max).with("scope", "total"),
            Error::LimitReached { max, .. } => self.with("limit", max),
            Error::OptionNotOffered(id) => self.with("optionId", id),
            Error::ModeNotOffered { offered, .. } => self.with("field", "mode").with("allowed", offered),
            Error::VoteRefused(refusal) => self.with("reason", refusal.reason()),
            Error::Agent(error) => self.with("code", error.code).with_agent_error(error),
            Error::AgentTimeout { method, after, .. } => {
                let code = match method.as_str() {
                    acpd_wire::method::LOAD | acpd_wire::method::RESUME => "session_restore_timeout",
                    acpd_wire::method::INITIALIZE | acpd_wire::method::NEW => "init_timeout",
                    _ => "agent_timeout",
                };
                let fault = self.with("code", code).with("errorKind", code).with("retryable", true);
                fault.with("phase", method).with("timeoutMs", after.as_millis())
            }
            _ => self,
        }
    }

    fn with_agent_error(self, RpcError { message, data, .. }: RpcError) -> Self {
        data.iter().fold(self.with("error", message), |fault, data| fault.with("data", data))
    }
}

impl From<qwen::Error> for Fault {
    fn from(error: qwen::Error) -> Self {
        use qwen::Error::*;
        let (status, code) = (status_of(&error), error.code());
        let fault = Fault::new(status, code, error.to_string());
        match error {
            Bridge(error) => fault.with_details_of(error),
            File(error) => {
                let body = Object::default().with("errorKind", error.kind).with("error", error.message);
                Fault { body: body.with("status", status.as_u16()), ..fault }
            }
            BadField { field, .. } => fault.with("field", field),
            UnsupportedField(field) => fault.with("field", field),
            ShellDisabled(error) => Fault { cause: error.code(), ..fault.with("errorKind", code) },
            ShellNeedsClient => fault.with("errorKind", code),
            Mcp(_, error) => {
                let data = error.data.as_ref().map(Json::fields).unwrap_or_default();
                let fault = Fault { cause: "agent_error", ..fault.with_agent_error(error) };
                data.iter().fold(fault, |fault, (key, value)| fault.with(key, value))
            }
            NotAnObject(_) | BadParams(_) | McpNeedsClient | DraftFailed(_) => fault,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        qwen::Error::from(error).into()
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Fault::new(problem.status, problem.code, problem.message)
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        Code(self.cause).refusal(self.status, &self.body)
    }
}
