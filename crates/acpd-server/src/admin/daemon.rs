//! The daemon as a whole: its status, its audit trail, stopping and restarting.

use super::{Admin, Answer, Order};
use crate::App;
use crate::access::{Grant, Problem};
use acpd_bridge::{Action, Error};
use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::oneshot;

const MAX_AUDIT_PAGE: usize = 1000;

pub async fn status(State(Admin { app, uplink, started, restart_error, .. }): State<Admin>, grant: Grant) -> Answer {
    app.bridge.authorize(&grant.caller, Action::Watch)?;
    let stats = app.bridge.stats();
    let mut status = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "pid": std::process::id(),
        "startedAt": started.to_string(),
        "url": app.url,
        "workspaces": super::workspaces::paths(&app),
        "agents": Vec::from_iter(app.bridge.agents().iter().map(|agent| &agent.name)),
        "agentStatuses": app.bridge.agent_statuses(),
        "connections": app.seats.count().0,
        "stats": {
            "sessions": stats.sessions,
            "turns": stats.counters.turns,
            "openRequests": stats.open_requests,
            "readers": stats.readers,
            "agentProcesses": stats.agent_processes,
            "agentStarts": stats.agent_starts,
            "agentCrashes": stats.agent_crashes,
        },
    });
    if let Some(link) = uplink.status() {
        status["hub"] = link;
    }
    if let Some(cause) = restart_error.get() {
        status["restartError"] = json!(cause);
    }
    Ok(Json(status))
}

/// Asks for a page of the audit trail.
#[derive(Deserialize)]
pub struct AuditQuery {
    /// How the id of its session begins.
    pub session: Option<String>,
    /// The number of the last record that is known.
    pub after: Option<u64>,
    limit: Option<usize>,
}

impl AuditQuery {
    /// The most records that the page may have.
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(MAX_AUDIT_PAGE).min(MAX_AUDIT_PAGE)
    }
}

pub async fn audit(State(app): State<App>, grant: Grant, page: Result<Query<AuditQuery>, QueryRejection>) -> Answer {
    app.bridge.authorize(&grant.caller, Action::ManageDaemon)?;
    let Query(page) = page.map_err(|cause| Problem::invalid(cause.body_text()))?;
    let limit = page.limit();
    let trail = app.bridge.catalog().audit_trail(page.session.as_deref(), page.after.unwrap_or(0), limit).await?;
    let last = trail.last().map(|(number, _)| *number);
    Ok(Json(json!({"records": Vec::from_iter(trail.iter().map(|(_, record)| record)), "last": last})))
}

pub async fn stop(State(admin): State<Admin>, grant: Grant) -> Answer<StatusCode> {
    order(&admin, &grant, Order::Stop).await?;
    Ok(StatusCode::ACCEPTED)
}

pub async fn restart(State(admin): State<Admin>, grant: Grant) -> Answer<StatusCode> {
    let (reply, verdict) = oneshot::channel();
    order(&admin, &grant, Order::Restart(reply)).await?;
    let verdict = verdict.await.map_err(|_| Error::ShuttingDown)?;
    verdict.map_err(|cause| Problem::new(StatusCode::CONFLICT, "restart_failed", cause))?;
    Ok(StatusCode::ACCEPTED)
}

async fn order(admin: &Admin, grant: &Grant, order: Order) -> Result<(), Error> {
    admin.app.bridge.authorize(&grant.caller, Action::ManageDaemon)?;
    let verb = if matches!(order, Order::Stop) { "stop" } else { "restart" };
    tracing::info!(by = grant.caller.person.name, "Asked to {verb}");
    admin.orders.send(order).await.map_err(|_| Error::ShuttingDown)
}
