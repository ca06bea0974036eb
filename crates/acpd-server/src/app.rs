//! What every handler shares.

use crate::options::MAX_WATCHER_BODY_BYTES;
use crate::site::Site;
use acpd_bridge::Bridge;
use parking_lot::RwLock;
use std::ops::Deref;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A clone costs one reference count.
#[derive(Clone)]
pub(crate) struct App(Arc<Shared>);

pub(crate) struct Shared {
    pub bridge: Bridge,
    pub site: Arc<Site>,
    /// The address of the hub that the daemon has joined, and its name there.
    pub hub: RwLock<Option<(String, String)>>,
    /// One very long message from a client is handled at a time, since that takes several times its size.
    long_input: Arc<Semaphore>,
}

impl App {
    pub fn new(bridge: Bridge, site: Arc<Site>) -> Self {
        App(Arc::new(Shared { bridge, site, hub: RwLock::default(), long_input: Semaphore::new(1).into() }))
    }

    /// The link that brings a code to this daemon through its hub, if it has one.
    pub fn hub_link(&self, code: &str) -> Option<String> {
        self.hub.read().as_ref().map(|(url, name)| format!("{url}/#code={code}@{name}"))
    }

    /// Waits until a client's message of `bytes` may be handled. Keep the result until that is done.
    pub async fn input_turn(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        if bytes > MAX_WATCHER_BODY_BYTES { self.long_input.clone().acquire_owned().await.ok() } else { None }
    }
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Deref for Shared {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}
