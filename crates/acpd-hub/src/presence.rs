//! A tunnel's life at this replica, from the claim of its route to the release.

use crate::hub::Hub;
use crate::reports;
use crate::roster::Standing;
use crate::store::Route;
use crate::tunnel::Tunnel;
use acpd_bridge::catalog::AuditKind;
use acpd_server::parts::Problem;
use axum::http::StatusCode;
use hyper::upgrade::OnUpgrade;
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout};

/// A host's replaced tunnels are audited this seldom, so that it cannot fill the trail.
const AUDIT_EVERY: Duration = Duration::from_secs(60);
const HANDSHAKE: Duration = Duration::from_secs(10);

/// Takes the host's route. The tunnel opens once the caller has answered the handshake.
pub async fn accept(hub: &Arc<Hub>, host: Route, upgrade: OnUpgrade) -> Result<(), Problem> {
    let standing = hub.roster.admit_host(&host);
    let mut dialling = standing.dialling.clone().try_lock_owned().map_err(|_| {
        Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_requests", "This host is opening another tunnel")
    })?;
    let generation = hub.store.claim(&host, &hub.replica.0).await?.ok_or_else(Problem::wrong_token)?;
    if host.replica.is_some() && dialling.is_none_or(|audited| audited.elapsed() >= AUDIT_EVERY) {
        *dialling = Some(Instant::now());
        hub.audit(None, AuditKind::Hub, json!({"action": "replaceTunnel", "host": host.name})).await;
    }
    let (hub, host) = (hub.clone(), Route { generation, ..host });
    hub.site.tasks.clone().spawn(async move {
        let serving = serve(&hub, &standing, host.clone(), upgrade, dialling);
        // A replica that stops gives up all its routes at once.
        if hub.site.shutdown.run_until_cancelled(serving).await.is_some()
            && hub.store.set_route(&host, None).await.is_err()
        {
            hub.roster.doubts_routes.store(true, SeqCst);
        }
    });
    Ok(())
}

async fn serve(
    hub: &Arc<Hub>,
    standing: &Standing,
    host: Route,
    upgrade: OnUpgrade,
    dialling: OwnedMutexGuard<Option<Instant>>,
) -> Option<()> {
    let opening = async { Tunnel::open(host, upgrade.await.ok()?, standing.ended.child_token()).await.ok() };
    let (tunnel, work) = Box::pin(timeout(HANDSHAKE, opening)).await.ok()??;
    if let Some(earlier) = standing.tunnel.lock().replace(tunnel.clone()) {
        earlier.closed.cancel();
    }
    drop(dialling);
    hub.arrivals.notify_waiters();
    tracing::debug!(host = tunnel.host.name, "A host has connected");
    let following = {
        let (hub, tunnel) = (hub.clone(), tunnel.clone());
        tokio::spawn(async move { reports::follow(&hub, &tunnel).await })
    };
    let _following = tokio_util::task::AbortOnDropHandle::new(following);
    work.await;
    standing.tunnel.lock().take_if(|current| Arc::ptr_eq(current, &tunnel));
    tracing::debug!(host = tunnel.host.name, "A host has gone");
    Some(())
}
