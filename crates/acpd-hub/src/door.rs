//! Tells who is calling. Each kind of secret counts only on the routes that it is for.

use crate::hub::Hub;
use crate::person::{self, OWNER, Person};
use crate::relay::{self, Ticket};
use crate::store::{Holder, Route};
use acpd_bridge::catalog::{AuditRecord, token_digest};
use acpd_server::parts::{Door, PUSH_PATH, Place, Problem};
use acpd_wire::hub::{JOIN_PATH, TUNNEL_PATH};
use axum::body::HttpBody;
use axum::http::Request;
use hyper::body::Incoming;
use std::sync::Arc;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub struct HubDoor(pub Arc<Hub>);

pub enum Caller {
    Person(Person),
    Guest(Guest),
    Host(Route),
    Replica(Ticket),
}

/// A browser that a host's own link has signed in. To it, the hub is that host, but for Web Push.
#[derive(Clone)]
pub struct Guest {
    pub host: Route,
    /// What the host knows it by.
    pub digest: String,
    /// Cancelled when the host is revoked. The host itself ends the streams of a link.
    pub ended: CancellationToken,
}

impl Door for HubDoor {
    type Grant = Caller;

    const OPEN_POSTS: &'static [&'static str] = &[JOIN_PATH];

    async fn identify(
        &self,
        request: &Request<Incoming>,
        secret: Option<&str>,
        place: Place,
    ) -> Result<Option<Caller>, Problem> {
        let hub = &self.0;
        let Some(secret) = secret else {
            return if place.is_owners { self.root(OWNER).await } else { Ok(None) };
        };
        match request.uri().path() {
            TUNNEL_PATH => return Ok(hub.store.host_with(secret).await?.map(Caller::Host)),
            relay::PATH => return Ok(Ticket::check(hub, secret, request.method().as_str()).map(Caller::Replica)),
            _ => {}
        }
        if let Some((_, id)) = hub.shared.as_ref().filter(|(digest, _)| *digest == token_digest(secret)) {
            return self.root(id).await;
        }
        if let Some((secret, host)) = secret.rsplit_once('@') {
            let guest = |(host, digest)| Guest { ended: hub.roster.admit_host(&host).ended.clone(), host, digest };
            return Ok(hub.store.guest(host, secret).await?.map(guest).map(Caller::Guest));
        }
        let found = hub.store.holder_of(secret).await?;
        let found = found.filter(|(holder, has_maker, _)| *has_maker || holder.maker.iter().all(|id| hub.is_root(id)));
        Ok(found.map(|(holder, _, revision)| self.person(holder, revision)))
    }

    fn connections_of(&self, caller: &Caller) -> Option<Arc<Semaphore>> {
        match caller {
            Caller::Host(host) => Some(self.0.roster.admit_host(host).own_connections.0.clone()),
            Caller::Guest(guest) => Some(self.0.roster.admit_host(&guest.host).guests_connections.0.clone()),
            Caller::Person(_) | Caller::Replica(_) => None,
        }
    }

    fn let_in(
        &self,
        caller: Caller,
        request: &mut Request<Incoming>,
        is_open: bool,
    ) -> Result<CancellationToken, Problem> {
        let ended = match &caller {
            Caller::Person(Person { ended, .. }) | Caller::Guest(Guest { ended, .. }) => ended.clone(),
            Caller::Host(_) | Caller::Replica(_) => CancellationToken::new(),
        };
        if let Caller::Guest(guest) = &caller
            && !is_open
            && request.uri().path() != PUSH_PATH
            && !request.uri().path().starts_with("/hosts/")
        {
            let path = request.uri().path_and_query().map_or("/", |whole| whole.as_str());
            let uri = format!("/hosts/{}/{}", guest.host.name, path.strip_prefix('/').unwrap_or(path)).parse();
            *request.uri_mut() = uri.map_err(|_| Problem::invalid("The request's path is malformed"))?;
        }
        if let Caller::Host(host) | Caller::Guest(Guest { host, .. }) = &caller
            && !request.body().is_end_stream()
        {
            let place = self.0.roster.admit_host(host).requests.0.clone().try_acquire_owned();
            request.extensions_mut().insert(Arc::new(place.map_err(|_| Problem::share_used("requests"))?));
        }
        let extensions = request.extensions_mut();
        match caller {
            Caller::Person(person) => drop(extensions.insert(person)),
            Caller::Guest(guest) => drop(extensions.insert(guest)),
            Caller::Host(host) => drop(extensions.insert(host)),
            Caller::Replica(ticket) => drop(extensions.insert(ticket)),
        }
        Ok(ended)
    }

    fn record(&self, record: AuditRecord) {
        let hub = self.0.clone();
        self.0.site.tasks.spawn(async move { hub.record(record).await });
    }
}

impl HubDoor {
    async fn root(&self, id: &str) -> Result<Option<Caller>, Problem> {
        Ok(Some(self.person(person::root(id), self.0.store.revision().await?)))
    }

    fn person(&self, holder: Holder, revision: u64) -> Caller {
        Caller::Person(Person { ended: self.0.roster.admit_person(&holder, revision), holder })
    }
}
