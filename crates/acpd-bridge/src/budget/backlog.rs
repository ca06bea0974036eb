//! A long text that waits for one socket. The socket gets copies of slices, so the budget can take the rest back.

use super::{Budget, Charge};
use acpd_wire::Chunks;
use parking_lot::Mutex;
use std::sync::Arc;

type Rest = Mutex<Option<(Chunks, Option<Charge>, Box<dyn Send>)>>;

/// What is left of a text, on an account of its own if it is long.
pub struct Backlog {
    rest: Arc<Rest>,
    left: usize,
}

impl Budget {
    /// For a text that cannot be made again.
    pub fn backlog(&self, chunks: Chunks) -> Backlog {
        self.keep(chunks, false, Box::new(()))
    }

    /// `source` lives for as long as the text does.
    pub(crate) fn keep(&self, mut chunks: Chunks, loses_nothing: bool, source: Box<dyn Send>) -> Backlog {
        let (rest, left) = (Arc::<Rest>::default(), chunks.len());
        let weak = Arc::downgrade(&rest);
        let let_go = move || drop(weak.upgrade().map(|rest| rest.lock().take()));
        if chunks.is_long() {
            chunks.seal();
        }
        // The text is in its place before it is charged, since from then on it may be taken back.
        let mut long = chunks.is_long().then(|| chunks.clone());
        *rest.lock() = Some((chunks, None, source));
        let charge = long.as_mut().map(|long| self.open_account(loses_nothing, Box::new(let_go)).charge(long));
        if let Some((_, place, _)) = &mut *rest.lock() {
            *place = charge;
        }
        Backlog { rest, left }
    }
}

impl Backlog {
    /// The next slice. It is `None` at the end, and once the text has been taken back.
    pub fn take(&mut self) -> Option<String> {
        let mut rest = self.rest.lock();
        let (chunks, charge, _) = rest.as_mut()?;
        let slice = chunks.take();
        self.left = chunks.len();
        charge.iter().for_each(Charge::advance);
        slice
    }

    /// How much has not been taken, as [`Chunks::len`] counts it.
    pub fn left(&self) -> usize {
        self.left
    }
}
