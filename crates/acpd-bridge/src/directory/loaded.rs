//! The sessions that are in memory.

use crate::session::driver::Driver;
use acpd_wire::SessionId;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Notify;

/// A sweep is asked for whenever this many more sessions have come into memory, since each holds a descriptor.
const SWEEP_EVERY: usize = 128;

#[derive(Default)]
pub struct Loaded {
    sessions: Mutex<HashMap<SessionId, (Arc<Driver>, Visible)>>,
    sweep_wanted: Notify,
    inhabited: Notify,
}

/// Says since when callers can find a session.
#[derive(Clone, Copy, PartialEq)]
enum Visible {
    NotYet,
    Since(Instant),
    /// It was announced before it came into memory.
    Always,
}

impl Loaded {
    /// It may be a session that is still being made.
    pub fn get(&self, id: &str) -> Option<Arc<Driver>> {
        Some(self.sessions.lock().get(id)?.0.clone())
    }

    pub fn all(&self) -> Vec<Arc<Driver>> {
        self.sessions.lock().values().map(|(driver, _)| driver.clone()).collect()
    }

    pub fn announced(&self, id: &str) -> Option<Arc<Driver>> {
        Some(self.sessions.lock().get(id).filter(|(_, visible)| *visible != Visible::NotYet)?.0.clone())
    }

    pub fn all_announced(&self) -> Vec<Arc<Driver>> {
        let sessions = self.sessions.lock();
        sessions.values().filter(|(_, visible)| *visible != Visible::NotYet).map(|(driver, _)| driver.clone()).collect()
    }

    /// It is `None` for a session that is not in memory.
    pub fn was_announced_at(&self, id: &str, time: Instant) -> Option<bool> {
        Some(match self.sessions.lock().get(id)?.1 {
            Visible::NotYet => false,
            Visible::Since(announced) => announced <= time,
            Visible::Always => true,
        })
    }

    pub fn insert_unannounced(&self, driver: Arc<Driver>) {
        self.insert(driver, Visible::NotYet);
    }

    pub fn insert_announced(&self, driver: Arc<Driver>) {
        self.insert(driver, Visible::Always);
    }

    pub fn announce(&self, id: &str) {
        self.sessions.lock().get_mut(id).into_iter().for_each(|entry| entry.1 = Visible::Since(Instant::now()));
    }

    fn insert(&self, driver: Arc<Driver>, visible: Visible) {
        let mut sessions = self.sessions.lock();
        sessions.insert(driver.identity.id.clone(), (driver, visible));
        self.inhabited.notify_one();
        if sessions.len().is_multiple_of(SWEEP_EVERY) {
            self.sweep_wanted.notify_one();
        }
    }

    pub fn remove(&self, id: &str) {
        let _dropped_outside_the_lock = self.sessions.lock().remove(id);
    }

    /// Takes the session out if `driver` is the only other reference to it.
    pub fn remove_if_unused(&self, driver: &Arc<Driver>) -> bool {
        let mut sessions = self.sessions.lock();
        Arc::strong_count(driver) == 2 && sessions.remove(&driver.identity.id).is_some()
    }

    /// Runs `work` unless the session is in memory, and keeps it from coming in meanwhile.
    pub fn unless_loaded(&self, id: &str, work: impl FnOnce()) {
        let sessions = self.sessions.lock();
        if !sessions.contains_key(id) {
            work();
        }
    }

    /// Waits for the next sweep: `interval` from when there is a session, or sooner if many have come.
    pub async fn sweep_due(&self, interval: Duration) {
        if self.sessions.lock().is_empty() {
            self.inhabited.notified().await;
        }
        let _ = tokio::time::timeout(interval, self.sweep_wanted.notified()).await;
    }
}
