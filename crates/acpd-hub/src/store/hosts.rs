//! The hosts, the replica that has each one's tunnel, and the browsers that hosts' own links have signed in.

use super::credentials::{digest_of, revise};
use super::{Hint, Result, Row, Store, Worth, json, sql};
use acpd_bridge::catalog::{new_id, new_secret, now_ms};
use acpd_wire::Role;
use std::collections::HashSet;

/// Of one host. One more ends the oldest.
const MAX_GUESTS: u64 = 2000;
/// A host's report may be older than a sign-in, so it does not end one as fresh as this.
const FRESH_GUEST_MS: u64 = 60_000;
const ROUTES: &str =
    "SELECT hosts.id, name, role, replica, url, generation, hosts.seen_ms, (SELECT number FROM revision)
                      FROM hosts LEFT JOIN replicas ON replicas.id = replica";

/// A host, and the way to it.
#[derive(Clone, Debug)]
pub struct Route {
    /// A host that joins under an old name has a new id.
    pub id: String,
    pub name: String,
    pub role: Role,
    /// The id and the address of the replica that has its tunnel.
    pub replica: Option<(String, String)>,
    /// It grows with each tunnel.
    pub generation: u64,
    pub seen_ms: u64,
    /// The store's, when this was read.
    pub revision: u64,
}

impl Route {
    fn read(row: &Row) -> Result<Route> {
        Ok(Route {
            id: row.text(0),
            name: row.text(1),
            role: row.json(2)?,
            replica: row.maybe_text(3).map(|id| (id.to_owned(), row.text(4))),
            generation: row.number(5),
            seen_ms: row.number(6),
            revision: row.number(7),
        })
    }
}

fn first(rows: &[Row]) -> Result<Option<Route>> {
    rows.first().map(Route::read).transpose()
}

impl Store {
    /// In the order of their names.
    pub async fn routes(&self) -> Result<Vec<Route>> {
        self.read(sql!(format!("{ROUTES} ORDER BY name"))).await?.iter().map(Route::read).collect()
    }

    pub async fn route(&self, name: &str) -> Result<Option<Route>> {
        first(&self.read(sql!(format!("{ROUTES} WHERE name = $1"), name)).await?)
    }

    pub async fn host_with(&self, credential: &str) -> Result<Option<Route>> {
        first(&self.read(sql!(format!("{ROUTES} WHERE digest = $1"), digest_of(credential))).await?)
    }

    /// Gives its credential, or `None` if the name is taken.
    pub async fn add_host(&self, name: &str, role: Role) -> Result<Option<String>> {
        let secret = new_secret();
        let add = "INSERT INTO hosts VALUES ($1, $2, $3, $4, NULL, 0, $5) ON CONFLICT DO NOTHING RETURNING id";
        let add = sql!(add, new_id(), name, digest_of(&secret), json(&role), now_ms());
        let added = self.write(Worth::Lasting, vec![add], vec![Hint::Host(name.into())]).await?;
        Ok((!added.is_empty()).then_some(secret))
    }

    pub async fn remove_host(&self, Route { id, name, .. }: &Route) -> Result<()> {
        let statements =
            vec![revise(), sql!("DELETE FROM guests WHERE host = $1", id), sql!("DELETE FROM hosts WHERE id = $1", id)];
        self.write(Worth::Lasting, statements, vec![Hint::Host(name.clone())]).await.map(drop)
    }

    /// Gives a new tunnel the route, and gives its generation unless the host is gone.
    pub async fn claim(&self, host: &Route, replica: &str) -> Result<Option<u64>> {
        let claim = "UPDATE hosts SET replica = $2, generation = generation + 1, seen_ms = $3 WHERE id = $1
                     RETURNING generation";
        let claim = vec![sql!(claim, &host.id, replica, now_ms())];
        let claimed = self.write(Worth::Replaceable, claim, vec![Hint::Host(host.name.clone())]).await?;
        Ok(claimed.first().map(|row| row.number(0)))
    }

