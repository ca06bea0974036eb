//! The checks that every request passes, in their order.
//!
//! Invariant: a request reaches a route without a grant only if [`is_open`] or `is_open_post` names that route.

use super::body::{is_small, read_small_body};
use super::brake::Brake;
use super::door::Door;
use super::hosts::Hosts;
use super::origins::{self, Origins};
use super::place::Place;
use super::problem::{self, Problem};
use super::{grant, head, revocation};
use crate::Options;
use crate::seats::Accepted;
use crate::site::Site;
use acpd_bridge::agent::process::Peer;
use axum::Router;
use axum::body::{Body, HttpBody};
use axum::http::{HeaderValue, Method, Request, StatusCode, Uri, Version, header};
use axum::response::{IntoResponse, Redirect, Response};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tokio_util::sync::CancellationToken;

/// Trades the code of a link for a browser's credential.
pub const SIGN_IN_PATH: &str = "/acpd/sign-in";

/// The routes, behind the checks.
pub struct Gate<D>(Arc<Checks<D>>);

struct Checks<D> {
    site: Arc<Site>,
    door: D,
    hosts: Hosts,
    origins: Origins,
    brake: Brake,
    routes: TowerToHyperService<Router>,
}

enum Verdict {
    /// The request goes on to its route, and ends with its token if it showed one.
    Admitted(Option<CancellationToken>),
    Answered(Response),
}

impl<D> Clone for Gate<D> {
    fn clone(&self) -> Self {
        Gate(self.0.clone())
    }
}

impl<D: Door> Gate<D> {
    pub(crate) fn new(site: Arc<Site>, door: D, bound: SocketAddr, routes: Router) -> Self {
        let (hosts, origins) = (Hosts::new(&site.options, bound.ip()), Origins::new(&site.options, bound));
        let (brake, routes) = (Brake::default(), TowerToHyperService::new(routes));
        Gate(Arc::new(Checks { site, door, hosts, origins, brake, routes }))
    }

    pub(crate) fn answer(
        &self,
        connection: &Arc<Accepted>,
        mut request: Request<Incoming>,
    ) -> impl Future<Output = Response> + use<D> {
        let (checks, connection) = (self.0.clone(), connection.clone());
        async move {
            let is_h1 = request.version() < Version::HTTP_2;
            let (has_body, is_small) = (!request.body().is_end_stream(), is_small(request.body()));
            let mut origin = None;
            let (mut response, is_read) = match checks.judge(&connection, &mut request, &mut origin).await {
                Ok(Verdict::Admitted(ended)) => (checks.route(&connection, request, ended).await, is_small),
                Ok(Verdict::Answered(response)) => (response, false),
                Err(problem) => (problem.into_response(), false),
            };
            let refused = response.status().is_client_error() || response.status().is_server_error();
            let leaves_body = is_h1 && refused && has_body && !is_read;
            connection.has_unread_body.store(leaves_body, Relaxed);
            if refused {
                response = checks.note_refusal(&connection, response).await;
                let has_no_seat = !connection.seat.is_trusted() && response.status() == StatusCode::SERVICE_UNAVAILABLE;
                if leaves_body || (is_h1 && has_no_seat) {
                    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
            }
            if let Some(origin) = origin {
                origins::allow(origin, response.headers_mut());
            }
            response
        }
    }
}

impl<D: Door> Checks<D> {
    /// Sets `origin` once that is accepted, so that a page can read later refusals too.
    async fn judge(
        &self,
        connection: &Accepted,
        request: &mut Request<Incoming>,
        origin: &mut Option<HeaderValue>,
    ) -> Result<Verdict, Problem> {
        let options = &self.site.options;
        let host = head::check(request)?;
        let place = Place::of(connection, request, host, &self.hosts, options)?;
        if let Some(sent) = request.headers().get(header::ORIGIN) {
            self.origins.check(sent, host)?;
            *origin = Some(sent.clone());
            if request.method() == Method::OPTIONS {
                return Ok(Verdict::Answered(origins::preflight(request.headers())));
            }
        }
        if !options.base_path.is_empty() {
            if request.uri().path() == options.base_path {
                return Ok(Verdict::Answered(Redirect::temporary(&format!("{}/", options.base_path)).into_response()));
            }
            *request.uri_mut() = without_base(request.uri(), &options.base_path)?;
        }

        let secret = grant::presented(request.headers());
        let process = connection.process.get().filter(|process| **process != Peer::Owner);
        let is_open = is_open(request.method(), request.uri(), options) || Self::is_open_post(request);
        let shown = secret.is_some();
        let grant = self.door.identify(request, secret.as_deref(), place).await?;
        let is_new = !connection.seat.is_trusted() && connection.share.get().is_none();
        if let Some(places) = grant.as_ref().filter(|_| is_new).and_then(|grant| self.door.connections_of(grant)) {
            let _ = connection.share.set(places.try_acquire_owned().map_err(|_| Problem::share_used("connections"))?);
        }
        match grant {
            Some(_) if !connection.seat.trust() => Err(Problem::full(self.site.seats.limit())),
            Some(grant) => Ok(Verdict::Admitted(Some(self.door.let_in(grant, request, is_open)?))),
            None if is_open => Ok(Verdict::Admitted(None)),
            None if shown => Err(Problem::wrong_token()),
            None => Err(process.map_or_else(Problem::unauthorized, Problem::not_the_owner)),
        }
    }

