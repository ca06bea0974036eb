//! Brings a call to a host, wherever its tunnel is. Everything that the hub asks of a host for a person goes this way.

use crate::hub::Hub;
use crate::relay::{self, Relayed};
use crate::store::Route;
use crate::tunnel::{Call, broken, offline};
use acpd_bridge::catalog::now_ms;
use acpd_server::parts::Problem;
use axum::http::StatusCode;
use axum::response::Response;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// How long a call waits for a host that may be dialling again.
const WAIT: Duration = Duration::from_secs(4);
/// A host that has been away for longer is not waited for.
const RECENT_MS: u64 = 30_000;
/// A hint that it has arrived can be lost.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

/// The caller has checked that the call may go to this host.
pub async fn call(hub: &Hub, mut host: Route, mut call: Call) -> Result<Response, Problem> {
    let deadline = Instant::now() + WAIT;
    loop {
        let arrival = hub.arrivals.notified();
        if let Some(tunnel) = hub.roster.tunnel(&host.id).filter(|own| own.host.generation >= host.generation) {
            return tunnel.send(call).await;
        }
        if let Some(replica) = host.replica.as_ref().filter(|(id, _)| *id != hub.replica.0) {
            let relayed = tokio::select! {
                relayed = Box::pin(relay::send(hub, &host, replica, call)) => relayed?,
                () = Box::pin(until_moved(hub, &host)) => return Err(broken(&host.name)),
            };
            match relayed {
                Relayed::Answered(response) => return Ok(response),
                Relayed::Undelivered(back) => call = *back,
            }
        }
        let is_long_gone = host.replica.is_none() && now_ms().saturating_sub(host.seen_ms) > RECENT_MS;
        if is_long_gone || Instant::now() >= deadline {
            return Err(offline(&host.name, host.seen_ms));
        }
        let _ = timeout(LOOK_AGAIN, arrival).await;
        host = hub.store.route(&host.name).await?.filter(|now| now.id == host.id).ok_or_else(|| unknown(&host.name))?;
    }
}

/// A frozen replica keeps its connections and never answers, until the others take its routes from it.
async fn until_moved(hub: &Hub, host: &Route) {
    loop {
        sleep(WAIT).await;
        if hub.store.route(&host.name).await.is_ok_and(|now| now.is_none_or(|now| now.replica != host.replica)) {
            return;
        }
    }
}

/// Also for a host that the caller may not use.
pub fn unknown(name: &str) -> Problem {
    let message = format!("You have no host named {name:?}; `acpd hub hosts` lists yours");
    Problem::new(StatusCode::NOT_FOUND, "host_not_found", message)
}
