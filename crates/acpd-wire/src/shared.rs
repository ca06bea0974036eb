//! Text that many values and readers hold parts of, with no copy.

use crate::aside;
use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::{Deref, Range};
use std::sync::Arc;

/// Below this, a copy costs less than keeping track of a part.
pub const SHARED_FROM_BYTES: usize = 64 * 1024;

thread_local! {
    /// The text that is being parsed. Serde tells a value nothing of where its input lives.
    static LENT: RefCell<Option<SharedText>> = const { RefCell::new(None) };
}

/// A part of a text. It keeps the whole text alive, and cloning it is cheap.
#[derive(Clone)]
pub struct SharedText {
    whole: Arc<dyn AsRef<str> + Send + Sync>,
    range: Range<usize>,
}

impl SharedText {
    /// All of `whole`.
    pub fn new(whole: Arc<dyn AsRef<str> + Send + Sync>) -> Self {
        SharedText { range: 0..(*whole).as_ref().len(), whole }
    }

    /// `text` with no copy if it lies in the text that is [lent](Self::lend), and else a copy.
    pub fn of(text: &str) -> Self {
        Self::lent_part(text).unwrap_or_else(|| aside::run(text.len(), || text.to_owned().into()))
    }

    pub(crate) fn is_lent() -> bool {
        LENT.with_borrow(Option::is_some)
    }

    pub(crate) fn lent_part(text: &str) -> Option<Self> {
        LENT.with_borrow(|lent| lent.as_ref()?.part(text))
    }

    /// Gives `None` unless `text` is borrowed from this.
    pub fn part(&self, text: &str) -> Option<Self> {
        let start = self.range.start + text.as_ptr().addr().checked_sub(self.as_ptr().addr())?;
        let range = start..start + text.len();
        (range.end <= self.range.end).then(|| SharedText { whole: self.whole.clone(), range })
    }

    /// Leaves out the first `bytes`, which end with a whole character.
    pub(crate) fn advance(&mut self, bytes: usize) {
        self.range.start += bytes;
    }

    /// The address and the size of the whole text, so that it can be counted once.
    pub fn whole(&self) -> (usize, usize) {
        let whole = (*self.whole).as_ref();
        (whole.as_ptr().addr(), whole.len())
    }

    /// The text as `change` leaves it. A changed one no longer keeps the old one alive.
    #[must_use]
    pub fn changed(self, change: impl FnOnce(&str) -> Cow<'_, str>) -> Self {
        aside::run(self.len(), || match change(&self) {
            Cow::Borrowed(part) => self.part(part).unwrap_or_else(|| part.to_owned().into()),
            Cow::Owned(changed) => changed.into(),
        })
    }

    /// Does `work` [aside] if the text is long. Any long [`Json`](crate::Json) that it parses from this text shares it.
    pub fn lend<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<SharedText>);
        impl Drop for Restore {
            fn drop(&mut self) {
                LENT.set(self.0.take());
            }
        }
        if self.len() < SHARED_FROM_BYTES {
            return work();
        }
        let _restore = Restore(LENT.replace(Some(self.clone())));
        aside::run(self.len(), work)
    }

    /// [Lends](Self::lend) the text to each step of `work`.
    pub async fn lend_to<F: Future>(&self, work: F) -> F::Output {
        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|context| self.lend(|| work.as_mut().poll(context))).await
    }
}

impl From<String> for SharedText {
    fn from(text: String) -> Self {
        SharedText::new(Arc::new(text))
    }
}

impl Deref for SharedText {
    type Target = str;

    fn deref(&self) -> &str {
        &(*self.whole).as_ref()[self.range.clone()]
    }
}
