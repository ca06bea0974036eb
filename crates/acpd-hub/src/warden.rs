//! Keeps this replica in step with the store: it ends what was revoked, mends routes, and buries dead replicas.
//!
//! It asks twice a second, so that no revocation depends on a hint. While the store is away it changes nothing.

use crate::hub::Hub;
use crate::reports;
use crate::store::{Result, Route, urgently};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const TICK: Duration = Duration::from_millis(500);
const BEAT: Duration = Duration::from_secs(2);
/// A replica whose beat has not changed for this long is taken for dead. If it lives, it claims its routes again.
const DEAD_AFTER: Duration = Duration::from_secs(10);

pub async fn watch(hub: Arc<Hub>) {
    let mut is_away = false;
    loop {
        let _ = timeout(TICK, hub.roster.alarm.notified()).await;
        let outcome = urgently(check(&hub)).await;
        match &outcome {
            Err(cause) if !is_away => tracing::error!("The database is away, so new calls are refused: {cause}"),
            Ok(()) if is_away => tracing::info!("The database is back"),
            _ => {}
        }
        is_away = outcome.is_err();
        if is_away {
            hub.roster.revision.store(0, SeqCst);
            hub.roster.doubts_routes.store(true, SeqCst);
        }
    }
}

async fn check(hub: &Hub) -> Result<()> {
    let revision = hub.store.revision().await?;
    let is_revised = hub.roster.revision.swap(revision, SeqCst) != revision;
    if is_revised {
        check_people(hub).await?;
    }
    if hub.roster.doubts_routes.swap(false, SeqCst) || is_revised {
        check_hosts(hub).await?;
    }
    Ok(())
}

/// Those who are here are noted before the store is asked, so that a newcomer is not taken for revoked.
async fn check_people(hub: &Hub) -> Result<()> {
    let here = Vec::from_iter(hub.roster.people.lock().keys().cloned());
    let visited = hub.roster.tunnels().into_iter().map(|tunnel| (tunnel.visitors.lock().clone(), tunnel.clone()));
    let visited = Vec::from_iter(visited.filter(|(visitors, _)| !visitors.is_empty()));
    let makers = hub.store.makers().await?;
    let exists = |id: &String| hub.is_root(id) || makers.contains_key(id);
    let is_ended = |id: &String| !exists(id) || makers.get(id).and_then(Option::as_ref).is_some_and(|it| !exists(it));
    for id in here.iter().filter(|id| is_ended(id)) {
        hub.roster.people.lock().remove(id).inspect(|ended| ended.cancel());
    }
    for (mut visitors, tunnel) in visited {
        visitors.retain(is_ended);
        if !visitors.is_empty() {
            // A host that has not heard reports its visitors again when it is back.
            tokio::spawn(async move {
                if reports::tell_ended(&tunnel, visitors).await.is_none() {
                    tunnel.closed.cancel();
                }
            });
        }
    }
    Ok(())
}

async fn check_hosts(hub: &Hub) -> Result<()> {
    let here = hub.roster.hosts.lock().clone();
    let earlier_tunnels = hub.roster.tunnels();
    let routes = hub.store.routes().await?;
    let routes: HashMap<&str, &Route> = routes.iter().map(|route| (route.id.as_str(), route)).collect();
    // A database that has lost its latest writes does not know these, and would take none of their reports.
    let is_unknown = |own: &Route| routes.get(own.id.as_str()).is_some_and(|route| route.generation < own.generation);
    earlier_tunnels.iter().filter(|tunnel| is_unknown(&tunnel.host)).for_each(|tunnel| tunnel.closed.cancel());
    let mut mends = Vec::new();
    for (id, standing) in here {
        let Some(route) = routes.get(id.as_str()) else {
            standing.ended.cancel();
            hub.roster.hosts.lock().remove(&id);
            continue;
        };
        if standing.dialling.try_lock().is_err() {
            hub.roster.doubts_routes.store(true, SeqCst);
            continue;
        }
        let is_ours = route.replica.as_ref().is_some_and(|(replica, _)| *replica == hub.replica.0);
        match standing.tunnel.lock().as_ref() {
            Some(tunnel) if tunnel.host.generation < route.generation => tunnel.closed.cancel(),
            Some(tunnel) if tunnel.host.generation == route.generation && !is_ours => mends.push((route, true)),
            None if is_ours => mends.push((route, false)),
            _ => {}
        }
    }
    // Each takes a write, and the next revocation must not wait for thousands.
    let deadline = Instant::now() + TICK;
    for (route, is_here) in mends {
        if Instant::now() > deadline {
            hub.roster.doubts_routes.store(true, SeqCst);
            break;
        }
        hub.store.set_route(route, is_here.then_some(&hub.replica.0)).await?;
    }
    Ok(())
}

/// Times are this replica's own, so clocks need not agree, and an outage of the store makes nobody look dead.
pub async fn beat(hub: Arc<Hub>) {
    let mut known = HashMap::<(String, u64), Instant>::new();
    loop {
        sleep(BEAT).await;
        let others = hub.store.beat(&hub.replica.0, &hub.replica.1).await.unwrap_or_default();
        let since = |beat: (String, u64)| (beat.clone(), known.get(&beat).copied().unwrap_or_else(Instant::now));
        known = others.into_iter().map(since).collect();
        for ((replica, seen_ms), _) in known.iter().filter(|(_, since)| since.elapsed() >= DEAD_AFTER) {
            if hub.store.bury(replica, *seen_ms).await.is_ok() {
                tracing::warn!(replica, "A replica has stopped answering, so its hosts count as offline");
            }
        }
    }
}
