//! What the drivers of all sessions share.

use super::slots::{Slot, Slots};
use super::{Driver, Queues};
use crate::agent::Hello;
use crate::agent::instance::{Key, Lease, Purpose};
use crate::agent::pool::Pool;
use crate::authority::Authority;
use crate::changes::Recorder;
use crate::permission::rules::Rules;
use crate::session::machine::Forgotten;
use crate::stats::Counters;
use crate::store::Store;
use crate::tasks::Tasks;
use crate::workspace::{FileSystem, Workspaces};
use crate::{Isolation, Limit, Result, Settings};
use acpd_wire::{SessionId, Summary};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::sync::broadcast;

/// A change to the list of sessions.
#[derive(Clone, Debug)]
pub enum ListChange {
    /// A session is new, or its line has changed.
    Changed(Arc<Summary>),
    /// The session with this id is gone.
    Deleted(SessionId),
}

pub struct Resources {
    pub settings: Arc<Settings>,
    pub rules: Rules,
    pub store: Store,
    pub authority: Authority,
    pub pool: Arc<Pool>,
    pub recorder: Recorder,
    pub slots: Slots,
    pub queues: Queues,
    pub unindexed: crate::search::Queue,
    /// A session that is asleep has a log that is worth packing.
    pub packing_wanted: tokio::sync::Notify,
    /// Writes a recap of a session's history. Exports lie above sessions, so the bridge passes it in.
    pub recap: fn(Arc<Driver>, Forgotten) -> BoxFuture<'static, Result<String>>,
    pub workspaces: Arc<Workspaces>,
    pub files: Arc<dyn FileSystem>,
    pub tasks: Tasks,
    pub counters: Arc<Mutex<Counters>>,
    pub list_changes: broadcast::Sender<ListChange>,
}

/// Room for one session in an agent process.
pub struct Placement {
    pub lease: Lease,
    pub hello: Arc<Hello>,
    pub slot: Slot,
}

impl Resources {
    /// Finds or starts a process. A session that exists already has a stronger claim to a slot than a new one.
    pub async fn place(&self, key: &Key, is_new: bool) -> Result<Placement> {
        let slot = self.take_slot(is_new).await?;
        let alone = self.settings.isolation == Isolation::Session;
        let (lease, hello) = self.pool.lease(key, Purpose::Session { alone }).await?;
        Ok(Placement { lease, hello, slot })
    }

    pub async fn take_slot(&self, is_new: bool) -> Result<Slot> {
        let Settings { max_sessions, names, .. } = *self.settings;
        if self.slots.is_full(max_sessions) {
            self.pool.look_for_jobs().await;
        }
        self.slots.take(max_sessions, is_new).ok_or_else(|| Limit::Sessions.set_by(names.max_sessions, max_sessions))
    }

    /// Whether the logs may belong to another bridge by now.
    pub fn is_suspended(&self) -> bool {
        self.pool.context.suspended.is_cancelled()
    }
}
