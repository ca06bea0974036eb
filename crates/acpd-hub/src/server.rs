//! Puts a replica together, and takes it down in order.

use crate::door::HubDoor;
use crate::hub::Hub;
use crate::store::{self, Database, Store};
use crate::{feed, routes, warden};
use acpd_bridge::catalog::{TokenDigest, hex, new_id, now_ms};
use acpd_server::Options;
use acpd_server::parts::{Listening, Push};
use axum::http::Uri;
use ring::hmac;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use tokio::sync::broadcast;

/// A watcher that falls further behind is told to list again.
const CHANGES: usize = 1024;

/// What a hub needs beyond its sockets.
pub struct Settings {
    /// How it listens.
    pub options: Options,
    /// Where it keeps its state.
    pub database: Database,
    /// The address at which other replicas reach this one, with no slash at its end. By default it is the socket's.
    pub replica_url: Option<String>,
    /// Whoever holds the token with this digest is an admin with no name.
    pub shared: Option<TokenDigest>,
}

/// Why a hub cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The database is out of reach, or not acpd's.
    #[error("the database cannot be used: {0}")]
    Database(String),
    /// The socket or the certificate is unusable.
    #[error(transparent)]
    Listener(#[from] acpd_server::StartError),
}

impl From<store::Error> for StartError {
    fn from(cause: store::Error) -> Self {
        StartError::Database(cause.to_string())
    }
}

/// One replica of a hub. It runs on tasks of its own, until [`Server::stop`].
pub struct Server {
    hub: Arc<Hub>,
    listening: Listening,
}

impl Server {
    /// Whoever reaches `owners`, and is the same user, is an admin without a token.
    pub async fn start(
        socket: TcpListener,
        owners: Option<UnixListener>,
        settings: Settings,
    ) -> Result<Self, StartError> {
        let Settings { mut options, database, replica_url, shared } = settings;
        let own_name = replica_url.as_ref().and_then(|url| Some(url.parse::<Uri>().ok()?.host()?.to_owned()));
        options.allow_hosts.extend(own_name);
        let store = Arc::new(Store::open(&database).await?);
        let key = hmac::Key::new(hmac::HMAC_SHA256, store.secret("replicas").await?.as_bytes());
        let (listening, sockets) = Listening::new(socket, owners, options, store.clone())?;
        let replica = (new_id(), replica_url.unwrap_or_else(|| listening.local_url.clone()));
        // An earlier run's routes would lead other replicas here in vain. One that lives claims its own again.
        let earlier_here = store.replicas_at(&replica.1).await?;
        let others = store.beat(&replica.0, &replica.1).await?;
        for (earlier, seen_ms) in if store.is_shared() { earlier_here } else { others } {
            store.bury(&earlier, seen_ms).await?;
        }
        let shared = shared.map(|digest| (digest, shared_id(&key, &digest)));
        let (site, changes, started) =
            (listening.site.clone(), broadcast::Sender::new(CHANGES), jiff::Timestamp::now());
        let push = Push::new(&site.url, &site.options, store.clone(), store.clone(), site.shutdown.clone());
        let (roster, peers, arrivals, stop) = Default::default();
        let hub =
            Arc::new(Hub { site, store, roster, push, replica, key, shared, peers, changes, arrivals, stop, started });

        let (tasks, shutdown) = (&hub.site.tasks, &hub.site.shutdown);
        tasks.spawn(shutdown.clone().run_until_cancelled_owned(feed::run(hub.clone())));
        tasks.spawn(shutdown.clone().run_until_cancelled_owned(warden::watch(hub.clone())));
        tasks.spawn(shutdown.clone().run_until_cancelled_owned(warden::beat(hub.clone())));
        tasks.spawn(listening.serve(sockets, listening.gate(HubDoor(hub.clone()), routes::router(hub.clone()))));
        Ok(Server { hub, listening })
    }

    /// How a program on this machine reaches it.
    pub fn local_url(&self) -> &str {
        &self.listening.local_url
    }

    /// Reads the certificate and key again, and says whether there are any. After a failure the old ones stay.
    pub fn reload_tls(&self) -> Result<bool, acpd_server::StartError> {
        self.listening.reload_tls()
    }

    /// Waits for an admin's `acpd stop`. Cancel safe.
    pub async fn stop_ordered(&self) {
        self.hub.stop.cancelled().await;
    }

    /// Ends every tunnel and stream. Hosts dial again, and no turn is touched.
    pub async fn stop(self) {
        self.listening.stop().await;
        if let Err(cause) = self.hub.store.bury(&self.hub.replica.0, now_ms()).await {
            tracing::warn!("This replica's routes stay until another one notices that it has gone: {cause}");
        }
    }
}

/// Another shared token has another id, so the old one's browsers and votes end. Hosts see the id, and must not be
/// able to test guesses against it.
fn shared_id(key: &hmac::Key, digest: &TokenDigest) -> String {
    let tag = hmac::sign(key, format!("shared {}", hex(digest)).as_bytes());
    format!("shared-{}", String::from_iter(tag.as_ref()[..6].iter().map(|byte| format!("{byte:02x}"))))
}
