//! Turns the token of a request into the proof that it was valid.

use super::body::Arriving;
use super::problem::Problem;
use crate::Secrets;
use acpd_bridge::catalog::{Catalog, Credential, Tokens};
use acpd_bridge::{Caller, Error};
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use subtle::ConstantTimeEq;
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
    shared: Arc<Credential>,
    local_digest: Option<[u8; 32]>,
    optional: bool,
    /// By credential, for those that were used and have not ended.
    grants: Arc<Mutex<HashMap<String, Grant>>>,
}

impl Keys {
    pub async fn load(catalog: Catalog, secrets: &Secrets) -> Result<Self, Error> {
        let tokens = Tokens::load(catalog, Some(&secrets.shared)).await?;
        let shared = tokens.verify(&secrets.shared).filter(|_| !secrets.shared.is_empty());
        let shared = shared.ok_or_else(|| Error::Invalid("The shared token is empty".into()))?;
        let local_digest = secrets.local.as_ref().map(|secret| Sha256::digest(secret).into());
        Ok(Keys { tokens, shared, local_digest, optional: secrets.optional, grants: Arc::default() })
    }

    /// A `direct` request came from this machine with no proxy's header; a `local` one also names the machine as `Host`.
    pub(super) fn admit(&self, secret: Option<&str>, direct: bool, local: bool) -> Option<Grant> {
        let is_local_token = |secret: &str| {
            local && self.local_digest.is_some_and(|digest| digest.ct_eq(&Sha256::digest(secret)).into())
        };
        let held = secret.and_then(|secret| self.tokens.verify(secret));
        let is_owner = || (self.optional && direct) || secret.is_some_and(is_local_token);
        let held = held.or_else(|| is_owner().then(|| self.shared.clone()));
        Some(self.grant(held?, local))
    }

    fn grant(&self, held: Arc<Credential>, local: bool) -> Grant {
        let mut grants = self.grants.lock();
        let mut grant = grants.get(&held.id).cloned().unwrap_or_else(|| {
            let caller = Caller { person: held.person.clone(), client: None, local };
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
