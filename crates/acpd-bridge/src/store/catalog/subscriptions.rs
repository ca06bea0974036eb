//! Where browsers take notifications. A subscription is a part of its credential, and so ends with it.

use super::{Credential, Tokens};
use crate::Result;
use std::sync::Arc;

impl Tokens {
    /// The live credentials that have a subscription, each with its text.
    pub fn subscribers(&self) -> Vec<(Arc<Credential>, Arc<str>)> {
        let known = self.catalog.credentials.read();
        let subscribed = known.iter().filter_map(|held| Some((held.subscription.lock().clone()?, held)));
        subscribed.filter(|(_, held)| held.is_live()).map(|(text, held)| (held.clone(), text)).collect()
    }

    /// Replaces or ends the subscription of the stored credential with this id.
    pub async fn subscribe(&self, id: &str, text: Option<String>) -> Result<()> {
        let (known, text) = (self.catalog.credentials.clone(), text.map(Arc::<str>::from));
        let is_changed = |held: &&Arc<Credential>| held.id == id && *held.subscription.lock() != text;
        let Some(held) = known.read().iter().find(is_changed).cloned() else { return Ok(()) };
        let change = move |db: &mut rusqlite::Connection| {
            db.execute("UPDATE credentials SET subscription = ? WHERE id = ?", (&text, &held.id))?;
            *held.subscription.lock() = text;
            Ok(())
        };
        self.catalog.thread.run_synced(change).await
    }
}
