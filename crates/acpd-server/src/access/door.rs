//! The part of the checks that knows whose token is whose. A daemon and a hub each have their own.

use super::body::is_small;
use super::confined;
use super::grant::{Grant, Keys};
use super::place::Place;
use super::problem::Problem;
use crate::App;
use acpd_bridge::catalog::AuditRecord;
use axum::body::HttpBody;
use axum::http::Request;
use hyper::body::Incoming;
use std::sync::Arc;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// Turns a token into a grant, which routes find among the request's extensions.
pub trait Door: Send + Sync + 'static {
    /// The proof that a token was valid.
    type Grant: Send;

    /// Routes beyond the usual ones that take a `POST` with no token.
    const OPEN_POSTS: &'static [&'static str] = &[];

    /// Gives `None` if the request shows no valid token.
    fn identify(
        &self,
        request: &Request<Incoming>,
        secret: Option<&str>,
        place: Place,
    ) -> impl Future<Output = Result<Option<Self::Grant>, Problem>> + Send;

    /// The places for new connections, if the grant may not take as many as it likes.
    fn connections_of(&self, _: &Self::Grant) -> Option<Arc<Semaphore>> {
        None
    }

    /// Refuses a route that is closed to the grant, unless that `is_open` to all, or else leaves the grant in the
    /// request. The result is cancelled when the token ends.
    fn let_in(
        &self,
        grant: Self::Grant,
        request: &mut Request<Incoming>,
        is_open: bool,
    ) -> Result<CancellationToken, Problem>;

    /// Adds a failed sign-in to the audit trail.
    fn record(&self, record: AuditRecord);
}

/// On a request that came through the hub. No token that it shows counts, and it is never local.
#[derive(Clone)]
pub(crate) struct Tunnelled(pub Option<Grant>);

pub(crate) struct DaemonDoor {
    pub app: App,
    pub keys: Arc<Keys>,
}

impl Door for DaemonDoor {
    type Grant = Grant;

    async fn identify(
        &self,
        request: &Request<Incoming>,
        secret: Option<&str>,
        place: Place,
    ) -> Result<Option<Grant>, Problem> {
        Ok(match request.extensions().get() {
            Some(Tunnelled(grant)) => grant.clone(),
            None => self.keys.admit(secret, place),
        })
    }

    fn let_in(
        &self,
        grant: Grant,
        request: &mut Request<Incoming>,
        is_open: bool,
    ) -> Result<CancellationToken, Problem> {
        if grant.caller.is_confined() && !is_open {
            confined::check(&self.app.bridge, &grant.caller, request.uri().path())?;
        }
        if !request.body().is_end_stream() && !is_small(request.body()) {
            request.extensions_mut().insert(grant.arriving.clone());
        }
        let ended = grant.ended.clone();
        request.extensions_mut().insert(grant);
        Ok(ended)
    }

    fn record(&self, record: AuditRecord) {
        self.app.bridge.record(record);
    }
}
