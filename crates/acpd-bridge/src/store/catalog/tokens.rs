//! Who may come in: the shared token, named tokens, and the browsers that signed in with either.
//!
//! Only digests are kept. Requests are checked against memory; a change is on disk before it is reported.

use super::{Catalog, clamp, database, now_ms};
use crate::{Error, Person, Result, Role};
use parking_lot::RwLock;
use serde::Serialize;
use sha2::{Digest as _, Sha256};
use std::sync::Arc;
use std::time::Duration;
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

const SHARED_ID: &str = "shared";
const MAX_NAME_CHARS: usize = 64;
/// Every request is compared with each of them.
const MAX_TOKENS: usize = 1000;
/// Per token. One more sign-in ends the oldest.
const MAX_BROWSERS: usize = 64;
/// Timers stand still while the machine is suspended, so a wait for an expiry looks at the clock this often.
const CLOCK_CHECK_MS: u64 = 60_000;

type Digest = [u8; 32];

/// What a valid secret proves.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Credential {
    /// Names this credential in lists. It is no secret, and is never used again.
    pub id: String,
    /// A browser acts as the holder of the token that it signed in with.
    pub person: Person,
    /// The label of a browser's credential; `None` for a token.
    pub browser: Option<String>,
    /// When it was made.
    pub created_ms: u64,
    /// When it ends by itself, if ever.
    pub expires_ms: Option<u64>,
    #[serde(skip)]
    digest: Digest,
    #[serde(skip)]
    parent: Option<Digest>,
    #[serde(skip)]
    revoked: CancellationToken,
}

impl Credential {
    /// It is neither revoked nor expired.
    pub fn is_live(&self) -> bool {
        !self.revoked.is_cancelled() && self.expires_ms.is_none_or(|end| now_ms() < end)
    }

    /// Resolves once this credential, or the token behind it, is revoked or has expired.
    pub async fn ended(&self) {
        let Some(end) = self.expires_ms else { return self.revoked.cancelled().await };
        while self.is_live() {
            let wait = Duration::from_millis(end.saturating_sub(now_ms()).min(CLOCK_CHECK_MS));
            let _ = tokio::time::timeout(wait, self.revoked.cancelled()).await;
        }
    }

    fn token(id: String, digest: Digest, person: Person, created_ms: u64, expires_ms: Option<u64>) -> Self {
        let revoked = CancellationToken::new();
        Credential { id, person, browser: None, created_ms, expires_ms, digest, parent: None, revoked }
    }

    fn child(&self, id: String, digest: Digest, label: String, created_ms: u64, expires_ms: Option<u64>) -> Self {
        Credential {
            id,
            person: self.person.clone(),
            browser: Some(label),
            created_ms,
            expires_ms: expires_ms.into_iter().chain(self.expires_ms).min(),
            digest,
            parent: Some(self.digest),
            revoked: self.revoked.child_token(),
        }
    }
}

/// The credentials of a daemon. It checks no rights: the caller does.
#[derive(Clone)]
pub struct Tokens {
    catalog: Catalog,
    /// Oldest first, so a token precedes its browsers.
    known: Arc<RwLock<Vec<Arc<Credential>>>>,
}

impl Tokens {
    /// Reads the stored credentials. Browsers that signed in with another shared token are forgotten for good; with
    /// no shared token given they are only left out.
    pub async fn load(catalog: Catalog, shared: Option<&str>) -> Result<Tokens> {
        let owner = Person { name: None, role: Role::Admin };
        let shared = shared.map(|secret| Credential::token(SHARED_ID.into(), digest(secret), owner, 0, None));
        let known = catalog.thread.run(|db| read_all(db, shared)).await?;
        Ok(Tokens { catalog, known: Arc::new(RwLock::new(known)) })
    }

    /// The live credential that has this secret.
    pub fn verify(&self, secret: &str) -> Option<Arc<Credential>> {
        // Comparing words rather than bytes keeps a request cheap among hundreds of credentials.
        let words =
            |digest: &Digest| -> [u64; 4] { std::array::from_fn(|at| u64::from_ne_bytes(digest.as_chunks().0[at])) };
        let offered = words(&digest(secret));
        let known = self.known.read();
        known.iter().find(|held| words(&held.digest).ct_eq(&offered).into()).filter(|held| held.is_live()).cloned()
    }

    /// Named tokens, expired ones too, and live browsers; oldest first.
    pub fn list(&self) -> Vec<Arc<Credential>> {
        let listed = |held: &&Arc<Credential>| held.id != SHARED_ID && (held.browser.is_none() || held.is_live());
        self.known.read().iter().filter(listed).cloned().collect()
    }

    /// Makes a named token. Its secret is returned once and kept nowhere.
    pub async fn create(&self, name: &str, role: Role, expires_ms: Option<u64>) -> Result<(String, Arc<Credential>)> {
        let fits = |letter: char| letter.is_alphanumeric() || "._@+-".contains(letter);
        if !name.starts_with(char::is_alphanumeric) || !name.chars().all(fits) || name.chars().count() > MAX_NAME_CHARS
        {
            return Err(Error::Invalid(format!(
                "A token's name has 1 to {MAX_NAME_CHARS} letters, digits or `._@+-` and starts with a letter or \
                 digit; {name:?} does not"
            )));
        }
        let (secret, person) = (new_secret(), Person { name: Some(name.to_owned()), role });
        let token = Credential::token(new_id(), digest(&secret), person, now_ms(), expires_ms);
        let refused = || match is_full(&self.known.read()) {
            true => format!("A daemon has at most {MAX_TOKENS} named tokens; end one with `acpd token revoke`"),
            false => format!(
                "A token named {name:?} exists already, though it may have expired; end it with `acpd token revoke`"
            ),
        };
        Ok((secret, self.insert(token).await?.ok_or_else(|| Error::Invalid(refused()))?))
    }