    fn is_open_post(request: &Request<Incoming>) -> bool {
        let path = request.uri().path();
        request.method() == Method::POST && (path == SIGN_IN_PATH || D::OPEN_POSTS.contains(&path))
    }

    async fn route(
        &self,
        connection: &Accepted,
        request: Request<Incoming>,
        ended: Option<CancellationToken>,
    ) -> Response {
        let may_end_itself = revocation::ends_a_token(request.method(), request.uri().path());
        let is_sign_in = Self::is_open_post(&request);
        // hyper closes an HTTP/1.1 connection unannounced if a route answers before its body has come.
        let reads_first = ended.is_some() && !may_end_itself && is_small(request.body());
        let route = async move {
            let mut request = request.map(Body::new);
            if reads_first {
                let (head, body) = request.into_parts();
                match read_small_body(&self.site, &head, body).await {
                    Ok(bytes) => request = Request::from_parts(head, bytes.into()),
                    Err(problem) => return problem.into_response(),
                }
            }
            self.routes.call(request).await.into_response()
        };
        match ended {
            Some(_) if may_end_itself => route.await,
            Some(ended) => revocation::until(ended, route).await,
            None if !is_sign_in => route.await,
            None => match connection.sign_ins.try_acquire() {
                Ok(_place) => route.await,
                Err(_) => {
                    let message = "Too many sign-ins are under way on this connection";
                    Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_requests", message).into_response()
                }
            },
        }
    }

    /// Counts a refusal, and brakes it if it is one failed sign-in too many.
    async fn note_refusal(&self, connection: &Accepted, response: Response) -> Response {
        let code = response.extensions().get::<problem::Code>().map(|code| code.0);
        self.site.refusals.count(code.or(response.status().canonical_reason()).unwrap_or("other"));
        match code {
            Some(origins::REFUSED) => ([(header::VARY, "Origin")], response).into_response(),
            Some(problem::WRONG_TOKEN) => {
                self.brake.apply(&self.site, &self.door, connection.peer).await.unwrap_or(response)
            }
            Some(problem::INSIDER) => {
                self.brake.note_insider(&self.door, connection);
                response
            }
            _ => response,
        }
    }
}

/// The few reads that need no token.
fn is_open(method: &Method, uri: &Uri, options: &Options) -> bool {
    let reads = method == Method::GET || method == Method::HEAD;
    match uri.path() {
        "/health" => reads && !options.require_auth && !asks_for_depth(uri),
        "/" | "/manifest.webmanifest" | "/sw.js" | "/icon.svg" => reads && options.web,
        path => reads && options.web && path.starts_with("/assets/"),
    }
}

fn asks_for_depth(uri: &Uri) -> bool {
    let query = percent_encoding::percent_decode_str(uri.query().unwrap_or_default());
    query.decode_utf8_lossy().contains("deep")
}

/// `/health` stays at the root as well, for probes that know nothing of the proxy.
fn without_base(uri: &Uri, base: &str) -> Result<Uri, Problem> {
    let whole = uri.path_and_query().map_or("", |whole| whole.as_str());
    match whole.strip_prefix(base).filter(|rest| rest.starts_with('/')) {
        Some(rest) => rest.parse().map_err(|_| Problem::invalid("The request's path is malformed")),
        None if uri.path() == "/health" => Ok(uri.clone()),
        None => Err(Problem::not_found(format!("This daemon's routes are under {base}/, as set by --base-path"))),
    }
}
