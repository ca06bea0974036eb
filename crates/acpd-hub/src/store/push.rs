//! Browsers' subscriptions to Web Push, and what each host has had people told. Foreign keys end both with their owners.

use super::{Error, Holder, Result, Route, Store, Worth, json, sql};
use acpd_bridge::catalog::now_ms;
use acpd_server::parts::{Subscribers, Subscription};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

/// Of one host, which can make guests at will. One more ends the one that was stated longest ago.
const MAX_GUEST_SUBSCRIPTIONS: u64 = 64;

/// It outlasts a tunnel, so that no new one repeats a notice or starts with a fresh allowance.
#[derive(Default)]
pub struct Told {
    /// Marks of the latest requests that were told of, oldest first.
    pub requests: Vec<String>,
    /// When the host has its whole allowance of notices again.
    pub rested_ms: u64,
}

/// What the subscription of a host's guest is stored under. That of a person's browser is under its credential's id.
pub fn guest_id(host: &Route, digest: &str) -> String {
    format!("{}/{digest}", host.id)
}

impl Store {
    /// The live browsers of the people who may use this host.
    pub async fn subscribed_people(&self, host: &Route) -> Result<Vec<(Holder, Subscription)>> {
        let query = format!(
            "SELECT {}, body FROM subscriptions JOIN credentials ON id = credential WHERE hosts = 'null' OR hosts LIKE $1",
            super::credentials::COLUMNS
        );
        let (mut found, now) = (Vec::new(), now_ms());
        for row in self.read(sql!(query, format!("%\"{}\"%", host.name))).await? {
            let holder = Holder::read(&row)?;
            if holder.is_live_at(now) {
                found.push((holder, row.json(row.0.len() - 1)?));
            }
        }
        Ok(found)
    }

    /// By their digests. Only the host knows which of them are still live.
    pub async fn subscribed_guests(&self, host: &Route) -> Result<Vec<(String, Subscription)>> {
        let rows = self.read(sql!("SELECT guest, body FROM subscriptions WHERE host = $1", &host.id)).await?;
        rows.iter().map(|row| Ok((row.text(0), row.json(1)?))).collect()
    }

    pub async fn told(&self, host: &Route) -> Result<Told> {
        match self.read(sql!("SELECT requests, rested_ms FROM told WHERE host = $1", &host.id)).await?.first() {
            Some(row) => Ok(Told { requests: row.json(0)?, rested_ms: row.number(1) }),
            None => Ok(Told::default()),
        }
    }

    /// Says whether the tunnel is still the host's. One that was replaced or revoked may tell nobody.
    pub async fn set_told(&self, host: &Route, told: &Told) -> Result<bool> {
        let upsert = "INSERT INTO told SELECT id, $3, $4 FROM hosts WHERE id = $1 AND generation = $2
                      ON CONFLICT (host) DO UPDATE SET requests = $3, rested_ms = $4 RETURNING host";
        let upsert = sql!(upsert, &host.id, host.generation, json(&told.requests), told.rested_ms);
        Ok(!self.write(Worth::Replaceable, vec![upsert], Vec::new()).await?.is_empty())
    }

    async fn subscription(&self, owner: &str) -> Result<Option<Subscription>> {
        let rows = self.read(sql!("SELECT credential, body FROM subscriptions WHERE owner = $1", owner)).await?;
        match rows.first() {
            Some(row) if row.maybe_text(0).is_none() || self.holder(owner).await?.is_some() => row.json(1),
            _ => Ok(None),
        }
    }

    async fn set_subscription(&self, owner: &str, new: Option<&Subscription>) -> Result<()> {
        let guest = owner.split_once('/');
        // A host's guests must not keep the database from people.
        let _bulk = if guest.is_some() { Some(self.bulk.acquire().await) } else { None };
        let mut statements = vec![sql!("DELETE FROM subscriptions WHERE owner = $1", owner)];
        let add = |from: &str| format!("INSERT INTO subscriptions SELECT $1, $2, $3, {from} ON CONFLICT DO NOTHING");
        match (new.map(Subscription::text), guest) {
            (None, _) => {}
            (Some(body), None) => {
                statements.push(sql!(
                    add("id, NULL, NULL FROM credentials WHERE id = $4"),
                    owner,
                    body,
                    now_ms(),
                    owner
                ));
            }
            (Some(body), Some((host, digest))) => {
                let prune = "DELETE FROM subscriptions WHERE host = $1 AND owner NOT IN (
                                 SELECT owner FROM subscriptions WHERE host = $1 ORDER BY stated_ms DESC LIMIT $2)";
                let add = add("NULL, host, digest FROM guests WHERE host = $4 AND digest = $5");
                statements.push(sql!(prune, host, MAX_GUEST_SUBSCRIPTIONS - 1));
                statements.push(sql!(add, owner, body, now_ms(), host, digest));
            }
        }
        self.keep(statements).await.map(drop)
    }
}

type Answer<'a, T> = BoxFuture<'a, std::result::Result<T, acpd_bridge::Error>>;

/// Its cause may name the database's address, which is not for a caller to read.
fn unavailable(error: Error) -> acpd_bridge::Error {
    acpd_bridge::Error::Storage(acpd_server::parts::Problem::from(error).message)
}

impl Subscribers for Store {
    fn get<'a>(&'a self, credential: &'a str) -> Answer<'a, Option<Subscription>> {
        self.subscription(credential).map_err(unavailable).boxed()
    }

    fn set<'a>(&'a self, credential: &'a str, new: Option<&'a Subscription>) -> Answer<'a, ()> {
        self.set_subscription(credential, new).map_err(unavailable).boxed()
    }
}
