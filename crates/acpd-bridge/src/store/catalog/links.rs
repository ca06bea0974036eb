//! The links that share a session. A link is one credential: its code works once, and is then replaced by the secret
//! of the browser that opened it. So one link is one guest, in one browser.

use super::credential::{Credential, digest};
use super::tokens::{Tokens, new_id};
use super::{new_secret, now_ms};
use crate::{Error, Person, Result, Role};
use acpd_wire::SessionId;
use std::sync::Arc;

/// The console knows a link that shares a session by this.
const CODE_PREFIX: &str = "share_";
const MAX_LINKS_OF_A_SESSION: usize = 32;
/// Every request is compared with each of them.
const MAX_LINKS: usize = 1000;

/// No token's name has a colon, so a guest can be taken for nobody else.
pub(super) fn guest(link_id: &str, role: Role, session: SessionId, maker: &Credential) -> Person {
    let name = Some(format!("guest:{link_id}"));
    Person { name, role, session: Some(session), sharer_role: Some(maker.person.role) }
}

impl Tokens {
    /// Makes a link that ends with `maker`, and gives its code.
    pub(crate) async fn create_link(
        &self,
        maker: &Arc<Credential>,
        session: &SessionId,
        role: Role,
        expires_ms: u64,
    ) -> Result<(String, Arc<Credential>)> {
        let (id, code) = (new_id(), format!("{CODE_PREFIX}{}", uuid::Uuid::new_v4().simple()));
        let person = guest(&id, role, session.clone(), maker);
        let link = Credential::token(id, digest(&code), person, now_ms(), Some(expires_ms)).made_by(maker);
        let has_room = |known: &[Arc<Credential>], new: &Credential| {
            let links = known.iter().filter(|held| held.is_link());
            let of_session = links.clone().filter(|link| link.person.session == new.person.session).count();
            let full = |max, whose| {
                Err(Error::Invalid(format!("{whose} has at most {max} links; end one with `acpd share ID --revoke`")))
            };
            match () {
                _ if of_session >= MAX_LINKS_OF_A_SESSION => full(MAX_LINKS_OF_A_SESSION, "A session"),
                _ if links.count() >= MAX_LINKS => full(MAX_LINKS, "A daemon"),
                _ => Ok(()),
            }
        };
        Ok((code, self.insert(link, has_room).await?))
    }

    /// Trades a link's code for its secret. Gives `None` unless the link is live and nobody has opened it.
    pub async fn open_link(&self, code: &str, label: &str) -> Result<Option<(String, Arc<Credential>)>> {
        let Some(link) = self.find(code, now_ms()).filter(|held| held.is_unopened_link()) else { return Ok(None) };
        let secret = new_secret();
        let opened = Arc::new(link.rekeyed(digest(&secret)).in_browser(label, false).used_at(Some(now_ms())));
        let known = self.catalog.credentials.clone();
        let change = move |db: &mut rusqlite::Connection| {
            let sql = "UPDATE credentials SET digest = ?, name = ?, used_ms = ? WHERE digest = ?";
            // Another browser may have been quicker.
            if db.execute(sql, (opened.digest, &opened.browser, opened.last_used_ms(), link.digest))? == 0 {
                return Ok(None);
            }
            known.write().iter_mut().filter(|held| held.id == link.id).for_each(|held| *held = opened.clone());
            Ok(Some((secret, opened)))
        };
        self.catalog.thread.run_synced(change).await
    }

    /// A session's live links, oldest first.
    pub(crate) fn links_to(&self, session: &str) -> Vec<Arc<Credential>> {
        let is_wanted = |held: &Arc<Credential>| held.is_link() && held.person.session.as_deref() == Some(session);
        self.list().into_iter().filter(is_wanted).collect()
    }

    /// Whether a live link or token is confined to this session.
    pub(crate) fn has_confined_to(&self, session: &str) -> bool {
        let known = self.catalog.credentials.read();
        known.iter().any(|held| held.person.session.as_deref() == Some(session) && held.is_live())
    }

    /// Ends the links and the tokens that are confined to a session, and gives them.
    pub(crate) async fn revoke_confined_to(&self, session: &str) -> Vec<Arc<Credential>> {
        let mut confined = self.catalog.credentials.read().clone();
        confined.retain(|held| held.person.session.as_deref() == Some(session));
        // A browser of a confined token goes with that token.
        confined.retain(|held| held.is_link() || held.maker.is_none());
        for held in &confined {
            if let Err(error) = self.revoke(&held.id).await {
                tracing::warn!(session, "a credential for a deleted session is left, and opens nothing: {error}");
            }
        }
        confined
    }
}
