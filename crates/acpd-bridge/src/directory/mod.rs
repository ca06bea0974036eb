//! The only way to find, list, watch, make or delete sessions. Whatever gives out a session, or says that one exists,
//! takes a [`Caller`] and asks the authority whether that caller may see it.
//!
//! Dropping one of its futures never leaves work half done.

mod create;
mod delete;
mod indexing;
mod list;
mod loaded;
mod open;
mod packing;
mod sandboxes;
mod search;
mod setup;
mod upkeep;
mod watch;
mod worktrees;

pub(crate) use delete::Reach;
pub use list::Listing;
pub use open::Opened;
pub use setup::Setup;
pub use watch::{Creation, Watch};

use crate::search::Index;
use crate::session::Session;
use crate::session::driver::{Driver, Resources};
use crate::session::machine::Machine;
use crate::{Action, Caller, Error, Gates, Result};
use acpd_wire::SessionId;
use parking_lot::Mutex;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::{OwnedMutexGuard, broadcast};

/// A listener may fall this many announcements behind before it misses some.
pub(crate) const ANNOUNCEMENTS: usize = 1024;

pub(crate) struct Directory {
    pub resources: Arc<Resources>,
    loaded: loaded::Loaded,
    gates: Gates,
    /// It is held for reading from the making of a worktree until its session is in the catalog.
    making_worktrees: tokio::sync::RwLock<()>,
    creations: broadcast::Sender<Creation>,
    /// These sessions have come to rest. Their markers go once the catalog has their rows.
    resting: Mutex<Vec<SessionId>>,
    index: Arc<Index>,
    /// Searches take turns.
    searching: Arc<tokio::sync::Mutex<()>>,
}

impl Directory {
    pub fn new(resources: Arc<Resources>) -> Arc<Self> {
        let creations = broadcast::Sender::new(ANNOUNCEMENTS);
        let (loaded, gates, resting, making_worktrees, searching) = Default::default();
        let index = Arc::new(Index::new(resources.store.path()));
        Arc::new(Directory { resources, loaded, gates, making_worktrees, creations, resting, index, searching })
    }

    /// Any session that acpd has, closed or not.
    pub async fn find(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<Session> {
        self.resources.authority.authorize(caller, Action::Watch, Some(id))?;
        if let Some(driver) = self.loaded.announced(id) {
            return Ok(Session::new(driver));
        }
        let (this, id) = (self.clone(), id.to_owned());
        let found = self.resources.tasks.run_to_end(async move {
            let _gate = this.enter_gate(&id).await;
            this.load(&id).await?.ok_or(Error::SessionNotFound(id))
        });
        found.await.map(Session::new)
    }

    /// A session that is not closed.
    pub async fn find_open(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<Session> {
        let session = self.find(caller, id).await?;
        session.driver().look(Machine::check_open).map(|()| session)
    }

    /// The sessions that are in memory.
    pub fn live(&self, caller: &Caller) -> Vec<Session> {
        let is_visible = |driver: &Arc<Driver>| self.may_see(caller, &driver.identity.id);
        self.loaded.all_announced().into_iter().filter(is_visible).map(Session::new).collect()
    }

    /// The session in which this request is open, or was lately settled.
    pub fn find_by_request(&self, caller: &Caller, request_id: &str) -> Option<Session> {
        let knows = |session: &Session| session.driver().look(|machine| machine.knows_request(request_id));
        self.live(caller).into_iter().find(knows)
    }

    fn may_see(&self, caller: &Caller, id: &str) -> bool {
        self.resources.authority.may_see(caller, id)
    }

    /// It is held to load, make, import or delete the session.
    async fn enter_gate(&self, id: &str) -> OwnedMutexGuard<()> {
        self.gates.enter(format!("session {id}")).await
    }

    /// Brings a stored session into memory. Call it with the id's gate held. A session that is still being made may
    /// yet fail to come to be, so it is not found.
    async fn load(&self, id: &str) -> Result<Option<Arc<Driver>>> {
        if self.loaded.get(id).is_some() {
            return self.loaded.announced(id).map(Some).ok_or_else(|| Error::SessionNotFound(id.into()));
        }
        if self.resources.is_suspended() {
            return Err(Error::ShuttingDown);
        }
        let _claim = acpd_process::descriptors::claim(1)?;
        match self.read_log(self.resources.store.log_path(id)).await {
            // A file system that ignores case may have given another session's log.
            Ok(driver) if driver.identity.id != id => Ok(None),
            Ok(driver) => self.take_up(driver, false).await,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => {
                Err(Error::storage(format!("the log of session {id} cannot be read, and is left as it is: {error}")))
            }
        }
    }

    async fn read_log(&self, path: PathBuf) -> io::Result<Arc<Driver>> {
        let resources = self.resources.clone();
        let read = move || {
            let (writer, recovered) = resources.store.open_log(&path)?;
            Ok(Driver::new(resources, writer, recovered))
        };
        tokio::task::spawn_blocking(read).await?
    }

    /// Carries on with a session that was read from its log, or removes it if its creation or deletion was cut short.
    async fn take_up(&self, driver: Arc<Driver>, is_starting: bool) -> Result<Option<Arc<Driver>>> {
        if driver.look(Machine::is_unborn) || self.resources.store.is_deleted(&driver.identity.id)? {
            self.remove(&driver.identity.id, driver.identity.creation_key.as_deref()).await;
            return Ok(None);
        }
        self.loaded.insert_announced(driver.clone());
        driver.carry_on(is_starting);
        Ok(Some(driver))
    }
}