    /// Makes a credential that ends with the token behind `parent`, and can also be revoked by itself.
    pub async fn create_browser(
        &self,
        parent: &Credential,
        label: &str,
        expires_ms: Option<u64>,
    ) -> Result<(String, Arc<Credential>)> {
        let ended = || Error::Invalid("The token was revoked or has expired".into());
        let token = parent.parent.unwrap_or(parent.digest);
        let held = self.known.read().iter().find(|held| held.digest == token).cloned();
        let held = held.filter(|_| parent.is_live()).ok_or_else(ended)?;
        let (secret, label) = (new_secret(), label.chars().filter(|letter| !letter.is_control()).take(200).collect());
        let browser = held.child(new_id(), digest(&secret), label, now_ms(), expires_ms);
        let browser = self.insert(browser).await?.ok_or_else(ended)?;
        let surplus =
            self.known.read().iter().rev().filter(|held| held.parent == Some(token)).nth(MAX_BROWSERS).cloned();
        if let Some(oldest) = surplus {
            self.revoke(&oldest.id).await?;
        }
        Ok((secret, browser))
    }

    /// Ends the token with this name, or the credential with this id, and returns it.
    ///
    /// It stops working at once, also if the change cannot be stored; the call can then be repeated.
    pub async fn revoke(&self, name_or_id: &str) -> Result<Option<Arc<Credential>>> {
        let is_named = |held: &Credential| held.browser.is_none() && held.person.name.as_deref() == Some(name_or_id);
        let is_meant = |held: &Credential| is_named(held) || (held.id == name_or_id && held.id != SHARED_ID);
        let found = self.known.read().iter().find(|held| is_meant(held)).cloned();
        let Some(credential) = found else { return Ok(None) };
        credential.revoked.cancel();
        let (known, digest) = (self.known.clone(), credential.digest);
        self.catalog
            .thread
            .run_synced(move |db| {
                db.execute("DELETE FROM credentials WHERE ? IN (digest, parent_digest)", [digest])?;
                known.write().retain(|held| held.digest != digest && held.parent != Some(digest));
                Ok(Some(credential))
            })
            .await
    }

    /// Memory changes on the catalog's thread, so a caller that goes away cannot leave it out of step with the disk.
    async fn insert(&self, new: Credential) -> Result<Option<Arc<Credential>>> {
        let (known, new) = (self.known.clone(), Arc::new(new));
        self.catalog
            .thread
            .run_synced(move |db| {
                let (name, role) = (new.browser.as_ref().or(new.person.name.as_ref()), new.person.role.to_string());
                let row = (&new.id, new.digest, new.parent, name, role, new.created_ms, new.expires_ms.map(clamp));
                let sql = "INSERT INTO credentials VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
                let is_surplus = new.browser.is_none() && is_full(&known.read());
                if is_surplus || new.revoked.is_cancelled() || db.execute(sql, row)? == 0 {
                    return Ok(None);
                }
                known.write().push(new.clone());
                Ok(Some(new))
            })
            .await
    }
}

fn is_full(known: &[Arc<Credential>]) -> bool {
    known.iter().filter(|held| held.browser.is_none() && held.id != SHARED_ID).count() >= MAX_TOKENS
}

fn read_all(db: &rusqlite::Connection, shared: Option<Credential>) -> rusqlite::Result<Vec<Arc<Credential>>> {
    let prunes = shared.is_some();
    let mut known: Vec<_> = shared.into_iter().map(Arc::new).collect();
    let mut select = db.prepare("SELECT * FROM credentials ORDER BY rowid")?;
    let mut rows = select.query([])?;
    let mut lapsed = Vec::new();
    while let Some(row) = rows.next()? {
        let (id, digest, parent, name, role, created_ms, expires_ms): (String, _, Option<Digest>, _, String, _, _) =
            row.try_into()?;
        let credential = match parent {
            None => {
                let person = Person { name: Some(name), role: database::from_json(&format!("\"{role}\""))? };
                Some(Credential::token(id, digest, person, created_ms, expires_ms))
            }
            Some(parent) => known
                .iter()
                .find(|token| token.digest == parent)
                .map(|token| token.child(id, digest, name, created_ms, expires_ms))
                .filter(Credential::is_live),
        };
        match credential {
            Some(credential) => known.push(Arc::new(credential)),
            None => lapsed.extend(prunes.then_some(digest)),
        }
    }
    for digest in lapsed {
        // A full disk must not stop the daemon from starting; the next start tries again.
        let _ = db.execute("DELETE FROM credentials WHERE digest = ?", [digest]);
    }
    Ok(known)
}

/// 244 random bits, in letters that fit a header, a cookie and a WebSocket subprotocol.
pub fn new_secret() -> String {
    format!("acpd_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

fn new_id() -> String {
    format!("{:012x}", Uuid::new_v4().as_u128() >> 80)
}

fn digest(secret: &str) -> Digest {
    Sha256::digest(secret).into()
}
