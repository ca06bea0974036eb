//! A refusal, as HTTP.

use acpd_bridge::Error;
use acpd_bridge::agent::process::Peer;
use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

/// The code of a failed sign-in, as opposed to a request that tried none.
pub(crate) const WRONG_TOKEN: &str = "invalid_token";

/// The code of an agent's attempt to act as the daemon's owner.
pub(crate) const INSIDER: &str = "inside_agent";

const WHERE_TO_GET_ONE: &str = "On the daemon's machine, `acpd token create NAME --role operator` prints a new one";

/// What a process inside an agent's or a terminal's tree is told, whether or not a daemon is running.
pub const INSIDER_REFUSAL: &str = "Refused: this command runs inside an agent or a terminal that acpd started, and those \
    may not act as the daemon's owner. A request waits until a person answers it. To let an agent drive acpd on purpose, the owner runs `acpd token create NAME \
    --role ROLE` in their own terminal, and the agent passes that token with --token, --token-file or ACPD_TOKEN_FILE";

/// Becomes `{"error": message, "code": code}`.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The response's.
    pub status: StatusCode,
    /// For programs.
    pub code: &'static str,
    /// For people.
    pub message: String,
}

/// On a refusal's response, so that it is counted by its cause.
#[derive(Clone)]
pub(crate) struct Code(pub &'static str);

#[allow(missing_docs, reason = "each is named after what it refuses")]
impl Problem {
    /// One host of a hub, with its links, has as many of `what` as it may.
    pub fn share_used(what: &str) -> Self {
        let message = format!("This host and its links have as many {what} at the hub as they may; try again shortly");
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "tunnel_full", message)
    }

    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Problem { status, code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Problem::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Problem::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub fn second_browser() -> Self {
        Problem::forbidden("A browser cannot sign in another; use a token")
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Problem::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub fn wrong_code() -> Self {
        let message = "This sign-in link was used already or has expired; `acpd web` or `acpd share` makes a new one";
        Problem::new(StatusCode::UNAUTHORIZED, WRONG_TOKEN, message)
    }

    pub fn unauthorized() -> Self {
        let message = format!("Unauthorized: send `Authorization: Bearer TOKEN`. {WHERE_TO_GET_ONE}");
        Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
    }

    pub(super) fn not_the_owner(process: &Peer) -> Self {
        let Peer::Unknown(cause) = process else {
            return Problem::new(StatusCode::FORBIDDEN, INSIDER, INSIDER_REFUSAL);
        };
        let message = format!("The process that connected cannot be taken for the owner: {cause}. {WHERE_TO_GET_ONE}");
        Problem::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub fn wrong_token() -> Self {
        let message = format!("Unauthorized: the token is wrong, revoked or expired. {WHERE_TO_GET_ONE}");
        Problem::new(StatusCode::UNAUTHORIZED, WRONG_TOKEN, message)
    }

    pub(super) fn full(limit: usize) -> Self {
        let message =
            format!("The limit of {limit} connections is reached; it is set by --max-connections, within `ulimit -Hn`");
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "connection_limit_exceeded", message)
    }
}

/// For the daemon's own routes. Each dialect has its own translation.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Forbidden { .. } | Error::Confined => StatusCode::FORBIDDEN,
            Error::Invalid(_) | Error::OutsideWorkspace { .. } => StatusCode::BAD_REQUEST,
            Error::SessionNotFound(_) => StatusCode::NOT_FOUND,
            Error::ShuttingDown | Error::Storage(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::WorkspaceTimeout { .. } => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Problem::new(status, error.code(), error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        Code(self.code).refusal(self.status, json!({"error": self.message, "code": self.code}))
    }
}

impl Code {
    /// The response, with the headers that its status calls for.
    pub fn refusal(self, status: StatusCode, body: impl serde::Serialize) -> Response {
        let mut response = (status, Json(body)).into_response();
        let header = match status.as_u16() {
            401 => Some((header::WWW_AUTHENTICATE, "Bearer")),
            429 | 503 | 504 => Some((header::RETRY_AFTER, "5")),
            _ => None,
        };
        response.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response.extensions_mut().insert(self);
        response
    }
}
