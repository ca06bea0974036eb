//! Signs a browser in: as one of the hub's people, or as the guest of the host whose link it has opened.

use super::{Answer, Body, Shared, time_text, tokens};
use crate::dispatch;
use crate::hub::Hub;
use crate::person::{self, Person};
use crate::store::{Holder, Purpose};
use crate::tunnel::Call;
use acpd_bridge::catalog::{new_id, now_ms};
use acpd_server::parts::{CODE_LIFE, MAX_CODES, Problem, SIGN_IN_PATH, SignIn, browser_label};
use acpd_wire::hub::Through;
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, header};
use serde_json::{Value, json};
use std::time::Duration;

const MAX_LABEL_CHARS: usize = 200;
const MAX_ANSWER_BYTES: usize = 4096;
const HOSTS_TIME: Duration = Duration::from_secs(10);

/// `isHub` tells the console that sessions are under `/hosts/NAME`. A host's guest never gets this answer.
fn about(holder: &Holder) -> Value {
    json!({"name": holder.name, "role": holder.role, "isHub": true, "hosts": holder.hosts})
}

pub async fn me(person: Person) -> Answer {
    Ok(Json(about(&person.holder)))
}

pub async fn make_code(State(hub): Shared, Person { holder, .. }: Person) -> Answer {
    if holder.maker.is_some() {
        return Err(Problem::second_browser());
    }
    let (code, expires_ms) = hub.store.make_code(Purpose::SignIn, "", &holder.id, CODE_LIFE, MAX_CODES).await?;
    let url = format!("{}/#code={code}", hub.site.url);
    Ok(Json(json!({"code": code, "expiresAt": time_text(expires_ms), "url": url})))
}

pub async fn redeem(State(hub): Shared, headers: HeaderMap, Body(SignIn { code }): Body<SignIn>) -> Answer {
    match code.trim().rsplit_once('@') {
        Some((code, host)) => as_guest(&hub, host, code, &headers).await,
        None => as_person(&hub, code.trim(), browser_label(&headers).chars().take(MAX_LABEL_CHARS).collect()).await,
    }
}

async fn as_person(hub: &Hub, code: &str, label: String) -> Answer {
    let (_, maker) = hub.store.take_code(Purpose::SignIn, code).await?.ok_or_else(Problem::wrong_code)?;
    let token = if hub.is_root(&maker) { Some(person::root(&maker)) } else { hub.store.holder(&maker).await? };
    let (token, now) = (token.ok_or_else(Problem::wrong_code)?, now_ms());
    let (maker, browser, used_ms) = (Some(maker), Some(label), Some(now));
    let holder = Holder { id: new_id(), maker, browser, created_ms: now, used_ms, ..token };
    let secret = hub.store.add_holder(&holder).await?.ok_or_else(Problem::wrong_code)?;
    let person = Person { holder, ended: Default::default() };
    tokens::audit(hub, &person, "signIn", &person.holder).await;
    let mut answer = about(&person.holder);
    answer["token"] = json!(secret);
    Ok(Json(answer))
}

/// The host judges the code. Every failure has one answer, so that a stranger learns no host's name.
async fn as_guest(hub: &Hub, host: &str, code: &str, headers: &HeaderMap) -> Answer {
    let message = "This sign-in link was used already or has expired, or its machine is not connected to the hub";
    let wrong = || Problem { message: message.into(), ..Problem::wrong_code() };
    let host = hub.store.route(host).await?.filter(|host| host.replica.is_some()).ok_or_else(wrong)?;
    // It is held until the guest is stored, so that a host cannot pile up writes.
    let place = tokio::time::timeout(HOSTS_TIME, hub.roster.admit_host(&host).sign_ins.0.clone().acquire_owned()).await;
    let _place = place.ok().and_then(Result::ok).ok_or_else(wrong)?;
    let mut call = Call::own(Through::Stranger, Method::POST, SIGN_IN_PATH, Some(&json!({"code": code})));
    call.headers.extend(headers.get(header::USER_AGENT).map(|label| (header::USER_AGENT, label.clone())));
    let asking = async {
        let response = dispatch::call(hub, host.clone(), call).await.ok().filter(|it| it.status().is_success())?;
        serde_json::from_slice::<Value>(&axum::body::to_bytes(response.into_body(), MAX_ANSWER_BYTES).await.ok()?).ok()
    };
    let given = tokio::time::timeout(HOSTS_TIME, asking).await.ok().flatten().ok_or_else(wrong)?;
    let secret = given["token"].as_str().ok_or_else(wrong)?;
    hub.store.add_guest(&host, secret).await?;
    // The name at its end makes it this host's guest, whatever the host has chosen.
    let mut answer = json!({"token": format!("{secret}@{}", host.name), "name": given["name"], "role": given["role"]});
    given.get("session").into_iter().for_each(|session| answer["session"] = session.clone());
    Ok(Json(answer))
}

/// A token that was pasted in stays valid, since others may use it.
pub async fn sign_out(State(hub): Shared, person: Person) -> Answer<StatusCode> {
    if person.holder.maker.is_none() {
        return Ok(StatusCode::NO_CONTENT);
    }
    let id = person.holder.id.clone();
    tokens::end(hub, person, "signOut", id).await
}
