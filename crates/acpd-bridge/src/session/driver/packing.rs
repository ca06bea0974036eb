//! Packs a session's log. The session is held up only to begin, and to put the packed copy in place.

use super::{Driver, Inner};
use crate::log::{Packing, Staged};
use std::io::{self, ErrorKind};

impl Driver {
    /// It blocks. It fails with `Interrupted` if the session or the bridge has moved on.
    pub fn pack(&self) -> io::Result<()> {
        let (store, id) = (&self.resources.store, &self.identity.id);
        let packing = self.begin_packing()?;
        let staged = packing.stage(&store.scratch_path(), || self.check_packable(&self.inner.lock()));
        let packed = staged.and_then(|staged| self.finish_packing(staged));
        match packed {
            Ok(()) => store.sync_packed_log(id, &self.log),
            // The copy may have taken up shared texts after the deletion let go of them.
            Err(_) if self.look(|machine| machine.is_deleted()) => store.release_shared(id)?,
            Err(_) => {}
        }
        packed
    }

    fn begin_packing(&self) -> io::Result<Packing> {
        let inner = &mut *self.inner.lock();
        self.check_packable(inner)?;
        let (state, read) = inner.machine.logged_state().unzip();
        inner.committer.writer.begin_packing(read.unwrap_or(0), state)
    }

    fn finish_packing(&self, staged: Staged) -> io::Result<()> {
        let inner = &mut *self.inner.lock();
        self.check_packable(inner)?;
        inner.committer.writer.finish_packing(staged)
    }

    fn check_packable(&self, inner: &Inner) -> io::Result<()> {
        let is_ending = self.resources.authority.closing.is_cancelled() || self.resources.tasks.check().is_err();
        if is_ending || inner.machine.is_deleted() { Err(ErrorKind::Interrupted.into()) } else { Ok(()) }
    }
}
