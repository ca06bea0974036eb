//! One way in: a token, a browser that signed in with one, or a link that shares a session.

use super::device::device_of;
use super::now_ms;
use crate::Person;
use serde::{Serialize, Serializer};
use serde_json::json;
use sha2::{Digest as _, Sha256};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

pub(super) const HOUR_MS: u64 = 60 * 60 * 1000;
/// A browser's credential or a link ends once it has not been used for this long.
pub(super) const MAX_UNUSED_MS: u64 = 30 * 24 * HOUR_MS;
/// Timers stand still while the machine is suspended, so a wait for an expiry looks at the clock this often.
const CLOCK_CHECK_MS: u64 = 60_000;

/// What is kept of a secret. It cannot be used as one.
pub type Digest = [u8; 32];

/// What a valid secret proves.
#[derive(Debug)]
pub struct Credential {
    /// Names this credential in lists. It is no secret, and is never used again.
    pub id: String,
    /// A browser acts as the holder of the token that it signed in with. The holder of a link is a guest.
    pub person: Person,
    /// What a browser called itself when it signed in; `None` for a token, and for a link that nobody has opened.
    pub browser: Option<String>,
    /// The browser was signed in as one on the daemon's own machine.
    pub local: bool,
    /// When it was made.
    pub created_ms: u64,
    /// When it ends by itself however much it is used, if ever.
    pub expires_ms: Option<u64>,
    pub(super) digest: Digest,
    /// It ends with this one.
    pub(super) maker: Option<Arc<Credential>>,
    pub(super) revoked: CancellationToken,
    pub(super) subscription: parking_lot::Mutex<Option<Arc<str>>>,
    /// Both are 0 until its first use.
    used_ms: AtomicU64,
    stored_use_ms: AtomicU64,
}

impl Credential {
    /// It is neither revoked nor expired.
    pub fn is_live(&self) -> bool {
        self.is_live_at(now_ms())
    }

    /// Resolves once this credential, or one that it was made with, is revoked or has expired.
    pub async fn ended(&self) {
        let check_ms = if self.expires_ms.is_some() { CLOCK_CHECK_MS } else { HOUR_MS };
        while self.is_live() {
            let Some(end) = self.end_ms() else { return self.revoked.cancelled().await };
            let wait = Duration::from_millis(end.saturating_sub(now_ms()).min(check_ms));
            let _ = tokio::time::timeout(wait, self.revoked.cancelled()).await;
        }
    }

    /// When it was last used, if ever. After a restart this may be up to an hour early.
    pub fn last_used_ms(&self) -> Option<u64> {
        Some(self.used_ms.load(Relaxed)).filter(|at| *at > 0)
    }

    /// A short name for its browser, such as "Safari on iPhone". It comes from the browser, so it proves nothing.
    pub fn device(&self) -> Option<String> {
        self.browser.as_deref().map(device_of)
    }

    /// Whether it is a link that shares a session, opened or not.
    pub fn is_link(&self) -> bool {
        self.person.sharer_role.is_some()
    }

    /// The name of the token that a link was made under.
    pub fn shared_by(&self) -> Option<&str> {
        self.maker.as_ref().filter(|_| self.is_link())?.person.name.as_deref()
    }

    /// One that depends on no other. Making it stores nothing.
    pub fn token(id: String, digest: Digest, person: Person, created_ms: u64, expires_ms: Option<u64>) -> Self {
        let (browser, maker, revoked, subscription, used_ms, stored_use_ms) = Default::default();
        let local = false;
        Credential {
            id,
            person,
            browser,
            local,
            created_ms,
            expires_ms,
            digest,
            maker,
            revoked,
            subscription,
            used_ms,
            stored_use_ms,
        }
    }

    /// It ends with `maker`, and once it has not been used for long.
    pub fn made_by(self, maker: &Arc<Credential>) -> Self {
        let expires_ms = self.expires_ms.into_iter().chain(maker.expires_ms).min();
        Credential { expires_ms, maker: Some(maker.clone()), revoked: maker.revoked.child_token(), ..self }
    }

    /// A browser holds it.
    pub fn in_browser(self, label: &str, local: bool) -> Self {
        let label = label.chars().filter(|letter| !letter.is_control()).take(200).collect();
        Credential { browser: Some(label), local, ..self }
    }

    /// Its last use is as it was stored.
    pub fn used_at(self, used_ms: Option<u64>) -> Self {
        let at = used_ms.unwrap_or(0);
        Credential { used_ms: at.into(), stored_use_ms: at.into(), ..self }
    }

    /// The same link under another secret.
    pub(super) fn rekeyed(&self, digest: Digest) -> Self {
        let link = Credential::token(self.id.clone(), digest, self.person.clone(), self.created_ms, self.expires_ms);
        Credential { maker: self.maker.clone(), revoked: self.revoked.clone(), ..link }
    }

    /// Its secret is then only a code, which buys the real one.
    pub(super) fn is_unopened_link(&self) -> bool {
        self.is_link() && self.browser.is_none()
    }

    pub(super) fn is_or_comes_from(&self, id: &str) -> bool {
        self.id == id || self.maker.as_ref().is_some_and(|maker| maker.is_or_comes_from(id))
    }

    pub(super) fn is_live_at(&self, now: u64) -> bool {
        !self.revoked.is_cancelled() && self.end_ms().is_none_or(|end| now < end)
    }

    /// Says whether this use is to be stored, which one in each hour is.
    pub fn note_use(&self, now: u64) -> bool {
        self.used_ms.fetch_max(now, Relaxed);
        let is_due = |stored: u64| (now.saturating_sub(stored) >= HOUR_MS).then_some(now);
        self.stored_use_ms.fetch_update(Relaxed, Relaxed, is_due).is_ok()
    }

    /// When it ends if nobody uses it from now on.
    fn end_ms(&self) -> Option<u64> {
        let Some(maker) = &self.maker else { return self.expires_ms };
        let unused = self.last_used_ms().unwrap_or(self.created_ms).saturating_add(MAX_UNUSED_MS);
        [self.expires_ms, Some(unused), maker.end_ms()].into_iter().flatten().min()
    }
}

/// As lists and the audit trail show it.
impl Serialize for Credential {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let shown = json!({
            "id": self.id,
            "person": self.person,
            "browser": self.browser,
            "device": self.device(),
            "local": self.local,
            "via": self.via(),
            "sharedBy": self.shared_by(),
            "createdMs": self.created_ms,
            "expiresMs": self.expires_ms,
            "lastUsedMs": self.last_used_ms(),
        });
        shown.serialize(serializer)
    }
}

/// What is kept of `secret`.
pub fn digest(secret: &str) -> Digest {
    Sha256::digest(secret).into()
}

/// A digest as text.
pub fn hex(digest: &Digest) -> String {
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
