//! The keys that a server makes for itself. Replicas share them.

use acpd_bridge::Error;
use acpd_bridge::catalog::Catalog;
use futures_util::future::BoxFuture;

/// Values by name.
pub trait Vault: Send + Sync {
    /// Gives `None` if nothing has that name.
    fn read<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<String>, Error>>;

    /// Stores `new` if the value is still `old`, and says whether it was.
    fn swap<'a>(&'a self, name: &'a str, old: Option<&'a str>, new: &'a str) -> BoxFuture<'a, Result<bool, Error>>;
}

impl Vault for Catalog {
    fn read<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<String>, Error>> {
        Box::pin(self.key(name))
    }

    fn swap<'a>(&'a self, name: &'a str, old: Option<&'a str>, new: &'a str) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(self.swap_key(name, old, new))
    }
}
