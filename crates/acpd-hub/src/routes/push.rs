//! A browser's subscription to Web Push. The hub keeps those of hosts' guests too, since the console is the hub's.

use super::{Answer, Body};
use crate::door::Guest;
use crate::hub::Hub;
use crate::person::Person;
use crate::store::guest_id;
use acpd_server::parts::{Problem, PushRoutes, Subscription};
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use std::sync::Arc;

pub struct Caller(PushRoutes);

impl FromRequestParts<Arc<Hub>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, hub: &Arc<Hub>) -> Answer<Self> {
        let browser = match (parts.extensions.get(), parts.extensions.get()) {
            (Some(Person { holder, .. }), _) => holder.browser.as_ref().map(|_| holder.id.clone()),
            (_, Some(Guest { host, digest, .. })) => Some(guest_id(host, digest)),
            _ => return Err(Problem::unauthorized()),
        };
        Ok(Caller(PushRoutes { push: hub.push.clone(), browser }))
    }
}

pub async fn key(Caller(routes): Caller) -> Answer {
    routes.key().await
}

pub async fn subscribe(Caller(routes): Caller, Body(new): Body<Subscription>) -> Answer<StatusCode> {
    routes.subscribe(new).await
}

pub async fn unsubscribe(Caller(routes): Caller) -> Answer<StatusCode> {
    routes.unsubscribe().await
}
