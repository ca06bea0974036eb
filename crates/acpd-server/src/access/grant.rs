//! The proof that a request carried a valid token.

use super::Problem;
use acpd_bridge::Caller;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// An extractor. It refuses with 401 on the few routes that can be reached without a token.
#[derive(Clone, Debug)]
pub(crate) struct Grant {
    /// With no client id.
    pub caller: Caller,
    /// Tells one token from another, and is no secret.
    pub credential: Arc<str>,
    /// Cancelled when the token is revoked or expires. Streams must end then.
    pub ended: CancellationToken,
}

impl<S: Sync> FromRequestParts<S> for Grant {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.get().cloned().ok_or_else(Problem::unauthorized)
    }
}
