//! Writes a session's batches to its log.

use super::Resources;
use crate::log::Writer;
use crate::session::machine::Batch;
use crate::{Error, Result};
use acpd_wire::SessionId;
use std::time::Instant;

pub(super) struct Committer {
    pub writer: Writer,
    /// The next start will read this log.
    pub is_marked_open: bool,
    /// Why the last batch could not be written.
    pub failure: Option<Error>,
}

impl Committer {
    pub fn new(writer: Writer) -> Self {
        Committer { writer, is_marked_open: false, failure: None }
    }

    pub fn commit(&mut self, resources: &Resources, id: &SessionId, batch: Option<Batch>) -> Result<()> {
        let written = batch.map_or(Ok(()), |batch| self.write(resources, id, batch));
        if let (Err(error @ Error::Storage(_)), None) = (&written, &self.failure) {
            tracing::error!(session = &**id, "the session's log cannot be written, so it is paused. {error}");
        }
        self.failure = written.clone().err();
        written
    }

    fn write(&mut self, resources: &Resources, id: &SessionId, batch: Batch) -> Result<()> {
        if resources.is_suspended() {
            return Err(Error::ShuttingDown);
        }
        let failed = |cause| Error::storage(format!("{cause}. The session goes on once there is room"));
        if !self.is_marked_open {
            resources.store.mark_open(id).map_err(failed)?;
            self.is_marked_open = true;
        }
        let started = Instant::now();
        let bytes =
            self.writer.commit(batch.page, batch.read, Some(batch.state), batch.ends_streams).map_err(failed)?;
        resources.counters.lock().wrote(bytes, started.elapsed());
        resources.store.sync_log_soon(id, self.writer.log());
        Ok(())
    }
}
