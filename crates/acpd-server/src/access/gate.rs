//! The checks that every request passes, in their order.
//!
//! Invariant: a request reaches a route without a [`Grant`] only if [`is_open`] names that route.

use super::body::{MAX_SMALL_BODY_BYTES, read_small_body};
use super::brake::Brake;
use super::grant::{self, Grant, Keys};
use super::hosts::Hosts;
use super::origins::{self, Origins};
use super::place::Place;
use super::problem::{self, Problem};
use super::{confined, head, revocation};
use crate::seats::Accepted;
use crate::{App, Options};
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

pub(crate) const SIGN_IN_PATH: &str = "/acpd/sign-in";

#[derive(Clone)]
pub(crate) struct Gate(Arc<Checks>);

struct Checks {
    app: App,
    keys: Arc<Keys>,
    hosts: Hosts,
    origins: Origins,
    brake: Brake,
    routes: TowerToHyperService<Router>,
}

impl Gate {
    pub fn new(app: App, keys: Arc<Keys>, bound: SocketAddr, routes: Router) -> Self {
        let (hosts, origins) = (Hosts::new(&app.options, bound.ip()), Origins::new(&app.options, bound));
        Gate(Arc::new(Checks {
            app,
            keys,
            hosts,
            origins,
            brake: Brake::default(),
            routes: TowerToHyperService::new(routes),
        }))
    }

    pub fn answer(
        &self,
        connection: &Arc<Accepted>,
        mut request: Request<Incoming>,
    ) -> impl Future<Output = Response> + use<> {
        let (checks, connection) = (self.0.clone(), connection.clone());
        async move {
            let is_h1 = request.version() < Version::HTTP_2;
            let (has_body, is_small) = (!request.body().is_end_stream(), has_small_body(&request));
            let mut origin = None;
            let (mut response, is_read) = match checks.judge(&connection, &mut request, &mut origin) {
                Ok(None) => (checks.route(&connection, request).await, is_small),
                Ok(Some(response)) => (response, false),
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

impl Checks {
    /// `None` lets the request on to its route. Sets `origin` once that is accepted, so that a page can read later
    /// refusals too.
    fn judge(
        &self,
        connection: &Accepted,
        request: &mut Request<Incoming>,
        origin: &mut Option<HeaderValue>,
    ) -> Result<Option<Response>, Problem> {
        let options = &self.app.options;
        let host = head::check(request)?;
        let place = Place::of(connection, request, host, &self.hosts, options)?;
        if let Some(sent) = request.headers().get(header::ORIGIN) {
            self.origins.check(sent, host)?;
            *origin = Some(sent.clone());
            if request.method() == Method::OPTIONS {
                return Ok(Some(origins::preflight(request.headers())));
            }
        }
        if !options.base_path.is_empty() {
            if request.uri().path() == options.base_path {
                return Ok(Some(Redirect::temporary(&format!("{}/", options.base_path)).into_response()));
            }
            *request.uri_mut() = without_base(request.uri(), &options.base_path)?;
        }

        let secret = grant::presented(request.headers());
        let process = connection.process.get().filter(|process| **process != Peer::Owner);
        match self.keys.admit(secret.as_deref(), place) {
            Some(_) if !connection.seat.trust() => return Err(Problem::full(self.app.seats.limit())),
            Some(grant) => {
                if grant.caller.is_confined() && !is_open(request.method(), request.uri(), options) {
                    confined::check(&self.app.bridge, &grant.caller, request.uri().path())?;
                }
                if !request.body().is_end_stream() && !has_small_body(request) {
                    request.extensions_mut().insert(grant.arriving.clone());
                }
                request.extensions_mut().insert(grant);
            }
            None if is_open(request.method(), request.uri(), options) => {}
            None if secret.is_some() => return Err(Problem::wrong_token()),
            None => return Err(process.map_or_else(Problem::unauthorized, Problem::not_the_owner)),
        }
        Ok(None)
    }

    async fn route(&self, connection: &Accepted, request: Request<Incoming>) -> Response {
        let ended = request.extensions().get::<Grant>().map(|grant| grant.ended.clone());
        let may_end_itself = revocation::ends_a_token(request.method(), request.uri().path());
        let is_sign_in = request.uri().path() == SIGN_IN_PATH;
        // hyper closes an HTTP/1.1 connection unannounced if a route answers before its body has come.
        let reads_first = ended.is_some() && !may_end_itself && has_small_body(&request);
        let route = async move {
            let mut request = request.map(Body::new);
            if reads_first {
                let (head, body) = request.into_parts();
                match read_small_body(&self.app, &head, body).await {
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
        self.app.refusals.count(code.or(response.status().canonical_reason()).unwrap_or("other"));
        match code {
            Some(origins::REFUSED) => ([(header::VARY, "Origin")], response).into_response(),
            Some(problem::WRONG_TOKEN) => self.brake.apply(&self.app, connection.peer).await.unwrap_or(response),
            Some(problem::INSIDER) => {
                self.brake.note_insider(&self.app, connection);
                response
            }
            _ => response,
        }
    }
}

fn has_small_body(request: &Request<Incoming>) -> bool {
    request.body().size_hint().exact().is_some_and(|size| (1..=MAX_SMALL_BODY_BYTES as u64).contains(&size))
}

/// The few requests that need no token.
fn is_open(method: &Method, uri: &Uri, options: &Options) -> bool {
    let reads = method == Method::GET || method == Method::HEAD;
    match uri.path() {
        "/health" => reads && !options.require_auth && !asks_for_depth(uri),
        SIGN_IN_PATH => method == Method::POST,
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
