//! Turns the token of a request into the proof that it was valid.

use super::body::Arriving;
use super::place::Place;
use super::problem::Problem;
use crate::Secrets;
use acpd_bridge::catalog::{Catalog, Credential, Keyless, Tokens};
use acpd_bridge::{Caller, Error, Role};
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// An extractor. It refuses with 401 on the few routes that can be reached without a token.
#[derive(Clone, Debug)]
pub(crate) struct Grant {
    /// With no client id.
    pub caller: Caller,
    /// Tells one token from another, and is no secret.
    pub credential: Arc<str>,
    /// Cancelled when the token is revoked or expires. Streams must end then.
    pub ended: CancellationToken,
    pub held: Arc<Credential>,
    /// A token and its browsers share it.
    pub arriving: Arriving,
}

impl<S: Sync> FromRequestParts<S> for Grant {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.get().cloned().ok_or_else(Problem::unauthorized)
    }
}

/// Every secret that opens the door.
pub(crate) struct Keys {
    pub tokens: Tokens,
    optional: bool,
    /// By credential, for those that were used and have not ended.
    grants: Arc<Mutex<HashMap<String, Grant>>>,
}

impl Keys {
    pub async fn load(catalog: Catalog, secrets: &Secrets) -> Result<Self, Error> {
        let tokens = Tokens::load(catalog, secrets.shared).await?;
        Ok(Keys { tokens, optional: secrets.optional, grants: Arc::default() })
    }

    /// A token counts on the Unix socket too, so that the owner can act with fewer rights or under a name.
    pub(super) fn admit(&self, secret: Option<&str>, place: Place) -> Option<Grant> {
        let keyless = if place.is_owners && secret.is_none() {
            Some(Keyless::Owner)
        } else {
            (self.optional && place.seems_direct && !place.is_behind_proxy).then_some(Keyless::Anyone)
        };
        let held = secret.and_then(|secret| self.tokens.verify(secret)).filter(|held| !held.is_for_hub());
        let held = held.or_else(|| self.tokens.keyless(keyless?))?;
        // The browsers and links that needed no token last only for as long as the daemon asks for none.
        if held.keyless() == Some(Keyless::Anyone) && !self.optional {
            return None;
        }
        let local = place.is_owners || (place.seems_local && (held.local || !place.is_behind_proxy));
        Some(self.grant(held, local))
    }

    /// For a request that came through the hub, where the daemon allows at most the role `cap`.
    pub fn admit_from_hub(&self, held: Arc<Credential>, cap: Role) -> Option<Grant> {
        if held.keyless() == Some(Keyless::Anyone) && !self.optional {
            return None;
        }
        let mut grant = self.grant(held, false);
        grant.caller.person.role = grant.caller.person.role.min(cap);
        Some(grant)
    }

    fn grant(&self, held: Arc<Credential>, local: bool) -> Grant {
        let mut grants = self.grants.lock();
        let mut grant = grants.get(&held.id).cloned().unwrap_or_else(|| {
            let caller = Caller { person: held.person.clone(), client: None, local, via: Some(held.via()) };
            let (credential, ended) = (held.id.as_str().into(), CancellationToken::new());
            let same_person = grants.values().find(|other| other.caller.person.name == held.person.name);
            let arriving = same_person.map(|other| other.arriving.clone()).unwrap_or_default();
            let grant = Grant { caller, credential, ended: ended.clone(), held: held.clone(), arriving };
            grants.insert(held.id.clone(), grant.clone());
            let grants = self.grants.clone();
            tokio::spawn(async move {
                held.ended().await;
                ended.cancel();
                grants.lock().remove(&held.id);
            });
            grant
        });
        grant.caller.local = local;
        grant
    }
}

/// The token in `Authorization`, or else in the subprotocols of a browser's WebSocket, which can set no header.
pub(super) fn presented(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    let bearer = headers.get(header::AUTHORIZATION).and_then(|value| {
        let (scheme, token) = value.to_str().ok()?.split_once([' ', '\t'])?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into())
    });
    bearer.or_else(|| {
        let offers = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|value| value.to_str().ok());
        let encoded =
            offers.flat_map(|list| list.split(',')).find_map(|offer| offer.trim().strip_prefix("qwen-bearer."))?;
        let token = URL_SAFE_NO_PAD.decode(encoded.trim_end_matches('=')).unwrap_or_default();
        Some(String::from_utf8_lossy(&token).into_owned().into())
    })
}
