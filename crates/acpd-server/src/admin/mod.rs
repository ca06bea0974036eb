//! The daemon's own routes: `/acpd/*` and `/metrics`.

mod daemon;
mod metrics;
mod push;
mod sign_in;
mod tokens;
mod workspaces;

use crate::App;
use crate::access::{Keys, Problem, SIGN_IN_PATH, read_small_body};
use crate::notify::{self, Push};
use axum::Router;
use axum::extract::{FromRef, FromRequest, Request};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::routing::{delete, get, post, put};
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::sync::{Arc, OnceLock};
use tokio::sync::{mpsc, oneshot};

type Answer<T = axum::Json<serde_json::Value>> = Result<T, Problem>;

/// What an admin has asked of the program that owns the server.
#[derive(Debug)]
pub enum Order {
    /// End every turn, and exit.
    Stop,
    /// Hand over to a new daemon. The admin waits to hear whether that will happen, or why not.
    Restart(oneshot::Sender<Result<(), String>>),
}

/// What these routes share.
#[derive(Clone)]
pub(crate) struct Admin {
    app: App,
    keys: Arc<Keys>,
    codes: Arc<sign_in::Codes>,
    orders: mpsc::Sender<Order>,
    started: jiff::Timestamp,
    pub push: Option<Arc<Push>>,
    pub restart_error: Arc<OnceLock<String>>,
}

impl Admin {
    pub fn new(app: App, keys: Arc<Keys>, orders: mpsc::Sender<Order>) -> Self {
        let (codes, restart_error) = Default::default();
        Admin { push: notify::web_push(&app), app, keys, codes, orders, started: jiff::Timestamp::now(), restart_error }
    }
}

impl FromRef<Admin> for App {
    fn from_ref(admin: &Admin) -> App {
        admin.app.clone()
    }
}

pub(crate) fn router(admin: Admin) -> Router<App> {
    Router::new()
        .route("/acpd/status", get(daemon::status))
        .route("/acpd/audit", get(daemon::audit))
        .route("/acpd/stop", post(daemon::stop))
        .route("/acpd/restart", post(daemon::restart))
        .route("/acpd/tokens", get(tokens::list).post(tokens::create))
        .route("/acpd/tokens/{name}", delete(tokens::revoke))
        .route("/acpd/workspaces", get(workspaces::list).post(workspaces::add).delete(workspaces::remove))
        .route("/acpd/environment", put(workspaces::set_environment))
        .route("/acpd/me", get(sign_in::me))
        .route("/acpd/sign-in-codes", post(sign_in::make_code))
        .route(SIGN_IN_PATH, post(sign_in::redeem))
        .route("/acpd/sign-out", post(sign_in::sign_out))
        .route("/acpd/push", get(push::key).put(push::subscribe).delete(push::unsubscribe))
        .route("/metrics", get(metrics::scrape))
        .route_layer(axum::middleware::map_response(async |mut response: Response| {
            response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
            response
        }))
        .with_state(admin)
}

/// A small JSON body.
struct Body<T>(T);

impl<T: DeserializeOwned> FromRequest<Admin> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, admin: &Admin) -> Answer<Self> {
        let media_type = request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        if !media_type.is_some_and(|value| value.to_ascii_lowercase().starts_with("application/json")) {
            let message = "Send the body with `Content-Type: application/json`";
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", message));
        }
        let (head, body) = request.into_parts();
        let bytes = read_small_body(&admin.app, &head, body).await?;
        let json = acpd_wire::clean(&bytes);
        let wrong = |cause: &dyn Display| Problem::invalid(format!("The body is wrong: {cause}"));
        acpd_wire::check_limits(&json).map_err(|over| wrong(&over))?;
        serde_json::from_str(json.trim_start_matches('\u{feff}')).map(Body).map_err(|cause| wrong(&cause))
    }
}
