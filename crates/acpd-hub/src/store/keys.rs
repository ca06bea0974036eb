//! The keys that a hub makes for itself, such as its certificate's.

use super::{Error, Result, Store, sql};
use acpd_bridge::catalog::new_secret;
use acpd_server::parts::Vault;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

impl Store {
    /// A secret that the first replica makes, and all share.
    pub async fn secret(&self, name: &str) -> Result<String> {
        self.swap_key(name, None, &new_secret()).await?;
        self.key(name).await?.ok_or_else(|| Error(format!("the key {name} is gone")))
    }

    async fn key(&self, name: &str) -> Result<Option<String>> {
        Ok(self.read(sql!("SELECT value FROM keys WHERE name = $1", name)).await?.first().map(|row| row.text(0)))
    }

    async fn swap_key(&self, name: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let swap = match old {
            None => sql!("INSERT INTO keys VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING name", name, new),
            Some(old) => {
                sql!("UPDATE keys SET value = $2 WHERE name = $1 AND value = $3 RETURNING name", name, new, old)
            }
        };
        Ok(!self.keep([swap]).await?.is_empty())
    }
}

type Answer<'a, T> = BoxFuture<'a, std::result::Result<T, acpd_bridge::Error>>;

impl Vault for Store {
    fn read<'a>(&'a self, name: &'a str) -> Answer<'a, Option<String>> {
        self.key(name).map_err(|Error(cause)| acpd_bridge::Error::Storage(cause)).boxed()
    }

    fn swap<'a>(&'a self, name: &'a str, old: Option<&'a str>, new: &'a str) -> Answer<'a, bool> {
        self.swap_key(name, old, new).map_err(|Error(cause)| acpd_bridge::Error::Storage(cause)).boxed()
    }
}
