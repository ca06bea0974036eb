//! People's tokens.

use super::{Answer, Body, Shared, hosts, name_in, to_the_end};
use crate::hub::Hub;
use crate::person::{self, Person};
use crate::store::Holder;
use acpd_bridge::catalog::{AuditKind, check_token_name, new_id, now_ms};
use acpd_server::parts::{NewToken, Problem};
use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};
use std::sync::Arc;

pub async fn list(State(hub): Shared, person: Person) -> Answer {
    person.check_admin()?;
    Ok(Json(json!({"tokens": Vec::from_iter(hub.store.holders().await?.iter().map(person::shown))})))
}

pub async fn create(State(hub): Shared, by: Person, body: Answer<Body<NewToken>>) -> Answer<(StatusCode, Json<Value>)> {
    by.check_admin()?;
    let Body(NewToken { name, role, session, hosts, expires_in_ms }) = body?;
    if session.is_some() {
        return Err(Problem::invalid(
            "A hub's token cannot be confined to a session; `acpd share` makes a link for one",
        ));
    }
    check_token_name(&name)?;
    hosts.iter().flatten().try_for_each(|host| hosts::check_name(host))?;
    let created_ms = now_ms();
    let expires_ms = expires_in_ms.map(|life| created_ms.saturating_add(life));
    let holder = Holder { name: Some(name.clone()), role, hosts, created_ms, expires_ms, ..person::root(&new_id()) };
    to_the_end(&hub.clone(), async move {
        let token = hub.store.add_holder(&holder).await?.ok_or_else(|| {
            let message = "exists already, though it may have expired; end it with `acpd token revoke`";
            Problem::invalid(format!("A token named {name:?} {message}"))
        })?;
        audit(&hub, &by, "create", &holder).await;
        Ok((StatusCode::CREATED, Json(json!({"token": token, "credential": person::shown(&holder)}))))
    })
    .await
}

pub async fn revoke(State(hub): Shared, by: Person, name: Result<Path<String>, PathRejection>) -> Answer<StatusCode> {
    by.check_admin()?;
    end(hub, by, "revoke", name_in(name)?).await
}

pub async fn end(hub: Arc<Hub>, by: Person, action: &'static str, name: String) -> Answer<StatusCode> {
    to_the_end(&hub.clone(), async move {
        let revoked = hub.store.revoke(&name).await?;
        let revoked = revoked.ok_or_else(|| Problem::not_found(format!("No token has the name or id {name:?}")))?;
        hub.roster.alarm.notify_one();
        audit(&hub, &by, action, &revoked).await;
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}

pub async fn audit(hub: &Hub, by: &Person, action: &str, holder: &Holder) {
    hub.audit(Some(by), AuditKind::Token, json!({"action": action, "token": person::shown(holder)})).await;
}
