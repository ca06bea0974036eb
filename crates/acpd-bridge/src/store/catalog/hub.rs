//! The credentials of those who come through a hub. The hub shows no secret for them, so they work only in its tunnel.

use super::credential::{Credential, digest, hex};
use super::tokens::{Tokens, has_room_for_token, new_id};
use super::{new_secret, now_ms};
use crate::{Person, Result, Role};
use acpd_wire::hub::Visitor;
use std::sync::Arc;

/// The id of each begins with this.
const PREFIX: &str = "hub-";

impl Credential {
    /// Whether it lets its holder in only through the hub.
    pub fn is_for_hub(&self) -> bool {
        self.id.starts_with(PREFIX)
    }

    /// For one of the hub's people, the id of their token there.
    pub fn visitor_id(&self) -> Option<&str> {
        self.id.strip_prefix(PREFIX).filter(|_| self.maker.is_none())
    }

    /// What the hub knows a browser by, if one of this daemon's links may have signed it in there.
    pub fn linked_digest(&self) -> Option<String> {
        (self.browser.is_some() && (self.is_for_hub() || self.is_link())).then(|| hex(&self.digest))
    }
}

impl Tokens {
    /// Signs a browser in at the hub.
    pub async fn create_hub_browser(&self, token: &Arc<Credential>, label: &str) -> Result<(String, Arc<Credential>)> {
        self.create_browser_as(format!("{PREFIX}{}", new_id()), token, label, false).await
    }

    /// The live browser with this [`linked_digest`](Credential::linked_digest). This counts as a use of it.
    pub fn linked(&self, digest: &str) -> Option<Arc<Credential>> {
        let known = self.catalog.credentials.read();
        let held = known.iter().find(|held| held.linked_digest().is_some_and(|own| own == digest))?;
        held.is_live().then(|| held.clone()).inspect(|held| self.note_use_at(held, now_ms()))
    }

    /// The credential of one of the hub's people, if they have come before. This counts as a use of it.
    pub fn visitor(&self, id: &str) -> Option<Arc<Credential>> {
        let known = self.catalog.credentials.read();
        let held = known.iter().find(|held| held.visitor_id() == Some(id))?;
        held.is_live().then(|| held.clone()).inspect(|held| self.note_use_at(held, now_ms()))
    }

    /// Remembers one of the hub's people as a named token whose secret nobody has. So their votes, their prompts for
    /// later and their links last, and end, as anybody's do.
    pub async fn add_visitor(&self, visitor: &Visitor, role: Role) -> Result<Arc<Credential>> {
        let (id, name) = (format!("{PREFIX}{}", visitor.id), Some(format!("{}@hub", visitor.name)));
        // The hub has given the name to a new token, so the old one has ended.
        let earlier = self.list().into_iter().find(|held| held.visitor_id().is_some() && held.person.name == name);
        if let Some(earlier) = earlier {
            self.revoke(&earlier.id).await?;
        }
        let token = Credential::token(id, digest(&new_secret()), Person::new(name, role), now_ms(), visitor.expires_ms);
        self.insert(token, has_room_for_token).await
    }
}
