//! The tables, and the steps that bring an older database up to date.

use super::{Error, Result, Store, sql};

/// A step is never changed once it is released.
const STEPS: [&str; 1] = ["
    CREATE TABLE revision (number BIGINT NOT NULL);
    INSERT INTO revision VALUES (0);
    CREATE TABLE keys (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE credentials (
        id TEXT PRIMARY KEY, digest TEXT NOT NULL UNIQUE, name TEXT, role TEXT NOT NULL, hosts TEXT NOT NULL,
        maker TEXT, browser TEXT, created_ms BIGINT NOT NULL, expires_ms BIGINT, used_ms BIGINT
    );
    CREATE UNIQUE INDEX token_names ON credentials (name) WHERE maker IS NULL;
    CREATE TABLE codes (
        digest TEXT PRIMARY KEY, purpose TEXT NOT NULL, subject TEXT NOT NULL, maker TEXT NOT NULL,
        expires_ms BIGINT NOT NULL
    );
    CREATE TABLE replicas (id TEXT PRIMARY KEY, url TEXT NOT NULL, seen_ms BIGINT NOT NULL);
    CREATE TABLE hosts (
        id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, digest TEXT NOT NULL UNIQUE, role TEXT NOT NULL,
        replica TEXT, generation BIGINT NOT NULL, seen_ms BIGINT NOT NULL
    );
    CREATE TABLE guests (host TEXT NOT NULL, digest TEXT NOT NULL, created_ms BIGINT NOT NULL, PRIMARY KEY (host, digest));
    CREATE TABLE summaries (
        host TEXT NOT NULL REFERENCES hosts (name) ON DELETE CASCADE,
        id TEXT NOT NULL, place BIGINT NOT NULL, mark BIGINT NOT NULL, archived BIGINT NOT NULL,
        agent TEXT NOT NULL, project TEXT NOT NULL, title TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (host, id)
    );
    CREATE INDEX summaries_in_order ON summaries (place, host, id);
    CREATE INDEX summaries_by_id ON summaries (id);
    CREATE TABLE subscriptions (
        owner TEXT PRIMARY KEY, body TEXT NOT NULL, stated_ms BIGINT NOT NULL,
        credential TEXT REFERENCES credentials ON DELETE CASCADE,
        host TEXT, guest TEXT, FOREIGN KEY (host, guest) REFERENCES guests ON DELETE CASCADE
    );
    CREATE INDEX subscriptions_of_people ON subscriptions (credential);
    CREATE INDEX subscriptions_of_guests ON subscriptions (host, guest);
    CREATE TABLE told (
        host TEXT PRIMARY KEY REFERENCES hosts ON DELETE CASCADE, requests TEXT NOT NULL, rested_ms BIGINT NOT NULL
    );
    CREATE TABLE audit (number SERIAL_KEY, record TEXT NOT NULL)
"];

impl Store {
    pub(super) async fn migrate(&self) -> Result<()> {
        // Replicas may start together. The one that loses fails once, and then finds the work done.
        match self.take_steps().await {
            Err(_) if self.is_shared() => self.take_steps().await,
            outcome => outcome,
        }
    }

    async fn take_steps(&self) -> Result<()> {
        let lock = self.is_shared().then(|| sql!("SELECT pg_advisory_xact_lock(1633906788)"));
        let table = sql!("CREATE TABLE IF NOT EXISTS steps (number BIGINT PRIMARY KEY)");
        self.keep(Vec::from_iter(lock.into_iter().chain([table]))).await?;
        let taken = self.read(sql!("SELECT number FROM steps")).await?.len();
        let left = STEPS.get(taken..).ok_or_else(|| Error("a later version of acpd has written to it".into()))?;
        for (number, step) in (taken as u64..).zip(left) {
            let step = match self.is_shared() {
                true => step.replace("TEXT", "TEXT COLLATE \"C\"").replace("SERIAL_KEY", "BIGSERIAL PRIMARY KEY"),
                false => step.replace("SERIAL_KEY", "INTEGER PRIMARY KEY"),
            };
            let mut statements = vec![sql!("INSERT INTO steps VALUES ($1)", number)];
            statements.extend(step.split(';').map(|statement| sql!(statement)));
            self.keep(statements).await?;
        }
        Ok(())
    }
}
