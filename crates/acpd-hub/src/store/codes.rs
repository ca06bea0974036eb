//! Codes that work once: invitations for hosts, and sign-in links for browsers.

use super::credentials::digest_of;
use super::{Result, Store, sql};
use acpd_bridge::catalog::{new_secret, now_ms};
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Purpose {
    Join,
    SignIn,
}

impl Purpose {
    pub(super) fn name(self) -> &'static str {
        match self {
            Purpose::Join => "join",
            Purpose::SignIn => "sign-in",
        }
    }
}

impl Store {
    /// The code ends with the credential `maker`, which keeps only its `most` latest ones of this purpose.
    pub async fn make_code(
        &self,
        purpose: Purpose,
        subject: &str,
        maker: &str,
        life: Duration,
        most: usize,
    ) -> Result<(String, u64)> {
        let (code, now, purpose) = (new_secret().split_off("acpd_".len() + 32), now_ms(), purpose.name());
        let expires_ms = now.saturating_add(life.as_millis() as u64);
        let prune = "DELETE FROM codes WHERE expires_ms <= $1 OR maker = $2 AND purpose = $3 AND digest NOT IN (
                         SELECT digest FROM codes WHERE maker = $2 AND purpose = $3 ORDER BY expires_ms DESC LIMIT $4)";
        let add = "INSERT INTO codes VALUES ($1, $2, $3, $4, $5)";
        let prune = sql!(prune, now, maker, purpose, most as u64 - 1);
        self.keep([prune, sql!(add, digest_of(&code), purpose, subject, maker, expires_ms)]).await?;
        Ok((code, expires_ms))
    }

    /// Uses a code up, and gives its subject and its maker. A wrong code costs no write, since anybody can send one.
    pub async fn take_code(&self, purpose: Purpose, code: &str) -> Result<Option<(String, String)>> {
        let statement = |verb: &str, end: &str| {
            let text = format!("{verb} FROM codes WHERE digest = $1 AND purpose = $2 AND expires_ms > $3 {end}");
            sql!(text, digest_of(code), purpose.name(), now_ms())
        };
        if self.read(statement("SELECT subject", "")).await?.is_empty() {
            return Ok(None);
        }
        let taken = self.keep([statement("DELETE", "RETURNING subject, maker")]).await?;
        Ok(taken.first().map(|row| (row.text(0), row.text(1))))
    }
}
