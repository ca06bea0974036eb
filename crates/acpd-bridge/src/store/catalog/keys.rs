//! The keys that a server makes for itself, such as that of its certificate.

use super::Catalog;
use crate::Result;
use rusqlite::OptionalExtension;

impl Catalog {
    /// What is stored under this name.
    pub async fn key(&self, name: &str) -> Result<Option<String>> {
        let (name, sql) = (name.to_owned(), "SELECT value FROM keys WHERE name = ?");
        self.thread.run(move |db| db.query_row(sql, [name], |row| row.get(0)).optional()).await
    }

    /// Stores `new` if the value is still `old`, and says whether it was.
    pub async fn swap_key(&self, name: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let row = (name.to_owned(), new.to_owned(), old.map(str::to_owned));
        let sql = match old {
            Some(_) => "UPDATE keys SET value = ?2 WHERE name = ?1 AND value = ?3",
            None => "INSERT OR IGNORE INTO keys SELECT ?1, ?2 WHERE ?3 IS NULL",
        };
        Ok(self.thread.run_synced(move |db| db.execute(sql, row)).await? > 0)
    }
}
