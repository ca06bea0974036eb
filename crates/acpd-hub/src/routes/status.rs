//! The hub itself: its health, its state, its audit trail and its end.

use super::{Answer, Shared};
use crate::person::Person;
use acpd_server::parts::{AuditQuery, Problem};
use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde_json::json;

/// It holds while the database is away, so that a load balancer leaves the open streams alone.
pub async fn health() -> Answer {
    Ok(Json(json!({"status": "ok"})))
}

pub async fn status(State(hub): Shared, person: Person) -> Answer {
    let mut hosts = hub.store.routes().await?;
    hosts.retain(|host| person.may_use(&host.name));
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "isHub": true,
        "pid": std::process::id(),
        "url": hub.site.url,
        "startedAt": format!("{:.3}", hub.started),
        "database": if hub.store.is_shared() { "PostgreSQL" } else { "SQLite" },
        "hosts": hosts.len(),
        "hostsOnline": hosts.iter().filter(|host| host.replica.is_some()).count(),
        "tunnelsHere": hosts.iter().filter(|host| hub.roster.tunnel(&host.id).is_some()).count(),
    })))
}

pub async fn audit(State(hub): Shared, person: Person, page: Result<Query<AuditQuery>, QueryRejection>) -> Answer {
    person.check_admin()?;
    let Query(page) = page.map_err(|cause| Problem::invalid(cause.body_text()))?;
    if page.session.is_some() {
        return Err(Problem::invalid("A session's records are on its host; name that with --host"));
    }
    let (numbers, records): (Vec<_>, Vec<_>) =
        hub.store.audit_trail(page.after.unwrap_or(0), page.limit()).await?.into_iter().unzip();
    Ok(Json(json!({"records": records, "last": numbers.last()})))
}

pub async fn stop(State(hub): Shared, person: Person) -> Answer<StatusCode> {
    person.check_admin()?;
    hub.stop.cancel();
    Ok(StatusCode::ACCEPTED)
}
