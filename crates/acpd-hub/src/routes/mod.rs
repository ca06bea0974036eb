//! The hub's routes.

mod acp;
mod hosts;
mod proxy;
mod push;
mod sign_in;
mod status;
mod tokens;

use crate::hub::Hub;
use crate::relay;
use acpd_server::parts::{PUSH_PATH, Problem, SIGN_IN_PATH, console, no_store, read_json};
use acpd_wire::hub::{JOIN_PATH, TUNNEL_PATH};
use axum::Router;
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequest, Path, Request};
use axum::routing::{any, delete, get, post};
use serde::de::DeserializeOwned;
use std::sync::Arc;

type Answer<T = axum::Json<serde_json::Value>> = Result<T, Problem>;
type Shared = axum::extract::State<Arc<Hub>>;

pub fn router(hub: Arc<Hub>) -> Router {
    Router::new()
        .route("/health", get(status::health))
        .route("/acp", get(acp::upgrade))
        .route("/acpd/status", get(status::status))
        .route("/acpd/audit", get(status::audit))
        .route("/acpd/stop", post(status::stop))
        .route("/acpd/hosts", get(hosts::list))
        .route("/acpd/hosts/{name}", delete(hosts::revoke))
        .route("/acpd/invitations", post(hosts::invite))
        .route(JOIN_PATH, post(hosts::join))
        .route(TUNNEL_PATH, get(hosts::tunnel).delete(hosts::leave))
        .route("/acpd/tokens", get(tokens::list).post(tokens::create))
        .route("/acpd/tokens/{name}", delete(tokens::revoke))
        .route("/acpd/me", get(sign_in::me))
        .route("/acpd/sign-in-codes", post(sign_in::make_code))
        .route(SIGN_IN_PATH, post(sign_in::redeem))
        .route("/acpd/sign-out", post(sign_in::sign_out))
        .route(PUSH_PATH, get(push::key).put(push::subscribe).delete(push::unsubscribe))
        .route_layer(axum::middleware::map_response(no_store))
        .route("/hosts/{*rest}", any(proxy::to_host))
        .route(relay::PATH, any(proxy::for_replica))
        .merge(console())
        .with_state(hub)
}

/// A small JSON body.
struct Body<T>(T);

impl<T: DeserializeOwned> FromRequest<Arc<Hub>> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, hub: &Arc<Hub>) -> Answer<Self> {
        read_json(&hub.site, request).await.map(Body)
    }
}

fn name_in(path: Result<Path<String>, PathRejection>) -> Answer<String> {
    path.map(|Path(name)| name).map_err(|cause| Problem::invalid(cause.body_text()))
}

/// A caller that hangs up must not leave a change half made, or unrecorded.
async fn to_the_end<T: Send + 'static>(hub: &Hub, work: impl Future<Output = Answer<T>> + Send + 'static) -> Answer<T> {
    hub.site.tasks.spawn(work).await.map_err(|_| acpd_bridge::Error::ShuttingDown)?
}

fn time_text(ms: u64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(ms as i64).unwrap_or_default())
}
