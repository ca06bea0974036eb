//! How a host comes to the hub, and how it goes.

use super::{Answer, Body, Shared, name_in, time_text, to_the_end};
use crate::hub::Hub;
use crate::person::Person;
use crate::store::{Purpose, Route};
use crate::{dispatch, presence};
use acpd_bridge::catalog::AuditKind;
use acpd_server::parts::{Problem, websocket_response};
use acpd_wire::hub::{Host, HostList, Join, Joined, is_host_name};
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

const INVITATION_LIFE: Duration = Duration::from_secs(15 * 60);
/// Of one admin. One more ends the oldest.
const MAX_INVITATIONS: usize = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Invitation {
    name: String,
    /// It can only shorten the usual time.
    expires_in_ms: Option<u64>,
}

pub async fn list(State(hub): Shared, person: Person) -> Answer<Json<HostList>> {
    let routes = hub.store.routes().await?.into_iter().filter(|host| person.may_use(&host.name));
    let shown =
        |it: Route| Host { name: it.name, role: it.role, online: it.replica.is_some(), last_seen_at: it.seen_ms };
    Ok(Json(HostList { hosts: routes.map(shown).collect() }))
}

pub fn check_name(name: &str) -> Answer<()> {
    let wrong = || Problem::invalid(format!("A host's name has 1 to 63 of `a-z`, `0-9` and `-`; {name:?} does not"));
    is_host_name(name).then_some(()).ok_or_else(wrong)
}

pub async fn invite(State(hub): Shared, person: Person, body: Answer<Body<Invitation>>) -> Answer {
    person.check_admin()?;
    let Body(Invitation { name, expires_in_ms }) = body?;
    check_name(&name)?;
    if hub.store.route(&name).await?.is_some() {
        return Err(taken(&name));
    }
    let life = expires_in_ms.map_or(INVITATION_LIFE, Duration::from_millis).min(INVITATION_LIFE);
    let maker = person.holder.maker.as_ref().unwrap_or(&person.holder.id);
    let (code, expires_ms) = hub.store.make_code(Purpose::Join, &name, maker, life, MAX_INVITATIONS).await?;
    hub.audit(Some(&person), AuditKind::Hub, json!({"action": "invite", "host": name})).await;
    Ok(Json(json!({"code": code, "expiresAt": time_text(expires_ms), "url": hub.site.url})))
}

pub async fn join(State(hub): Shared, Body(Join { code, role }): Body<Join>) -> Answer<Json<Joined>> {
    let message = "This code is wrong, was used already or has expired; `acpd hub invite` makes a new one";
    let wrong = Problem { message: message.into(), ..Problem::wrong_code() };
    let (name, _) = hub.store.take_code(Purpose::Join, code.trim()).await?.ok_or(wrong)?;
    to_the_end(&hub.clone(), async move {
        let credential = hub.store.add_host(&name, role).await?.ok_or_else(|| taken(&name))?;
        hub.audit(None, AuditKind::Hub, json!({"action": "join", "host": name, "role": role})).await;
        Ok(Json(Joined { name, credential }))
    })
    .await
}

fn taken(name: &str) -> Problem {
    let message = format!("A host named {name} has joined already; `acpd hub revoke {name}` frees the name");
    Problem::new(StatusCode::CONFLICT, "host_exists", message)
}

pub async fn tunnel(State(hub): Shared, host: Option<Extension<Route>>, mut request: Request) -> Answer<Response> {
    let Extension(host) = host.ok_or_else(Problem::unauthorized)?;
    let response = websocket_response(&request)?;
    presence::accept(&hub, host, hyper::upgrade::on(&mut request)).await?;
    Ok(response)
}

pub async fn leave(State(hub): Shared, host: Option<Extension<Route>>) -> Answer<StatusCode> {
    let Extension(host) = host.ok_or_else(Problem::unauthorized)?;
    remove(hub, None, "leave", host).await
}

pub async fn revoke(
    State(hub): Shared,
    person: Person,
    name: Result<Path<String>, PathRejection>,
) -> Answer<StatusCode> {
    person.check_admin()?;
    let name = name_in(name)?;
    let host = hub.store.route(&name).await?.ok_or_else(|| dispatch::unknown(&name))?;
    remove(hub, Some(person), "revoke", host).await
}

async fn remove(hub: Arc<Hub>, by: Option<Person>, action: &'static str, host: Route) -> Answer<StatusCode> {
    to_the_end(&hub.clone(), async move {
        hub.store.remove_host(&host).await?;
        hub.roster.alarm.notify_one();
        hub.audit(by.as_ref(), AuditKind::Hub, json!({"action": action, "host": host.name})).await;
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
