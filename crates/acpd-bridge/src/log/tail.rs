//! The newest pages of a log, kept in memory until its readers have taken them.

use super::{Events, Head, Page};
use crate::budget::Budget;
use acpd_wire::aside;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A few reads of a flooding agent. A reader that is further behind reads the file.
const TAIL_BYTES: usize = 2 * 1024 * 1024;
/// Past this, all tails together, each keeps only its newest page.
const ALL_TAILS_BYTES: usize = 8 * 1024 * 1024;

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
    budget: Budget,
}

impl Tail {
    pub fn new(head: Head, budget: Budget) -> Self {
        Tail { head, cursors: 0, pages: VecDeque::new(), bytes: 0, budget }
    }

    pub fn add_cursor(&mut self) {
        self.cursors += 1;
        self.budget.cursors().fetch_add(1, Relaxed);
    }

    pub fn remove_cursor(&mut self) {
        self.cursors -= 1;
        self.budget.cursors().fetch_sub(1, Relaxed);
        self.trim(|tail| tail.cursors == 0);
    }

    /// A page that is larger than a whole tail is not kept, since a stalled reader would keep it for good.
    pub fn push(&mut self, mut page: Page) {
        if self.cursors == 0 || page.first_id().is_none() || page.text.len() > TAIL_BYTES {
            return aside::run(page.text.len() / 8, || drop(page));
        }
        page.long_records = Vec::new();
        self.bytes += page.text.capacity();
        self.budget.tails().fetch_add(page.text.capacity(), Relaxed);
        self.pages.push_back(Kept { page: Arc::new(page), end: self.head.bytes, unread: self.cursors });
        self.trim(|tail| {
            tail.pages.len() > 1 && (tail.bytes > TAIL_BYTES || tail.budget.tails().load(Relaxed) > ALL_TAILS_BYTES)
        });
    }

    /// A run of the events after `position`, and where it ends in the file if that is known.
    pub fn take(&mut self, position: u64) -> Option<(Events, Option<u64>)> {
        let at = self.pages.partition_point(|kept| kept.page.last_id() <= position);
        let kept = self.pages.get_mut(at).filter(|kept| kept.page.first_id() <= Some(position + 1))?;
        let mut rest = Events::new(kept.page.clone()).within(position, u64::MAX);
        let run = rest.take_run(self.budget.run_bytes());
        if !rest.is_empty() {
            return Some((run, None));
        }
        kept.unread = kept.unread.saturating_sub(1);
        let (end, read_by_all) = (kept.end, kept.unread == 0);
        if read_by_all {
            let later = self.pages.len() - at - 1;
            self.trim(|tail| tail.pages.len() > later);
        }
        Some((run, Some(end)))
    }

    fn trim(&mut self, too_much: impl Fn(&Self) -> bool) {
        while too_much(self)
            && let Some(oldest) = self.pages.pop_front()
        {
            self.bytes -= oldest.page.text.capacity();
            self.budget.tails().fetch_sub(oldest.page.text.capacity(), Relaxed);
        }
    }
}
