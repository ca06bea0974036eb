//! Named tokens.

use super::{Admin, Answer, Body};
use crate::App;
use crate::access::{Grant, Problem};
use acpd_bridge::catalog::{AuditKind, Credential, now_ms};
use acpd_bridge::{Action, Caller, Role, SessionId};
use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

/// The body of `POST /acpd/tokens`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewToken {
    /// Whose it is.
    pub name: String,
    /// What they may do.
    pub role: Role,
    /// On a daemon, the only session that it sees.
    pub session: Option<SessionId>,
    /// On a hub, the only hosts that it may use.
    pub hosts: Option<Vec<String>>,
    /// How long it lasts.
    pub expires_in_ms: Option<u64>,
}

pub async fn list(State(Admin { app, keys, .. }): State<Admin>, grant: Grant) -> Answer {
    app.bridge.authorize(&grant.caller, Action::ManageTokens)?;
    Ok(Json(json!({"tokens": keys.tokens.list()})))
}

pub async fn create(
    State(Admin { app, keys, .. }): State<Admin>,
    grant: Grant,
    body: Answer<Body<NewToken>>,
) -> Answer<(StatusCode, Json<Value>)> {
    app.bridge.authorize(&grant.caller, Action::ManageTokens)?;
    let Body(new) = body?;
    if new.hosts.is_some() {
        return Err(Problem::invalid("Only a hub's token can be limited to hosts, and this is a daemon"));
    }
    if let Some(id) = &new.session {
        app.bridge.stored_session(&grant.caller, id).await?;
    }
    let expires_ms = new.expires_in_ms.map(|life| now_ms().saturating_add(life));
    let (token, credential) = keys.tokens.create(&new.name, new.role, new.session, expires_ms).await?;
    audit(&app, &grant.caller, "create", &credential);
    Ok((StatusCode::CREATED, Json(json!({"token": token, "credential": credential}))))
}

pub async fn revoke(
    State(admin): State<Admin>,
    grant: Grant,
    name: Result<Path<String>, PathRejection>,
) -> Answer<StatusCode> {
    admin.app.bridge.authorize(&grant.caller, Action::ManageTokens)?;
    let Path(name) = name.map_err(|cause| Problem::invalid(cause.body_text()))?;
    end(admin, grant.caller, "revoke", name).await
}

/// Runs to its end on a task of its own: a caller that revokes itself and hangs up must still leave a record.
pub async fn end(
    Admin { app, keys, .. }: Admin,
    caller: Caller,
    action: &'static str,
    name: String,
) -> Answer<StatusCode> {
    let ending = app.tasks.clone().spawn(async move {
        let revoked = keys.tokens.revoke(&name).await?;
        let revoked = revoked.ok_or_else(|| Problem::not_found(format!("No token has the name or id {name:?}")))?;
        audit(&app, &caller, action, &revoked);
        app.bridge.drop_revoked_voters();
        Ok(StatusCode::NO_CONTENT)
    });
    ending.await.map_err(|_| acpd_bridge::Error::ShuttingDown)?
}

pub fn audit(app: &App, caller: &Caller, action: &str, credential: &Credential) {
    let session = credential.person.session.as_deref();
    app.bridge.audit(caller, AuditKind::Token, session, json!({"action": action, "token": credential}));
}
