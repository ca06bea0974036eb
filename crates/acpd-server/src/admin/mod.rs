//! The daemon's own routes: `/acpd/*` and `/metrics`.

mod daemon;
mod metrics;
mod sign_in;
mod tokens;
mod workspaces;

use crate::access::{Problem, SIGN_IN_PATH, read_within};
use crate::{App, Order};
use axum::Router;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::Response;
use axum::routing::{delete, get, post};
use serde::de::DeserializeOwned;
use std::sync::OnceLock;
use tokio::sync::mpsc;

/// These routes take a name or a path at most, and a stranger can reach one of them.
const MAX_BODY_BYTES: usize = 8 * 1024;

type Answer<T = axum::Json<serde_json::Value>> = Result<T, Problem>;

pub(crate) struct Admin {
    pub refusals: metrics::Refusals,
    pub restart_error: OnceLock<String>,
    started: jiff::Timestamp,
    orders: mpsc::Sender<Order>,
    codes: sign_in::Codes,
}

impl Admin {
    pub fn new(orders: mpsc::Sender<Order>) -> Self {
        let (refusals, restart_error, codes) = Default::default();
        Admin { refusals, restart_error, started: jiff::Timestamp::now(), orders, codes }
    }
}

pub(crate) fn router() -> Router<App> {
    Router::new()
        .route("/acpd/status", get(daemon::status))
        .route("/acpd/audit", get(daemon::audit))
        .route("/acpd/stop", post(daemon::stop))
        .route("/acpd/restart", post(daemon::restart))
        .route("/acpd/tokens", get(tokens::list).post(tokens::create))
        .route("/acpd/tokens/{name}", delete(tokens::revoke))
        .route("/acpd/workspaces", get(workspaces::list).post(workspaces::add).delete(workspaces::remove))
        .route("/acpd/me", get(sign_in::me))
        .route("/acpd/sign-in-codes", post(sign_in::make_code))
        .route(SIGN_IN_PATH, post(sign_in::redeem))
        .route("/acpd/sign-out", post(sign_in::sign_out))
        .route("/metrics", get(metrics::scrape))
        .route_layer(axum::middleware::map_response(async |mut response: Response| {
            response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
            response
        }))
}

/// Such a request reads no body, and is answered even if the token that it ends is its own.
pub(crate) fn ends_a_token(method: &Method, path: &str) -> bool {
    path == "/acpd/sign-out" || (method == Method::DELETE && path.starts_with("/acpd/tokens/"))
}

/// A small JSON body.
struct Body<T>(T);

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Answer<Self> {
        let media_type = request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        if !media_type.is_some_and(|value| value.to_ascii_lowercase().starts_with("application/json")) {
            let message = "Send the body with `Content-Type: application/json`";
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", message));
        }
        let bytes = read_within(request, MAX_BODY_BYTES, " for this route", app.options.stall_timeout).await?;
        serde_json::from_slice(&bytes)
            .map(Body)
            .map_err(|cause| Problem::invalid(format!("The body is wrong: {cause}")))
    }
}
