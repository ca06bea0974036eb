//! Packs the logs of sessions that have gone to sleep, one at a time. The catalog says which want it.

use super::Directory;
use crate::Error;
use crate::session::machine::Machine;
use acpd_wire::SessionId;
use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const MAX_DELAY: Duration = Duration::from_secs(15);
/// After a failure, such as a full disk, a log waits this many times as long.
const RETRY_FACTOR: u32 = 40;

impl Directory {
    /// Works for as long as it is polled.
    pub async fn keep_packing(self: &Arc<Self>) {
        let resources = &self.resources;
        // Sessions often sleep in numbers, or wake again at once.
        let delay = MAX_DELAY.min(resources.settings.reap_interval / 4);
        // The first round also takes the sessions that an earlier daemon left awake.
        let mut takes_awake = true;
        let (mut failed, retry) = (HashMap::<SessionId, Instant>::new(), RETRY_FACTOR * delay);
        loop {
            tokio::time::sleep(delay).await;
            failed.retain(|_, at| at.elapsed() < retry);
            let wanted = resources.store.catalog.sessions_to_pack().await;
            for id in wanted.iter().flatten() {
                let is_due = takes_awake || self.loaded.get(id).is_none_or(|driver| !driver.look(Machine::is_awake));
                if is_due && !failed.contains_key(id) && !self.pack(id).await {
                    failed.insert(id.clone(), Instant::now());
                }
            }
            takes_awake = false;
            match wanted.is_ok() && failed.is_empty() {
                true => resources.packing_wanted.notified().await,
                false => drop(tokio::time::timeout(retry, resources.packing_wanted.notified()).await),
            }
        }
    }

    /// Says whether there is nothing left to try.
    async fn pack(self: &Arc<Self>, id: &SessionId) -> bool {
        let (this, session) = (self.clone(), id.clone());
        let packed = self.resources.tasks.run_to_end(async move {
            let gate = this.enter_gate(&session).await;
            let was_loaded = this.loaded.get(&session).is_some();
            // A log that cannot be read is reported to whoever wants the session.
            let driver = match this.load(&session).await {
                Ok(Some(driver)) => driver,
                Ok(None) | Err(Error::Storage(_) | Error::SessionNotFound(_)) => return Ok(()),
                Err(passing) => return Err(passing),
            };
            drop(gate);
            let _claim = acpd_process::descriptors::claim(2)?;
            let work = move || (driver.log.is_worth_packing().then(|| driver.pack()), driver);
            let (packed, driver) = tokio::task::spawn_blocking(work).await.map_err(Error::storage)?;
            let failure = packed.and_then(Result::err);
            if failure.is_none() {
                driver.look(|machine| driver.publish(machine));
            }
            if !was_loaded {
                this.put_away(&driver);
            }
            failure
                .filter(|error| error.kind() != ErrorKind::Interrupted)
                .map_or(Ok(()), |error| Err(Error::storage(error)))
        });
        let packed = packed.await;
        if let Err(error @ Error::Storage(_)) = &packed {
            tracing::warn!(session = id.as_str(), "a log could not be packed, and stays as it is: {error}");
        }
        packed.is_ok()
    }
}
