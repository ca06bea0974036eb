//! Passes a call to the replica that has the host's tunnel. That one never passes it on again.
//!
//! The replicas' key never travels. A call shows a signed ticket, which is good for a minute and at one replica, and
//! the answer shows a signature of that ticket.

use crate::headers;
use crate::hub::Hub;
use crate::store::Route;
use crate::tunnel::{Call, broken};
use acpd_bridge::catalog::{new_id, now_ms};
use acpd_server::parts::Problem;
use acpd_wire::hub::Through;
use axum::body::{Body, HttpBody};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use ring::hmac;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

pub const PATH: &str = "/acpd/relay";
pub const PROOF: &str = "acpd-replica-proof";
/// The answer of a replica that lacks the tunnel, and so has done nothing.
pub const NOT_HERE: &str = "acpd-not-here";
/// This also allows for clocks that differ.
const TICKET_LIFE_MS: u64 = 60_000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How soon a replica whose machine has vanished is given up.
const KEEPALIVE: Duration = Duration::from_secs(5);
const BUFFER_BYTES: usize = 32 * 1024;

#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    replica: String,
    at_ms: u64,
    nonce: String,
    method: String,
    pub host_id: String,
    pub path: String,
    pub through: Through,
}

impl Ticket {
    fn sign(&self, hub: &Hub) -> String {
        let json = serde_json::to_vec(self).unwrap_or_default();
        format!("{}.{}", BASE64.encode(&json), BASE64.encode(hmac::sign(&hub.key, &json)))
    }

    pub fn check(hub: &Hub, signed: &str, method: &str) -> Option<Ticket> {
        let (json, tag) = signed.split_once('.')?;
        let json = BASE64.decode(json).ok()?;
        hmac::verify(&hub.key, &json, &BASE64.decode(tag).ok()?).ok()?;
        let ticket: Ticket = serde_json::from_slice(&json).ok()?;
        let is_fresh = now_ms().abs_diff(ticket.at_ms) < TICKET_LIFE_MS;
        (is_fresh && ticket.replica == hub.replica.0 && ticket.method == method).then_some(ticket)
    }

    pub fn proof(&self, hub: &Hub) -> Option<HeaderValue> {
        BASE64.encode(hmac::sign(&hub.key, format!("answer {}", self.nonce).as_bytes())).try_into().ok()
    }
}

pub enum Relayed {
    Answered(Response),
    /// The host has not got the call, so it can be tried again.
    Undelivered(Box<Call>),
}

pub async fn send(
    hub: &Hub,
    host: &Route,
    (replica, url): &(String, String),
    mut call: Call,
) -> Result<Relayed, Problem> {
    let client = hub.peers.get_or_init(|| client(url)).as_ref();
    let client = client.map_err(|cause| unreachable(&host.name, &cause.to_string()))?;
    let ticket = Ticket {
        replica: replica.clone(),
        at_ms: now_ms(),
        nonce: new_id(),
        method: call.method.to_string(),
        host_id: host.id.clone(),
        path: call.path.clone(),
        through: call.through.clone(),
    };
    let mut request = client.request(call.method.clone(), format!("{url}{PATH}")).headers(call.headers.clone());
    if call.upgrade.is_some() {
        request = request.header(header::CONNECTION, "upgrade").header(header::UPGRADE, "websocket");
    }
    let (body, spare) = lend(std::mem::take(&mut call.body)).await?;
    let sent = body.into_iter().fold(request, |request, body| request.body(body)).bearer_auth(ticket.sign(hub)).send();
    let undelivered = |call: Call| match spare.lock().take() {
        Some(body) => Ok(Relayed::Undelivered(Call { body, ..call }.into())),
        None => Err(unreachable(&host.name, "it has just moved")),
    };
    let answer = match sent.await {
        Ok(answer) => answer,
        Err(cause) if cause.is_connect() => return undelivered(call),
        Err(_) => return Err(broken(&host.name)),
    };
    // A replica that has restarted refuses the tickets of its last run, and so has no proof.
    let is_proven = answer.headers().get(PROOF).is_some_and(|proof| Some(proof) == ticket.proof(hub).as_ref());
    match answer.status() {
        _ if is_proven && answer.headers().contains_key(NOT_HERE) => return undelivered(call),
        _ if is_proven => {}
        StatusCode::UNAUTHORIZED => return undelivered(call),
        status => return Err(unreachable(&host.name, &format!("{url} answered {status}, and not as a replica does"))),
    }
    let mut response = Response::new(Body::empty());
    (*response.status_mut(), *response.headers_mut()) = (answer.status(), headers::from_host(answer.headers()));
    match call.upgrade.filter(|_| answer.status() == StatusCode::SWITCHING_PROTOCOLS) {
        Some(upgrade) => drop(tokio::spawn(call.ended.run_until_cancelled_owned(async move {
            let (mut caller, mut peer) = (TokioIo::new(upgrade.await.ok()?), answer.upgrade().await.ok()?);
            tokio::io::copy_bidirectional_with_sizes(&mut caller, &mut peer, BUFFER_BYTES, BUFFER_BYTES).await.ok()
        }))),
        None => *response.body_mut() = Body::from_stream(answer.bytes_stream()),
    }
    Ok(Relayed::Answered(response))
}

/// Gives the body to send, and a place that still has it if it is small or nothing has read it.
async fn lend(body: Body) -> Result<(Option<reqwest::Body>, Arc<Mutex<Option<Body>>>), Problem> {
    if body.size_hint().exact().is_some_and(|size| size <= BUFFER_BYTES as u64) {
        let bytes = axum::body::to_bytes(body, BUFFER_BYTES).await;
        let bytes = bytes.map_err(|cause| Problem::invalid(format!("The request body broke off: {cause}")))?;
        return Ok(((!bytes.is_empty()).then(|| bytes.clone().into()), Arc::new(Mutex::new(Some(bytes.into())))));
    }
    let spare = Arc::new(Mutex::new(Some(body)));
    let place = spare.clone();
    let taken = futures_util::stream::once(async move { place.lock().take().unwrap_or_default().into_data_stream() });
    Ok((Some(reqwest::Body::wrap_stream(futures_util::StreamExt::flatten(taken))), spare))
}

fn client(url: &str) -> reqwest::Result<reqwest::Client> {
    #[allow(deprecated, reason = "the provider that the listener uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().no_proxy().http1_only().redirect(reqwest::redirect::Policy::none());
    let builder = builder.connect_timeout(CONNECT_TIMEOUT).tcp_keepalive(KEEPALIVE).tcp_keepalive_interval(KEEPALIVE);
    // Shorter than the time for which a replica keeps an idle connection.
    let builder = builder.pool_idle_timeout(Duration::from_secs(15));
    if url.starts_with("https:") { builder } else { builder.tls_certs_only([]) }.build()
}

fn unreachable(host: &str, cause: &str) -> Problem {
    tracing::debug!(host, "A call was not relayed: {cause}");
    let message = format!("The replica that has the tunnel of {host} cannot be reached; try again shortly");
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "replica_unreachable", message)
}
