//! One of the hub's people, and what they may do.

use crate::store::Holder;
use acpd_bridge::catalog::Credential;
use acpd_server::parts::Problem;
use acpd_wire::Role;
use acpd_wire::hub::{Through, Visitor};
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

/// The id of whoever runs the hub, and comes by its Unix socket.
pub const OWNER: &str = "owner";

/// An extractor, for routes that a host's guests may not use.
#[derive(Clone)]
pub struct Person {
    pub holder: Holder,
    /// Cancelled when their credential ends.
    pub ended: CancellationToken,
}

impl<S: Sync> FromRequestParts<S> for Person {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.get().cloned().ok_or_else(Problem::unauthorized)
    }
}

impl Person {
    /// The only hosts that they may use, if that is not all.
    pub fn hosts(&self) -> Option<&[String]> {
        self.holder.hosts.as_deref()
    }

    pub fn may_use(&self, host: &str) -> bool {
        self.hosts().is_none_or(|hosts| hosts.iter().any(|own| own == host))
    }

    /// An admin of some hosts could otherwise make a token for all.
    pub fn check_admin(&self) -> Result<(), Problem> {
        match self.holder.role == Role::Admin && self.holder.hosts.is_none() {
            true => Ok(()),
            false => Err(Problem::forbidden("Managing the hub takes an admin whose token is for all hosts")),
        }
    }

    /// As a host sees them. A browser is the same person as its token.
    pub fn through(&self) -> Through {
        let Holder { id, name, role, maker, expires_ms, .. } = &self.holder;
        let id = maker.as_ref().unwrap_or(id).clone();
        // No token's name has a bracket.
        let name = name.clone().unwrap_or_else(|| if id == OWNER { "(owner)" } else { "(shared)" }.into());
        Through::Visitor(Visitor { id, name, role: *role, expires_ms: *expires_ms, is_browser: maker.is_some() })
    }
}

/// An admin whom the store does not hold: the owner, or whoever has the shared token.
pub fn root(id: &str) -> Holder {
    let (name, hosts, maker, browser, expires_ms, used_ms) = Default::default();
    Holder { id: id.into(), name, role: Role::Admin, hosts, maker, browser, created_ms: 0, expires_ms, used_ms }
}

/// As a daemon lists a credential, with its hosts.
pub fn shown(holder: &Holder) -> Value {
    let person = acpd_bridge::Person::new(holder.name.clone(), holder.role);
    let token = Credential::token(holder.id.clone(), [u8::MAX; 32], person, holder.created_ms, holder.expires_ms);
    let token = holder.browser.iter().fold(token, |token, label| token.in_browser(label, false));
    let mut shown = json!(token.used_at(holder.used_ms));
    shown["hosts"] = json!(holder.hosts);
    if holder.maker.as_deref() == Some(OWNER) {
        shown["via"] = json!(acpd_bridge::Via::SocketLink);
    }
    shown
}
