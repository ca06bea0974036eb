//! The daemon's own routes: `/acpd/*` and `/metrics`.

mod daemon;
mod hub;
mod metrics;
mod push;
mod search;
mod sign_in;
mod tokens;
mod workspaces;

pub use daemon::AuditQuery;
pub use push::{PUSH_PATH, PushRoutes};
pub use sign_in::{CODE_LIFE, MAX_CODES, SignIn, browser_label};
pub use tokens::NewToken;

use crate::App;
use crate::access::{Keys, Problem, SIGN_IN_PATH, read_json};
use crate::notify::{self, Push};
use crate::uplink::Uplink;
use axum::Router;
use axum::extract::{FromRef, FromRequest, Request};
use axum::http::{HeaderValue, header};
use axum::response::Response;
use axum::routing::{delete, get, post, put};
use serde::de::DeserializeOwned;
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
    pub uplink: Arc<Uplink>,
    codes: Arc<sign_in::Codes>,
    orders: mpsc::Sender<Order>,
    started: jiff::Timestamp,
    pub push: Option<Arc<Push>>,
    pub restart_error: Arc<OnceLock<String>>,
}

impl Admin {
    pub fn new(app: App, keys: Arc<Keys>, uplink: Arc<Uplink>, orders: mpsc::Sender<Order>) -> Self {
        let (codes, restart_error) = Default::default();
        Admin {
            push: notify::web_push(&app),
            app,
            keys,
            uplink,
            codes,
            orders,
            started: jiff::Timestamp::now(),
            restart_error,
        }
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
        .route("/acpd/search", post(search::search))
        .route("/acpd/stop", post(daemon::stop))
        .route("/acpd/restart", post(daemon::restart))
        .route("/acpd/tokens", get(tokens::list).post(tokens::create))
        .route("/acpd/tokens/{name}", delete(tokens::revoke))
        .route("/acpd/workspaces", get(workspaces::list).post(workspaces::add).delete(workspaces::remove))
        .route("/acpd/environment", put(workspaces::set_environment))
        .route("/acpd/hub", post(hub::join).delete(hub::leave))
        .route("/acpd/me", get(sign_in::me))
        .route("/acpd/sign-in-codes", post(sign_in::make_code))
        .route(SIGN_IN_PATH, post(sign_in::redeem))
        .route("/acpd/sign-out", post(sign_in::sign_out))
        .route(PUSH_PATH, get(PushRoutes::key).put(push::subscribe).delete(PushRoutes::unsubscribe))
        .route("/metrics", get(metrics::scrape))
        .route_layer(axum::middleware::map_response(no_store))
        .with_state(admin)
}

/// Keeps a response out of every cache.
pub async fn no_store(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// A small JSON body.
struct Body<T>(T);

impl<T: DeserializeOwned> FromRequest<Admin> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, admin: &Admin) -> Answer<Self> {
        read_json(&admin.app, request).await.map(Body)
    }
}
