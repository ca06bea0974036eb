//! The newest pages of a log, kept in memory until its readers have taken them.

use super::{Head, Page};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A few reads of a flooding agent. A reader that is further behind reads the file.
const TAIL_BYTES: usize = 2 * 1024 * 1024;
/// Past this, all tails together, each keeps only its newest page.
const ALL_TAILS_BYTES: usize = 8 * 1024 * 1024;

/// The bytes that the tails of one bridge hold.
#[derive(Clone, Default)]
pub(crate) struct TailBudget(Arc<AtomicUsize>);

struct Kept {
    page: Arc<Page>,
    /// The end of the page in the file.
    end: u64,
    /// How many cursors have yet to take it.
    unread: usize,
}

pub(super) struct Tail {
    pub head: Head,
    cursors: usize,
    pages: VecDeque<Kept>,
    bytes: usize,
    budget: TailBudget,
}

impl Tail {
    pub fn new(head: Head, budget: TailBudget) -> Self {
        Tail { head, cursors: 0, pages: VecDeque::new(), bytes: 0, budget }
    }

    pub fn add_cursor(&mut self) {
        self.cursors += 1;
    }

    pub fn remove_cursor(&mut self) {
        self.cursors -= 1;
        self.trim(|tail| tail.cursors == 0);
    }

    pub fn push(&mut self, page: Page) {
        if self.cursors == 0 || page.first_id().is_none() {
            return;
        }
        self.bytes += page.text.capacity();
        self.budget.0.fetch_add(page.text.capacity(), Relaxed);
        self.pages.push_back(Kept { page: Arc::new(page), end: self.head.bytes, unread: self.cursors });
        self.trim(|tail| {
            tail.pages.len() > 1 && (tail.bytes > TAIL_BYTES || tail.budget.0.load(Relaxed) > ALL_TAILS_BYTES)
        });
    }

    /// The page that holds the event after `position`, and its end in the file.
    pub fn take(&mut self, position: u64) -> Option<(Arc<Page>, u64)> {
        let at = self.pages.partition_point(|kept| kept.page.last_id() <= position);
        let kept = self.pages.get_mut(at).filter(|kept| kept.page.first_id() <= Some(position + 1))?;
        kept.unread = kept.unread.saturating_sub(1);
        let (taken, read_by_all) = ((kept.page.clone(), kept.end), kept.unread == 0);
        if read_by_all {
            let rest = self.pages.len() - at - 1;
            self.trim(|tail| tail.pages.len() > rest);
        }
        Some(taken)
    }

    fn trim(&mut self, too_much: impl Fn(&Self) -> bool) {
        while too_much(self)
            && let Some(oldest) = self.pages.pop_front()
        {
            self.bytes -= oldest.page.text.capacity();
            self.budget.0.fetch_sub(oldest.page.text.capacity(), Relaxed);
        }
    }
}
