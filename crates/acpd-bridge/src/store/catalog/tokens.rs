//! Who may come in: the shared token, named tokens, the browsers that signed in with either, and their links.
//!
//! Only digests are kept. Requests are checked against memory; a change is on disk before it is reported.

use super::credential::{Credential, Digest, digest};
use super::{Catalog, Keyless, clamp, database, generated, links, now_ms};
use crate::{Action, Error, Person, Result, Role};
use acpd_wire::SessionId;
use rusqlite::{Connection, Row};
use std::sync::Arc;
use subtle::ConstantTimeEq;
use uuid::Uuid;

const SHARED_ID: &str = "shared";
const MAX_NAME_CHARS: usize = 64;
/// Every request is compared with each of them.
const MAX_TOKENS: usize = 1000;
/// Per token. One more sign-in ends the oldest.
const MAX_BROWSERS: usize = 64;

/// The credentials of a daemon. It checks no rights: the caller does.
#[derive(Clone)]
pub struct Tokens {
    pub(super) catalog: Catalog,
}

impl Catalog {
    /// There are none until [`Tokens::load`] has read them.
    pub fn tokens(&self) -> Tokens {
        Tokens { catalog: self.clone() }
    }
}

impl Tokens {
    /// Reads the stored credentials. Browsers that signed in with another shared token are forgotten for good; with
    /// no shared token given they are only left out.
    pub async fn load(catalog: Catalog, shared: Option<Digest>) -> Result<Tokens> {
        let owner = Person::new(None, Role::Admin);
        let shared = shared.map(|digest| Credential::token(SHARED_ID.into(), digest, owner, 0, None));
        let known = catalog.thread.run(|db| read_all(db, shared)).await?;
        *catalog.credentials.write() = known;
        Ok(Tokens { catalog })
    }

    /// The live credential that has this secret. This counts as a use of it.
    pub fn verify(&self, secret: &str) -> Option<Arc<Credential>> {
        self.verify_at(secret, now_ms())
    }

    /// Counts a use that shows no secret, such as a message on an open socket.
    pub fn note_use(&self, held: &Credential) {
        let now = now_ms();
        if held.is_live_at(now) {
            self.note_use_at(held, now);
        }
    }

    /// Named tokens, expired ones too, and live browsers and links; oldest first.
    pub fn list(&self) -> Vec<Arc<Credential>> {
        let listed = |held: &&Arc<Credential>| is_stored(held) && (held.maker.is_none() || held.is_live());
        self.catalog.credentials.read().iter().filter(listed).cloned().collect()
    }

    /// Makes a named token, which sees only `session` if that is given. Its secret is returned once and kept nowhere.
    pub async fn create(
        &self,
        name: &str,
        role: Role,
        session: Option<SessionId>,
        expires_ms: Option<u64>,
    ) -> Result<(String, Arc<Credential>)> {
        check_token_name(name)?;
        session.as_ref().map_or(Ok(()), |_| check_confinable(role))?;
        let (secret, person) = (new_secret(), Person { session, ..Person::new(Some(name.to_owned()), role) });
        let token = Credential::token(new_id(), digest(&secret), person, now_ms(), expires_ms);
        Ok((secret, self.insert(token, has_room_for_token).await?))
    }

    /// Makes a credential that ends with `token`, and can also be revoked by itself.
    pub async fn create_browser(
        &self,
        token: &Arc<Credential>,
        label: &str,
        local: bool,
    ) -> Result<(String, Arc<Credential>)> {
        self.create_browser_as(new_id(), token, label, local).await
    }

    pub(super) async fn create_browser_as(
        &self,
        id: String,
        token: &Arc<Credential>,
        label: &str,
        local: bool,
    ) -> Result<(String, Arc<Credential>)> {
        if token.maker.is_some() {
            return Err(Error::Invalid("Only a token can sign a browser in".into()));
        }
        let (secret, now) = (new_secret(), now_ms());
        let browser = Credential::token(id, digest(&secret), token.person.clone(), now, None);
        let browser = browser.made_by(token).in_browser(label, local).used_at(Some(now));
        let browser = self.insert(browser, |_, _| Ok(())).await?;
        let is_sibling = |held: &&Arc<Credential>| !held.is_link() && held.is_or_comes_from(&token.id);
        let browsers = self.catalog.credentials.read().clone();
        if let Some(oldest) =
            browsers.iter().rev().filter(is_sibling).filter(|held| held.maker.is_some()).nth(MAX_BROWSERS)
        {
            self.revoke(&oldest.id).await?;
        }
        Ok((secret, browser))
    }

