//! Why the daemon could not be used.

use acpd_wire::RpcError;

/// Why a connection or a call failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address, the token or the certificates cannot be used as they are given.
    #[error("{0}")]
    Settings(String),
    /// There is no daemon, or no way to it.
    #[error("{0}")]
    Unreachable(String),
    /// The daemon answered a request with an HTTP error.
    #[error("{message}")]
    Refused {
        /// 401 for a token that is wrong or revoked.
        status: u16,
        /// The daemon's own words.
        message: String,
    },
    /// A JSON-RPC call failed.
    #[error("{}", .0.cause())]
    Rpc(RpcError),
    /// The daemon's result lacks the shape that this version expects.
    #[error("cannot read the daemon's answer to {method}: {cause}; it may be another version of acpd")]
    Unreadable {
        /// The method that was called.
        method: &'static str,
        /// What does not fit.
        cause: String,
    },
    /// The client has been closed.
    #[error("the connection is closed")]
    Closed,
}

impl Error {
    /// Names the innermost cause, since the outer ones only say that a request failed.
    pub(crate) fn unreachable(url: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        let cause = cause.to_string();
        // The first two are how rustls reads plain HTTP, and how hyper reads TLS. A certificate's details can fill a page.
        let (cause, hint) = match &*cause {
            cause if cause.contains("InvalidContentType") => (cause, "; if it has no TLS, use http://"),
            cause if cause.contains("invalid HTTP version") => (cause, "; if it has TLS, use https://"),
            cause if cause.starts_with("invalid peer certificate") && !cause.contains("not valid for") => (
                cause.split(" {").next().unwrap_or(cause),
                "; if you made the certificate yourself, sign it with an authority and name that with --ca-cert",
            ),
            cause => (cause, ""),
        };
        Error::Unreachable(format!("cannot reach the daemon at {url}: {cause}{hint}"))
    }

    /// Whether the daemon has turned the caller away, so that trying again would not help.
    pub(crate) fn is_denial(&self) -> bool {
        matches!(self, Error::Refused { status: 401 | 403, .. })
    }

    /// The error as the answer to a JSON-RPC request. It is never "authentication required": an editor would
    /// answer that with the agent's sign-in.
    pub fn to_rpc(&self) -> RpcError {
        match self {
            Error::Rpc(error) => error.clone(),
            other => RpcError::new(RpcError::INTERNAL, format!("acpd: {other}")),
        }
    }
}

/// acpd's name for one of its own errors, such as `session_not_found`. An agent's errors have none. They pass
/// unchanged, and some have an `errorKind` too, so only a name that acpd uses with that very code counts.
pub fn error_kind(error: &RpcError) -> Option<String> {
    let kind = error.data.as_ref()?.fields().string("errorKind")?;
    own_kinds(error.code).contains(&kind.as_str()).then_some(kind)
}

fn own_kinds(code: i64) -> &'static [&'static str] {
    match code {
        RpcError::NOT_FOUND => &["session_not_found"],
        RpcError::METHOD_NOT_FOUND => &["disabled", "not_supported"],
        RpcError::INVALID_REQUEST => &["forbidden", "message_too_large", "permission_forbidden"],
        RpcError::INVALID_PARAMS => &[
            "agent_not_found",
            "changes_unavailable",
            "files_conflict",
            "invalid_approval_mode",
            "invalid_client_id",
            "invalid_option_id",
            "invalid_request",
            "request_already_settled",
            "request_not_found",
            "sandbox_unavailable",
            "session_busy",
            "session_id_conflict",
            "workspace_mismatch",
        ],
        RpcError::OVERLOADED => &[
            "agent_limit_exceeded",
            "busy",
            "descriptor_limit_exceeded",
            "prompt_queue_full",
            "session_limit_exceeded",
            "subscriber_limit_exceeded",
        ],
        RpcError::INTERNAL => &[
            "agent_timeout",
            "agent_unavailable",
            "channel_closed",
            "connection_lost",
            "daemon_shutdown",
            "internal_error",
            "interrupted",
            "prompt_deadline_exceeded",
            "storage_error",
            "workspace_timeout",
        ],
        _ => &[],
    }
}
