//! People's tokens, and the browsers that those have signed in. Only digests are kept.

use super::{Result, Row, Statement, Store, json, sql};
use acpd_bridge::catalog::{hex, new_secret, now_ms, token_digest};
use acpd_wire::Role;
use std::collections::HashMap;

const HOUR_MS: u64 = 60 * 60 * 1000;
/// A browser's credential ends once it has not been used for this long.
const MAX_UNUSED_MS: u64 = 30 * 24 * HOUR_MS;
/// Of one token. One more ends the one that was used longest ago.
const MAX_BROWSERS: u64 = 64;
pub(super) const COLUMNS: &str = "id, name, role, hosts, maker, browser, created_ms, expires_ms, used_ms";

/// Whoever holds one credential.
#[derive(Clone, Debug)]
pub struct Holder {
    pub id: String,
    /// The owner and the holders of the shared token have none.
    pub name: Option<String>,
    pub role: Role,
    /// The only hosts that they may use, if that is not all.
    pub hosts: Option<Vec<String>>,
    /// For a browser, the id of the token that signed it in.
    pub maker: Option<String>,
    /// What the browser called itself.
    pub browser: Option<String>,
    pub created_ms: u64,
    pub expires_ms: Option<u64>,
    pub used_ms: Option<u64>,
}

impl Holder {
    pub(super) fn read(row: &Row) -> Result<Holder> {
        let text = |column| row.maybe_text(column).map(str::to_owned);
        Ok(Holder {
            id: row.text(0),
            name: text(1),
            role: row.json(2)?,
            hosts: row.json(3)?,
            maker: text(4),
            browser: text(5),
            created_ms: row.number(6),
            expires_ms: row.maybe_number(7),
            used_ms: row.maybe_number(8),
        })
    }

    pub(super) fn is_live_at(&self, now: u64) -> bool {
        let is_stale = self.maker.is_some() && now.saturating_sub(self.used_ms.unwrap_or(0)) >= MAX_UNUSED_MS;
        !is_stale && self.expires_ms.is_none_or(|end| now < end)
    }
}

pub(super) fn digest_of(secret: &str) -> String {
    hex(&token_digest(secret))
}

/// Makes every replica check its streams.
pub(super) fn revise() -> Statement {
    sql!("UPDATE revision SET number = number + 1")
}

impl Store {
    /// It grows whenever a credential or a host ends.
    pub async fn revision(&self) -> Result<u64> {
        Ok(self.read(sql!("SELECT number FROM revision")).await?.first().map_or(0, |row| row.number(0)))
    }

    /// The holder of a secret, whether its maker is stored, and the revision at which both were true.
    pub async fn holder_of(&self, secret: &str) -> Result<Option<(Holder, bool, u64)>> {
        let query = format!(
            "SELECT {COLUMNS}, (SELECT made.id FROM credentials AS made WHERE made.id = own.maker),
             (SELECT number FROM revision) FROM credentials AS own WHERE digest = $1"
        );
        let Some(row) = self.read(sql!(query, digest_of(secret))).await?.pop() else { return Ok(None) };
        let (holder, now) = (Holder::read(&row)?, now_ms());
        if !holder.is_live_at(now) {
            return Ok(None);
        }
        if now.saturating_sub(holder.used_ms.unwrap_or(0)) >= HOUR_MS {
            self.keep([sql!("UPDATE credentials SET used_ms = $2 WHERE id = $1", &holder.id, now)]).await?;
        }
        Ok(Some((holder, row.maybe_text(9).is_some(), row.number(10))))
    }

    pub async fn holder(&self, id: &str) -> Result<Option<Holder>> {
        let rows = self.read(sql!(format!("SELECT {COLUMNS} FROM credentials WHERE id = $1"), id)).await?;
        Ok(rows.first().map(Holder::read).transpose()?.filter(|holder| holder.is_live_at(now_ms())))
    }

    /// Oldest first.
    pub async fn holders(&self) -> Result<Vec<Holder>> {
        let rows = self.read(sql!(format!("SELECT {COLUMNS} FROM credentials ORDER BY created_ms, id"))).await?;
        rows.iter().map(Holder::read).collect()
    }

    /// The maker of each credential, by its id.
    pub async fn makers(&self) -> Result<HashMap<String, Option<String>>> {
        let rows = self.read(sql!("SELECT id, maker FROM credentials")).await?;
        Ok(rows.iter().map(|row| (row.text(0), row.maybe_text(1).map(str::to_owned))).collect())
    }

    /// Gives its secret, or `None` if a token has that name already.
    pub async fn add_holder(&self, new: &Holder) -> Result<Option<String>> {
        let secret = new_secret();
        let mut statements = Vec::new();
        if let Some(maker) = &new.maker {
            let prune = "DELETE FROM credentials WHERE maker = $1 AND id NOT IN (
                             SELECT id FROM credentials WHERE maker = $1 ORDER BY used_ms DESC LIMIT $2)";
            statements.extend([sql!(prune, maker, MAX_BROWSERS - 1), revise()]);
        }
        statements.push(sql!(
            "INSERT INTO credentials VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING RETURNING id",
            &new.id,
            digest_of(&secret),
            new.name.as_ref(),
            json(&new.role),
            json(&new.hosts),
            new.maker.as_ref(),
            new.browser.as_ref(),
            new.created_ms,
            new.expires_ms,
            new.used_ms,
        ));
        Ok((!self.keep(statements).await?.is_empty()).then_some(secret))
    }

    /// Ends a token by its name or id, with its browsers and codes, or one browser by its id.
    pub async fn revoke(&self, name: &str) -> Result<Option<Holder>> {
        let query = format!("SELECT {COLUMNS} FROM credentials WHERE id = $1 OR name = $1 AND maker IS NULL");
        let Some(row) = self.read(sql!(query, name)).await?.pop() else { return Ok(None) };
        let holder = Holder::read(&row)?;
        let credentials = sql!("DELETE FROM credentials WHERE id = $1 OR maker = $1", &holder.id);
        self.keep([revise(), credentials, sql!("DELETE FROM codes WHERE maker = $1", &holder.id)]).await?;
        Ok(Some(holder))
    }
}
