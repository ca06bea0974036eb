//! Signs a browser in without showing it the token: a link carries a code, and the code buys one credential.

use super::{Admin, Answer, Body, tokens};
use crate::access::{Grant, Problem, Tunnelled};
use acpd_bridge::{Caller, Person, Via};
use axum::Json;
use axum::extract::{FromRequest, RawQuery, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::time::Duration;
use tokio::time::Instant;

/// How long the code of a sign-in link is good.
pub const CODE_LIFE: Duration = Duration::from_secs(5 * 60);
/// Per credential. One more ends its oldest.
pub const MAX_CODES: usize = 16;

/// The codes that are still good, oldest first.
#[derive(Default)]
pub struct Codes(Mutex<Vec<Code>>);

struct Code {
    digest: [u8; 32],
    maker: Grant,
    way: Way,
    ends: Instant,
}

/// How a code's browser is to come in.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Direct,
    /// It counts as local behind a proxy too.
    Local,
    /// It comes only through the hub, which sees its secret.
    Hub,
}

impl Codes {
    fn issue(&self, maker: Grant, way: Way, now: Instant) -> String {
        let secret = uuid::Uuid::new_v4().simple().to_string();
        let mut codes = self.0.lock();
        codes.retain(|code| now < code.ends);
        let own = codes.iter().enumerate().rev().filter(|(_, code)| code.maker.credential == maker.credential);
        if let Some(oldest) = own.map(|(at, _)| at).nth(MAX_CODES - 1) {
            codes.remove(oldest);
        }
        codes.push(Code { digest: Sha256::digest(&secret).into(), maker, way, ends: now + CODE_LIFE });
        secret
    }

    fn take(&self, secret: &str, now: Instant) -> Option<Code> {
        let digest: [u8; 32] = Sha256::digest(secret).into();
        let code = self.0.lock().extract_if(.., |code| code.digest == digest).next()?;
        (now < code.ends && code.maker.held.is_live()).then_some(code)
    }
}

pub async fn me(grant: Grant) -> Answer {
    Ok(Json(about(&grant.caller.person)))
}

fn about(person: &Person) -> Value {
    let mut about = json!({"name": person.name, "role": person.role});
    person.session.iter().for_each(|session| about["session"] = json!(session));
    about
}

/// The code goes in the URL's fragment, which a browser sends to no server or proxy.
pub async fn make_code(
    State(admin): State<Admin>,
    RawQuery(query): RawQuery,
    tunnelled: Option<axum::Extension<Tunnelled>>,
    grant: Grant,
) -> Answer {
    let asks = |wish: &str| query.as_ref().is_some_and(|query| query.split('&').any(|pair| pair == wish));
    let local = asks("local=true");
    if local && grant.caller.via != Some(Via::Socket) {
        let message = "Only the daemon's owner makes a local link, with `acpd web --local` on its machine";
        return Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", message));
    }
    // What it signed in would outlast its own revocation.
    if grant.held.browser.is_some() {
        return Err(Problem::second_browser());
    }
    let way = match () {
        _ if local => Way::Local,
        _ if tunnelled.is_some() || (asks("hub=true") && admin.app.hub.read().is_some()) => Way::Hub,
        _ => Way::Direct,
    };
    let code = admin.codes.issue(grant, way, Instant::now());
    let through_hub = admin.app.hub_link(&code).filter(|_| way == Way::Hub);
    let url = through_hub.unwrap_or_else(|| format!("{}/#code={code}", admin.app.url));
    let expires_at = format!("{:.3}", jiff::Timestamp::now().saturating_add(CODE_LIFE).unwrap_or_default());
    Ok(Json(json!({"code": code, "expiresAt": expires_at, "url": url, "throughHub": way == Way::Hub})))
}

/// The body of a sign-in.
#[derive(Deserialize)]
pub struct SignIn {
    /// From a link.
    pub code: String,
}

/// What a browser calls itself.
pub fn browser_label(headers: &HeaderMap) -> String {
    headers.get(header::USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or("browser").to_owned()
}

pub async fn redeem(State(admin): State<Admin>, request: Request) -> Answer {
    let (label, is_tunnelled) = (browser_label(request.headers()), request.extensions().get::<Tunnelled>().is_some());
    let Body::<SignIn>(sign_in) = Body::from_request(request, &admin).await?;
    let (code, tokens) = (sign_in.code.trim(), &admin.keys.tokens);
    let (token, browser) = match admin.codes.take(code, Instant::now()) {
        Some(code) if (code.way == Way::Hub) != is_tunnelled => return Err(Problem::wrong_code()),
        Some(code) if is_tunnelled => tokens.create_hub_browser(&code.maker.held, &label).await?,
        Some(code) => tokens.create_browser(&code.maker.held, &label, code.way == Way::Local).await?,
        None => tokens.open_link(code, &label).await?.ok_or_else(Problem::wrong_code)?,
    };
    tokens::audit(
        &admin.app,
        &Caller { person: browser.person.clone(), via: Some(browser.via()), ..Caller::owner() },
        "signIn",
        &browser,
    );
    let mut answer = about(&browser.person);
    answer["token"] = json!(token);
    Ok(Json(answer))
}

/// Ends a browser's own credential. A token that was pasted in stays valid, since others may use it.
pub async fn sign_out(State(admin): State<Admin>, grant: Grant) -> Answer<StatusCode> {
    match grant.held.browser {
        Some(_) => tokens::end(admin, grant.caller, "signOut", grant.held.id.clone()).await,
        None => Ok(StatusCode::NO_CONTENT),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use acpd_bridge::catalog::{Catalog, Tokens};

    #[tokio::test]
    async fn a_code_works_once_for_five_minutes_among_the_newest_few() {
        let dir = tempfile::tempdir().unwrap();
        let tokens = Tokens::load(
            Catalog::open(&dir.path().join("catalog")).unwrap(),
            Some(acpd_bridge::catalog::token_digest("secret")),
        )
        .await
        .unwrap();
        let held = tokens.verify("secret").unwrap();
        let (ended, arriving) = Default::default();
        let maker = Grant { caller: Caller::owner(), credential: "shared".into(), ended, held, arriving };
        let (codes, now) = (Codes::default(), Instant::now());
        let issued: Vec<_> = (0..=MAX_CODES).map(|_| codes.issue(maker.clone(), Way::Direct, now)).collect();

        assert!(codes.take(&issued[0], now).is_none());
        assert!(codes.take(&issued[1], now + Duration::from_secs(299)).is_some());
        assert!(codes.take(&issued[1], now).is_none());
        assert!(codes.take(&issued[2], now + Duration::from_secs(300)).is_none());
    }
}