    /// Ends the token with this name, or the credential with this id, with all that was made with it, and returns it.
    ///
    /// It stops working at once, also if the change cannot be stored; the call can then be repeated.
    pub async fn revoke(&self, name_or_id: &str) -> Result<Option<Arc<Credential>>> {
        let has_own_name = |held: &Credential| held.maker.is_none() || held.is_link();
        let is_named = |held: &Credential| has_own_name(held) && held.person.name.as_deref() == Some(name_or_id);
        let is_meant = |held: &Credential| is_named(held) || (held.id == name_or_id && is_stored(held));
        let known = self.catalog.credentials.clone();
        let found = known.read().iter().find(|held| is_meant(held)).cloned();
        let Some(credential) = found else { return Ok(None) };
        credential.revoked.cancel();
        self.catalog
            .thread
            .run_synced(move |db| {
                remove(db, &known, |held| held.is_or_comes_from(&credential.id))?;
                Ok(Some(credential))
            })
            .await
    }

    /// Whether nobody can come in under this name any more. A bridge that has loaded no credentials cannot tell.
    pub(crate) fn has_ended(&self, name: &str) -> bool {
        let known = self.catalog.credentials.read();
        !known.is_empty() && !known.iter().any(|held| held.person.name.as_deref() == Some(name) && held.is_live())
    }

    pub(super) fn verify_at(&self, secret: &str, now: u64) -> Option<Arc<Credential>> {
        self.find(secret, now).filter(|held| !held.is_unopened_link()).inspect(|held| self.note_use_at(held, now))
    }

    pub(super) fn find(&self, secret: &str, now: u64) -> Option<Arc<Credential>> {
        // Comparing words rather than bytes keeps a request cheap among hundreds of credentials.
        let words =
            |digest: &Digest| -> [u64; 4] { std::array::from_fn(|at| u64::from_ne_bytes(digest.as_chunks().0[at])) };
        let offered = words(&digest(secret));
        let known = self.catalog.credentials.read();
        known
            .iter()
            .find(|held| words(&held.digest).ct_eq(&offered).into())
            .filter(|held| held.is_live_at(now))
            .cloned()
    }

    pub(super) fn note_use_at(&self, held: &Credential, now: u64) {
        if is_stored(held) && held.note_use(now) {
            self.catalog.thread.defer(|pending| _ = pending.uses.insert(held.id.clone(), now));
        }
    }

    /// Memory changes on the catalog's thread, so a caller that goes away cannot leave it out of step with the disk.
    /// `has_room` is asked there too, so that callers cannot pass a limit together.
    pub(super) async fn insert(
        &self,
        new: Credential,
        has_room: fn(&[Arc<Credential>], &Credential) -> Result<()>,
    ) -> Result<Arc<Credential>> {
        let (known, new) = (self.catalog.credentials.clone(), Arc::new(new));
        let change = move |db: &mut Connection| {
            remove(db, &known, |held| held.maker.is_some() && !held.is_live())?;
            if new.maker.as_ref().is_some_and(|maker| !maker.is_live()) {
                return Ok(Err(Error::Invalid("The token was revoked or has expired".into())));
            }
            if let Err(full) = has_room(&known.read(), &new) {
                return Ok(Err(full));
            }
            write_row(db, &new)?;
            known.write().push(new.clone());
            Ok(Ok(new))
        };
        self.catalog.thread.run_synced(change).await?
    }
}

pub(super) fn has_room_for_token(known: &[Arc<Credential>], new: &Credential) -> Result<()> {
    let named = known.iter().filter(|held| held.maker.is_none() && is_stored(held));
    let name = new.person.name.as_deref().unwrap_or_default();
    Err(Error::Invalid(match () {
        _ if named.clone().any(|held| held.person.name == new.person.name) => format!(
            "A token named {name:?} exists already, though it may have expired; end it with `acpd token revoke`"
        ),
        _ if named.count() >= MAX_TOKENS => {
            format!("A daemon has at most {MAX_TOKENS} named tokens; end one with `acpd token revoke`")
        }
        _ => return Ok(()),
    }))
}

/// Refuses a name that a token may not have.
pub fn check_token_name(name: &str) -> Result<()> {
    let fits = |letter: char| letter.is_alphanumeric() || "._@+-".contains(letter);
    if !name.starts_with(char::is_alphanumeric) || !name.chars().all(fits) || name.chars().count() > MAX_NAME_CHARS {
        return Err(Error::Invalid(format!(
            "A token's name has 1 to {MAX_NAME_CHARS} letters, digits or `._@+-` and starts with a letter or \
                 digit; {name:?} does not"
        )));
    }
    Ok(())
}

/// The others come from the daemon's settings, and can be neither listed nor revoked.
fn is_stored(held: &Credential) -> bool {
    held.maker.is_some() || (held.id != SHARED_ID && held.keyless().is_none())
}

/// The agent obeys whoever may prompt, so nothing could keep them to one session.
pub(crate) fn check_confinable(role: Role) -> Result<()> {
    match role < Action::Prompt.needs() {
        true => Ok(()),
        false => Err(Error::Invalid(format!(
            "Only a viewer or an approver can be confined to a session: an {role} could have the agent read any other"
        ))),
    }
}

