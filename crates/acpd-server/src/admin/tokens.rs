//! Named tokens.

use super::{Answer, Body};
use crate::App;
use crate::access::{Grant, Problem};
use acpd_bridge::catalog::{AuditKind, Credential, now_ms};
use acpd_bridge::{Action, Caller, Role};
use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewToken {
    name: String,
    role: Role,
    expires_in_ms: Option<u64>,
}

pub async fn list(State(app): State<App>, grant: Grant) -> Answer {
    app.bridge.authorize(&grant.caller, Action::ManageTokens)?;
    Ok(Json(json!({"tokens": app.keys.tokens.list()})))
}

pub async fn create(
    State(app): State<App>,
    grant: Grant,
    body: Answer<Body<NewToken>>,
) -> Answer<(StatusCode, Json<Value>)> {
    app.bridge.authorize(&grant.caller, Action::ManageTokens)?;
    let Body(new) = body?;
    let expires_ms = new.expires_in_ms.map(|life| now_ms().saturating_add(life));
    let (token, credential) = app.keys.tokens.create(&new.name, new.role, expires_ms).await?;
    audit(&app, &grant.caller, "create", &credential);
    Ok((StatusCode::CREATED, Json(json!({"token": token, "credential": credential}))))
}

pub async fn revoke(State(app): State<App>, grant: Grant, Path(name): Path<String>) -> Answer<StatusCode> {
    app.bridge.authorize(&grant.caller, Action::ManageTokens)?;
    end(app, grant.caller, "revoke", name).await
}

/// Runs to its end on a task of its own: a caller that revokes itself and hangs up must still leave a record.
pub async fn end(app: App, caller: Caller, action: &'static str, name: String) -> Answer<StatusCode> {
    let ending = app.tasks.clone().spawn(async move {
        let revoked = app.keys.tokens.revoke(&name).await?;
        let revoked = revoked.ok_or_else(|| Problem::not_found(format!("No token has the name or id {name:?}")))?;
        audit(&app, &caller, action, &revoked);
        Ok(StatusCode::NO_CONTENT)
    });
    ending.await.map_err(|_| acpd_bridge::Error::ShuttingDown)?
}

pub fn audit(app: &App, caller: &Caller, action: &str, credential: &Credential) {
    app.bridge.audit(caller, AuditKind::Token, None, json!({"action": action, "token": credential}));
}