    /// Says where the tunnel of this generation is, if anywhere. A later tunnel's route stays as it is.
    pub async fn set_route(&self, host: &Route, replica: Option<&str>) -> Result<()> {
        let update = "UPDATE hosts SET replica = $3, seen_ms = $4 WHERE id = $1 AND generation = $2";
        let update = vec![sql!(update, &host.id, host.generation, replica, now_ms())];
        self.write(Worth::Replaceable, update, vec![Hint::Host(host.name.clone())]).await.map(drop)
    }

    /// Notes that a replica lives. Gives each other one, and each that only a route still names, with its last beat.
    pub async fn beat(&self, replica: &str, url: &str) -> Result<Vec<(String, u64)>> {
        let beat = "INSERT INTO replicas VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET seen_ms = $3";
        let others = "SELECT id, seen_ms FROM replicas WHERE id <> $1 UNION
                      SELECT replica, 0 FROM hosts WHERE replica NOT IN (SELECT id FROM replicas)";
        let statements = vec![sql!(beat, replica, url, now_ms()), sql!(others, replica)];
        let rows = self.write(Worth::Replaceable, statements, Vec::new()).await?;
        Ok(rows.iter().map(|row| (row.text(0), row.number(1))).collect())
    }

    /// The replicas that have had this address, each with its last beat.
    pub async fn replicas_at(&self, url: &str) -> Result<Vec<(String, u64)>> {
        let rows = self.read(sql!("SELECT id, seen_ms FROM replicas WHERE url = $1", url)).await?;
        Ok(rows.iter().map(|row| (row.text(0), row.number(1))).collect())
    }

    /// Takes a replica's routes from it. Its hosts were last seen at `seen_ms`.
    pub async fn bury(&self, replica: &str, seen_ms: u64) -> Result<()> {
        let routes = "UPDATE hosts SET replica = NULL, seen_ms = CASE WHEN seen_ms > $2 THEN seen_ms ELSE $2 END
                      WHERE replica = $1";
        let statements = vec![sql!(routes, replica, seen_ms), sql!("DELETE FROM replicas WHERE id = $1", replica)];
        self.write(Worth::Replaceable, statements, vec![Hint::Everything]).await.map(drop)
    }

    /// The host whose link signed in the browser with this secret, and the digest by which that host knows it.
    pub async fn guest(&self, host: &str, secret: &str) -> Result<Option<(Route, String)>> {
        let digest = digest_of(secret);
        let query = format!(
            "{ROUTES} WHERE name = $1 AND EXISTS (SELECT 1 FROM guests WHERE host = hosts.id AND guests.digest = $2)"
        );
        Ok(first(&self.read(sql!(query, host, &digest)).await?)?.map(|route| (route, digest)))
    }

    pub async fn add_guest(&self, host: &Route, secret: &str) -> Result<()> {
        let _bulk = self.bulk.acquire().await;
        let prune = "DELETE FROM guests WHERE host = $1 AND digest NOT IN (
                         SELECT digest FROM guests WHERE host = $1 ORDER BY created_ms DESC LIMIT $2)";
        let add = "INSERT INTO guests VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.keep([sql!(prune, &host.id, MAX_GUESTS - 1), sql!(add, &host.id, digest_of(secret), now_ms())])
            .await
            .map(drop)
    }

    /// Forgets the guests that their host has ended, and would refuse in any case.
    pub async fn keep_guests(&self, host: &Route, digests: &HashSet<String>) -> Result<()> {
        let _bulk = self.bulk.acquire().await;
        let before = now_ms().saturating_sub(FRESH_GUEST_MS);
        let known =
            self.read(sql!("SELECT digest FROM guests WHERE host = $1 AND created_ms < $2", &host.id, before)).await?;
        let ended = known.iter().map(|row| row.text(0)).filter(|digest| !digests.contains(digest));
        let delete = |digest: String| sql!("DELETE FROM guests WHERE host = $1 AND digest = $2", &host.id, digest);
        let statements = Vec::from_iter(ended.map(delete));
        if statements.is_empty() { Ok(()) } else { self.keep(statements).await.map(drop) }
    }
}