/// Oldest first, so a credential comes after the one that it was made with.
pub(super) type Known = Arc<parking_lot::RwLock<Vec<Arc<Credential>>>>;

fn remove(db: &Connection, known: &Known, is_meant: impl Fn(&Credential) -> bool) -> rusqlite::Result<()> {
    let ids = Vec::from_iter(known.read().iter().filter(|held| is_meant(held)).map(|held| held.id.clone()));
    if !ids.is_empty() {
        let sql = "DELETE FROM credentials WHERE id IN (SELECT value FROM json_each(?))";
        db.execute(sql, [acpd_wire::Json::of(&ids).text()])?;
        known.write().retain(|held| !ids.contains(&held.id));
    }
    Ok(())
}

const COLUMNS: &str = "id, digest, parent_digest, name, role, created_ms, expires_ms, session, used_ms, local";

/// `name` holds a token's name, or else what the browser called itself. A browser's row has no `session`, since it
/// has its token's, so a row with both a parent and a session is a link.
fn write_row(db: &Connection, new: &Credential) -> rusqlite::Result<()> {
    let parent = new.maker.as_ref().map(|maker| maker.digest);
    let name = if parent.is_some() { &new.browser } else { &new.person.name }.as_deref().unwrap_or_default();
    let session = new.person.session.as_deref().filter(|_| parent.is_none() || new.is_link());
    let (role, expires_ms, used_ms) = (new.person.role.to_string(), new.expires_ms.map(clamp), new.last_used_ms());
    let row = (&new.id, new.digest, parent, name, role, new.created_ms, expires_ms, session, used_ms, new.local);
    db.execute(&format!("INSERT INTO credentials ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"), row).map(drop)
}

/// Gives `None` for a browser or a link that has ended.
fn read_row(row: &Row, known: &[Arc<Credential>]) -> rusqlite::Result<Option<Credential>> {
    type Columns =
        (String, Digest, Option<Digest>, String, String, u64, Option<u64>, Option<String>, Option<u64>, bool);
    let (id, digest, parent, name, role, created_ms, expires_ms, session, used_ms, local): Columns = row.try_into()?;
    let (role, session) = (database::from_json(&format!("\"{role}\""))?, session.map(SessionId::from));
    let of = |person| Credential::token(id.clone(), digest, person, created_ms, expires_ms).used_at(used_ms);
    let own_name = (id != generated::ID).then(|| name.clone());
    let Some(parent) = parent else { return Ok(Some(of(Person { session, ..Person::new(own_name, role) }))) };
    let Some(maker) = known.iter().find(|maker| maker.digest == parent) else { return Ok(None) };
    let made = match session {
        Some(session) if used_ms.is_none() => of(links::guest(&id, role, session, maker)),
        Some(session) => of(links::guest(&id, role, session, maker)).in_browser(&name, false),
        None => of(maker.person.clone()).in_browser(&name, local),
    };
    *made.subscription.lock() = row.get("subscription")?;
    Ok(Some(made.made_by(maker)).filter(Credential::is_live))
}

fn read_all(db: &Connection, shared: Option<Credential>) -> rusqlite::Result<Vec<Arc<Credential>>> {
    let prunes = shared.is_some();
    let mut known: Vec<_> = shared.into_iter().chain(Keyless::ALL.map(Keyless::credential)).map(Arc::new).collect();
    let mut select = db.prepare(&format!("SELECT {COLUMNS}, subscription FROM credentials ORDER BY rowid"))?;
    let mut rows = select.query([])?;
    let mut lapsed = Vec::new();
    while let Some(row) = rows.next()? {
        match read_row(row, &known)? {
            // A token that the operator gives replaces the generated one, which can still be listed and revoked.
            Some(credential) if prunes && credential.id == generated::ID => {
                credential.revoked.cancel();
                known.push(Arc::new(credential));
            }
            Some(credential) => known.push(Arc::new(credential)),
            None => {
                let (id, parent): (String, Option<Digest>) = (row.get(0)?, row.get(2)?);
                lapsed.extend((prunes || known.iter().any(|maker| Some(maker.digest) == parent)).then_some(id));
            }
        }
    }
    for id in lapsed {
        // A full disk must not stop the daemon from starting; the next start tries again.
        let _ = db.execute("DELETE FROM credentials WHERE id = ?", [id]);
    }
    Ok(known)
}

pub(super) fn store_use(db: &Connection, id: &str, used_ms: u64) -> rusqlite::Result<()> {
    db.prepare_cached("UPDATE credentials SET used_ms = ? WHERE id = ?")?.execute((clamp(used_ms), id)).map(drop)
}

/// 244 random bits, in letters that fit a header, a cookie and a WebSocket subprotocol.
pub fn new_secret() -> String {
    format!("acpd_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

/// An id that no credential has had.
pub fn new_id() -> String {
    format!("{:012x}", Uuid::new_v4().as_u128() >> 80)
}
