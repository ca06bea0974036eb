//! A browser's subscription to Web Push.

use super::{Admin, Answer, Body};
use crate::access::{Grant, Problem};
use crate::notify::{Push, Subscription};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::json;

/// The key is `null` if this caller cannot subscribe.
pub async fn key(State(admin): State<Admin>, grant: Grant) -> Answer {
    Ok(Json(match offered(&admin, &grant) {
        Ok(push) => json!({"key": push.public_key().await?}),
        Err(_) => json!({"key": null}),
    }))
}

pub async fn subscribe(State(admin): State<Admin>, grant: Grant, Body(new): Body<Subscription>) -> Answer<StatusCode> {
    offered(&admin, &grant)?.subscribe(&grant.credential, &new).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn unsubscribe(State(admin): State<Admin>, grant: Grant) -> Answer<StatusCode> {
    if let Some(push) = &admin.push {
        push.unsubscribe(&grant.credential).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

fn offered<'a>(admin: &'a Admin, grant: &Grant) -> Answer<&'a Push> {
    match (&admin.push, &grant.held.browser) {
        (Some(push), Some(_)) => Ok(push),
        (None, _) => Err(Problem::invalid("Web Push needs the console on HTTPS; behind a proxy, set --public-url")),
        (_, None) => Err(Problem::invalid("Only a browser that has signed in can subscribe; see `acpd web`")),
    }
}
